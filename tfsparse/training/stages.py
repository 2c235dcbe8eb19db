"""What each stage of a recipe makes of the model before it."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfsparse import gating, shrinking
from tfsparse.errors import TfsparseError
from tfsparse.files import blame, write_atomically
from tfsparse.training.loop import Run, fit
from tfsparse.training.pruner import targets
from tfsparse.training.recipe import GateStage, PruningStage, Recipe, ShrinkStage


def check_stages(recipe: Recipe, model: Any) -> None:
    """Finds now what a later stage would fail on, after hours of training."""
    if stage := recipe.shrink:
        with blame("shrink"):
            blocks = _given_blocks(stage, model)
            if blocks is None:
                shrinking.search_model(model, _keep(stage, model), [1] * len(shrinking.find_blocks(model)))
                if stage.times:
                    _savings(recipe, stage, model, None)
                return
            model = shrinking.merge(shrinking.linearize(model, blocks), keep_norms=True)
    if recipe.pruning:
        with blame("pruning"):
            targets(model, recipe.pruning)
    if recipe.gate:
        with blame("gate"):
            with_gate(model, recipe.gate)


def run_stage(run: Run, recipe: Recipe, name: str, model: Any, teacher: Any) -> Any:
    stage = recipe.stages()[name]
    if isinstance(stage, ShrinkStage):
        return _shrink(run, recipe, stage, model, teacher)
    fit(run, name, with_gate(model, stage) if isinstance(stage, GateStage) else model, stage, teacher)
    return model


def with_gate(model: Any, stage: GateStage) -> Any:
    return gating.with_gate(model, stage.sigma, stage.penalty)


def _shrink(run: Run, recipe: Recipe, stage: ShrinkStage, model: Any, teacher: Any) -> Any:
    blocks = _given_blocks(stage, model)
    if blocks is None:
        shape = (1, *run.data.input_shape)
        savings = _remembered(run, "savings", lambda: _savings(recipe, stage, model, shape))
        search = shrinking.search_model(model, _keep(stage, model), savings, decay=stage.score_decay)
        steps = max(1, round(stage.search * stage.length))
        fit(run, "search", search, stage.model_copy(update={"steps": steps}), teacher)
        blocks = shrinking.chosen_blocks(search)
        model = shrinking.with_searched_weights(model, search)
        stage = stage.model_copy(update={"steps": max(1, int(stage.length) - steps)})
    model = shrinking.linearize(model, _remembered(run, "merged_blocks", lambda: blocks), relu6=stage.relu6)
    fit(run, "shrink", model, stage, teacher)
    return shrinking.merge(model, keep_norms=True)


def _given_blocks(stage: ShrinkStage, model: Any) -> Sequence[int] | None:
    if not stage.pattern:
        return stage.blocks
    if (count := len(shrinking.find_blocks(model))) != len(shrinking.PATTERNS["F"]):
        raise TfsparseError(f"the patterns are for MobileNetV2's 17 blocks, but this model has {count}")
    return shrinking.PATTERNS[stage.pattern]


def _keep(stage: ShrinkStage, model: Any) -> int:
    """By default, a third of the blocks that can be merged are."""
    blocks = shrinking.find_blocks(model)
    merged = -(-sum(block.mergeable for block in blocks) // 3)
    return len(blocks) - merged if stage.keep is None else stage.keep


def _savings(recipe: Recipe, stage: ShrinkStage, model: Any, shape: Sequence[int] | None) -> list[float]:
    """At the pruning stage's sparsity and block size or, if they differ between layers, at the largest."""
    pruning = recipe.pruning or PruningStage(steps=1, sparsity=0.0)
    sparsity, block_size = map(_largest, (pruning.sparsity, pruning.block_size))
    if stage.times:
        return shrinking.read_savings(model, *stage.times, sparsity=sparsity, block_size=block_size)
    return shrinking.measure_savings(model, sparsity, block_size, shape=shape)


def _largest(setting: Any) -> Any:
    return max(setting.values()) if isinstance(setting, Mapping) else setting


def _remembered(run: Run, name: str, find: Callable[[], Any]) -> Any:
    """A finding that every worker, and the run when it resumes, must see the same."""
    path = run.folder / f"{name}.json"
    run.devices.on_chief(lambda: path.exists() or write_atomically(path, json.dumps(find()).encode()))
    with blame(path):
        return json.loads(path.read_bytes())
