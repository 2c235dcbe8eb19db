"""Cuts the body out of a model, and puts another version of it back.

The body ends at the last layers that can be trained. What follows, such as a softmax or a detector's box
decoding, is the tail. The tail, the inputs and outputs, the signatures and the metadata stay as they are.
"""

import copy
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.schema_py_generated import BuiltinOperator as Op
from ai_edge_litert.schema_py_generated import TensorType

from tfsparse._base.errors import TfsparseError
from tfsparse._runtime.report import op_name
from tfsparse._tflite import rewrite
from tfsparse._tflite.flatbuffer import ModelFile, name_of, tensor_lists
from tfsparse._tflite.gates import needs_its_gates
from tfsparse.inspection.graph import computing_operators
from tfsparse.inspection.prunable import prunable_filters
from tfsparse.optimizing.body import bias_position

_CONVERSIONS = (Op.QUANTIZE, Op.DEQUANTIZE)
_QUANTIZED = {TensorType.INT8: "int8", TensorType.UINT8: "uint8", TensorType.INT16: "int16"}
_STALE_METADATA = (b"tfsparse.", b"reduced_precision_support")
"""The gate's values and the request for fp16 arithmetic are true only of the original's layers."""


class Cut:
    """Where a model's body begins and ends. `trainable` are the operators that gradients can pass through."""

    def __init__(self, content: bytes, trainable: Collection[int]) -> None:
        file = ModelFile(content)
        if needs_its_gates(file):
            raise TfsparseError("it was trained with the gate: optimize the model from before that stage")
        rewrite.check_rewritable(file)
        rewrite.to_dense(file)
        rewrite.to_float32(file)
        self._plain = file.serialize()
        graph = file.model.subgraphs[0]
        filters = set(map(id, prunable_filters(file)))
        layers = [x for x in graph.operators if _is_layer(file, x)]
        self.prunable = [x.outputs[0] for x in layers if id(graph.tensors[x.inputs[1]]) in filters]
        """The outputs of the layers that pruning speeds up."""
        self._inside = _body_operators(file, self.prunable, {*trainable, *_CONVERSIONS})
        inside = [x for i, x in enumerate(graph.operators) if i in self._inside]
        outside = [x for i, x in enumerate(graph.operators) if i not in self._inside]
        wanted = {*graph.outputs, *(index for x in outside for index in x.inputs or [])}
        self.inputs = [i for i, index in enumerate(graph.inputs) if any(index in x.inputs for x in inside)]
        """Which of the model's inputs the body takes."""
        self._ends = [index for x in inside for index in x.outputs if index in wanted]
        self.is_quantized = any(_has_scale(graph.tensors[index]) for index in self.prunable)

    def original(self) -> ModelFile:
        """The body in the types of the original."""
        file = ModelFile(self._plain)
        graph = file.model.subgraphs[0]
        graph.operators = [x for i, x in enumerate(graph.operators) if i in self._inside]
        graph.inputs, graph.outputs = [graph.inputs[i] for i in self.inputs], list(self._ends)
        return file.with_graphs([graph])

    def body(self) -> ModelFile:
        return made_trainable(self.original())

    def spliced(self, body: ModelFile) -> bytes:
        """The whole model with this body, in float32 or quantized, and with its filters stored sparsely."""
        file = ModelFile(self._plain)
        graph, own = file.model.subgraphs[0], copy.deepcopy(body.model.subgraphs[0])
        first, codes = len(graph.tensors), len(file.model.operatorCodes)
        for tensor in own.tensors:
            file.set_data(tensor, body.data(tensor))
        for indices in tensor_lists(own):
            indices[:] = [index + first if index >= 0 else -1 for index in indices]
        for operator in own.operators:
            operator.opcodeIndex += codes
        file.model.operatorCodes += body.model.operatorCodes
        graph.tensors += own.tensors

        before, after, replaced = [], [], {}
        for outer, inner in zip([graph.inputs[i] for i in self.inputs], own.inputs, strict=True):
            if _has_scale(graph.tensors[outer]):
                before.append(file.new_operator(Op.DEQUANTIZE, 2, outer, inner))
            else:
                replaced[inner] = outer
        for outer, inner in zip(self._ends, own.outputs, strict=True):
            if _has_scale(graph.tensors[outer]):
                after.append(file.new_operator(Op.QUANTIZE, 2, inner, outer))
            else:
                replaced[inner] = outer
        tail = [x for i, x in enumerate(graph.operators) if i not in self._inside]
        graph.operators = [*before, *own.operators, *after, *tail]
        replaced |= _skip_conversions(file, first)
        used = {index for indices in tensor_lists(graph) for index in indices} | set(replaced.values())
        rewrite.replace_tensors(file, 0, dict.fromkeys(set(range(len(graph.tensors))) - used, -1) | replaced)
        rewrite.all_to_sparse(file)
        file.model.metadata = [x for x in file.model.metadata if not x.name.startswith(_STALE_METADATA)]
        return file.serialize()


def made_trainable(file: ModelFile) -> ModelFile:
    """Turns a file without sparse tensors into float32. Then each layer has a bias, and no two operators
    share a constant.

    A quantized activation keeps its range as `min` and `max`, because that range also clips it. Many
    files have no other trace of their ReLU6.
    """
    graph = file.model.subgraphs[0]
    for tensor in graph.tensors:
        _to_float(file, tensor)
    for operator in [x for x in graph.operators if file.opcode(x) in _CONVERSIONS]:
        (source,), (target,) = operator.inputs, operator.outputs
        graph.operators.remove(operator)
        if not file.data(kept := graph.tensors[source]):
            kept.quantization = kept.quantization or graph.tensors[target].quantization
        for indices in tensor_lists(graph):
            indices[:] = [source if index == target else index for index in indices]
    for operator in graph.operators:
        _own_constants(file, operator)
    return file


