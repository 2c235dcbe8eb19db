"""Takes a recipe through its stages, in a folder from which the run can resume."""

import filecmp
import tempfile
import warnings
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from tfsparse._base.errors import TfsparseError
from tfsparse._base.files import blame, first_line, replacing, write_atomically
from tfsparse._keras import keras
from tfsparse._keras.models import copy_of
from tfsparse.training import gate_stage, int8_stage, shrink_stage
from tfsparse.training.classification import fit
from tfsparse.training.folder import FILES, claimed
from tfsparse.training.pruner import targets
from tfsparse.training.recipe import GateStage, Int8Stage, Recipe, ShrinkStage
from tfsparse.training.results import BASELINE, Training, inflation, measure
from tfsparse.training.run import Run
from tfsparse.training.start import digest, zoo_model

_IMAGENET_CLASSES = 1000


def run_recipe(run: Run, recipe: Recipe, own: Any) -> Training:
    """`own` is the user's trained model, if there is one. It stands in for a dense stage."""
    classes = len(run.data.labels)
    model = own or zoo_model(recipe.model, run.data.input_shape, classes)
    trained = own is not None or (recipe.model.weights is not None and classes == _IMAGENET_CLASSES)
    identity = recipe.model_dump(exclude={"description"}, exclude_none=True)
    identity |= {
        "data": run.data.fingerprint,
        "input": str(run.data.input_shape),
        "own_model": own and digest(own),
    }
    _check(recipe, trained)
    _rehearse(recipe, model)
    names = list(dict.fromkeys(["dense"] * trained + list(recipe.stages())))
    with ExitStack() as held:
        run.devices.on_chief(lambda: held.enter_context(claimed(run.folder, identity)))
        _announce(run, recipe, names)
        if own and (caveat := inflation(run.data, own_model=True)):
            run.announce(caveat)
        teacher = copy_of(model) if trained and recipe.dense else None
        for before, name in zip(["dense", *names], names, strict=False):
            path = run.folder / f"{FILES[name]}.keras"
            if not path.exists():
                if name in recipe.stages():
                    keras.utils.set_random_seed(run.seed)  # As if the run had resumed here.
                    model = _train(run, recipe, name, model, before, teacher)
                run.devices.on_chief(partial(_save, model, path))
            elif name == "shrink" and recipe.shrink:
                model = shrink_stage.architecture(run, recipe.shrink, model)
            _load_weights(model, path)
            if name == "dense":
                teacher = copy_of(model)
            run.once(path.with_suffix(".tflite"), partial(_export, run, recipe, name, model))
            if name == names[0]:
                run.once(run.folder / BASELINE, partial(_export_baseline, run, path.with_suffix(".tflite")))
        for suffix in ".keras", ".tflite":
            run.devices.on_chief(partial(_publish, [run.folder / (FILES[name] + suffix) for name in names]))
        run.progress("measuring", 0, "")
        result = measure(run, [FILES[name] for name in names], own is not None)
        run.progress("measuring", 1, "")
        return result


def _check(recipe: Recipe, trained: bool) -> None:
    for name, stage in recipe.stages().items():
        if stage.distill and not trained and name != "int8" and (name == "dense" or not recipe.dense):
            raise TfsparseError(
                f"{name}.distill needs a teacher: a dense stage before it, or a trained model"
            )
    if (first := next(iter(recipe.stages()))) in ("gate", "int8") and not trained:
        raise TfsparseError(f"{first} needs a stage before it, or a trained model")


def _announce(run: Run, recipe: Recipe, names: list[str]) -> None:
    done = [name for name in names if (run.folder / f"{FILES[name]}.keras").exists()]
    if done:
        run.announce(f"Resuming the run in {run.folder}, which has finished: {', '.join(done)}.")
    if done != names:
        run.announce(f"Training on {run.devices.describe()}.")
        if run.data.imbalanced and any(stage.balance for stage in recipe.stages().values()):
            run.announce("The classes differ much in size, so each is drawn equally often.")


def _rehearse(recipe: Recipe, model: Any) -> None:
    """Finds now what a later stage would fail on, after hours of training."""
    if recipe.shrink:
        with blame("shrink"):
            model = shrink_stage.rehearse(recipe.shrink, model)
    if model and recipe.pruning:
        with blame("pruning"):
            targets(model, recipe.pruning)
    if model and recipe.gate:
        with blame("gate"):
            gate_stage.rehearse(recipe.gate, model)


def _train(run: Run, recipe: Recipe, name: str, model: Any, before: str, teacher: Any) -> Any:
    stage = recipe.stages()[name]
    if isinstance(stage, ShrinkStage):
        return shrink_stage.shrink(run, stage, recipe.pruning, model, teacher)
    exported = run.folder / f"{FILES[before]}.tflite"
    if isinstance(stage, Int8Stage):
        return int8_stage.prepare(run, stage, model, exported)
    if isinstance(stage, GateStage):
        gate_stage.train_gated(run, stage, model, exported, teacher)
    else:
        fit(run, name, model, stage, teacher)
    return model


def _save(model: Any, path: Path) -> None:
    with replacing(path) as draft:
        model.save(draft)


def _load_weights(model: Any, path: Path) -> None:
    """A resumed run and every worker go on from the very same weights. No code in the file can run."""
    with blame(path):
        try:
            model.load_weights(path)
        except Exception as error:  # Keras reports a bad file with errors of many types.
            raise TfsparseError(f"damaged, or of another model: {first_line(error)}") from error


def _export(run: Run, recipe: Recipe, name: str, model: Any) -> None:
    """The last step of a stage, after which its checkpoints are not needed."""
    path = run.folder / f"{FILES[name]}.tflite"
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is dense, so")  # Early stages are, and the results show it.
        draft = Path(folder, path.name)
        run.export(model, draft, int8=name == "int8")
        if name == "gate" and recipe.gate:
            gate_stage.store_gates(run, recipe.gate, model, draft)
        write_atomically(path, draft.read_bytes())
    for loop in ("search", "shrink") if name == "shrink" else (name,):
        run.checkpoint(loop).unlink(missing_ok=True)


def _export_baseline(run: Run, exported: Path) -> None:
    """What most people ship: the dense model in int8. It is measured however much accuracy that costs."""
    try:
        run.export(exported, run.folder / BASELINE, int8=True, sparse=False)
    except TfsparseError as error:
        run.announce(f"There is no dense int8 file to compare with: {error}")


def _publish(stages: list[Path]) -> None:
    """Copies the last stage's file to model.*, if that is missing or is the copy of an earlier stage's."""
    final = stages[-1].with_stem("model")
    if not final.exists() or any(filecmp.cmp(final, earlier, shallow=False) for earlier in stages[:-1]):
        write_atomically(final, stages[-1].read_bytes())
