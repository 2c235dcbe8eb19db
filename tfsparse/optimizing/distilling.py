"""Trains a smaller version of a body, the student, to compute what the original does."""

import time
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import BuiltinOperator as Op

from tfsparse._keras import keras, tf
from tfsparse.optimizing.batches import Batches
from tfsparse.optimizing.body import Body, Layer, set_layer
from tfsparse.optimizing.network import forward
from tfsparse.optimizing.teacher import Teacher
from tfsparse.training.loop import Figures

_LABEL_WEIGHT = 0.1
_TEMPERATURE = 2.0

Scales = Mapping[int, Sequence[Sequence[float]]]
"""For each layer: the mean and the deviation of each input channel, and the deviation of each of its sums."""


class Distillation:
    """A `Lesson`. The student's zeros stay zero.

    `channels` has, for each matched tensor, the teacher's channels that the student still has.
    """

    def __init__(
        self,
        name: str,
        student: Body,
        teacher: Teacher,
        channels: Mapping[int, Sequence[int]],
        scales: Scales,
        data: Batches,
    ) -> None:
        self._student, self._teacher, self._channels, self._data = student, teacher, channels, data
        self._seed = zlib.crc32(name.encode())
        self._layers = {key: _Trained(layer, *scales[key]) for key, layer in student.layers.items()}
        self.variables = self.trainable = [x for own in self._layers.values() for x in (own.filter, own.bias)]
        self.step_ends: list[float] = []

    def start(self) -> None:
        pass

    def batches(self, batch: int, first_step: int, shard: tuple[int, int]) -> Any:
        return self._data.dataset(self._teacher.answers, self._seed, batch, first_step, shard)

    def __call__(self, *batch: Any) -> Figures:
        count = len(self._student.input_shapes)
        inputs, (labels, *answers) = batch[:count], batch[count:]
        wanted = dict(zip(self._teacher.matched, answers, strict=True))
        got, _ = forward(self._student, inputs, {key: own.weights() for key, own in self._layers.items()})
        loss = 0.0
        for index, weight in self._teacher.matched_in(self._student).items():
            target = wanted[index]
            if target.shape[-1] != got[index].shape[-1]:
                target = tf.gather(target, self._channels[index], axis=-1)
            variance = tf.math.reduce_variance(target) + 1e-20
            loss += weight * tf.reduce_mean(tf.math.squared_difference(got[index], target)) / variance
        if (logits := self._teacher.logits) is not None:
            loss += _loss_of_classes(got[logits], wanted[logits], labels)
        return {"loss": loss}

    def before_step(self, step: int) -> None:
        pass

    def after_step(self, done: int, is_logged: bool) -> Figures:
        self.step_ends.append(time.monotonic())
        return {}

    def note(self, recent: Figures) -> str:
        return f"loss {recent['loss']:.3f}"

    def trained(self) -> Body:
        file = self._student.editable()
        for key, own in self._layers.items():
            set_layer(file, self._student.layers[key], *(x.numpy() for x in own.weights()))
        return self._student.changed(file)


class _Trained:
    """A layer's variables.

    A file's batch norms are folded into its filters, so its weights differ widely in scale, and no one
    learning rate would suit them. Each is therefore learned in units of its effect on the layer's output, and
    the bias follows so that the output's mean stays where it is.
    """

    def __init__(self, layer: Layer, mean: Any, deviation: Any, spread: Any) -> None:
        mean, deviation, self._spread = (np.asarray(x, np.float32) for x in (mean, deviation, spread))
        weights, self._layer, self._mean = layer.weights, layer, mean * layer.is_full / layer.phases
        if layer.opcode == Op.DEPTHWISE_CONV_2D:
            unit = self._spread / np.repeat(deviation, len(spread) // len(deviation)) / layer.taps**0.5
        else:
            deviation = deviation if layer.is_full else deviation.mean()
            unit = self._spread.reshape(-1, *[1] * (weights.ndim - 1)) / deviation / weights[0].size ** 0.5
        self._unit = (unit * (weights != 0)).astype(np.float32)
        self.filter = keras.Variable(np.zeros_like(weights), name=f"filter_{layer.result}")
        self.bias = keras.Variable(np.zeros_like(layer.bias), name=f"bias_{layer.result}")

    def weights(self) -> tuple[Any, Any]:
        change, bias = self.filter * self._unit, self._layer.bias + self.bias * self._spread
        if self._layer.is_full:
            bias -= tf.reduce_sum(change * self._mean, list(range(1, len(change.shape))))
        return self._layer.weights + change, bias


def _loss_of_classes(logits: Any, taught: Any, labels: Any) -> Any:
    """The divergence from the teacher's softened answers and, where an example has one, from its label."""
    if logits.shape[-1] == 1:
        logits, taught = (tf.concat([tf.zeros_like(x), x], -1) for x in (logits, taught))
    ours, theirs = (tf.nn.log_softmax(x / _TEMPERATURE) for x in (logits, taught))
    loss = _TEMPERATURE**2 * tf.reduce_mean(tf.reduce_sum(tf.exp(theirs) * (theirs - ours), -1))
    if np.prod(logits.shape[1:-1]) == 1:  # The label -1 has a row of zeros.
        logs = tf.nn.log_softmax(tf.reshape(logits, [-1, logits.shape[-1]]))
        loss -= _LABEL_WEIGHT * tf.reduce_mean(tf.reduce_sum(tf.one_hot(labels, logs.shape[-1]) * logs, -1))
    return loss
