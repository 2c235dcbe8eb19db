"""Small models with live activations, and data that they can tell apart."""

import keras
import numpy as np
from keras import layers

SIDE = 24
COLOURS = {"blue": (60, 60, 200), "green": (60, 200, 60), "red": (200, 60, 60)}


def pictures(count, seed=0):
    """Noisy pictures of three colours, as uint8, and their classes."""
    random, classes = np.random.default_rng(seed), np.arange(count) % 3
    tints = np.array(list(COLOURS.values()))[classes] + random.integers(-25, 25, (count, 3))
    return (tints[:, None, None] + random.integers(-30, 30, (count, SIDE, SIDE, 3))).astype(np.uint8), classes


def inverted_residual(x, channels, stride=1, activation="relu6", excite=False):
    y = layers.Conv2D(6 * x.shape[-1], 1, activation=activation)(x)
    if stride == 2:
        y = layers.ZeroPadding2D(1)(y)
    y = layers.DepthwiseConv2D(3, stride, "valid" if stride == 2 else "same", activation=activation)(y)
    if excite:
        pooled = layers.Conv2D(8, 1, activation="relu")(layers.GlobalAveragePooling2D(keepdims=True)(y))
        y = y * layers.Conv2D(y.shape[-1], 1, activation="sigmoid")(pooled)
    y = layers.Conv2D(channels, 1)(y)
    return x + y if y.shape == x.shape else y


def features(activation="relu6", excite=False, batch=None):
    keras.utils.set_random_seed(0)
    image = keras.Input((SIDE, SIDE, 3), batch)
    x = layers.Conv2D(16, 3, padding="same", activation="relu")(image)
    x = inverted_residual(x, 24, 2, activation)
    x = inverted_residual(x, 24, 1, activation, excite)
    return image, layers.Conv2D(64, 1, activation="relu")(x)


def lively(model):
    """Keras's initializers leave a deep network's output tiny, and its biases zero."""
    random = np.random.default_rng(0)
    for layer in model.layers:
        if layer.weights and hasattr(layer, "kernel"):
            kernel = layer.kernel
            fan_in = 9 if isinstance(layer, layers.DepthwiseConv2D) else np.prod(kernel.shape[:-1])
            kernel.assign(random.normal(0, (1.5 / fan_in) ** 0.5, kernel.shape))
            layer.bias.assign(random.normal(0, 0.1, layer.bias.shape))
    return model


def classifier():
    """Its last layer is fitted to the three colours, for inputs from -1 to 1."""
    image, x = features()
    pooled, head = layers.GlobalAveragePooling2D()(x), layers.Dense(3, "softmax")
    model = lively(keras.Model(image, head(pooled)))
    pixels, classes = pictures(90)
    seen = keras.Model(image, pooled)(pixels / 127.5 - 1).numpy()
    centred = seen - seen.mean(0)
    kernel = np.linalg.solve(
        centred.T @ centred + np.eye(64) * centred.var() * 90, centred.T @ (6 * np.eye(3)[classes])
    )
    head.set_weights([kernel, -seen.mean(0) @ kernel])
    return model


def unet():
    keras.utils.set_random_seed(0)
    image = keras.Input((SIDE, SIDE, 3))
    skip = layers.Conv2D(24, 3, padding="same", activation="relu")(image)
    x = layers.Conv2D(32, 3, padding="same", activation="relu")(layers.MaxPool2D()(skip))
    x = layers.Conv2D(32, 3, padding="same", dilation_rate=2, activation="relu")(x)
    up = [layers.UpSampling2D(interpolation="bilinear")(x), layers.Conv2DTranspose(16, 3, 2, "same")(x)]
    x = layers.Conv2D(24, 3, padding="same", activation="relu")(layers.Concatenate()([*up, skip]))
    head = layers.Conv2D(1, 1, activation="sigmoid")
    model = lively(keras.Model(image, head(x)))
    seen = keras.Model(image, x)(pictures(30)[0] / 127.5 - 1).numpy()
    towards_red = seen[2::3].mean((0, 1, 2)) - seen.mean((0, 1, 2))
    kernel = 10 * towards_red / (towards_red @ towards_red)
    head.set_weights([kernel.reshape(1, 1, -1, 1), np.array([-seen.mean((0, 1, 2)) @ kernel - 2.5])])
    return model


def detector():
    """Two outputs, and after the last layer an operator without a gradient."""
    image, x = features("swish", excite=True)
    boxes, scores = (layers.Reshape((-1, n))(layers.Conv2D(n, 1)(x)) for n in (4, 2))
    decoded = layers.Concatenate()([keras.ops.floor(100 * boxes), keras.ops.sigmoid(scores)])
    return lively(keras.Model(image, [decoded, layers.GlobalAveragePooling2D()(x)]))


def audio():
    """Two inputs, one of them a sequence of any length."""
    keras.utils.set_random_seed(0)
    signal, gain = keras.Input((None, 2), name="signal"), keras.Input((1,), name="gain")
    x = layers.Conv1D(48, 5, padding="same", activation="relu")(signal)
    for rate in (1, 2):
        x = x + layers.Conv1D(48, 3, padding="causal", dilation_rate=rate, activation="relu")(x)
    return lively(keras.Model([signal, gain], layers.Conv1D(2, 1)(x) * gain[:, None]))
