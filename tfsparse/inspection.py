"""What the delegate does with each layer of a model, and how long that takes."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from tfsparse.benchmark import first_run
from tfsparse.conversion import rewrite, sparse
from tfsparse.conversion.check import typical_shape
from tfsparse.conversion.flatbuffer import ModelFile, name_of
from tfsparse.errors import TfsparseError
from tfsparse.files import blame, litert_errors
from tfsparse.interpreter import Interpreter
from tfsparse.report import kernels_and_ms, op_name


@dataclass(frozen=True)
class Layer:
    """One operator of the model's main graph."""

    index: int
    op: str
    name: str
    shape: tuple[int | None, ...]
    """Of its output. A height or width that the model leaves open is None."""
    sparsity: float | None
    """The share of zeros in its filter, if it has one."""
    block_size: int | None
    """How many output channels share a pattern of zeros, however the file stores them. None if dense."""
    delegated: bool
    kernel: str
    """The delegate's steps for it, or "fused" if a neighbour's steps do its work."""
    reason: str
    """Why it is not delegated."""
    ms: float | None
    """The mean time of its steps. None if it has none."""


def inspect(
    path: str | os.PathLike[str], runs: int = 20, *, shape: Sequence[int] | None = None
) -> list[Layer]:
    """Runs the model on one thread. Operators that only prepare weights or shapes are left out.

    `shape` resizes the first input. Without it, an open height or width is 224.
    """
    if runs < 1:
        raise TfsparseError(f"runs must be at least 1, got {runs}")
    with blame(path):
        content = Path(path).read_bytes()
        file = ModelFile(content)
        graph = file.model.subgraphs[0]
        position = {id(operator): index for index, operator in enumerate(graph.operators)}
        rewrite.to_dense(file)
        weights = {id(operator): found.weights for found in rewrite.filters(file) for operator in found.users}
        report = _profile(content, runs, shape)

    verdicts = {verdict["index"]: verdict for verdict in report["operators"]}
    layers = []
    for operator in _computing_operators(file):
        index, kernel = position[id(operator)], weights.get(id(operator))
        verdict = verdicts.get(index, {"delegated": False, "reason": "the delegate did not see it"})
        output, opcode = graph.tensors[operator.outputs[0]], file.opcode(operator)
        kernels, ms = kernels_and_ms(report["steps"], index)
        layers.append(
            Layer(
                index=index,
                op=op_name(opcode),
                name=name_of(output),
                shape=_declared_shape(output),
                sparsity=None if kernel is None else float(np.mean(kernel == 0)),
                block_size=_block_size(kernel)
                if kernel is not None and opcode in rewrite.SPARSE_OPS
                else None,
                delegated=verdict["delegated"],
                kernel=kernels or ("fused" if verdict["delegated"] else ""),
                reason=verdict["reason"],
                ms=ms,
            )
        )
    return layers


@litert_errors()
def _profile(content: bytes, runs: int, shape: Sequence[int] | None) -> dict[str, Any]:
    """The delegate's report, with the cold first run taken out of its mean times."""
    interpreter = Interpreter(model_content=content, delegate_options={"profile": 1})
    if not interpreter.get_input_details():
        raise TfsparseError("it has no inputs")
    first_run(interpreter, shape or typical_shape(interpreter.get_input_details()[0]))
    cold = interpreter.delegate.report()
    for _ in range(runs):
        interpreter.invoke()
    report = interpreter.delegate.report()
    for step, first in zip(report["steps"], cold["steps"], strict=True):
        step["seconds"] = (step["seconds"] * (runs + 1) - first["seconds"]) / runs
    return report


def _computing_operators(file: ModelFile) -> Iterator[Any]:
    """The main graph's operators, less those whose results follow from constants and shapes alone."""
    graph = file.model.subgraphs[0]
    known = {-1} | {index for index, tensor in enumerate(graph.tensors) if file.data(tensor)}
    for operator in graph.operators:
        if file.opcode(operator) == schema.BuiltinOperator.SHAPE or known.issuperset(
            operator.inputs or [None]
        ):
            known.update(operator.outputs or [])
        elif operator.outputs:
            yield operator


def _declared_shape(tensor: Any) -> tuple[int | None, ...]:
    sizes = tensor.shapeSignature or tensor.shape or []
    return tuple(size if size >= 0 else None if axis else 1 for axis, size in enumerate(sizes))


def _block_size(weights: NDArray[Any]) -> int | None:
    """The largest block size at which the blocks that hold any weight are all but full."""
    live = weights != 0
    if live.mean() > 0.9:
        return None
    return max(
        size
        for size in sparse.BLOCK_SIZES
        if len(live) % size == 0
        and 0.95 * size * live.reshape(len(live) // size, size, -1).any(axis=1).sum() <= live.sum()
    )
