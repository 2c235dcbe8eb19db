"""The search: round after round, it takes a part of the time out of a model, distils it, and measures it.

Each step leaves its result in the run's folder, so a run that was killed goes on from there, and every worker
of a distributed run sees the same. Only the training itself is shared among the workers.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tfsparse._base.errors import TfsparseError
from tfsparse._base.files import blame, write_atomically
from tfsparse._base.logs import quiet_logs
from tfsparse._tflite.model_files import read_model
from tfsparse.conversion.quantization import quantize
from tfsparse.optimizing.batches import Batches
from tfsparse.optimizing.body import Body, by_index
from tfsparse.optimizing.cutting import Cut
from tfsparse.optimizing.distilling import Distillation
from tfsparse.optimizing.judging import Clock, Judge
from tfsparse.optimizing.models import Arrays
from tfsparse.optimizing.prices import Prices, prices_of
from tfsparse.optimizing.results import DENSE_INT8, ORIGINAL, Budget
from tfsparse.optimizing.steering import Outcome, Step, next_step
from tfsparse.optimizing.students import Lineage, describe, next_student
from tfsparse.optimizing.teacher import Teacher
from tfsparse.training.loop import train
from tfsparse.training.recipe import Stage
from tfsparse.training.workspace import Workspace

WORK = "work"
"""The folder, in the run's, of what only an unfinished run needs."""
_LEARNING_RATE, _FULL_RATE_STEPS = 0.003, 1000
"""A shorter round has less time to settle again, and a smaller batch is noisier. Each lowers the rate."""
_FULL_RATE_CUT = 0.35
"""So does a cut of less than this share of the time, which the noise of training would outweigh."""
_BATCH, _BATCH_VALUES = 16, 1 << 20
"""A batch has this many examples, or fewer if together they would have more input values than this."""
_ROUNDS, _SHORTEST_ROUND = 6, 75
_SURVEY_SHARE, _SURVEY_BATCHES = 0.04, (4, 32)
_CALIBRATION = 64
_STEP_PER_PASS = 1.3
"""A first guess at the time of a training step, which also runs the teacher, over that of a survey's pass."""
_LEAST_STEPS, _MOST_EPOCHS = 10, 40

Record = dict[str, Any]
"""What the folder keeps of a step, as JSON."""