def _is_layer(file: ModelFile, operator: Any) -> bool:
    tensors = file.model.subgraphs[0].tensors
    return file.opcode(operator) in rewrite.FILTER_OPS and bool(file.data(tensors[operator.inputs[1]]))


def _body_operators(file: ModelFile, prunable: Collection[int], trainable: Collection[int]) -> set[int]:
    """The positions of all operators that the prunable layers depend on, and those of any later layer that
    can be reached from them. A layer after a softmax decodes the result, and must not change."""
    graph, computing = file.model.subgraphs[0], computing_operators(file)

    def ancestors(tensors: Iterable[int]) -> set[int]:
        wanted, found = set(tensors), set()
        for position, operator in reversed(list(enumerate(graph.operators))):
            if wanted.intersection(operator.outputs or []):
                found.add(position)
                wanted.update(operator.inputs or [])
        return found

    def is_obstacle(operator: Any) -> bool:
        opcode = file.opcode(operator)
        return opcode not in trainable or (opcode in rewrite.FILTER_OPS and not _is_layer(file, operator))

    inside, ends, past_the_end = ancestors(prunable), list(prunable), set[int]()
    for position, operator in computing.items():
        if position in inside and is_obstacle(operator):
            custom = file.model.operatorCodes[operator.opcodeIndex].customCode
            kind = f"custom operator {custom.decode(errors='replace')}" if custom else None
            kind, place = kind or op_name(file.opcode(operator)), name_of(graph.tensors[operator.outputs[0]])
            raise TfsparseError(
                f"its {kind} at {place!r} cannot be trained through, and layers to prune come after it"
            )
        if position in inside:
            continue
        if (
            is_obstacle(operator)
            or file.opcode(operator) == Op.SOFTMAX
            or past_the_end & set(operator.inputs)
        ):
            past_the_end.update(operator.outputs)
        elif _is_layer(file, operator):
            ends.append(operator.outputs[0])
    return ancestors(ends)


def _has_scale(tensor: Any) -> bool:
    steps = tensor.quantization
    is_integer = tensor.type in (*_QUANTIZED, TensorType.INT32, TensorType.INT64)
    return is_integer and steps is not None and steps.scale is not None and bool(np.any(steps.scale))


def _to_float(file: ModelFile, tensor: Any) -> None:
    if not _has_scale(tensor):
        tensor.quantization = None
    elif file.data(tensor):
        rewrite.widen(file, tensor)
    elif tensor.type in _QUANTIZED:
        bounds, steps = np.iinfo(_QUANTIZED[tensor.type]), tensor.quantization
        low, high = (float(steps.scale[0]) * (x - int(steps.zeroPoint[0])) for x in (bounds.min, bounds.max))
        tensor.type = TensorType.FLOAT32
        tensor.quantization = schema.QuantizationParametersT(min=[low], max=[high])


def _own_constants(file: ModelFile, operator: Any) -> None:
    tensors = file.model.subgraphs[0].tensors
    for position, index in enumerate(operator.inputs):
        if index >= 0 and file.data(tensors[index]):
            operator.inputs[position] = len(tensors)
            tensors.append(copy.copy(tensors[index]))
    if (opcode := file.opcode(operator)) in rewrite.FILTER_OPS:
        position = bias_position(opcode)
        operator.inputs += [-1] * (position + 1 - len(operator.inputs))
        if operator.inputs[position] < 0:
            count = tensors[operator.inputs[1]].shape[-1 if opcode == Op.DEPTHWISE_CONV_2D else 0]
            operator.inputs[position] = len(tensors)
            tensors.append(schema.TensorT(shape=[count], type=TensorType.FLOAT32, name=b"bias"))
            file.set_data(tensors[-1], bytes(4 * count))


def _skip_conversions(file: ModelFile, first: int) -> dict[int, int]:
    """Joins each DEQUANTIZE and QUANTIZE that meet at the body's border, and drops a pair that does nothing.

    The body's tensors start at index `first`. Returns those that are now the same as one of the others.
    """
    graph, replaced = file.model.subgraphs[0], dict[int, int]()
    widening = {x.outputs[0]: x for x in graph.operators if file.opcode(x) == Op.DEQUANTIZE}
    skipped = set()
    for operator in [x for x in graph.operators if file.opcode(x) == Op.QUANTIZE]:
        if (between := operator.inputs[0]) >= first and between in widening:
            skipped.add(between)
            operator.inputs = list(widening[between].inputs)
            outer, inner = sorted((*operator.inputs, *operator.outputs))
            is_new = outer < first <= inner and inner not in replaced
            if is_new and _alike(graph.tensors[outer], graph.tensors[inner]):
                replaced[inner] = outer
                graph.operators.remove(operator)
    for index in skipped - {index for x in graph.operators for index in x.inputs or []}:
        graph.operators.remove(widening[index])
    return replaced


def _alike(first: Any, second: Any) -> bool:
    one, other = first.quantization, second.quantization
    is_close = np.allclose(one.scale, other.scale, rtol=1e-6, atol=0)
    return first.type == second.type and is_close and list(one.zeroPoint) == list(other.zeroPoint)
