"""Finds out what kind of model it is, and so which measure suits it and which labels can be used."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import BuiltinOperator as Op

from tfsparse._base.errors import TfsparseError
from tfsparse._tflite.flatbuffer import last_operator
from tfsparse._tflite.labels import class_numbers, fitted
from tfsparse._tflite.rewrite import FILTER_OPS
from tfsparse.optimizing.examples import Example, Examples
from tfsparse.optimizing.measures import Accuracy, IoU, Measure, Metric, OutputMatch, OwnMetric, Scores
from tfsparse.optimizing.models import Arrays, Engine, Model

TASKS = ("classify", "segment", "other")
_SEEN = 48
_LEAST_SIDE = 8
"""A mask has at least this many pixels on each side."""
_LINEAR = {*FILTER_OPS, Op.ADD, Op.MEAN, Op.AVERAGE_POOL_2D, Op.RESIZE_BILINEAR, Op.TRANSPOSE}
_CONFIDENT, _LARGEST_LOGIT = 0.6, 60


def require_task(task: str | None) -> None:
    if task not in (None, *TASKS):
        raise TfsparseError(f"task must be one of {', '.join(TASKS)}, not {task!r}")


def measure_for(
    model: Model, examples: Examples, task: str | None, metric: Metric | None, announce: Callable[[str], None]
) -> tuple[Measure, Examples]:
    """The measure, and the examples with labels as it takes them: class numbers count the model's classes."""
    engine, every = Engine(model.content, stock=True), examples.main
    picked = sorted(every, key=lambda example: example.digest)[:_SEEN]
    seen = [engine(example.inputs(model)) for example in picked]
    if not all(np.isfinite(values).all() for outputs in seen for values in outputs):
        raise TfsparseError("the model's outputs on this data are not finite")
    is_labelled = all(example.label is not None for example in every)
    scores = None if task == "other" else _scores(model, seen, task, _labelled_classes(examples))
    scores = scores and scores.sharpened(seen)
    is_classifier = scores is not None and len(scores.answers(seen[0])) == 1
    if task in TASKS[:2] and (scores is None or is_classifier != (task == "classify")):
        shapes = [list(values.shape) for values in seen[0]]
        raise TfsparseError(f"its outputs are {shapes}, so it does not {task}")
    if scores and is_labelled and (examples.names or not metric):
        try:
            examples = _relabelled(examples, _reader(model, examples.names, scores, seen[0]))
        except TfsparseError as error:
            if not examples.names:
                raise
            announce(f"The folders are not used as labels: {error}.")
            examples, is_labelled = without_labels(examples), False
    if metric:
        return OwnMetric(metric), examples
    if scores is None:
        return OutputMatch(seen, _seams(model, seen[0])), without_labels(examples)
    return (Accuracy if is_classifier else IoU)(scores, is_labelled), examples


def without_labels(examples: Examples) -> Examples:
    return _relabelled(examples, lambda label: None)


def class_names(model: Model, examples: Examples, scores: Scores) -> list[str]:
    for names in (model.metadata.labels, examples.names):
        if names and (own := fitted(names, scores.classes)):
            return own
    return [str(number) for number in range(scores.classes)]


def _labelled_classes(examples: Examples) -> int | None:
    """How many classes the labels count, if they are folders or class numbers."""
    labels = [np.asarray(example.label) for example in examples.main]
    if examples.names or not all(x.size == 1 and x.dtype.kind in "iu" for x in labels):
        return len(examples.names) or None
    return 1 + max(int(x.item()) for x in labels)


