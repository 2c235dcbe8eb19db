"""Trains a Keras classifier in the loop, on labelled images."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from tfsparse._keras import tf
from tfsparse.training.loop import Figures, train
from tfsparse.training.objective import Objective
from tfsparse.training.pruner import Pruner
from tfsparse.training.recipe import Stage
from tfsparse.training.run import Run

_VALIDATION_COST = 20
"""Between two validations, training sees this many times as many images as one validation does."""


def fit(run: Run, name: str, model: Any, stage: Stage, teacher: Any = None) -> None:
    """Trains `model` in place, from the stage's checkpoint if there is one. Pruned weights stay zero."""
    replicated = run.devices.replicated(model)
    train(run, name, stage, _Classification(run, name, replicated, stage, teacher))
    model.set_weights(replicated.get_weights())


class _Classification:
    """A `Lesson`."""

    def __init__(self, run: Run, name: str, model: Any, stage: Stage, teacher: Any) -> None:
        self._run, self._name, self.model, self._stage = run, name, model, stage
        self.variables, self.trainable = model.variables, model.trainable_weights
        self._objective = Objective(model, stage, teacher, run.data.input_shape)
        self._validate_every = math.ceil(_VALIDATION_COST * run.data.validation_size / stage.batch)

    def start(self) -> None:
        self._pruner = Pruner(self.model, self._stage)

    def batches(self, batch: int, first_step: int, shard: tuple[int, int]) -> Any:
        return self._run.batches(self._name, self._stage, batch, start_step=first_step, shard=shard)

    def __call__(self, *batch: Any) -> Figures:
        images, labels = batch
        loss, accuracy = self._objective(self._run.as_input(images), labels)
        return {"loss": loss, "accuracy": accuracy}

    def before_step(self, step: int) -> None:
        self._pruner.before_step(step)

    def after_step(self, done: int, is_logged: bool) -> Figures:
        self._pruner.after_step()
        figures: Figures = {}
        if self._run.devices.is_chief:
            if is_logged:
                figures = {f"sparsity/{name}": share for name, share in self._pruner.sparsities().items()}
            if done == self._stage.length or done % self._validate_every == 0:
                figures["validation_accuracy"] = self._validate()
        return figures

    def note(self, recent: Figures) -> str:
        return f"loss {recent['loss']:.2f}, accuracy {recent['accuracy']:.0%}{self._pruner.note}"

    @cached_property
    def _predict(self) -> Any:
        def predict(images: Any) -> Any:
            return self._objective.forward(self._run.as_input(images), False)[0]

        spec = tf.TensorSpec((None, *self._run.data.input_shape))
        return tf.function(predict, autograph=False).get_concrete_function(spec)

    def _validate(self) -> float:
        data = self._run.data
        right = sum(np.sum(np.argmax(self._predict(x), -1) == y.numpy()) for x, y in data.validation(32))
        return float(right / data.validation_size)
