"""Small networks with live activations, and what the tests of shrinking ask of them."""

import keras
import numpy as np

from keras_models import assert_close


def live(model, seed=0):
    """Gives every weight a random value: biases and shifts are what a merge gets wrong at the border."""
    random = np.random.default_rng(seed)
    for weight in model.weights:
        shape, name = tuple(weight.shape), getattr(weight, "path", weight.name)
        if len(shape) > 1:
            fan_in = np.prod(shape[:2] if shape[3:] == (1,) else shape[:-1])
            weight.assign(random.normal(0, 1.1 / np.sqrt(fan_in), shape).astype(np.float32))
        else:
            low, high = (0.7, 1.3) if "gamma" in name or "variance" in name else (-0.3, 0.3)
            weight.assign(random.uniform(low, high, shape).astype(np.float32))
    return model


def block(x, name, channels=None, *, size=3, stride=1, expansion=3, dilation=1, padding="same", k=keras):
    """An inverted residual block. `padding` may be the argument of a ZeroPadding2D."""
    layers, y, inputs = k.layers, x, x.shape[-1]
    if expansion > 1:
        y = layers.Conv2D(expansion * inputs, 1, use_bias=False, name=f"{name}_expand")(y)
        y = layers.ReLU(6)(layers.BatchNormalization()(y))
    if not isinstance(padding, str):
        y, padding = layers.ZeroPadding2D(padding)(y), "valid"
    y = layers.DepthwiseConv2D(size, stride, padding, dilation_rate=dilation, name=f"{name}_depthwise")(y)
    y = layers.ReLU(6)(layers.BatchNormalization()(y))
    y = layers.Conv2D(channels or inputs, 1, use_bias=False, name=f"{name}_project")(y)
    y = layers.BatchNormalization(name=f"{name}_norm")(y)
    return y if channels or stride != 1 else x + y


def network(body, shape=(9, 8, 4), k=keras):
    x = k.Input(shape, name="image")
    return live(k.Model(x, body(x)))


def three_blocks(k=keras, shape=(12, 12, 3), channels=8):
    def body(x):
        x = k.layers.Conv2D(channels, 3, padding="same", activation="relu", name="stem")(x)
        x = block(block(x, "block0", k=k), "block1", 2 * channels, stride=2, k=k)
        x = k.layers.GlobalAveragePooling2D()(block(x, "block2", size=5, k=k))
        return k.layers.Dense(4, name="classifier")(x)

    return network(body, shape, k)


def images(model, size=None, count=3):
    shape = model.inputs[0].shape
    random = np.random.default_rng(1)
    return (
        random.normal(size=(count, *(size or shape[1:-1]), shape[-1])) + random.normal(size=(count, 1, 1, 1))
    ).astype(np.float32)


def assert_same_function(model, reference, x=None):
    x = images(reference) if x is None else x
    outputs, expected = model(x), reference(x)
    keras.tree.assert_same_structure(outputs, expected)
    for one, other in zip(keras.tree.flatten(outputs), keras.tree.flatten(expected), strict=True):
        assert_close(np.asarray(one), np.asarray(other))


def kinds(model):
    return [type(layer).__name__ for layer in getattr(model, "operations", model.layers)[1:]]


def names(model, kind="Conv2D"):
    return [layer.name for layer in model.layers if type(layer).__name__ == kind]
