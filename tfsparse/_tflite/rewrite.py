"""Changes how a model stores its filters: dense or sparse, and in which type."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from tfsparse._base.errors import TfsparseError
from tfsparse._base.files import blame
from tfsparse._tflite import sparse
from tfsparse._tflite.flatbuffer import DTYPES, ModelFile, name_of, tensor_lists

Op = schema.BuiltinOperator
SPARSE_OPS = {
    Op.CONV_2D: "CONV_2D",
    Op.TRANSPOSE_CONV: "TRANSPOSE_CONV",
    Op.FULLY_CONNECTED: "FULLY_CONNECTED",
}
"""The operators whose filters we store sparsely, with their names."""
FILTER_OPS = {*SPARSE_OPS, Op.DEPTHWISE_CONV_2D}
LAYER_SUFFIX = ":kernel"
"""A filter tensor's name is that of its Keras layer followed by this, in the files that we convert."""
_SPARSE_OVERHEAD = 256  # About what the extra tensor, operator and tables add to the file, in bytes.
_WIDENED = DTYPES | {
    getattr(schema.TensorType, name.upper()): np.dtype(name) for name in ("uint8", "int16", "int32", "int64")
}
_POSITIONAL_METADATA = (b"model_control_dependencies", b"OfflineMemoryAllocation")


@dataclass(frozen=True)
class Filter:
    """A dense constant that is used as a filter and as nothing else."""

    graph: Any
    index: int
    """The tensor that holds the data: the operator's input, or what DEQUANTIZE makes that from."""
    users: list[Any]
    """The operators that have it as their filter."""
    opcode: int
    """The kind of the first of those operators."""
    weights: NDArray[Any]

    @property
    def operator(self) -> Any:
        return self.users[0]

    @property
    def tensor(self) -> Any:
        return self.graph.tensors[self.index]

    @property
    def layer_name(self) -> str | None:
        """The name of its Keras layer, or None if another tool has converted the model."""
        name = name_of(self.tensor)
        return name.removesuffix(LAYER_SUFFIX) if name.endswith(LAYER_SUFFIX) else None

    @property
    def positions(self) -> Any:
        """The tensor at each of whose pixels the filter is applied once: a transposed convolution's input,
        and any other operator's output."""
        is_transposed = self.opcode == Op.TRANSPOSE_CONV
        return self.graph.tensors[self.operator.inputs[2] if is_transposed else self.operator.outputs[0]]

    @property
    def must_be_dense(self) -> bool:
        """Whether XNNPACK, in stock LiteRT, would fail on this filter in sparse form.

        It refuses the whole model for a sparse int8 filter that is in a fully connected layer, or that meets
        activations of another type. With a sparse float16 transposed filter, it gives wrong results.
        """
        if self.weights.dtype == np.int8:
            return bool(self.opcode == Op.FULLY_CONNECTED or self.positions.type != schema.TensorType.INT8)
        return bool(self.weights.dtype == np.float16 and self.opcode == Op.TRANSPOSE_CONV)


def filters(file: ModelFile) -> Iterator[Filter]:
    """The filters of a model without sparse tensors, in the order of their first use."""
    for graph in file.model.subgraphs:
        stored_as = {
            operator.outputs[0]: operator.inputs[0]
            for operator in graph.operators
            if file.opcode(operator) == Op.DEQUANTIZE
        }
        users: dict[int, list[Any]] = {}
        other_uses = {stored_as.get(index, index) for index in graph.outputs}
        for operator in graph.operators:
            opcode = file.opcode(operator)
            for position, index in enumerate(operator.inputs or []):
                if position == 1 and opcode in FILTER_OPS:
                    users.setdefault(stored_as.get(index, index), []).append(operator)
                elif opcode != Op.DEQUANTIZE:
                    other_uses.add(stored_as.get(index, index))
        for index in users:
            tensor = graph.tensors[index]
            if index not in other_uses and tensor.type in DTYPES and file.data(tensor):
                values = file.values(tensor)
                if len(tensor.shape or []) < 2 or values.size != math.prod(tensor.shape):
                    raise TfsparseError(f"filter {name_of(tensor)!r} does not match its shape")
                yield Filter(
                    graph, index, users[index], file.opcode(users[index][0]), values.reshape(tensor.shape)
                )


def check_rewritable(file: ModelFile) -> None:
    for entry in file.model.metadata:
        if entry.name in _POSITIONAL_METADATA:
            raise TfsparseError(f"its {name_of(entry)} metadata would not survive a change of the graph")


