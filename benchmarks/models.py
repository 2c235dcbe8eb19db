"""keras.applications networks with seeded weights, pruned and exported on first use.

Speed depends on shapes and zero patterns, not on training. But a freshly initialised MobileNet
gives a constant output, on which any comparison passes, so the batch norms are calibrated.
"""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tfsparse

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / "build" / "models"
MEDIAPIPE = ROOT.parent / "shared" / "data" / "mediapipe"


@dataclass(frozen=True)
class Model:
    """`sparsity` is in per cent. With `resizable`, the file's input is (None, None, None, 3).

    With `padded`, it has the only form in which XNNPACK runs a network sparsely: a symmetric PAD
    before each VALID convolution, in place of SAME padding. A `pattern` is one of DepthShrinker's;
    with `keep_first`, it leaves block 0 alone.
    """

    family: str
    sparsity: int = 0
    width: float = 1.0
    size: tuple[int, int] = (224, 224)
    block: int = 1
    resizable: bool = False
    int8: bool = False
    padded: bool = False
    pattern: str = ""
    keep_first: bool = False

    @property
    def name(self) -> str:
        parts = [
            self.family,
            f"{round(100 * self.width):03}" if self.width != 1 else "",
            self.pattern,
            "keep0" if self.keep_first else "",
            str(self.sparsity or "dense"),
            f"b{self.block}" if self.block > 1 else "",
            "{}x{}".format(*self.size) if self.size != (224, 224) else "",
            "resizable" if self.resizable else "",
            "int8" if self.int8 else "",
            "padded" if self.padded else "",
        ]
        return "_".join(filter(None, parts))

    @property
    def shape(self) -> tuple[int, ...]:
        return (1, *self.size, 1024 if self.family == "layer" else 3)

    def file(self, folder: Path = CACHE) -> Path:
        path = folder / f"{self.name}.tflite"
        if not path.exists():
            print(f"Building {path.name}", file=sys.stderr)
            folder.mkdir(parents=True, exist_ok=True)
            if self.int8:
                path.write_bytes(_quantise(build(self), self.shape))
            else:
                tfsparse.export(build(self), path, input_range=(-1, 1))
        return path


def mediapipe(names: list[str]) -> list[Path]:
    """Models from Google's mediapipe 0.10.14 wheel, if they lie beside the checkout."""
    return [MEDIAPIPE / f"{name}.tflite" for name in names] if MEDIAPIPE.exists() else []


def build(model: Model) -> Any:
    """The Keras network, pruned, with an output that depends on its input."""
    import keras

    keras.backend.clear_session()
    network = _architecture(model)
    random = np.random.default_rng(0)
    _initialise(network, model, random)
    images = random.uniform(-1, 1, (8, *model.shape[1:])).astype(np.float32)
    network(images, training=True)  # With a momentum of 0, one batch sets every batch norm.
    first, second = np.asarray(network(images[:2]))
    if not np.abs(first - second).max() > 0.01 * first.max():
        raise RuntimeError(f"the output of {model.name} hardly depends on its input")
    return network


def _architecture(model: Model) -> Any:
    from keras import Input, Sequential, applications, layers

    shape = (None, None, 3) if model.resizable else model.shape[1:]
    # On its sparse path, XNNPACK fails to prepare the classifier of V1, a convolution after the mean.
    own_top = model.resizable or model.padded
    common = {"input_shape": shape, "weights": None, "include_top": not own_top}
    network = {
        "v1": lambda: applications.MobileNet(alpha=model.width, **common),
        "v2": lambda: applications.MobileNetV2(alpha=model.width, **common),
        "v3small": lambda: applications.MobileNetV3Small(include_preprocessing=False, **common),
        "b0": lambda: applications.EfficientNetB0(**common),
        "b1": lambda: applications.EfficientNetB1(**common),
        "resnet18": lambda: _resnet18(shape),
        "layer": lambda: Sequential([Input(shape), layers.Conv2D(512, 1, activation="relu")]),
    }[model.family]()
    if model.pattern:
        from tfsparse.shrinking import PATTERNS

        blocks = [block for block in PATTERNS[model.pattern] if block or not model.keep_first]
        network = tfsparse.merge(tfsparse.linearize(network, blocks), keep_norms=True)
    if model.padded:
        network = _with_explicit_padding(network)
    return _with_classifier(network.input, network.output) if own_top else network


