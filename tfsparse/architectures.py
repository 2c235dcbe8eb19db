"""MobileNet V1 and V2 in Keras 3, at any width."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfsparse.frameworks import keras

V1_BLOCKS = ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1))
"""(channels, stride) of each depthwise separable block."""

V2_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)
"""(expansion, channels, repeats, first stride) of each stage of inverted residual blocks."""


def mobilenet_v1(
    input_shape: Sequence[int | None] = (224, 224, 3),
    classes: int = 1000,
    width: float = 1.0,
    *,
    blocks: Sequence[tuple[int, int]] = V1_BLOCKS,
    momentum: float = 0.9,
) -> Any:
    """MobileNet V1 (Howard et al., 2017), ending in softmax. `momentum` is batch normalisation's."""
    make = _Blocks(momentum)
    images = keras.Input(input_shape, name="image")
    x = make.stem(images, _scaled(32, width))
    for i, (channels, stride) in enumerate(blocks):
        x = make.depthwise(x, stride, f"block{i}_depthwise")
        x = make.pointwise(x, _scaled(channels, width), f"block{i}_pointwise")
    return keras.Model(images, _classifier(x, classes), name="mobilenet_v1")


def mobilenet_v2(
    input_shape: Sequence[int | None] = (224, 224, 3),
    classes: int = 1000,
    width: float = 1.0,
    *,
    stages: Sequence[tuple[int, int, int, int]] = V2_STAGES,
    momentum: float = 0.9,
) -> Any:
    """MobileNet V2 (Sandler et al., 2018), ending in softmax. `momentum` is batch normalisation's."""
    make = _Blocks(momentum)
    images = keras.Input(input_shape, name="image")
    x = make.stem(images, _scaled(32, width))
    blocks = [
        (expansion, _scaled(channels, width), 1 if repeat else stride)
        for expansion, channels, repeats, stride in stages
        for repeat in range(repeats)
    ]
    for i, block in enumerate(blocks):
        x = make.inverted_residual(x, *block, name=f"block{i}")
    x = make.pointwise(x, _scaled(1280, max(width, 1)), "features")
    return keras.Model(images, _classifier(x, classes), name="mobilenet_v2")


@dataclass(frozen=True)
class _Blocks:
    momentum: float

    def stem(self, x: Any, channels: int) -> Any:
        return self._normalized(keras.layers.Conv2D(channels, 3, 2, "same", use_bias=False, name="stem"), x)

    def depthwise(self, x: Any, stride: int, name: str) -> Any:
        return self._normalized(keras.layers.DepthwiseConv2D(3, stride, "same", use_bias=False, name=name), x)

    def pointwise(self, x: Any, channels: int, name: str, activate: bool = True) -> Any:
        return self._normalized(keras.layers.Conv2D(channels, 1, use_bias=False, name=name), x, activate)

    def inverted_residual(self, x: Any, expansion: int, channels: int, stride: int, name: str) -> Any:
        y = x if expansion == 1 else self.pointwise(x, expansion * x.shape[-1], f"{name}_expand")
        y = self.depthwise(y, stride, f"{name}_depthwise")
        y = self.pointwise(y, channels, f"{name}_project", activate=False)
        return keras.layers.Add(name=f"{name}_add")([x, y]) if stride == 1 and x.shape[-1] == channels else y

    def _normalized(self, convolution: Any, x: Any, activate: bool = True) -> Any:
        name = convolution.name
        x = keras.layers.BatchNormalization(momentum=self.momentum, name=f"{name}_norm")(convolution(x))
        return keras.layers.ReLU(6, name=f"{name}_relu")(x) if activate else x


def _classifier(x: Any, classes: int) -> Any:
    x = keras.layers.GlobalAveragePooling2D(name="pool")(x)
    return keras.layers.Dense(classes, "softmax", dtype="float32", name="classifier")(x)


def _scaled(channels: int, width: float) -> int:
    """The nearest multiple of 8 that is at most 10% too small, as in the MobileNet V2 reference."""
    rounded = max(8, int(channels * width + 4) // 8 * 8)
    return rounded + 8 if rounded < 0.9 * channels * width else rounded
