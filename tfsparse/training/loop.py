"""The training loop, which every stage of `train` and every round of `optimize` uses."""

import math
import re
import time
import zlib
from typing import Any, Protocol

import numpy as np

from tfsparse._base.errors import TfsparseError
from tfsparse._keras import tf
from tfsparse.training.checkpoints import restore_checkpoint, save_checkpoint
from tfsparse.training.optimizers import learning_rate, make_optimizer
from tfsparse.training.recipe import Stage
from tfsparse.training.workspace import Workspace

_LOG_POINTS = 200

Figures = dict[str, Any]
"""Scalars by name."""


class Lesson(Protocol):
    """What the loop trains, on which data and to what end."""

    variables: list[Any]
    """The Keras variables that a checkpoint holds."""
    trainable: list[Any]

    def start(self) -> None:
        """Is called once the variables have been restored."""

    def batches(self, batch: int, first_step: int, shard: tuple[int, int]) -> Any:
        """An endless tf.data.Dataset of tuples, as `datasets.Data.train` describes it."""

    def __call__(self, *batch: Any) -> Figures:
        """The figures of one batch, as tensors. "loss" is minimised."""

    def before_step(self, step: int) -> None: ...

    def after_step(self, done: int, is_logged: bool) -> Figures:
        """More figures for TensorBoard. With `is_logged`, the batch's own are written at this step too."""

    def note(self, recent: Figures) -> str:
        """What the progress bar says of the recent batches."""


def train(run: Workspace, name: str, stage: Stage, lesson: Lesson) -> None:
    """Trains the lesson's variables, from the checkpoint of this name if there is one."""
    try:
        _Loop(run, name, stage, lesson).train()
    except tf.errors.OpError as error:  # Such as a full disk, a lost image or a lost worker.
        cause = re.sub(r"\{\{.*?\}\}|\[\[.*", "", error.message.partition("Traceback")[0], flags=re.DOTALL)
        raise TfsparseError(f"{run.folder}: {name} stopped: {' '.join(cause.split())[-300:]}") from error


class _Loop:
    """One stage's training: its steps, checkpoints and logs."""

    def __init__(self, run: Workspace, name: str, stage: Stage, lesson: Lesson) -> None:
        self.run, self.name, self.stage, self.lesson = run, name, stage, lesson
        self.steps = int(stage.length)
        with run.devices.strategy.scope():
            self.optimizer = make_optimizer(stage, lesson.trainable)
        self.state = [*lesson.variables, *self.optimizer.variables]
        if run.checkpoint(name).exists():
            restore_checkpoint(run.checkpoint(name), self.state)
        self.first = int(self.optimizer.iterations.numpy())
        if self.first:
            run.announce(f"Resuming {name} from step {self.first:,} of {self.steps:,}.")
        self._check_workers(self.first, "do they share the run's folder?")
        lesson.start()

    def train(self) -> None:
        run, stage, lesson = self.run, self.stage, self.lesson
        run.progress(self.name, self.first / self.steps, "")
        dataset = run.devices.shard(stage.batch, lambda size, shard: lesson.batches(size, self.first, shard))
        batches = iter(dataset)
        step_on = tf.function(self._step, autograph=False).get_concrete_function(dataset.element_spec)
        board = tf.summary.create_noop_writer()
        if run.devices.is_chief:
            board = tf.summary.create_file_writer(str(run.folder / "tensorboard" / self.name))
        saved, recent = time.monotonic(), Figures()
        for step in range(self.first, self.steps):
            done, rate = step + 1, learning_rate(stage, step)
            is_logged = done == self.steps or done % math.ceil(self.steps / _LOG_POINTS) == 0
            lesson.before_step(step)
            self.optimizer.learning_rate.assign(rate)
            figures = {name: value.numpy() for name, value in step_on(next(batches)).items()}
            self._require_finite(list(figures.values()), done)
            scalars = lesson.after_step(done, is_logged)
            recent = {name: 0.9 * recent.get(name, value) + 0.1 * value for name, value in figures.items()}
            if not run.devices.is_chief:
                continue
            if done == self.steps or time.monotonic() - saved >= run.checkpoint_seconds:
                self._require_finite([variable.numpy() for variable in lesson.variables], done)
                save_checkpoint(run.checkpoint(self.name), self.state)
                board.flush()
                saved = time.monotonic()
            if is_logged:
                scalars |= recent | {"learning_rate": rate}
            with board.as_default(done):
                for tag, value in scalars.items():
                    tf.summary.scalar(tag, value)
            run.progress(
                self.name, done / self.steps, f"step {done:,} of {self.steps:,}, {lesson.note(recent)}"
            )
        board.close()
        self._check_workers(self.steps, "are their processors and libraries alike?")

    def _step(self, batch: Any) -> Any:
        devices, weights = self.run.devices, self.lesson.trainable

        def on_replica(*own: Any) -> Any:
            with tf.GradientTape() as tape:
                figures = self.lesson(*own)
                share = figures["loss"] / devices.replicas  # The replicas' gradients are summed.
            self.optimizer.apply_gradients(zip(tape.gradient(share, weights), weights, strict=True))
            return figures

        each = devices.strategy.run(on_replica, batch)
        return {name: devices.strategy.reduce("MEAN", value, axis=None) for name, value in each.items()}

    def _require_finite(self, arrays: list[Any], step: int) -> None:
        if not all(np.isfinite(array).all() for array in arrays):
            raise TfsparseError(f"{self.name}: training has diverged by step {step}: lower learning_rate")

    def _check_workers(self, step: int, hint: str) -> None:
        """Every worker must be at the same step, with the same zeros."""
        zeros = zlib.crc32(b"".join(np.packbits(w.numpy() == 0).tobytes() for w in self.lesson.trainable))
        if not self.run.devices.agree([step, zeros]):
            raise TfsparseError(f"{self.name}: the workers' models differ: {hint}")
