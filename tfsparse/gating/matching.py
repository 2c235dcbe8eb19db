"""Finds a Keras model's convolutions in its exported file, where their names and order may differ."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfsparse.conversion import rewrite
from tfsparse.conversion.flatbuffer import ModelFile
from tfsparse.errors import TfsparseError

_LEAST_LIKENESS = 0.5  # A layer fine-tuned since still scores about 0.9, and another under 0.2.


def places(content: bytes, layers: Sequence[Any]) -> Iterator[list[int]]:
    """For each Conv2D layer, which of the file's CONV_2D operators have its weights, counted from 0."""
    file = ModelFile(content)
    rewrite.to_dense(file)
    weights = {id(operator): found.weights for found in rewrite.filters(file) for operator in found.users}
    operators = file.model.subgraphs[0].operators
    filters = [weights.get(id(op)) for op in operators if file.opcode(op) == rewrite.Op.CONV_2D]
    for layer in layers:
        kernel = np.moveaxis(np.asarray(layer.kernel), -1, 0)
        likeness = np.array([_likeness(kernel, candidate) for candidate in filters])
        if likeness.max(initial=0) < _LEAST_LIKENESS:
            raise TfsparseError(f"it lacks the weights of {layer.name!r}: export the model as it is now")
        yield np.flatnonzero(likeness == likeness.max()).tolist()


def _likeness(kernel: NDArray[Any], exported: NDArray[Any] | None) -> float:
    """The mean cosine between their output channels, since a batch norm scales each as it is folded in."""
    if exported is None or exported.shape != kernel.shape:
        return 0.0
    a, b = (weights.reshape(len(kernel), -1).astype(float) for weights in (kernel, exported))
    norms = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    live = norms > 0
    return float(np.mean(np.abs(np.sum(a * b, axis=1))[live] / norms[live]) if live.any() else not b.any())
