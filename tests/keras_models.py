"""Small models with live activations, for the tests of the training half."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tf_keras
from ai_edge_litert.interpreter import Interpreter

either_keras = pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "tf_keras"])

_random = np.random.default_rng(0)
X = (_random.random((32, 8, 8, 3)) * _random.random((32, 1, 1, 3))).astype(np.float32)
Y = _random.normal(size=(32, 4)).astype(np.float32)


def convnet(k=keras, channels=32, shape=(8, 8, 3)):
    """A stem, the 1x1 convolutions "a" and "b", and a classifier."""
    k.utils.set_random_seed(0)
    layers = [
        k.layers.Conv2D(24, 3, 2, "same", activation="relu", name="stem"),
        k.layers.Conv2D(channels, 1, activation="relu", name="a"),
        k.layers.DepthwiseConv2D(3, padding="same", name="depthwise"),
        k.layers.Conv2D(40, 1, activation="relu", name="b"),
        k.layers.GlobalAveragePooling2D(),
        k.layers.Dense(4, name="classifier"),
    ]
    return k.Sequential([k.Input(shape, name="image"), *layers])


def subclassed(k):
    """`convnet`'s layers in a model that has no graph of its own and is not yet built."""

    class Network(k.Model):
        def __init__(self):
            super().__init__()
            self.steps = convnet(k).layers

        def call(self, x):
            for layer in self.steps:
                x = layer(x)
            return x * 2

    return Network()


def thin_out(model, sparsity=0.9, block_size=1, names=("a", "b")):
    """Zeroes random blocks of output channels in the named layers."""
    random = np.random.default_rng(1)
    for name in names:
        kernel = model.get_layer(name).kernel
        kept = random.random((*kernel.shape[:-1], kernel.shape[-1])) >= sparsity
        kernel.assign(
            4 * kernel.numpy() * kept[..., ::block_size].repeat(block_size, -1)[..., : kernel.shape[-1]]
        )
    return model


def zeros(layer):
    return float(np.mean(layer.kernel.numpy() == 0))


def run_stock(path, *inputs, **options):
    """The outputs of stock LiteRT, by position."""
    interpreter = Interpreter(model_path=str(path), **options)
    indices = [details["index"] for details in interpreter.get_input_details()]
    for index, value in zip(indices, inputs, strict=True):
        interpreter.resize_tensor_input(index, value.shape, strict=True)
    interpreter.allocate_tensors()
    for index, value in zip(indices, inputs, strict=True):
        interpreter.set_tensor(index, value)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def assert_close(actual, expected, tolerance=1e-4):
    """Within `tolerance` of how far the outputs differ across the batch, which must be well above zero."""
    spread = np.ptp(expected, axis=0).max()
    assert spread > 1e-3
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * spread)


def python(code, *arguments, without=()):
    """Runs code in a new process in which the modules in `without` are not installed."""
    prelude = f"import sys; sys.modules.update(dict.fromkeys({list(without)}))\n"
    command = [sys.executable, "-c", prelude + code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def cli(*arguments, without=("tensorflow", "keras")):
    return python("from tfsparse.cli import main; main()", *arguments, without=without)
