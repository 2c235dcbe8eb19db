"""TFLite's operators as differentiable TensorFlow.

A file fixes its batch, and may move that axis about. So every activation here has one more axis in front, for
the examples, and constants get the same. `network.py` reshapes each result to the shape that it has in the
file, which is why a reshape does nothing here and a reduction need not keep its axes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType as Fused
from ai_edge_litert.schema_py_generated import BuiltinOperator as Op
from ai_edge_litert.schema_py_generated import MirrorPadMode, Padding

from tfsparse._keras import tf
from tfsparse.optimizing.body import Layer

Function = Callable[..., Any]
"""Takes an operator's options and then its operands. An activation is a tensor, and a constant an array."""

FUSED: dict[int, Callable[[Any], Any]] = {
    Fused.NONE: lambda x: x,
    Fused.RELU: tf.nn.relu,
    Fused.RELU6: tf.nn.relu6,
    Fused.RELU_N1_TO_1: lambda x: tf.clip_by_value(x, -1, 1),
    Fused.TANH: tf.tanh,
}
_TINY = 1e-30  # Keeps the gradient of a square root finite.


def apply_filter(layer: Layer, x: Any, weights: Any, result_shape: Sequence[int]) -> Any:
    """A layer's products, without its bias."""
    window, options = layer.window, layer.operator.builtinOptions
    if layer.opcode == Op.TRANSPOSE_CONV:
        x = _folded(x)
        shape, strides = [tf.shape(x)[0], *result_shape[1:]], (options.strideH, options.strideW)
        return tf.nn.conv2d_transpose(
            x, tf.transpose(weights, [1, 2, 0, 3]), shape, strides, _padding(options)
        )
    if layer.opcode == Op.FULLY_CONNECTED or (layer.is_full and window.size == window.stride == (1, 1)):
        columns = weights.shape[-1]  # On a CPU, its gradients are far quicker than those of a convolution.
        return tf.matmul(tf.reshape(x, [-1, columns]), tf.reshape(weights, [-1, columns]), transpose_b=True)

    def convolve(images: Any, stride: int, padding: str) -> Any:
        if layer.opcode == Op.DEPTHWISE_CONV_2D:
            kernel = tf.reshape(weights, [*window.size, images.shape[-1], -1])
            return tf.nn.depthwise_conv2d(
                images, kernel, [1, stride, stride, 1], padding, None, window.dilation
            )
        groups = images.shape[-1] // weights.shape[-1]
        pairs = zip(
            tf.split(images, groups, -1),
            tf.split(tf.transpose(weights, [1, 2, 3, 0]), groups, -1),
            strict=True,
        )
        return tf.concat(
            [tf.nn.convolution(*pair, stride, padding, None, window.dilation) for pair in pairs], -1
        )

    down, across = window.stride
    if down == across and (down == 1 or window.dilation == (1, 1)):
        return convolve(_folded(x), down, _padding(options))
    return convolve(tf.pad(_folded(x), [(0, 0), *window.padding, (0, 0)]), 1, "VALID")[:, ::down, ::across]


def _padding(options: Any) -> str:
    return "SAME" if options.padding == Padding.SAME else "VALID"


def _folded(x: Any) -> Any:
    """With the examples in the file's own first axis."""
    return tf.reshape(x, [-1, *x.shape[2:]])


def _axis(axis: Any, x: Any, added: int = 0) -> int:
    return int(np.ravel(axis)[0]) % (len(x.shape) - 1 + added) + 1


def _broadcasting(function: Function) -> Function:
    def apply(options: Any, *operands: Any) -> Any:
        shapes = [x.shape[1:] if tf.is_tensor(x) else x.shape for x in operands]
        rank = max(map(len, shapes))
        pairs = zip(operands, shapes, strict=True)
        return function(*(tf.reshape(x, [-1, *[1] * (rank - len(shape)), *shape]) for x, shape in pairs))

    return apply


def _for_each_example(operands: Sequence[Any]) -> list[Any]:
    count = tf.shape(next(x for x in operands if tf.is_tensor(x)))[0]
    return [x if tf.is_tensor(x) else tf.broadcast_to(x, [count, *x.shape]) for x in operands]


