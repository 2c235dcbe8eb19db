"""Divides the examples into those for training, for choosing among candidates, and for the final check."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tfsparse._base.errors import TfsparseError
from tfsparse.datasets.examples import digest
from tfsparse.optimizing.examples import Example, Examples
from tfsparse.optimizing.measures import Accuracy, Measure, OfClasses
from tfsparse.optimizing.models import Engine, Model
from tfsparse.optimizing.tasks import without_labels

_SHARE, _LARGEST_SHARE = 0.15, 0.25
_LEAST = 16
"""The fewest examples in each held-out part, for a measure that gets many numbers from each."""
_ENOUGH_ANSWERS, _ENOUGH_OTHERS = 2000, 150
_VETTED, _VETTED_MASKS = 300, 100
_MEMORISED = 0.98


@dataclass(frozen=True)
class Parts:
    training: list[Example]
    choosing: list[Example]
    checking: list[Example]

    def fingerprint(self) -> str:
        """Depends on the examples and their labels, but not on where they lie."""
        every = (*self.training, *self.choosing, *self.checking)
        labels = (b"" if x.label is None else np.asarray(x.label).tobytes() for x in every)
        return digest(b"".join(x.digest + label for x, label in zip(every, labels, strict=True))).hex()


def split(examples: Examples, measure: Measure, max_loss: float | None) -> Parts:
    """The parts follow from the examples' content, and copies count once, so none is in two parts.

    Validation images are held out first, since the original has most likely not been trained on those.
    """
    main = {example.digest: example for example in examples.main}
    validation = {x.digest: x for x in examples.validation if x.digest not in main}
    pool, checking = ([own[key] for key in sorted(own)] for own in (main, validation))
    # One changed answer must not be more than the whole budget.
    least = max(_LEAST, math.ceil(100 / max_loss)) if measure.counts_answers and max_loss else _LEAST
    most = max(_ENOUGH_ANSWERS if measure.counts_answers else _ENOUGH_OTHERS, 2 * least)
    if len(checking) >= 2 * least:
        count = min(len(checking) // 2, most)
        return Parts(pool, checking[:count], checking[count : 2 * count])
    count = int(min(max(_SHARE * len(pool), 2 * least), _LARGEST_SHARE * len(pool), most))
    if count < least:
        needed, reach = math.ceil(least / _LARGEST_SHARE), math.ceil(1000 / max(count, 1)) / 10
        way_out = f", or raise --max-loss to {reach:g}" if count >= _LEAST else ""
        raise TfsparseError(
            f"{len(pool):,} different examples are too few to tell whether the budget is kept: "
            f"give at least {needed:,}{way_out}"
        )
    choosing, rest = pool[:count], pool[count:]
    if len(checking) >= least:
        return Parts(rest, choosing, checking[:most])
    return Parts(rest[count - len(checking) :], choosing, checking + rest[: count - len(checking)])


def vetted(
    model: Model, measure: Measure, examples: Examples, announce: Callable[[str], None]
) -> tuple[Measure, Examples]:
    """Guards against data on which any model would seem to keep the budget."""
    if not isinstance(measure, OfClasses):
        return measure, examples
    engine, classes = Engine(model.content, stock=True), measure.scores.classes
    count = _VETTED if measure.counts_answers else _VETTED_MASKS
    picked = sorted(examples.main, key=lambda example: example.digest)[:count]
    answers = np.concatenate([measure.scores.answers(engine(example.inputs(model))) for example in picked])
    if len(given := np.unique(answers)) == 1:
        raise TfsparseError(
            "the model gives the same class everywhere in this data, so nothing could be checked on it: "
            "is the input range right, and is this the model's kind of data?"
        )
    if len(given) < min(classes, len(answers)) / 2:
        announce(
            f"On {len(picked)} examples, the model gives only {len(given)} of its {classes:,} classes. "
            "The budget holds for data like this, and the other classes may be lost."
        )
    if isinstance(measure, Accuracy) and measure.labelled:
        labels = np.array([example.label for example in picked])
        right = answers == labels
        is_confused = not model.metadata.labels and any(
            right[labels == own].mean() < 0.1 for own in set(labels) if np.sum(labels == own) >= _LEAST
        )
        if is_confused or right.mean() < 1 / classes + 0.1:
            announce(
                f"The model gets {right.mean():.0%} of the labels right, and does not seem to follow them. "
                "They are not used. If its classes are in another order, pass --labels."
            )
            return Accuracy(measure.scores, labelled=False), without_labels(examples)
        if right.mean() >= _MEMORISED and not examples.validation:
            announce(
                f"The model gets {right.mean():.1%} of these examples right. If it was trained on them, the "
                "loss is overstated, and the result is slower than it need be. To avoid that, give a folder "
                "with train/ and a validation/ of images that the model has never seen."
            )
    return measure, examples