def _scores(model: Model, seen: Sequence[Arrays], task: str | None, classes: int | None) -> Scores | None:
    """How to read the output as classes, or None if it is something else, such as an embedding or a depth."""
    (output, *others), last = seen[0], last_operator(model.file, 0)
    sizes, opcode = output.shape[1:], last and model.file.opcode(last)
    if others or not output.size:
        return None
    if opcode == Op.ARG_MAX:
        return Scores("indices", -1, model.file.model.subgraphs[0].tensors[last.inputs[0]].shape[-1])
    is_row = set(sizes[:-1]) <= {1}
    axis = 1 if len(sizes) == 3 and sizes[0] < sizes[1] == sizes[2] else -1
    if not is_row and (len(sizes) != 3 or min(np.delete(sizes, 0 if axis == 1 else 2)) < _LEAST_SIDE):
        return None
    count = output.shape[axis] if sizes else 1
    values = np.stack([outputs[0][:1] for outputs in seen if outputs[0].shape == output.shape])
    if opcode == Op.SOFTMAX or (count == 1 and opcode == Op.LOGISTIC):
        return Scores("probabilities", axis, max(count, 2))
    in_range = values.min() >= 0 and values.max() <= 1
    scores = Scores("probabilities" if in_range else "logits", axis, max(count, 2))
    names = model.metadata.labels
    if task or (is_row and classes == scores.classes):
        return scores
    if opcode == Op.LOGISTIC:  # Several classes may hold at once, so the best one alone says too little.
        return None
    if names and fitted(names, count):
        return scores
    # Nothing says that these are classes. Logits are of both signs, and pick different classes with some
    # confidence. Three channels for each pixel are more likely an image.
    if opcode not in _LINEAR or count == 1 or (count == 3 and not is_row) or values.min() >= 0:
        return None
    shares = np.concatenate([scores.probabilities(outputs) for outputs in seen[: _SEEN if is_row else 8]])
    looks_right = shares.max(axis=1).mean() > _CONFIDENT and np.abs(values).max() < _LARGEST_LOGIT
    return scores if looks_right and len(set(shares.argmax(axis=1))) > 1 else None


def _reader(model: Model, names: Sequence[str], scores: Scores, outputs: Arrays) -> Callable[[Any], Any]:
    """A function from a label as it was given to class numbers: one, or one for each pixel."""
    answers = len(scores.answers(outputs))
    if names:
        if answers > 1:
            raise TfsparseError("the model gives masks")
        own = model.metadata.labels and fitted(model.metadata.labels, scores.classes)
        return class_numbers(names, own or None, scores.classes).__getitem__

    def read(label: Any) -> Any:
        if label.size == answers * scores.classes:  # It is one-hot.
            label = np.atleast_2d(label[None]).argmax(axis=scores.axis)
        if label.size != answers or label.dtype.kind not in "fiub" or not np.isin(label, classes).all():
            raise TfsparseError(
                f"each example's label must be {answers} class number(s) from 0 to {scores.classes - 1}, "
                f"but one is {label.dtype} of shape {list(label.shape)}, starting with {label.flat[0]}"
            )
        return label if answers > 1 else int(label.item())

    classes = np.arange(scores.classes)
    return read


def _relabelled(examples: Examples, read: Callable[[Any], Any]) -> Examples:
    def each(part: list[Example]) -> list[Example]:
        return [replace(example, label=read(example.label)) for example in part]

    return replace(examples, main=each(examples.main), validation=each(examples.validation))


def _seams(model: Model, outputs: Arrays) -> list[tuple[int, Sequence[int]]]:
    """For `OutputMatch`: where each output was joined along its shortest axis."""
    tensors, seams = model.file.model.subgraphs[0].tensors, []
    for number, values in enumerate(outputs):
        last, axis, places = last_operator(model.file, number), 0, []
        if last and model.file.opcode(last) == Op.CONCATENATION:
            joined = last.builtinOptions.axis
            sizes = [tensors[index].shape[joined] for index in last.inputs]
            is_unmoved = len(tensors[last.outputs[0]].shape) == values.ndim
            if is_unmoved and sum(sizes) == values.shape[joined] == min(set(values.shape) - {1}, default=1):
                axis, places = joined, np.cumsum(sizes)[:-1].tolist()
        seams.append((axis, places))
    return seams  # type: ignore[return-value]