@dataclass
class Search:
    run: Workspace
    original: bytes
    cut: Cut
    teacher: Teacher
    data: Batches
    judge: Judge
    clock: Clock
    budget: Budget

    def candidates(self, started: float) -> list[Record]:
        """Runs the rounds, and returns the fields of each `Candidate`. The original is the first."""
        rounds = [self.run.remembered(f"{WORK}/round-0", partial(self._begin, started))]
        self._prices = Prices.from_json(rounds[0]["prices"])
        planned = int(np.clip((self.budget.seconds - rounds[0]["seconds"]) // _SHORTEST_ROUND, 1, _ROUNDS))
        for left in range(planned, 0, -1):
            outcomes = [Outcome(x["parent"], x["lineage"]["share"], x["loss"], x["ms"]) for x in rounds]
            seconds = (self.budget.seconds - sum(x["seconds"] for x in rounds)) / left
            step = next_step(outcomes, left, self.budget.max_loss, self.budget.max_ms)
            if step is None or (seconds <= 0 and len(rounds) > 1):
                break
            rounds.append(self._round(step, seconds, rounds))
        return [candidate for own in rounds for candidate in own["candidates"]]

    def _begin(self, started: float) -> Record:
        """Round 0 measures the original, and finds out whether int8 is within the budget."""
        self.run.progress("Measuring the original", 0, "")
        body, cut = self.teacher.body, self.cut
        found = [self._candidate(ORIGINAL, self.original, "the model as it was given")]
        if not cut.is_quantized:
            try:
                found.append(self._candidate(DENSE_INT8, self._in_int8(body), "quantized, and not pruned"))
            except TfsparseError as error:
                self.run.announce(f"The search stays in float32: {error}")
        int8 = cut.is_quantized or (len(found) > 1 and self.budget.allows(found[-1]["loss"]))
        if not int8 and len(found) > 1:
            self.run.announce(
                f"int8 alone loses {found[-1]['loss']:.1f} points, so the search is in float32."
            )
        with quiet_logs():
            prices = prices_of(body, cut.prunable, int8, self.budget.target)
        self.run.progress("Measuring the original", 1, "")
        return {key: found[-1 if int8 else 0][key] for key in ("loss", "ms")} | {
            "parent": 0,
            "lineage": asdict(Lineage.of_original(self.teacher)),
            "prices": asdict(prices),
            "candidates": found,
            "seconds": (spent := time.monotonic() - started),
            "overhead": min(spent / 2, 0.1 * self.budget.seconds),
        }

    def _round(self, step: Step, seconds: float, earlier: list[Record]) -> Record:
        run, name = self.run, f"round-{len(earlier)}"
        began = run.remembered(f"{WORK}/{name}.start", partial(self._prepare, name, step, seconds, earlier))
        started, lesson = time.monotonic(), None
        if not (run.folder / WORK / f"{name}.json").exists():
            lesson = self._train(name, began)
        result: Record = run.remembered(f"{WORK}/{name}", lambda: self._finish(name, began, lesson, started))
        run.devices.on_chief(partial(run.checkpoint(name).unlink, missing_ok=True))
        own = result["candidates"][-1]
        run.announce(f"{name}: {own['ms']:.3f} ms and {own['loss']:.2f} points lost, with {own['summary']}.")
        return result

    def _prepare(self, name: str, step: Step, seconds: float, earlier: list[Record]) -> Record:
        """Plans the round, and writes the student as it is before training."""
        self.run.progress(name, 0, "planning")
        started, last = time.monotonic(), earlier[-1]
        body = self._body(f"round-{step.parent}") if step.parent else self.teacher.body
        lineage, batches = Lineage.from_json(earlier[step.parent]["lineage"]), self._surveyed(seconds)
        with quiet_logs():
            student = next_student(body, lineage, step.share, self.teacher, self._prices, batches)
        write_atomically(self._path(f"{name}.start"), student.body.content)
        spent = time.monotonic() - started
        each = _STEP_PER_PASS * student.pass_seconds
        if "step_seconds" in last:  # Training gains less than the engine does, since it multiplies zeros too.
            each = last["step_seconds"] * (student.lineage.share / last["lineage"]["share"]) ** 0.25
        steps = (seconds - spent - last["overhead"]) / each
        return {
            "parent": step.parent,
            "lineage": asdict(student.lineage),
            "scales": student.scales,
            "step_seconds": each,
            "steps": int(max(_LEAST_STEPS, min(steps, _MOST_EPOCHS * len(self.data) / self._batch))),
            "seconds": spent,
        }

    def _surveyed(self, seconds: float) -> Iterator[Arrays]:
        """As many batches as a round of this length can afford."""
        least, most = _SURVEY_BATCHES
        deadline = math.inf
        for number in range(most):
            if number >= least and time.monotonic() > deadline:
                return
            yield self.data.draw(0, number, self._batch)[:-1]
            deadline = min(deadline, time.monotonic() + _SURVEY_SHARE * seconds)

    def _train(self, name: str, began: Record) -> Distillation:
        student, channels = self._body(f"{name}.start"), by_index(began["lineage"]["channels"])
        with self.run.devices.strategy.scope():
            lesson = Distillation(name, student, self.teacher, channels, by_index(began["scales"]), self.data)
        batch = self._batch * self.run.devices.replicas
        rate = _LEARNING_RATE * math.sqrt(min(1, began["steps"] / _FULL_RATE_STEPS) * min(1, batch / _BATCH))
        rate *= float(np.clip((1 - began["lineage"]["share"]) / _FULL_RATE_CUT, 0.1, 1))
        train(self.run, name, Stage(steps=began["steps"], batch=batch, learning_rate=rate), lesson)
        return lesson

    def _finish(self, name: str, began: Record, lesson: Any, started: float) -> Record:
        """Exports and measures the trained student."""
        body, lineage = lesson.trained(), Lineage.from_json(began["lineage"])
        write_atomically(self._path(name), body.content)
        content = self._in_int8(body) if self._prices.int8 else self.cut.spliced(body.editable())
        found = [
            self._candidate(name, content, describe(body, lineage, self.teacher.body, self.cut.prunable))
        ]
        # After a resumption, this process has seen only some of the steps.
        gaps, steps = np.diff(lesson.step_ends), began["steps"]
        step = float(gaps.mean()) if len(gaps) else began["step_seconds"]
        overhead = max(time.monotonic() - started - step * len(lesson.step_ends), 0)
        return {key: found[-1][key] for key in ("loss", "ms")} | {
            "parent": began["parent"],
            "lineage": began["lineage"],
            "candidates": found,
            "seconds": began["seconds"] + steps * step + overhead,
            "overhead": overhead,
            "step_seconds": step,
        }

    def _candidate(self, name: str, content: bytes, summary: str) -> Record:
        path = Path("candidates", f"{name}.tflite")
        write_atomically(self.run.folder / path, content)
        loss = self.judge.loss(None if name == ORIGINAL else content)
        return {
            "name": name,
            "model": str(path),
            "score": self.judge.original_score() - loss.value,
            "loss": loss.value,
            "loss_error": loss.error,
            "ms": self.clock.times({name: content})[0][name],
            "size_bytes": len(content),
            "summary": summary,
        }

    def _in_int8(self, body: Body) -> bytes:
        """A quantized original's ranges are kept, because the student was trained within them."""
        typed = (zip(own, body.input_types, strict=True) for own in self.data.plain(_CALIBRATION))
        runs = [{str(i): x.astype(dtype) for i, (x, dtype) in enumerate(own)} for own in typed]
        return self.cut.spliced(quantize(body.editable(), {None: runs}, keep_ranges=True))  # type: ignore[dict-item]

    @property
    def _batch(self) -> int:
        values = sum(map(math.prod, self.teacher.body.input_shapes))
        return int(np.clip(_BATCH_VALUES // values, 2, _BATCH))

    def _path(self, name: str) -> Path:
        return self.run.folder / WORK / f"{name}.tflite"

    def _body(self, name: str) -> Body:
        with blame(self._path(name)):
            return Body(read_model(self._path(name)), self.teacher.body.input_shapes)