def _reduce(function: Function, options: Any, x: Any, axes: Any) -> Any:
    return function(x, sorted({_axis(axis, x) for axis in np.ravel(axes)}))


def _pool(function: Function, options: Any, x: Any) -> Any:
    size, strides = (options.filterHeight, options.filterWidth), (options.strideH, options.strideW)
    return function(_folded(x), size, strides, _padding(options))


def _resize(function: Function, options: Any, x: Any, size: Any) -> Any:
    corners, centres = (getattr(options, name, False) for name in ("alignCorners", "halfPixelCenters"))
    return function(images=_folded(x), size=size, align_corners=corners, half_pixel_centers=centres)


def _pad(options: Any, x: Any, sides: Any, value: Any = 0.0) -> Any:
    return tf.pad(x, [(0, 0), *sides.tolist()], constant_values=np.ravel(value)[0].item())


def _mirror_pad(options: Any, x: Any, sides: Any) -> Any:
    mode = "REFLECT" if options.mode == MirrorPadMode.REFLECT else "SYMMETRIC"
    return tf.pad(x, [(0, 0), *sides.tolist()], mode)


def _space_to_batch(options: Any, x: Any, block: Any, sides: Any) -> Any:
    """TensorFlow puts the position in the block ahead of the batch, and so ahead of the examples too."""
    y = tf.space_to_batch_nd(_folded(x), block, sides)
    return tf.transpose(tf.reshape(y, [block.prod(), -1, x.shape[1] * y.shape[1:].num_elements()]), [1, 0, 2])


