"""The ways to score a model's outputs against the labels, or against the original model's outputs.

A measure turns each example into a row, and any set of rows into a score, in points. The loss of a model is
the original's score less its own, on the same examples. Its standard error comes from the bootstrap.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfsparse._base.errors import TfsparseError
from tfsparse.optimizing.models import Arrays

Floats = NDArray[Any]
Metric = Callable[[Any, Any], float]
"""The user's own score, where higher is better. It takes a model's outputs and the labels, each stacked over
the examples. Without labels, it gets the original's outputs in their place. Several outputs come as a list.
"""
_LEAST_CONFIDENCE, _SHARPEST, _MASKS_SEEN = 0.9, 1000, 4
_LEAST_PIXELS = 0.002
"""A class counts in the mean IoU if it has this share of the pixels."""


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float
    """One standard error."""


class Measure(ABC):
    name: str
    """What the score is, in a few words."""
    counts_answers = False
    """Whether an example is simply right or wrong, so that telling a small loss takes many of them."""
    resamples = 200

    @abstractmethod
    def row(self, outputs: Arrays, original: Arrays, label: Any) -> Any: ...

    @abstractmethod
    def score(self, rows: Sequence[Any]) -> float: ...

    def agreement(self, outputs: Arrays, original: Arrays) -> float | None:
        """The share of the example's answers that are the same, if the model picks classes."""
        return None

    def estimate(self, rows: Sequence[Any]) -> Estimate:
        return self._bootstrap(len(rows), lambda picked: self.score([rows[i] for i in picked]))

    def loss(self, rows: Sequence[Any], original: Sequence[Any]) -> Estimate:
        def on(picked: Sequence[int]) -> float:
            return self.score([original[i] for i in picked]) - self.score([rows[i] for i in picked])

        return self._bootstrap(len(rows), on)

    def _bootstrap(self, count: int, statistic: Callable[[Sequence[int]], float]) -> Estimate:
        draws = np.random.default_rng(0).integers(count, size=(self.resamples, count)).tolist()
        return Estimate(statistic(range(count)), float(np.std([statistic(draw) for draw in draws])))


@dataclass(frozen=True)
class Scores:
    """How to read a model's one output as the probabilities of classes, for an image or for each pixel."""

    form: str
    """"probabilities", "logits", or "indices" for the class numbers themselves."""
    axis: int
    """The axis of the classes."""
    classes: int
    """A single score stands for two classes, as the probability or the logit of the second."""
    sharpness: float = 1
    """The power to which the probabilities are raised."""

    def sharpened(self, seen: Sequence[Arrays]) -> "Scores":
        """A model that is never sure of anything would make every changed answer look harmless. So its
        probabilities are sharpened until, on these outputs, it is as sure as a usable model is right.
        """
        scores = self
        rows = seen if len(self.answers(seen[0])) == 1 else seen[:_MASKS_SEEN]
        while scores.sharpness < _SHARPEST:
            if np.mean([scores.probabilities(own).max(axis=1).mean() for own in rows]) >= _LEAST_CONFIDENCE:
                break
            scores = replace(scores, sharpness=1.1 * scores.sharpness)
        return scores

    def probabilities(self, outputs: Arrays) -> Floats:
        """A row for each pixel, or a single row. Only the first example of a fixed batch counts."""
        if self.form == "indices":
            return np.eye(self.classes, dtype=np.float32)[np.minimum(self.answers(outputs), self.classes - 1)]
        rows = self._rows(outputs)
        logs = rows if self.form == "logits" else np.log(np.maximum(rows, np.float32(1e-12)))
        rows = np.exp(self.sharpness * (logs - logs.max(axis=1, keepdims=True)))
        return np.asarray(rows / rows.sum(axis=1, keepdims=True))

    def answers(self, outputs: Arrays) -> NDArray[np.intp]:
        if self.form == "indices":
            return outputs[0][:1].ravel().astype(np.intp)
        return np.asarray(self._rows(outputs).argmax(axis=1))

    def _rows(self, outputs: Arrays) -> Floats:
        rows = np.moveaxis(np.atleast_2d(outputs[0][:1]), self.axis, -1)
        rows = rows.reshape(-1, rows.shape[-1])
        if rows.shape[1] == 1:
            return np.hstack([np.zeros_like(rows) if self.form == "logits" else 1 - rows, rows])
        return rows


class OfClasses(Measure):
    def __init__(self, scores: Scores, labelled: bool) -> None:
        self.scores, self.labelled = scores, labelled

    def on_probabilities(self) -> "OfClasses":
        """The same measure, for outputs that `Scores.probabilities` has been applied to."""
        return type(self)(Scores("probabilities", -1, self.scores.classes), self.labelled)

    def agreement(self, outputs: Arrays, original: Arrays) -> float:
        return float(np.mean(self.scores.answers(outputs) == self.scores.answers(original)))