def _with_explicit_padding(network: Any) -> Any:
    from keras import layers, models

    def call(layer: Any, x: Any, **options: Any) -> Any:
        if isinstance(layer, layers.ZeroPadding2D):
            return x
        if isinstance(layer, layers.Conv2D | layers.DepthwiseConv2D) and layer.kernel_size != (1, 1):
            layer.padding = "valid"
            x = layers.ZeroPadding2D(layer.kernel_size[0] // 2)(x)
        return layer(x, **options)

    return models.clone_model(network, call_function=call)


def _with_classifier(image: Any, features: Any) -> Any:
    import keras

    pooled = keras.layers.GlobalAveragePooling2D()(features)
    return keras.Model(image, keras.layers.Dense(1000, "softmax")(pooled))


def _resnet18(shape: tuple[int | None, ...]) -> Any:
    import keras
    from keras import layers

    def convolve(x: Any, channels: int, size: int, stride: int) -> Any:
        x = layers.Conv2D(channels, size, stride, padding="same", use_bias=False)(x)
        return layers.BatchNormalization()(x)

    image = keras.Input(shape)
    x = layers.MaxPool2D(3, 2, padding="same")(layers.ReLU()(convolve(image, 64, 7, 2)))
    for channels in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = channels // x.shape[-1]
        skip = x if stride == 1 else convolve(x, channels, 1, stride)
        x = convolve(layers.ReLU()(convolve(x, channels, 3, stride)), channels, 3, 1)
        x = layers.ReLU()(x + skip)
    return _with_classifier(image, x)


def _initialise(network: Any, model: Model, random: np.random.Generator) -> None:
    from keras import layers

    from tfsparse.magnitude import magnitude_mask

    gain = 1.0
    for layer in network.layers:
        if isinstance(layer, layers.Rescaling):
            gain /= layer.scale  # The stem makes up for it, so that every model takes inputs in [-1, 1].
        elif isinstance(layer, layers.Dropout):
            layer.rate = 0.0
        elif isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
            layer.epsilon = 0.03  # Or the rounding error of nearly constant channels would be blown up.
            layer.gamma.assign(random.uniform(0.7, 1.3, layer.gamma.shape))
            layer.beta.assign(random.normal(0.2, 0.2, layer.beta.shape))
        elif isinstance(layer, layers.Conv2D | layers.DepthwiseConv2D | layers.Dense):
            shape = tuple(layer.kernel.shape)
            fan_in = np.prod(shape[:2] if isinstance(layer, layers.DepthwiseConv2D) else shape[:-1])
            weights = random.normal(0, gain / np.sqrt(fan_in), shape)
            if model.sparsity and _is_pruned(layer, model):
                weights = np.where(magnitude_mask(weights, model.sparsity / 100, model.block), weights, 0)
            layer.kernel.assign(weights)
            if layer.use_bias:
                layer.bias.assign(random.normal(0, 0.1, layer.bias.shape))
            gain = 1.0


def _is_pruned(layer: Any, model: Model) -> bool:
    """As in Fast Sparse ConvNets: not the stem, depthwise or squeeze-excite; one kind of classifier."""
    from keras import layers

    if isinstance(layer, layers.Dense):
        return model.family in ("b0", "b1")
    is_pooled = tuple(layer.input.shape[1:3]) == (1, 1)
    return isinstance(layer, layers.Conv2D) and layer.input.shape[-1] != 3 and not is_pooled


def _quantise(network: Any, shape: tuple[int, ...]) -> bytes:
    import tensorflow as tf

    def images() -> Iterator[list[NDArray[Any]]]:
        for image in np.random.default_rng(0).uniform(-1, 1, (4, *shape)):
            yield [image.astype(np.float32)]

    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = images
    with redirect_stdout(None):  # The converter lists every variable.
        return bytes(converter.convert())