def _batch_to_space(options: Any, x: Any, block: Any, crops: Any) -> Any:
    y = tf.transpose(tf.reshape(x, [-1, block.prod(), x.shape[1:].num_elements() // block.prod()]), [1, 0, 2])
    return tf.batch_to_space(tf.reshape(y, [-1, *x.shape[2:]]), block, crops)


def _strided_slice(options: Any, x: Any, begin: Any, end: Any, strides: Any) -> Any:
    return tf.strided_slice(
        x,
        [0, *begin.tolist()],
        [0, *(end + begin * options.offset).tolist()],
        [1, *strides.tolist()],
        begin_mask=options.beginMask << 1 | 1,
        end_mask=options.endMask << 1 | 1,
        ellipsis_mask=options.ellipsisMask << 1,
        new_axis_mask=options.newAxisMask << 1,
        shrink_axis_mask=options.shrinkAxisMask << 1,
    )


_UNARY: dict[int, Callable[[Any], Any]] = {
    Op.ABS: tf.abs,
    Op.ELU: tf.nn.elu,
    Op.EXP: tf.exp,
    Op.HARD_SWISH: lambda x: x * tf.nn.relu6(x + 3) * (1 / 6),
    Op.LOG: tf.math.log,
    Op.LOGISTIC: tf.sigmoid,
    Op.NEG: tf.negative,
    Op.RELU: tf.nn.relu,
    Op.RELU6: tf.nn.relu6,
    Op.RELU_0_TO_1: lambda x: tf.clip_by_value(x, 0, 1),
    Op.RELU_N1_TO_1: FUSED[Fused.RELU_N1_TO_1],
    Op.RSQRT: tf.math.rsqrt,
    Op.SQRT: lambda x: tf.sqrt(x + _TINY),
    Op.SQUARE: tf.square,
    Op.TANH: tf.tanh,
}
_ELEMENTWISE: dict[int, Function] = {
    Op.ADD: tf.add,
    Op.DIV: tf.divide,
    Op.GREATER: tf.greater,
    Op.GREATER_EQUAL: tf.greater_equal,
    Op.LESS: tf.less,
    Op.MAXIMUM: tf.maximum,
    Op.MINIMUM: tf.minimum,
    Op.MUL: tf.multiply,
    Op.POW: tf.pow,
    Op.PRELU: lambda x, slopes: tf.nn.relu(x) - slopes * tf.nn.relu(-x),
    Op.SELECT: tf.where,
    Op.SELECT_V2: tf.where,
    Op.SQUARED_DIFFERENCE: tf.math.squared_difference,
    Op.SUB: tf.subtract,
}
_REDUCTIONS = {
    Op.MEAN: tf.reduce_mean,
    Op.REDUCE_MAX: tf.reduce_max,
    Op.REDUCE_MIN: tf.reduce_min,
    Op.SUM: tf.reduce_sum,
}
REDUCTIONS = set(_REDUCTIONS)
RESHAPES = {Op.EXPAND_DIMS, Op.RESHAPE, Op.SQUEEZE}

POINTWISE: dict[int, Function] = {
    **{opcode: partial(lambda f, options, x: f(x), function) for opcode, function in _UNARY.items()},
    **{opcode: _broadcasting(function) for opcode, function in _ELEMENTWISE.items()},
    Op.GELU: lambda options, x: tf.nn.gelu(x, getattr(options, "approximate", False)),
    Op.LEAKY_RELU: lambda options, x: tf.nn.leaky_relu(x, options.alpha),
}
"""The operators that work on each element by itself."""

PLANEWISE: dict[int, Function] = {
    Op.AVERAGE_POOL_2D: partial(_pool, tf.nn.avg_pool2d),
    Op.MAX_POOL_2D: partial(_pool, tf.nn.max_pool2d),
    Op.RESIZE_BILINEAR: partial(_resize, tf.raw_ops.ResizeBilinear),
    Op.RESIZE_NEAREST_NEIGHBOR: partial(_resize, tf.raw_ops.ResizeNearestNeighbor),
    Op.SPACE_TO_BATCH_ND: _space_to_batch,
    Op.BATCH_TO_SPACE_ND: _batch_to_space,
}
"""The operators that work on each channel of an image by itself."""

PADS: dict[int, Function] = {Op.PAD: _pad, Op.PADV2: _pad, Op.MIRROR_PAD: _mirror_pad}

FUNCTIONS: dict[int, Function] = {
    **POINTWISE,
    **PLANEWISE,
    **PADS,
    **{opcode: partial(_reduce, function) for opcode, function in _REDUCTIONS.items()},
    **dict.fromkeys(RESHAPES, lambda options, x, *shape: x),
    Op.BATCH_MATMUL: lambda o, a, b: _broadcasting(partial(tf.matmul, adjoint_a=o.adjX, adjoint_b=o.adjY))(
        o, a, b
    ),
    Op.BROADCAST_TO: lambda o, x, shape: _broadcasting(tf.add)(o, x, np.zeros(shape, np.float32)),
    Op.CAST: lambda o, x: tf.cast(x, tf.float32),
    Op.CONCATENATION: lambda o, *xs: tf.concat(each := _for_each_example(xs), _axis(o.axis, each[0])),
    Op.DEPTH_TO_SPACE: lambda o, x: tf.nn.depth_to_space(_folded(x), o.blockSize),
    Op.GATHER: lambda o, x, indices: tf.gather(x, indices, axis=_axis(getattr(o, "axis", 0), x)),
    Op.L2_NORMALIZATION: lambda o, x: tf.math.l2_normalize(x, -1),
    Op.PACK: lambda o, *xs: tf.stack(each := _for_each_example(xs), _axis(o.axis, each[0], 1)),
    Op.SLICE: lambda o, x, begin, size: tf.slice(x, [0, *begin.tolist()], [-1, *size.tolist()]),
    Op.SOFTMAX: lambda o, x: tf.nn.softmax(x * o.beta),
    Op.SPACE_TO_DEPTH: lambda o, x: tf.nn.space_to_depth(_folded(x), o.blockSize),
    Op.SPLIT: lambda o, axis, x: tf.split(x, o.numSplits, _axis(axis, x)),
    Op.SPLIT_V: lambda o, x, sizes, axis: tf.split(x, sizes.tolist(), _axis(axis, x)),
    Op.STRIDED_SLICE: _strided_slice,
    Op.TILE: lambda o, x, counts: tf.tile(x, [1, *counts.tolist()]),
    Op.TRANSPOSE: lambda o, x, order: tf.transpose(x, [0, *(_axis(axis, x) for axis in order)]),
    Op.UNPACK: lambda o, x: tf.unstack(x, axis=_axis(o.axis, x)),
}
"""Every operator without a filter."""
