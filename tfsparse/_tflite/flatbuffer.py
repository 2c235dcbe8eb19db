"""Reads and writes .tflite files as the schema's object tree."""

import copy
import io
import zipfile
from collections.abc import Iterator
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from numpy.typing import NDArray

from tfsparse._base import limits
from tfsparse._base.errors import TfsparseError
from tfsparse._tflite.model_files import check_model

IDENTIFIER = b"TFL3"
DTYPES: dict[int, np.dtype[Any]] = {
    schema.TensorType.FLOAT32: np.dtype("<f4"),
    schema.TensorType.FLOAT16: np.dtype("<f2"),
    schema.TensorType.INT8: np.dtype("i1"),
}
"""The element types that DENSIFY accepts."""


class ModelFile:
    """A parsed .tflite file: `model` is the schema's ModelT, `attachments` the appended zip's files."""

    def __init__(self, content: bytes) -> None:
        check_model(content)
        self.attachments: list[tuple[zipfile.ZipInfo, bytes]] = []
        try:
            self.model = flatbuffer_utils.read_model_from_bytearray(content)
            if zipfile.is_zipfile(io.BytesIO(content)):
                with zipfile.ZipFile(io.BytesIO(content)) as archive:
                    size = sum(info.file_size for info in archive.infolist())
                    limits.require_size("what is appended to it", size, limits.TEXT_BYTES)
                    self.attachments = [(info, archive.read(info)) for info in archive.infolist()]
        except TfsparseError:
            raise
        except Exception as error:  # The generated reader checks nothing, so any error can come out.
            raise TfsparseError("the .tflite file is truncated or damaged") from error
        self.model.metadata = self.model.metadata or []
        self._check_references()

    def opcode(self, operator: Any) -> int:
        code = self.model.operatorCodes[operator.opcodeIndex]
        return int(flatbuffer_utils.get_builtin_code_from_operator_code(code))

    def new_operator(self, opcode: int, version: int, source: int, target: int) -> Any:
        """Makes an operator from tensor `source` to tensor `target`; the caller places it."""
        codes = self.model.operatorCodes
        known = [(flatbuffer_utils.get_builtin_code_from_operator_code(c), c.version) for c in codes]
        if (opcode, version) not in known:
            known.append((opcode, version))
            code = schema.OperatorCodeT()
            code.builtinCode, code.deprecatedBuiltinCode, code.version = opcode, opcode, version
            codes.append(code)
        operator = schema.OperatorT()
        operator.opcodeIndex = known.index((opcode, version))
        operator.inputs, operator.outputs = [source], [target]
        return operator

    def data(self, owner: Any) -> bytes:
        """The bytes of a tensor or metadata entry; empty for a tensor that is computed."""
        data = self.model.buffers[owner.buffer].data
        return b"" if data is None else bytes(data)

    def set_data(self, owner: Any, data: bytes) -> None:
        """Gives `owner` a buffer of its own, since others may share the old one."""
        owner.buffer = len(self.model.buffers)
        self.model.buffers.append(_AlignedBuffer(data))

    def values(self, tensor: Any, dtypes: dict[int, np.dtype[Any]] = DTYPES) -> NDArray[Any]:
        """The stored elements of a tensor, flat."""
        data = self.data(tensor)
        if tensor.type not in dtypes or len(data) % dtypes[tensor.type].itemsize:
            raise TfsparseError("its values are not whole float32, float16 or int8 elements")
        return np.frombuffer(data, dtypes[tensor.type])

    def signature_entries(self, subgraph: int) -> Iterator[Any]:
        """The named inputs and outputs of the signatures that run this subgraph."""
        for signature in self.model.signatureDefs or []:
            if signature.subgraphIndex == subgraph:
                yield from (signature.inputs or []) + (signature.outputs or [])

    def serialize(self) -> bytes:
        """The file's content, with equal buffers stored once and unused ones dropped."""
        self._drop_unused_opcodes()
        index_of = {b"": 0}
        for owner in self._buffer_owners():
            owner.buffer = index_of.setdefault(self.data(owner), len(index_of))
        self.model.buffers = [_AlignedBuffer(data) for data in index_of]
        self.model.metadataBuffer = None  # Deprecated, and its indices are stale now.
        builder = flatbuffers.Builder(sum(map(len, index_of)) + (1 << 20))
        builder.Finish(self.model.Pack(builder), IDENTIFIER)
        content = io.BytesIO(builder.Output())
        if self.attachments:
            with zipfile.ZipFile(content, "a") as archive:
                for info, data in self.attachments:
                    archive.writestr(info, data)
        return content.getvalue()

    def with_graphs(self, graphs: list[Any]) -> "ModelFile":
        """A file of these subgraphs alone. They may use this file's buffers and operator codes."""
        file = copy.copy(self)
        file.attachments = []
        file.model = schema.ModelT()
        file.model.version, file.model.operatorCodes = self.model.version, self.model.operatorCodes
        file.model.subgraphs, file.model.buffers, file.model.metadata = graphs, list(self.model.buffers), []
        return file

    def _buffer_owners(self) -> Iterator[Any]:
        yield from self.model.metadata
        for graph in self.model.subgraphs:
            yield from graph.tensors

    def _drop_unused_opcodes(self) -> None:
        # Some tools refuse a file that merely lists DENSIFY.
        operators = [operator for graph in self.model.subgraphs for operator in graph.operators]
        used = sorted({operator.opcodeIndex for operator in operators})
        for operator in operators:
            operator.opcodeIndex = used.index(operator.opcodeIndex)
        self.model.operatorCodes = [self.model.operatorCodes[index] for index in used]

    def _check_references(self) -> None:
        """Checks the tensor indices that `check_model` does not read: intermediates and signatures."""
        for number, graph in enumerate(self.model.subgraphs):
            graph.tensors = graph.tensors or []
            indices = [index for indices in tensor_lists(graph) for index in indices]
            indices += [entry.tensorIndex for entry in self.signature_entries(number)]
            if not all(-1 <= index < len(graph.tensors) for index in indices):
                raise TfsparseError("the .tflite file refers to a tensor that it lacks")


def tensor_lists(graph: Any) -> Iterator[list[int]]:
    """Every list of tensor indices in a subgraph, to read or to edit in place."""
    lists = [graph.inputs, graph.outputs]
    for operator in graph.operators:
        lists += [operator.inputs, operator.outputs, operator.intermediates]
    return filter(None, lists)


def last_operator(file: ModelFile, output: int) -> Any:
    """The operator that computes the main graph's output of this number, looking through changes of type and
    shape. None if there is none."""
    graph, op = file.model.subgraphs[0], schema.BuiltinOperator
    tensor = graph.outputs[output]
    for operator in reversed(graph.operators):
        if tensor in (operator.outputs or []):
            if file.opcode(operator) not in (op.DEQUANTIZE, op.QUANTIZE, op.RESHAPE, op.SQUEEZE):
                return operator
            tensor = operator.inputs[0]
    return None


def name_of(tensor: Any) -> str:
    return str((tensor.name or b"").decode(errors="replace"))


class _AlignedBuffer:
    """Stands in for the schema's BufferT, whose generated writer aligns to only 4 bytes."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def Pack(self, builder: Any) -> Any:
        if self.data:
            builder.Prep(64 if len(self.data) >= 1024 else 16, len(self.data))
            vector = builder.CreateByteVector(self.data)
        schema.BufferStart(builder)
        if self.data:
            schema.BufferAddData(builder, vector)
        return schema.BufferEnd(builder)
