"""EfficientNet-B0, B1 and Lite."""

import math
from typing import Any

from typing_extensions import Unpack

from tfsparse.architectures.blocks import Blocks, Options, Shape, bottlenecks, scaled

STAGES = (
    (1, 16, 1, 1, 3),
    (6, 24, 2, 2, 3),
    (6, 40, 2, 2, 5),
    (6, 80, 3, 2, 3),
    (6, 112, 3, 1, 5),
    (6, 192, 4, 2, 5),
    (6, 320, 1, 1, 3),
)
"""(expansion, channels, repeats, first stride, kernel) of each of B0's stages."""


def efficientnet_b0(
    input_shape: Shape = (224, 224, 3),
    classes: int = 1000,
    width: float = 1.0,
    *,
    features: int = 1280,
    **options: Unpack[Options],
) -> Any:
    """EfficientNet-B0 (Tan and Le, 2019). `features` is the last convolution's channels at width 1."""
    return _efficientnet("efficientnet_b0", input_shape, classes, width, 1.0, features, options)


def efficientnet_b1(
    input_shape: Shape = (240, 240, 3),
    classes: int = 1000,
    width: float = 1.0,
    *,
    features: int = 1280,
    **options: Unpack[Options],
) -> Any:
    """EfficientNet-B1: B0 with one more block in every stage."""
    return _efficientnet("efficientnet_b1", input_shape, classes, width, 1.1, features, options)


def efficientnet_lite(
    input_shape: Shape = (224, 224, 3),
    classes: int = 1000,
    width: float = 1.0,
    *,
    depth: float = 1.0,
    features: int = 1280,
    **options: Unpack[Options],
) -> Any:
    """EfficientNet with ReLU6 and without squeeze-excite. The defaults give Lite0.

    The first and last convolutions do not grow with `width`, nor the first and last stages with `depth`.
    """
    stages = [STAGES[0], *(_deepened(stage, depth) for stage in STAGES[1:-1]), STAGES[-1]]
    return Blocks(**options).bottleneck_network(
        "efficientnet_lite", input_shape, 32, bottlenecks(stages, width), features, classes
    )


def _efficientnet(
    name: str, shape: Shape, classes: int, width: float, depth: float, features: int, options: Options
) -> Any:
    blocks = bottlenecks([_deepened(stage, depth) for stage in STAGES], width)
    return Blocks(swish=True, squeeze_excite=True, **options).bottleneck_network(
        name, shape, scaled(32, width), blocks, scaled(features, width), classes
    )


def _deepened(stage: tuple[int, ...], depth: float) -> tuple[int, ...]:
    expansion, channels, repeats, *rest = stage
    return (expansion, channels, math.ceil(repeats * depth), *rest)
