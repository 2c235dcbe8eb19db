"""Takes `optimize` from a model and its examples to a finished folder."""

import hashlib
import shutil
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from tfsparse._base.files import blame, write_atomically
from tfsparse._base.logs import quiet_logs
from tfsparse.optimizing.batches import Batches
from tfsparse.optimizing.body import Body
from tfsparse.optimizing.cutting import Cut
from tfsparse.optimizing.judging import Clock, Judge
from tfsparse.optimizing.measures import Measure, OfClasses
from tfsparse.optimizing.models import Model
from tfsparse.optimizing.network import check_against_stock
from tfsparse.optimizing.page import write_page
from tfsparse.optimizing.results import DENSE_INT8, Budget, Candidate, Optimization
from tfsparse.optimizing.search import WORK, Search
from tfsparse.optimizing.splitting import Parts
from tfsparse.optimizing.teacher import Teacher
from tfsparse.optimizing.verdict import decide, in_words
from tfsparse.training.folder import claimed
from tfsparse.training.workspace import Workspace

_CHECKED_EXAMPLES = 4


def teacher_of(model: Model, cut: Cut, measure: Measure, data: Batches) -> Teacher:
    """The original's body, once TensorFlow has computed from it what stock LiteRT does."""
    examples = data.plain(_CHECKED_EXAMPLES)
    with quiet_logs():
        body = Body(cut.body().serialize(), [values.shape for values in examples[0]])
        check_against_stock(body, examples)
    return Teacher(body, cut.original(), measure.scores.classes if isinstance(measure, OfClasses) else None)


def run_search(
    run: Workspace,
    model: Model,
    cut: Cut,
    teacher: Teacher,
    measure: Measure,
    parts: Parts,
    budget: Budget,
    started: float,
) -> Optimization:
    identity = {"model": hashlib.sha256(model.content).hexdigest()[:16], "data": parts.fingerprint()}
    identity |= {
        "measure": measure.name,
        "normalization": str(model.metadata.normalization),
        **asdict(budget),
    }
    clock, data = (
        Clock(parts.choosing[0].inputs(model), budget.target),
        Batches(parts.training, model, cut.inputs),
    )

    def conclude(found: list[dict[str, Any]]) -> dict[str, Any]:
        run.progress("Checking", 0, "")
        check = Judge(model, measure, parts.checking)
        candidates, chosen = decide([_read(x, run.folder) for x in found], budget, clock, check)
        run.progress("Checking", 1, "")
        stored = [asdict(x) | {"model": own["model"]} for x, own in zip(candidates, found, strict=True)]
        return {"candidates": stored, "chosen": chosen and chosen.name, "device": clock.device}

    with ExitStack() as held:
        run.devices.on_chief(lambda: held.enter_context(claimed(run.folder, {"optimize": identity})))
        found = []
        if not (run.folder / "result.json").exists():
            judge = Judge(model, measure, parts.choosing)
            found = Search(run, model.content, cut, teacher, data, judge, clock, budget).candidates(started)
        result = _result(
            run.remembered("result", lambda: conclude(found)), run.folder, cut, measure, parts, budget
        )
        if result.model and result.chosen:
            run.once(result.model, partial(_copy, result.chosen.model, result.model))
        run.devices.on_chief(lambda: write_page(result))
        run.devices.on_chief(lambda: shutil.rmtree(run.folder / WORK, ignore_errors=True))
    return result


def _result(
    stored: Any, folder: Path, cut: Cut, measure: Measure, parts: Parts, budget: Budget
) -> Optimization:
    candidates = [_read(own, folder) for own in stored["candidates"]]
    named = {own.name: own for own in candidates}
    chosen, dense_int8 = (
        named.get(stored["chosen"]),
        candidates[0] if cut.is_quantized else named.get(DENSE_INT8),
    )
    return Optimization(
        model=folder / "model.tflite" if chosen else None,
        verdict=in_words(candidates, chosen, dense_int8, budget, measure.name, len(parts.checking)),
        measure=measure.name,
        max_loss=budget.max_loss,
        max_ms=budget.max_ms,
        chosen=chosen,
        original=candidates[0],
        dense_int8=dense_int8,
        candidates=tuple(candidates),
        training_examples=len(parts.training),
        choosing_examples=len(parts.choosing),
        checking_examples=len(parts.checking),
        device=stored["device"],
        page=folder / "report.html",
    )


def _copy(source: Path, target: Path) -> None:
    with blame(source):
        content = source.read_bytes()
    write_atomically(target, content)


def _read(stored: dict[str, Any], folder: Path) -> Candidate:
    """The records name each file relative to the folder, which may have moved."""
    return Candidate(**stored | {"model": folder / stored["model"]})
