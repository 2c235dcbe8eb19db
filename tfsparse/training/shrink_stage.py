"""The shrink stage: choose blocks, take their activations out, fine-tune, and merge."""

from collections.abc import Mapping, Sequence
from typing import Any

from tfsparse import shrinking
from tfsparse._base.errors import TfsparseError
from tfsparse._base.files import blame
from tfsparse._keras.models import copy_of
from tfsparse.inspection import layer_times
from tfsparse.training.classification import fit
from tfsparse.training.recipe import PruningStage, ShrinkStage
from tfsparse.training.run import Run

_FITTING_IMAGES = 512


def rehearse(stage: ShrinkStage, model: Any) -> Any:
    """The untrained result, or None if a search decides it. Raises what the stage itself would."""
    blocks = _given_blocks(stage, model)
    if blocks is not None:
        return _merged(shrinking.linearize(model, blocks))
    for path in stage.times:
        with blame(path):
            layer_times.read(path)
    shrinking.search_model(model, _keep(stage, model), [1] * len(shrinking.find_blocks(model)))
    return None


def shrink(run: Run, stage: ShrinkStage, pruning: PruningStage | None, model: Any, teacher: Any) -> Any:
    blocks = _given_blocks(stage, model)
    if blocks is None:
        savings = run.remembered("savings", lambda: _savings(run, stage, pruning, model))
        costs = None
        if stage.refit:
            costs = run.remembered(
                "costs", lambda: shrinking.measure_costs(model, run.sample(_FITTING_IMAGES))
            )
        search = shrinking.search_model(
            model, _keep(stage, model), savings, costs=costs, decay=stage.score_decay
        )
        steps = max(1, round(stage.search * stage.length))
        fit(run, "search", search, stage.model_copy(update={"steps": steps}), teacher)
        stage = stage.model_copy(update={"steps": max(1, int(stage.length) - steps)})
        blocks = shrinking.chosen_blocks(search)
        if not stage.refit:
            model = shrinking.with_searched_weights(model, search)
    blocks = run.remembered("merged_blocks", lambda: blocks)
    if stage.refit and blocks:
        shrunk = shrinking.refit(architecture(run, stage, model), model, run.sample(_FITTING_IMAGES))
        fit(run, "shrink", shrunk, stage, teacher)
        return shrunk
    linear = shrinking.linearize(model, blocks)
    fit(run, "shrink", linear, stage, teacher)
    return _merged(linear)


def architecture(run: Run, stage: ShrinkStage, model: Any) -> Any:
    """`model` with the blocks merged that the run has chosen, and no training."""
    if not stage.refit:
        # A merged layer has a bias only if one is needed. Training, which came before the merging, will have
        # moved every offset of a new model away from zero.
        model = copy_of(model)
        model.set_weights([w + (w.ndim == 1 and not w.any()) for w in model.get_weights()])
    return _merged(shrinking.linearize(model, run.recalled("merged_blocks"), relu6=not stage.refit))


def _merged(model: Any) -> Any:
    """Later stages train better with the batch norms, and export folds them."""
    return shrinking.merge(model, keep_norms=True)


def _given_blocks(stage: ShrinkStage, model: Any) -> Sequence[int] | None:
    if not stage.pattern:
        return stage.blocks
    if (count := len(shrinking.find_blocks(model))) != len(shrinking.PATTERNS["F"]):
        raise TfsparseError(f"the patterns are for MobileNetV2's 17 blocks, but this model has {count}")
    return shrinking.PATTERNS[stage.pattern]


def _keep(stage: ShrinkStage, model: Any) -> int:
    """By default, two thirds of the blocks that can be merged are."""
    blocks = shrinking.find_blocks(model)
    merged = round(2 / 3 * sum(block.mergeable for block in blocks))
    return len(blocks) - merged if stage.keep is None else stage.keep


def _savings(run: Run, stage: ShrinkStage, pruning: PruningStage | None, model: Any) -> list[float]:
    """At the pruning stage's sparsity and block size or, if they differ between layers, at the largest."""
    settings = {}
    if pruning:
        for key in ("sparsity", "block_size", "spread"):
            value = getattr(pruning, key)
            settings[key] = max(value.values()) if isinstance(value, Mapping) else value
    if stage.times:
        return shrinking.read_savings(model, *stage.times, **settings)
    return shrinking.measure_savings(model, **settings, shape=(1, *run.data.input_shape))
