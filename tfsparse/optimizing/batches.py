"""Batches to distil on. Each follows from its seed and its number alone, so a run can resume."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np

from tfsparse._base.logs import quiet_logs
from tfsparse._keras import tf
from tfsparse.datasets.shutdown import stops_at_exit
from tfsparse.optimizing.examples import Example
from tfsparse.optimizing.models import Arrays, Model

_MIXED = 0.5
"""The share of examples that are blended with another (mixup)."""


class Batches:
    """The original gives the answer for whatever the student is shown. So examples can be cropped, mirrored
    and blended, even where that would make their labels wrong; they then lose the label.

    `inputs` says which of the model's inputs the body takes.
    """

    def __init__(self, examples: Sequence[Example], model: Model, inputs: Sequence[int]) -> None:
        self._examples, self._model, self._inputs = examples, model, inputs
        self._order = lru_cache(4)(lambda *key: np.random.default_rng(key).permutation(len(examples)))

    def __len__(self) -> int:
        return len(self._examples)

    def plain(self, count: int) -> list[Arrays]:
        """The body's inputs for the first examples, as they are."""
        every = (example.inputs(self._model) for example in self._examples[:count])
        return [[inputs[i] for i in self._inputs] for inputs in every]

    def draw(self, seed: int, number: int, size: int) -> Arrays:
        """An array for each of the body's inputs, and then the class numbers, with -1 for none."""
        random, views, labels = Random(seed << 64 | number), [], np.full(size, -1, np.int32)
        for place in range(size):
            epoch, within = divmod(number * size + place, len(self._examples))
            example, mirror = self._examples[self._order(seed, epoch)[within]], random.random() < 0.5
            views.append(example.varied(self._model, random, mirror))
            if isinstance(example.label, int) and not mirror:
                labels[place] = example.label
        shares = np.array([random.random() / 2 * (random.random() < _MIXED) for _ in range(size)], np.float32)
        batch = [np.stack([view[i] for view in views]) for i in self._inputs]
        blended = [x + (np.roll(x, 1, 0) - x) * shares.reshape(-1, *[1] * (x.ndim - 1)) for x in batch]
        return [*blended, np.where(shares > 0, -1, labels).astype(np.int32)]

    def dataset(
        self, teach: Callable[[Arrays], Arrays], seed: int, size: int, first_step: int, shard: tuple[int, int]
    ) -> Any:
        """Endless batches as `draw` gives them, each followed by what `teach` makes of its inputs."""

        @stops_at_exit
        def draw(number: int) -> Arrays:
            batch = self.draw(seed, number, size)
            return [*batch, *teach(batch[:-1])]

        def load(number: Any) -> tuple[Any, ...]:
            arrays = tf.numpy_function(draw, [number], [x.dtype for x in first], stateful=False)
            return tuple(tf.ensure_shape(x, own.shape) for x, own in zip(arrays, first, strict=True))

        with quiet_logs():
            first, (part, parts) = draw(0), shard
        numbers = tf.data.Dataset.counter(first_step * parts + part, parts)
        load = tf.autograph.experimental.do_not_convert(load)
        return numbers.map(load, tf.data.AUTOTUNE, deterministic=True).prefetch(2)
