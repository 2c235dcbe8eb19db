"""Class names as users give them, checked against the number of a model's classes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfsparse._base import limits
from tfsparse._base.errors import TfsparseError
from tfsparse._base.files import blame, read_text


def read_labels(path: str | os.PathLike[str]) -> list[str]:
    """The lines of a UTF-8 text file, without the spaces around them."""
    with blame(path):
        labels = lines_of(read_text(path, limits.TEXT_BYTES))
        if not labels:
            raise TfsparseError("it holds no labels")
    return labels


def lines_of(text: str) -> list[str]:
    """Only CR and LF end a line: `str.splitlines` would also cut a name at a Unicode separator."""
    return [line.decode().strip() for line in text.rstrip().encode().splitlines()]


def as_labels(labels: Any) -> list[str]:
    """From any ordered collection of names, or from a dictionary between names and class numbers."""
    if isinstance(labels, Mapping):
        by_name = all(isinstance(key, str) for key in labels)
        names = {number: name for name, number in labels.items()} if by_name else labels
        if set(names) != set(range(len(labels))):
            raise TfsparseError(f"a dictionary of labels must number them from 0 to {len(labels) - 1}")
        labels = [names[number] for number in range(len(names))]
    elif isinstance(labels, set | frozenset):
        raise TfsparseError("labels must be in the order of the classes, but a set has no order")
    is_collection = isinstance(labels, Iterable) and not isinstance(labels, str)
    found = list(labels) if is_collection else []
    if not found or not all(isinstance(label, str) for label in found):
        raise TfsparseError("labels must be a list of strings")
    if broken := [label for label in found if len(lines_of(label)) > 1]:
        raise TfsparseError(f"a label must be one line, got {broken[0]!r}")
    return [label.strip() for label in found]


def fitted(labels: Sequence[str], classes: int) -> list[str] | None:
    """The labels for a model with so many scores, or None if they do not fit it.

    Blank lines count only if they are needed, as an unnamed background class is. A single score, such as a
    sigmoid's, may have two labels: the first for a low score and the second for a high one.
    """
    for candidate in ([label for label in labels if label], list(labels)):
        if len(candidate) == classes or (classes == 1 and len(candidate) == 2 and all(candidate)):
            return candidate
    return None


def mismatch(labels: Sequence[str], classes: int) -> TfsparseError:
    """The error for labels that `fitted` has refused."""
    names = [label for label in labels if label]
    hint = f": is the first, {names[0]!r}, a heading or an unused class?" if len(names) == classes + 1 else ""
    if len(names) == 1 < classes:
        hint = ": a file needs one name on each line"
    return TfsparseError(f"it has {classes} classes, but there are {len(names)} labels{hint}")


def class_numbers(names: Sequence[str], labels: Sequence[str] | None, count: int) -> list[int]:
    """The model's class for each class folder."""
    if labels is None and len(names) != count:
        raise TfsparseError(
            f"it has {len(names)} class folders, but the model has {count} classes and no labels"
        )
    labels = list(labels or names)
    if unknown := [name for name in names if name not in labels]:
        raise TfsparseError(f"class folder {unknown[0]!r} is none of the model's labels")
    return [labels.index(name) for name in names]
