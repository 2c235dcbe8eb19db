"""Compares models side by side, on the same examples."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfsparse._base.errors import TfsparseError
from tfsparse._base.files import blame
from tfsparse._base.logs import quiet_logs
from tfsparse._base.progress import Progress, print_to_stderr, unreported
from tfsparse._tflite.metadata import Metadata
from tfsparse._tflite.normalization import Normalization, PerChannel
from tfsparse.benchmark import cpu_name
from tfsparse.optimizing.examples import Example, Examples, open_examples
from tfsparse.optimizing.measures import Accuracy, Measure, Metric, OfClasses, OutputMatch, OwnMetric
from tfsparse.optimizing.models import Engine, Model, milliseconds, open_model
from tfsparse.optimizing.tasks import class_names, measure_for, require_task


@dataclass(frozen=True)
class ModelResult:
    """Scores and losses are in points, and are those in the delegate. Each error is one standard error."""

    model: str
    score: float
    score_error: float
    loss: float
    """The first model's score less this one's."""
    loss_error: float
    recalls: tuple[float | None, ...]
    """For a classifier with labels, the share of each class that it gets right, or None if there is none."""
    agreement: float | None
    """The share of images or pixels that get the same class as from the first model."""
    ms: float
    litert_ms: float
    size_bytes: int


@dataclass(frozen=True)
class Evaluation:
    measure: str
    """What the scores are, such as "accuracy"."""
    examples: int
    labels: tuple[str, ...]
    counts: tuple[int, ...]
    """The names of the classes and their numbers of examples, if there are recalls."""
    models: tuple[ModelResult, ...]
    cpu: str


def evaluate(
    models: Any,
    data: Any,
    *,
    task: str | None = None,
    metric: Metric | None = None,
    labels: Iterable[str] | None = None,
    input_range: tuple[float, float] | None = None,
    mean: PerChannel | None = None,
    std: PerChannel | None = None,
    skip_unreadable: bool = False,
    trust: bool = False,
    progress: Progress = unreported,
    announce: Callable[[str], None] = print_to_stderr,
) -> Evaluation:
    """Scores and times one model or a list of them. The arguments mean what they do for `optimize`.

    Of a folder with train/ and validation/, it uses the latter. Without labels, the first model is the
    reference for the others. `input_range`, `mean` and `std` are for the models that do not state their own.
    """
    models = list(models) if isinstance(models, list | tuple) else [models]
    if not models:
        raise TfsparseError("there are no models to evaluate")
    require_task(task)
    given = Metadata(labels, Normalization.stated(input_range, mean, std))  # type: ignore[arg-type]
    names = [
        os.fspath(x) if isinstance(x, str | os.PathLike) else f"model {i + 1}" for i, x in enumerate(models)
    ]
    opened = []
    for name, model in zip(names, models, strict=True):
        with blame(name), quiet_logs():
            opened.append(open_model(model, Metadata(given.labels), trust))
            if not opened[-1].metadata.normalization:
                opened[-1].metadata = Metadata(opened[-1].metadata.labels, given.normalization)
    found = open_examples(data, opened[0], skip_unreadable, progress, to_train=False)

    entries: list[_Entry] = []
    for name, model in zip(names, opened, strict=True):
        with blame(name), quiet_logs():
            entries.append(_Entry(name, model, *measure_for(model, found, task, metric, announce)))
            entries[-1].compare_with(entries[0])
    first, count = entries[0], len(found.main)
    for number in range(count):
        for entry in entries:
            with blame(entry.name):
                entry.add(number, first)
        progress("Scoring", (number + 1) / count, f"{number + 1:,} of {count:,}")
    with quiet_logs():
        ms = milliseconds([engine for entry in entries for engine in entry.engines()])
    return Evaluation(
        measure=first.measure.name,
        examples=count,
        labels=tuple(first.names) if first.has_recalls else (),
        counts=tuple(first.counts().tolist()) if first.has_recalls else (),
        models=tuple(entry.result(first, *ms[2 * i : 2 * i + 2]) for i, entry in enumerate(entries)),
        cpu=cpu_name(),
    )


class _Entry:
    """One model's rows, as they are collected."""

    def __init__(self, name: str, model: Model, measure: Measure, examples: Examples) -> None:
        self.name, self.model, self.measure, self.engine = name, model, measure, Engine(model.content)
        self.examples: Sequence[Example] = examples.main
        self.names = class_names(model, examples, measure.scores) if isinstance(measure, OfClasses) else []
        self.has_recalls = isinstance(measure, Accuracy) and measure.labelled
        self.rows: list[Any] = []
        self._agreements: list[float | None] = []
        self._order: Any = None

    def compare_with(self, first: "_Entry") -> None:
        """Makes sure that the two mean the same by their outputs, if need be by reordering these."""
        if isinstance(first.measure, OutputMatch | OwnMetric):
            self.measure = first.measure
            return
        if type(self.measure) is not type(first.measure) or len(self.names) != len(first.names):
            raise TfsparseError(f"it does not give the same classes as {first.name}")
        is_named = self.model.metadata.labels and first.model.metadata.labels
        if is_named and self.names != first.names and sorted(self.names) == sorted(first.names):
            self._order = [self.names.index(name) for name in first.names]

    def add(self, number: int, first: "_Entry") -> None:
        """The first model has already run on this example."""
        self.outputs = self.engine(self.examples[number].inputs(self.model))
        if isinstance(self.measure, OfClasses):  # One model may end in a softmax, and another in logits.
            shares = self.measure.scores.probabilities(self.outputs)
            self.outputs = [(shares if self._order is None else shares[:, self._order])[None]]
        self.rows.append(first.common.row(self.outputs, first.outputs, first.examples[number].label))
        self._agreements.append(first.common.agreement(self.outputs, first.outputs))

    @property
    def common(self) -> Measure:
        """The measure for outputs as `add` leaves them."""
        return self.measure.on_probabilities() if isinstance(self.measure, OfClasses) else self.measure

    def counts(self) -> Any:
        return np.bincount([example.label for example in self.examples], minlength=len(self.names))

    def engines(self) -> list[Engine]:
        stock = Engine(self.model.content, stock=True)
        stock(self.examples[-1].inputs(self.model))
        return [self.engine, stock]

    def result(self, first: "_Entry", ms: float, litert_ms: float) -> ModelResult:
        score, loss = first.measure.estimate(self.rows), first.measure.loss(self.rows, first.rows)
        recalls: tuple[float | None, ...] = ()
        if first.has_recalls:
            right = np.bincount([example.label for example in first.examples], self.rows, len(first.names))
            recalls = tuple(float(x / n) if n else None for x, n in zip(right, first.counts(), strict=True))
        return ModelResult(
            model=self.name,
            score=score.value,
            score_error=score.error,
            loss=loss.value,
            loss_error=loss.error,
            recalls=recalls,
            agreement=None if None in self._agreements else float(np.mean(self._agreements)),  # type: ignore[arg-type]
            ms=ms,
            litert_ms=litert_ms,
            size_bytes=len(self.model.content),
        )
