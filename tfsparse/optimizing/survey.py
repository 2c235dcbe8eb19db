"""Measures, on some batches, what each layer of a body reads and how much its errors matter."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import BuiltinOperator as Op

from tfsparse._keras import tf
from tfsparse.optimizing.body import Body, Floats, Layer, Window
from tfsparse.optimizing.merging import Block
from tfsparse.optimizing.models import Arrays
from tfsparse.optimizing.network import forward

_PIXELS = 384
"""How many pixels of each batch are sampled in each layer."""
_FLOOR = 1e-3
"""Each variance is raised by this share of the layer's mean one, since a quiet channel may wake up."""
_MOST_COLUMNS = 2400
"""A wider layer's inputs are taken to be uncorrelated, which saves memory and time."""
_RIDGE = 1e-2


class Moments:
    """The mean and the covariance of the columns of rows that come in batches."""

    def __init__(self, correlated: bool) -> None:
        self.count, self._correlated = 0, correlated

    def add(self, rows: Floats) -> None:
        if not self.count:  # Sums of values near zero lose less to rounding.
            self._origin, self._sum, self._products = rows.mean(axis=0), 0.0, 0.0
            self._correlated &= rows.shape[1] <= _MOST_COLUMNS
        rows = rows - self._origin
        self.count += len(rows)
        self._sum += rows.sum(axis=0)
        self._products += rows.T @ rows if self._correlated else np.square(rows).sum(axis=0)

    def finish(self) -> "Spread":
        offset, products = np.asarray(self._sum / self.count), np.asarray(self._products / self.count)
        covariance = products - np.outer(offset, offset) if self._correlated else None
        variance = np.maximum(products - offset**2 if covariance is None else covariance.diagonal(), 0)
        variance = variance + np.float32(_FLOOR * variance.mean() + 1e-12)
        if covariance is not None:
            np.fill_diagonal(covariance, variance)
        return Spread(self._origin + offset, variance, covariance, self.count)


@dataclass(frozen=True)
class Spread:
    mean: Floats
    variance: Floats
    covariance: Floats | None
    count: int

    def of(self, columns: Any) -> "Spread":
        covariance = None if self.covariance is None else self.covariance[columns][:, columns]
        return Spread(self.mean[columns], self.variance[columns], covariance, self.count)

    def regress(self, targets: Floats) -> Floats:
        """The ridge regression on these columns. `targets` has a row of covariances with them for each."""
        assert self.covariance is not None
        damped = self.covariance + np.diag(np.float32(_RIDGE) * self.variance)
        return np.asarray(np.linalg.solve(damped, targets.T).T)


@dataclass(frozen=True)
class Seen:
    """What is known of a layer."""

    inputs: Spread
    """For each column of its matrix or, if it has none, for each input channel."""
    output_variance: Floats
    sensitivity: Floats
    """For each output channel, how much the loss grows with the variance of an error in it."""

    def saliency(self, matrix: Floats) -> Floats:
        """How much the loss would grow without each weight, if the bias made up for its mean effect."""
        return np.asarray(self.sensitivity[:, None] * self.inputs.variance * np.square(matrix))


@dataclass(frozen=True)
class Fit:
    """The convolution that comes closest to a block."""

    matrix: Floats
    bias: Floats
    seen: Seen
    damage: float
    """How much the loss would grow with it in the block's place."""


@dataclass(frozen=True)
class Survey:
    layers: dict[int, Seen]
    fits: dict[int, Fit]
    batch_seconds: float
    """The time of one pass forward and back."""


def survey(
    body: Body, blocks: Mapping[int, Block], matched: Mapping[int, float], batches: Iterable[Arrays]
) -> Survey:
    """`matched` has the weight, in the loss, of each tensor's squared error relative to its variance.

    Sensitivities are the diagonal of the Gauss-Newton matrix, summed over each row of a filter. The squared
    gradient of a random projection of the matched tensors is an unbiased estimate of that diagonal.
    """
    random, layers = np.random.default_rng(0), body.layers
    inputs = {key: Moments(x.is_full and x.opcode != Op.TRANSPOSE_CONV) for key, x in layers.items()}
    outputs, joint = ({key: Moments(own is blocks) for key in own} for own in (layers, blocks))
    squares, seconds = dict.fromkeys(layers, np.zeros(1, np.float32)), []
    look = tf.function(lambda batch, seed: _look(body, matched, batch, seed), autograph=False)
    for number, batch in enumerate(batches):
        start = time.perf_counter()
        sources, sums, gradients = tf.nest.map_structure(np.asarray, look(batch, tf.constant(number)))
        seconds.append(time.perf_counter() - start)
        for key, layer in layers.items():
            squares[key] = squares[key] + gradients[key]
            picked = random.integers(len(sums[key]), size=min(_PIXELS, len(sums[key])))
            picked = picked if len(picked) == _PIXELS else np.arange(len(picked))
            outputs[key].add(sums[key][picked])
            inputs[key].add(_columns(layer, sources[layer.source], body.shapes[key], picked))
            if block := blocks.get(key):
                read = _patches(sources[block.source], block.window, body.shapes[key], picked)
                joint[key].add(np.hstack([read, sums[key][picked]]))
    seen = {}
    for key, layer in layers.items():
        spread = inputs[key].finish()
        if layer.is_full and layer.opcode == Op.TRANSPOSE_CONV:
            spread = spread.of(np.tile(np.arange(len(spread.mean)), layer.taps))
        sensitivity = squares[key] / np.float32(len(seconds) * spread.variance.sum())
        sensitivity += np.float32(_FLOOR) * sensitivity.mean()
        seen[key] = Seen(spread, outputs[key].finish().variance, sensitivity)
    spreads = {key: moments.finish() for key, moments in joint.items()}
    fits = {key: _fit(own, seen[key]) for key, own in spreads.items() if own.covariance is not None}
    return Survey(seen, fits, float(np.median(seconds[1:] or seconds)))