class Accuracy(OfClasses):
    """Without labels, an answer counts as right with the probability that the original gives it.

    So changing an answer that the original was unsure of costs little, and no change can count as a gain.
    """

    counts_answers = True

    @property
    def name(self) -> str:  # type: ignore[override]
        return "accuracy" if self.labelled else "estimated accuracy"

    def row(self, outputs: Arrays, original: Arrays, label: Any) -> float:
        answer = self.scores.answers(outputs)[0]
        return float(answer == label if self.labelled else self.scores.probabilities(original)[0, answer])

    def score(self, rows: Sequence[Any]) -> float:
        return 100 * float(np.mean(rows))


class IoU(OfClasses):
    """The intersection over the union of all examples' pixels: that of the second of two classes, or else the
    mean over the classes. Without labels, the original's probabilities stand in for the true masks.
    """

    @property
    def name(self) -> str:  # type: ignore[override]
        return "IoU" if self.labelled else "estimated IoU"

    def row(self, outputs: Arrays, original: Arrays, label: Any) -> Floats:
        """For each class, the pixels that are in both masks, in the answer and in the truth."""
        answers, classes = self.scores.answers(outputs), self.scores.classes
        if self.labelled:
            true = np.ravel(label).astype(np.intp)
            hits, truth, named = answers == true, *[np.bincount(true, minlength=classes)] * 2
        else:
            shares = self.scores.probabilities(original)
            hits, truth = (
                shares[np.arange(len(answers)), np.minimum(answers, classes - 1)],
                shares.sum(axis=0),
            )
            named = np.bincount(self.scores.answers(original), minlength=classes)
        counts = (np.bincount(answers, hits, classes), np.bincount(answers, minlength=classes), truth, named)
        return np.array([count[:classes] for count in counts], float)

    def score(self, rows: Sequence[Any]) -> float:
        both, answered, true, named = np.sum(rows, axis=0)
        counted = [1] if len(named) == 2 else np.flatnonzero(named >= _LEAST_PIXELS * named.sum())
        return 100 * float(np.mean((both / np.maximum(answered + true - both, 1e-9))[counted]))


class OutputMatch(Measure):
    """100 times the coefficient of determination, for the output that is matched worst.

    A point is lost when the squared error is 1% of how much the output varies from one example to the next.
    """

    name = "explained variance of the outputs"

    def __init__(self, seen: Sequence[Arrays], seams: Sequence[tuple[int, Sequence[int]]]) -> None:
        """`seen` are some of the original's outputs. `seams` has, for each output, an axis and the places on
        it where quantities of different kinds were joined, such as boxes and scores. Each part counts alone.
        """
        self._seams = seams
        self._means = [
            np.mean(parts, axis=0) if len({part.shape for part in parts}) == 1 else np.zeros(())
            for parts in zip(*map(self._parts, seen), strict=True)
        ]

    def row(self, outputs: Arrays, original: Arrays, label: Any) -> Floats:
        if (shapes := [x.shape for x in outputs]) != (wanted := [x.shape for x in original]):
            raise TfsparseError(
                f"outputs of the shapes {shapes} and {wanted} cannot be compared: pass metric=, from Python"
            )
        parts = zip(self._parts(outputs), self._parts(original), self._means, strict=True)
        return np.array([(_energy(got - want), _energy(want - mean)) for got, want, mean in parts])

    def score(self, rows: Sequence[Any]) -> float:
        error, variance = np.sum(rows, axis=0).T
        return 100 * (1 - float(np.max(error / np.maximum(variance, 1e-20))))

    def _parts(self, outputs: Arrays) -> list[Floats]:
        pairs = zip(outputs, self._seams, strict=True)
        return [part for x, (axis, places) in pairs for part in np.split(np.atleast_1d(x), places, axis)]


class OwnMetric(Measure):
    name = "your metric"
    resamples = 20

    def __init__(self, metric: Metric) -> None:
        self._metric = metric

    def row(self, outputs: Arrays, original: Arrays, label: Any) -> Any:
        return outputs, original if label is None else [np.asarray(label)[None]]

    def score(self, rows: Sequence[Any]) -> float:
        def stacked(runs: Sequence[Arrays]) -> Any:
            each = [np.concatenate([np.atleast_1d(x)[:1] for x in own]) for own in zip(*runs, strict=True)]
            return each if len(each) > 1 else each[0]

        value = float(self._metric(*map(stacked, zip(*rows, strict=True))))
        if not np.isfinite(value):
            raise TfsparseError(f"the metric returned {value}")
        return value


def _energy(values: Floats) -> float:
    return float(np.nan_to_num(np.square(values, dtype=np.float64).sum(), nan=np.inf))