def to_dense(file: ModelFile) -> None:
    """Expands every sparse tensor and removes the DENSIFY operators."""
    for number, graph in enumerate(file.model.subgraphs):
        for tensor in graph.tensors:
            if tensor.sparsity is not None:
                with blame(f"sparse tensor {name_of(tensor)!r}"):
                    dense = sparse.decode(tensor.shape, tensor.sparsity, file.values(tensor))
                file.set_data(tensor, dense.tobytes())
                tensor.sparsity = None
        replaced = {}
        for operator in graph.operators:
            if file.opcode(operator) == Op.DENSIFY:
                source, target = operator.inputs[0], operator.outputs[0]
                graph.tensors[target].buffer = graph.tensors[source].buffer
                replaced[source] = target
        graph.operators = [operator for operator in graph.operators if file.opcode(operator) != Op.DENSIFY]
        replace_tensors(file, number, replaced)


def to_fp16(file: ModelFile) -> None:
    """Stores float32 filters as float16 behind DEQUANTIZE. One that would overflow stays as it is."""
    for found in list(filters(file)):
        if found.weights.dtype == np.float32 and np.abs(found.weights).max() <= np.finfo(np.float16).max:
            stored = _store_behind(file, found, Op.DEQUANTIZE, 3, found.weights.astype("<f2"))
            stored.type = schema.TensorType.FLOAT16


def to_float32(file: ModelFile) -> None:
    """Turns float16 constants, and int8 filters that meet float activations, into plain float32 constants."""
    for number, graph in enumerate(file.model.subgraphs):
        replaced = {}
        for operator in list(graph.operators):
            if file.opcode(operator) == Op.DEQUANTIZE:
                source, target = operator.inputs[0], operator.outputs[0]
                if graph.tensors[source].type in DTYPES and file.data(graph.tensors[source]):
                    widen(file, graph.tensors[source])
                    replaced[target] = source
                    graph.operators.remove(operator)
        replace_tensors(file, number, replaced)
    for found in filters(file):
        if found.weights.dtype == np.int8 and found.positions.type == schema.TensorType.FLOAT32:
            widen(file, found.tensor)


def widen(file: ModelFile, tensor: Any) -> None:
    """Turns a float16 or quantized constant into a float32 one."""
    stored = file.values(tensor, _WIDENED)
    values, steps = stored.astype("<f4").reshape(tensor.shape or []), tensor.quantization
    if stored.dtype.kind != "f":
        along = [-1 if axis == steps.quantizedDimension else 1 for axis in range(values.ndim)]
        values = (values - np.reshape(steps.zeroPoint, along)) * np.reshape(steps.scale, along)
    file.set_data(tensor, values.astype("<f4").tobytes())
    tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None


def to_sparse(file: ModelFile, found: Filter) -> sparse.Encoding | None:
    """Stores a filter as CSR or BCSR behind DENSIFY if that makes the file smaller."""
    encoding = sparse.encode(found.weights)
    if found.must_be_dense or encoding.nbytes + _SPARSE_OVERHEAD >= found.weights.nbytes:
        return None
    _store_behind(file, found, Op.DENSIFY, 1, encoding.values).sparsity = encoding.parameters()
    return encoding


def all_to_sparse(file: ModelFile) -> None:
    for found in list(filters(file)):
        if found.opcode in SPARSE_OPS:
            to_sparse(file, found)


def _store_behind(file: ModelFile, found: Filter, opcode: int, version: int, values: NDArray[Any]) -> Any:
    """Makes a filter the output of a new operator, and returns the new constant that feeds it."""
    graph = found.graph
    stored = copy.copy(graph.tensors[found.index])
    stored.name = b"filter_%d" % len(graph.tensors)
    if opcode == Op.DEQUANTIZE and found.layer_name:  # `filters` will find this tensor, not the old one.
        stored.name, found.tensor.name = found.tensor.name, stored.name
    file.set_data(stored, values.tobytes())
    graph.tensors[found.index].buffer = 0
    first_use = next(i for i, op in enumerate(graph.operators) if found.index in (op.inputs or []))
    graph.operators.insert(first_use, file.new_operator(opcode, version, len(graph.tensors), found.index))
    graph.tensors.append(stored)
    return stored


def replace_tensors(file: ModelFile, number: int, replaced: dict[int, int]) -> None:
    """Deletes the keys of `replaced` from a subgraph; what used one uses its value instead."""
    graph = file.model.subgraphs[number]
    kept = [index for index in range(len(graph.tensors)) if index not in replaced]
    new_index = {-1: -1} | {old: new for new, old in enumerate(kept)}
    new_index |= {old: new_index[other] for old, other in replaced.items()}
    graph.tensors = [graph.tensors[index] for index in kept]
    for indices in tensor_lists(graph):
        indices[:] = [new_index[index] for index in indices]
    for entry in file.signature_entries(number):
        entry.tensorIndex = new_index[entry.tensorIndex]
