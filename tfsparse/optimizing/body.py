"""The body of a model: the part that is trained, as a float32 file of its own.

Its tensors keep their indices through every change, so an index names the same feature map in the original
and in each smaller version. An index whose operator is gone is left unused.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter as StockInterpreter
from ai_edge_litert.interpreter import OpResolverType
from ai_edge_litert.schema_py_generated import BuiltinOperator as Op
from ai_edge_litert.schema_py_generated import Padding
from numpy.typing import NDArray

from tfsparse._base.files import litert_errors
from tfsparse._runtime.trial_runs import run_on
from tfsparse._tflite.flatbuffer import ModelFile, tensor_lists
from tfsparse._tflite.rewrite import FILTER_OPS
from tfsparse.inspection.graph import computing_operators
from tfsparse.optimizing.models import resize

Floats = NDArray[Any]
Shape = tuple[int, ...]
Pair = tuple[int, int]


@dataclass(frozen=True)
class Window:
    """Where a convolution reads, along the height and along the width."""

    size: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: tuple[Pair, Pair] = ((0, 0), (0, 0))
    """The zeros before and after."""


@dataclass(frozen=True, eq=False)
class Layer:
    """An operator with a filter. The index of its output, `result`, is also its key in every table."""

    operator: Any
    opcode: int
    source: int
    result: int
    weights: Floats
    """In TFLite's layout: [outputs, height, width, inputs], [outputs, inputs], or for a depthwise layer
    [1, height, width, outputs]."""
    bias: Floats
    window: Window
    is_full: bool
    """Whether each output reads every input channel, which makes the filter a plain matrix."""

    @property
    def matrix(self) -> Floats:
        """A row for each output channel, and a column for each tap and input channel."""
        return self.weights.reshape(len(self.weights), -1)

    @property
    def phases(self) -> int:
        """Each output of a transposed convolution meets only one in so many of its taps."""
        options = self.operator.builtinOptions
        return int(options.strideH * options.strideW) if self.opcode == Op.TRANSPOSE_CONV else 1

    @property
    def taps(self) -> int:
        return math.prod(self.weights.shape[1:-1])


def source_position(opcode: int) -> int:
    """Which operand of a layer is its input. The filter is operand 1, and the bias follows both."""
    return 2 if opcode == Op.TRANSPOSE_CONV else 0


def bias_position(opcode: int) -> int:
    return 3 if opcode == Op.TRANSPOSE_CONV else 2


class Body:
    """A body's file, with every tensor's shape at the given input shapes. Stock LiteRT works those out."""

    def __init__(self, content: bytes, input_shapes: list[Shape]) -> None:
        self.content, self.input_shapes, self.file = content, input_shapes, ModelFile(content)
        self.graph = self.file.model.subgraphs[0]
        self.operators = list(computing_operators(self.file).values())
        """Those that depend on the inputs' values."""
        computed = {*self.graph.inputs, *(index for x in self.operators for index in x.outputs)}
        with litert_errors():
            interpreter = StockInterpreter(
                model_content=content,
                experimental_preserve_all_tensors=True,
                experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            )
            resize(interpreter, input_shapes)
            run_on(interpreter, [np.zeros(x["shape"], x["dtype"]) for x in interpreter.get_input_details()])
            used = {index for indices in tensor_lists(self.graph) for index in indices if index >= 0}
            values = {index: interpreter.get_tensor(index) for index in used}
        self.shapes: dict[int, Shape] = {index: own.shape for index, own in values.items()}
        self.input_types = [values[index].dtype for index in self.graph.inputs]
        self.constants = {index: own for index, own in values.items() if index not in computed}
        """Weights, and whatever else follows from them and from the shapes."""
        self.outputs = [i for i in self.graph.outputs if i in computed and values[i].dtype.kind == "f"]

    def opcode(self, operator: Any) -> int:
        return self.file.opcode(operator)

    def activations(self, operator: Any) -> list[int]:
        """The operands that depend on the inputs."""
        return [index for index in operator.inputs if index >= 0 and index not in self.constants]

    def editable(self) -> ModelFile:
        """A copy of the file, to change and to pass to `changed`."""
        return ModelFile(self.content)

    def changed(self, file: ModelFile) -> "Body":
        graph = file.model.subgraphs[0]
        used = {index for indices in tensor_lists(graph) for index in indices}
        for index in set(range(len(graph.tensors))) - used:
            graph.tensors[index].buffer = 0
        return Body(file.serialize(), self.input_shapes)

    @cached_property
    def layers(self) -> dict[int, Layer]:
        return {x.outputs[0]: self._layer(x) for x in self.operators if self.opcode(x) in FILTER_OPS}

    def _layer(self, operator: Any) -> Layer:
        opcode, options = self.opcode(operator), operator.builtinOptions
        source, result = operator.inputs[source_position(opcode)], operator.outputs[0]
        weights, window = self.constants[operator.inputs[1]], Window()
        if opcode in (Op.CONV_2D, Op.DEPTHWISE_CONV_2D):
            size, stride = weights.shape[1:3], (options.strideH, options.strideW)
            dilation = (options.dilationHFactor, options.dilationWFactor)
            sides = zip(
                self.shapes[source][1:3], self.shapes[result][1:3], size, stride, dilation, strict=True
            )
            spare = [(out - 1) * s + (k - 1) * d + 1 - side for side, out, k, s, d in sides]
            top, left = (max(x, 0) if options.padding == Padding.SAME else 0 for x in spare)
            window = Window(
                size, stride, dilation, ((top // 2, top - top // 2), (left // 2, left - left // 2))
            )
        is_full = opcode != Op.DEPTHWISE_CONV_2D and self.shapes[source][-1] == weights.shape[-1]
        bias = self.constants[operator.inputs[bias_position(opcode)]]
        return Layer(operator, opcode, source, result, weights, bias, window, is_full)


def set_constant(file: ModelFile, index: int, values: Floats) -> None:
    """Gives a constant of the main graph other values, of any shape."""
    tensor = file.model.subgraphs[0].tensors[index]
    file.set_data(tensor, np.ascontiguousarray(values).tobytes())
    tensor.shape, tensor.shapeSignature = list(values.shape), None


def set_layer(file: ModelFile, layer: Layer, weights: Floats, bias: Floats) -> None:
    set_constant(file, layer.operator.inputs[1], weights.astype(np.float32))
    set_constant(file, layer.operator.inputs[bias_position(layer.opcode)], bias.astype(np.float32))


def set_channels(tensor: Any, count: int) -> None:
    tensor.shape = [*tensor.shape[:-1], count]
    if tensor.shapeSignature is not None and tensor.shapeSignature[-1] > 0:
        tensor.shapeSignature = [*tensor.shapeSignature[:-1], count]


def by_index(stored: Mapping[str, Any]) -> dict[int, Any]:
    """A table by tensor index, as it was before JSON turned its keys into text."""
    return {int(key): value for key, value in stored.items()}
