"""Runs a body in TensorFlow, on a batch of examples, with its own weights or with others."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType as Fused

from tfsparse._base.errors import TfsparseError
from tfsparse._base.files import first_line
from tfsparse._keras import tf
from tfsparse._runtime.report import op_name
from tfsparse._tflite.flatbuffer import name_of
from tfsparse._tflite.rewrite import FILTER_OPS
from tfsparse.conversion.quantization import stated_range
from tfsparse.optimizing.body import Body
from tfsparse.optimizing.models import Arrays, Engine
from tfsparse.optimizing.operators import FUNCTIONS, FUSED, apply_filter

TRAINABLE = {*FUNCTIONS, *FILTER_OPS}
Tensors = dict[int, Any]
"""Activations by their index. Each has an axis for the examples in front of its shape in the file."""
Weights = Mapping[int, tuple[Any, Any]]
"""The filter and the bias of layers, by their result."""

_TOLERANCE = 2e-3
_BOUNDS = {Fused.RELU: (0, np.inf), Fused.RELU6: (0, 6)}


def forward(
    body: Body, inputs: Sequence[Any], weights: Weights | None = None, clips: bool = True
) -> tuple[Tensors, Tensors]:
    """Every activation, and each layer's result before its fused activation function."""
    tensors, sums = dict(zip(body.graph.inputs, inputs, strict=True)), Tensors()
    for operator in body.operators:
        options, first = operator.builtinOptions, operator.outputs[0]
        try:
            if layer := body.layers.get(first):
                kernel, bias = (weights or {}).get(first, (layer.weights, layer.bias))
                product = apply_filter(
                    layer, tensors[layer.source], tf.convert_to_tensor(kernel), body.shapes[first]
                )
                results = sums[first] = tf.nn.bias_add(product, bias)
            else:
                operands = [tensors.get(i, body.constants.get(i)) for i in operator.inputs if i >= 0]
                results = FUNCTIONS[body.opcode(operator)](options, *operands)
            fused = getattr(options, "fusedActivationFunction", Fused.NONE)
            for index, result in zip(operator.outputs, tf.nest.flatten(results), strict=True):
                result = _clipped(result, fused, stated_range(body.graph.tensors[index]) if clips else None)
                tensors[index] = tf.reshape(result, [-1, *body.shapes[index]])
        except (AttributeError, KeyError, TypeError, ValueError, NotImplementedError) as error:
            raise TfsparseError(
                f"its {op_name(body.opcode(operator))} at {name_of(body.graph.tensors[first])!r} has a form "
                f"that cannot be trained through: {first_line(error)}"
            ) from error
    return tensors, sums


def check_against_stock(body: Body, examples: Sequence[Arrays]) -> None:
    """Stock LiteRT ignores the ranges in a float file, so they are left out here too."""
    stock, batch = Engine(body.content, stock=True), [np.stack(own) for own in zip(*examples, strict=True)]
    expected = [np.stack(own) for own in zip(*map(stock, examples), strict=True)]

    def outputs(*inputs: Any) -> Tensors:
        tensors, _ = forward(body, inputs, clips=False)
        return {index: tensors[index] for index in body.outputs}

    for index, got in tf.function(outputs, autograph=False)(*batch).items():
        want = expected[body.graph.outputs.index(index)]
        error = np.linalg.norm(got.numpy() - want) / max(float(np.linalg.norm(want)), 1e-20)
        if not error <= _TOLERANCE:
            raise TfsparseError(
                f"in TensorFlow, its tensor {name_of(body.graph.tensors[index])!r} is {error:.1%} away from "
                "stock LiteRT's, so it cannot be trained"
            )


def _clipped(x: Any, fused: int, limits: tuple[float, float] | None) -> Any:
    """Applies the fused activation, and the range that the tensor had in a quantized file."""
    if limits is None:
        return FUSED[fused](x)
    low, high = _BOUNDS.get(fused, (-np.inf, np.inf))
    low, high = max(low, limits[0]), min(high, limits[1])
    if low == 0 and high > 0:  # One operation each way, in place of the six or so that a general clip takes.
        return tf.nn.relu6(x) if abs(high - 6) < 0.01 else tf.nn.relu6(x * (6 / high)) * (high / 6)
    return tf.clip_by_value(x if fused in _BOUNDS else FUSED[fused](x), low, high)