def _look(body: Body, matched: Mapping[int, float], batch: Any, seed: Any) -> Any:
    weights = {key: (tf.identity(x.weights), tf.identity(x.bias)) for key, x in body.layers.items()}
    with tf.GradientTape() as tape:
        tape.watch(weights)
        tensors, sums = forward(body, batch, weights)
        projection = 0.0
        for index, weight in matched.items():
            x = tensors[index]
            noise = tf.random.stateless_normal(tf.shape(x), [seed, index])
            scale = tf.sqrt(weight / (math.prod(x.shape) * tf.math.reduce_variance(x) + 1e-20))
            projection += tf.reduce_sum(x * noise) * tf.stop_gradient(scale)
    gradients = tape.gradient(projection, weights, unconnected_gradients="zero")
    return (
        {layer.source: tensors[layer.source] for layer in body.layers.values()},
        {key: tf.reshape(x, [-1, x.shape[-1]]) for key, x in sums.items()},
        {key: _centred_squares(x, tensors[x.source], *gradients[key]) for key, x in body.layers.items()},
    )


def _centred_squares(layer: Layer, source: Any, of_filter: Any, of_bias: Any) -> Any:
    """For each row, the sum of its squared gradients, as they would be if the inputs had a mean of zero."""
    rows = tf.reshape(of_filter, [len(layer.weights), layer.taps, -1])
    if layer.is_full:
        rows -= of_bias[:, None, None] * tf.reduce_mean(tf.reshape(source, [-1, rows.shape[-1]]), 0)
    return tf.reduce_sum(tf.square(rows), [1, 2])


def _columns(layer: Layer, source: Floats, shape: tuple[int, ...], picked: Any) -> Floats:
    if layer.is_full and layer.opcode == Op.CONV_2D and layer.window != Window():
        return _patches(source, layer.window, shape, picked)
    rows = source.reshape(
        -1, layer.weights.shape[-1] if layer.opcode == Op.FULLY_CONNECTED else source.shape[-1]
    )
    return np.asarray(rows[picked % len(rows)])


def _patches(source: Floats, window: Window, shape: tuple[int, ...], picked: Any) -> Floats:
    """What a convolution reads for the picked pixels of its output, whose shape in the file is `shape`."""
    images = source.reshape(-1, *source.shape[-3:])
    image, y, x = np.unravel_index(picked, (len(images), *shape[1:3]))
    down, across = (
        own[:, None] * stride + np.arange(size) * dilation - before
        for own, size, stride, dilation, (before, _) in zip(
            (y, x), window.size, window.stride, window.dilation, window.padding, strict=True
        )
    )
    down, across, (height, width) = down[:, :, None], across[:, None], images.shape[1:3]
    is_inside = (down >= 0) & (down < height) & (across >= 0) & (across < width)
    read = images[image[:, None, None], down % height, across % width] * is_inside[..., None]
    return np.asarray(read.reshape(len(picked), -1))


def _fit(joint: Spread, projection: Seen) -> Fit:
    """`joint` is of the block's input patches followed by its outputs."""
    assert joint.covariance is not None
    count = len(projection.sensitivity)
    read, targets = joint.of(slice(-count)), joint.covariance[-count:, :-count]
    matrix = read.regress(targets)
    residual = np.maximum(joint.variance[-count:] - np.sum(matrix * targets, axis=1), 0)
    residual *= joint.count / max(joint.count - len(read.mean), 1)  # A fit flatters its own samples.
    seen = Seen(read, projection.output_variance, projection.sensitivity)
    return Fit(
        matrix, joint.mean[-count:] - matrix @ read.mean, seen, float(projection.sensitivity @ residual)
    )
