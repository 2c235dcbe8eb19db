"""Each layer's k, in a model's metadata."""

import math
import os
from collections.abc import Sequence
from numbers import Real
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from tfsparse.conversion.flatbuffer import ModelFile
from tfsparse.conversion.metadata import read_entry, write_entry
from tfsparse.delegate import option_text
from tfsparse.errors import TfsparseError
from tfsparse.files import blame, write_atomically
from tfsparse.model_files import read_model

Sigmas = tuple[float | None, ...]
"""A k, or None for no gate, for each CONV_2D after the first."""

IN_USE = b"tfsparse.dynamic_sigma"
"""The entry that the delegate reads."""
TRAINED = b"tfsparse.trained_sigma"
"""Where calibration starts from. It never writes this, so a second run does not add to the loss."""


def store(path: str | os.PathLike[str], sigma: Any) -> Sigmas:
    """Records in a .tflite file what it was trained with, for `dynamic_sigma="model"` and for calibration.

    `sigma` is the model from `with_gate` whose weights the file holds, one k for all layers, or a sequence
    with a k or None for each CONV_2D after the first.
    """
    with blame(path):
        content = read_model(path)
        file = ModelFile(content)
        if hasattr(sigma, "layers"):
            from tfsparse.gating.training import sigmas_by_place

            by_place = sigmas_by_place(content, sigma)
            sigma = [by_place.get(place) for place in range(1, len(convolutions(file)))]
        sigmas = _checked(file, sigma if isinstance(sigma, list | tuple) else [sigma])
        write_sigmas(file, TRAINED, sigmas)
        write_sigmas(file, IN_USE, sigmas)
    write_atomically(path, file.serialize())
    return sigmas


def stored(path: str | os.PathLike[str]) -> Sigmas | None:
    """What `dynamic_sigma="model"` runs a file with, or None if it holds no values."""
    with blame(path):
        return read_sigmas(ModelFile(read_model(path)), IN_USE)


def convolutions(file: ModelFile) -> list[int]:
    """The indices of the CONV_2D operators, of which the first has no gate."""
    main, *others = (
        [
            i
            for i, operator in enumerate(graph.operators)
            if file.opcode(operator) == schema.BuiltinOperator.CONV_2D
        ]
        for graph in file.model.subgraphs
    )
    if any(others):
        raise TfsparseError("it has convolutions outside its main graph, so only one k for all can gate it")
    if len(main) < 2:
        raise TfsparseError("it has no convolution after the first, so there is nothing to gate")
    return main


def read_sigmas(file: ModelFile, entry: bytes) -> Sigmas | None:
    if (text := read_entry(file, entry)) is None:
        return None
    with blame(f"its metadata {entry.decode()} is malformed"):
        try:
            values = [None if item.strip() == b"off" else float(item) for item in text.split(b",")]
        except ValueError:
            raise TfsparseError("a value is neither a number nor off") from None
        return _checked(file, values)


def write_sigmas(file: ModelFile, entry: bytes, sigmas: Sigmas) -> None:
    write_entry(file, entry, option_text("dynamic_sigma", sigmas).encode())


def checked_sigma(value: Any) -> float | None:
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value)
    ):
        raise TfsparseError(f"k must be a finite number, got {value!r}")
    return None if value is None else float(value)


def _checked(file: ModelFile, values: Sequence[Any]) -> Sigmas:
    count = len(convolutions(file)) - 1
    if len(values) not in (1, count):
        raise TfsparseError(f"there are {len(values)} values of k, but {count} convolutions after the first")
    return tuple(map(checked_sigma, values)) * (count // len(values))
