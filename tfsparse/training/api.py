"""`train` and `shrink`: from what the user asks for to a recipe, a model and data."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfsparse._base.errors import TfsparseError
from tfsparse._base.logs import quiet_logs
from tfsparse._base.progress import Progress, print_to_stderr, unreported
from tfsparse._tflite.normalization import Normalization, PerChannel
from tfsparse.datasets import Data, open_data
from tfsparse.training.folder import as_begun, preprocessing_of
from tfsparse.training.recipe_files import combine, load_recipe
from tfsparse.training.scaling import in_steps

if TYPE_CHECKING:
    from tfsparse.training.results import Training

_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
_OTHER_MODEL_SUFFIXES = (".tflite", ".onnx", ".pb", ".pt", ".pth", ".safetensors")


def train(
    recipe: Any,
    data: str | os.PathLike[str] | Data,
    out: str | os.PathLike[str] | None = None,
    *,
    model: Any = None,
    epochs: float | None = None,
    batch: int | None = None,
    size: int | None = None,
    weights: str | None = None,
    sparsity: float | Mapping[str, float] | None = None,
    block_size: int | Mapping[str, int] | None = None,
    distill: float | None = None,
    int8: bool = False,
    input_range: tuple[float, float] | None = None,
    mean: PerChannel | None = None,
    std: PerChannel | None = None,
    skip_unreadable: bool = False,
    settings: Mapping[str, Any] | None = None,
    strategy: Any = None,
    checkpoint_seconds: float = 60.0,
    trust: bool = False,
    progress: Progress = unreported,
    announce: Callable[[str], None] = print_to_stderr,
) -> "Training":
    """Trains a recipe's stages, and exports and measures each. The same call resumes a run that was stopped.

    Args:
        recipe: A packaged recipe's name, or a .toml file. A trained model here means "finetune" with `model`.
        data: What `datasets.open_data` takes, or what it or `datasets.from_arrays` returns.
        out: The run's folder. By default, runs/ and the recipe's name.
        model: A trained Keras 3 classifier or its file, in place of the recipe's model and dense stage.
        epochs: The length of all stages together. Every schedule is scaled to it.
        batch: Over all devices. The steps and the learning rate follow it.
        size, weights: In place of those in the recipe's [model].
        sparsity, block_size: In place of those in its [pruning].
        distill: The teacher's share of the loss, in every stage after the dense one.
        int8: End in a full-integer file, with quantization-aware fine-tuning if calibration loses too much.
        input_range, mean, std: The preprocessing that `model` was trained with, as for `tfsparse.export`.
        skip_unreadable: Go on without the images that cannot be read.
        settings: Tables to lay over the recipe, such as `{"pruning": {"learning_rate": 0.001}}`.
        strategy: A tf.distribute strategy. By default, TF_CONFIG's workers or this machine's GPUs.
        checkpoint_seconds: The most work that a kill can cost.
        trust: Load a Keras file even if it holds code. That code will run.
        progress: Is told the stage, the share of it that is done, and a note.
        announce: Is given each line for the user, such as the classes found. By default, they are printed.
    """
    out = Path(out or Path("runs", Path(recipe).stem if _is_path(recipe) else "model"))
    for given in recipe, model:
        _refuse_other_formats(given)
    if _is_model(recipe):
        recipe, model = "finetune", recipe
    preprocessing = {"input_range": input_range, "mean": mean, "std": std}
    changes = [
        {"dense": False} if model is not None else {},
        _table("model", size=size, weights=weights),
        _table(
            "model",
            **{k: np.ravel(v).astype(float).tolist() for k, v in preprocessing.items() if v is not None},
        ),
        {"int8": {}} if int8 else {},
        _table("pruning", sparsity=sparsity, block_size=block_size),
        settings or {},
    ]
    if model is not None and weights is not None:
        raise TfsparseError("give a trained model or pretrained weights, not both")
    later = [name for name in load_recipe(recipe, *changes).stages() if name != "dense"]
    chosen = load_recipe(recipe, *changes, *(_table(name, distill=distill) for name in later))
    if _is_path(model) and not (chosen.model.input_range or chosen.model.mean or chosen.model.std):
        network = chosen.model.model_copy(update=preprocessing_of(Path(model)))
        chosen = chosen.model_copy(update={"model": network})
    if distill and not later:
        raise TfsparseError(f"{recipe} has no stage after the dense one to distil in")
    # These two calls only check the arguments, before TensorFlow takes its time to load.
    in_steps(chosen, 1, epochs, batch)
    Normalization.stated(chosen.model.input_range, chosen.model.mean, chosen.model.std)
    chosen = as_begun(chosen, out)

    from tfsparse._keras.seeds import seeded
    from tfsparse.training import start
    from tfsparse.training.devices import Devices
    from tfsparse.training.pipeline import run_recipe
    from tfsparse.training.run import Run
    from tfsparse.training.vetting import vetted

    with quiet_logs():
        devices = Devices(strategy)  # Workers must meet before TensorFlow does anything else.
    with seeded(chosen.seed):
        own = None
        if model is None:
            chosen = start.with_zoo_range(chosen)
        else:
            with quiet_logs():
                own = start.own_model(os.fspath(model) if _is_path(model) else model, trust)
        if not isinstance(data, Data):
            *sides, channels = start.input_shape(chosen.model, own)
            data = open_data(
                data, sides, channels=channels, skip_unreadable=skip_unreadable, progress=progress
            )
        announce(data.describe())
        if own:
            chosen = vetted(chosen, own, data)
        chosen = in_steps(chosen, data.train_size, epochs, batch)
        normalization = Normalization.stated(chosen.model.input_range, chosen.model.mean, chosen.model.std)
        assert normalization is not None
        run = Run(out, devices, checkpoint_seconds, progress, announce, data, normalization, chosen.seed)
        return run_recipe(run, chosen, own)


def shrink(
    model: Any,
    data: str | os.PathLike[str] | Data,
    out: str | os.PathLike[str] | None = None,
    *,
    keep: int | None = None,
    blocks: Sequence[int] | None = None,
    pattern: str | None = None,
    times: Sequence[str | os.PathLike[str]] | None = None,
    sparsity: float | Mapping[str, float] | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> "Training":
    """DepthShrinker: chooses blocks, fine-tunes without their activations, merges them, and prunes.

    Args:
        model: A trained Keras 3 classifier or its file, for the recipe "shrink"; or another recipe.
        keep: How many blocks keep their activations. A search finds which.
        blocks, pattern: In place of the search, the blocks to merge, or one of the authors' patterns A to F.
        times: One or two files from `tfsparse bench --android --json`, in place of times measured here.
        sparsity: With 0, there is no pruning stage.
        options: The other arguments of `train`.
    """
    files = None if times is None else [os.fspath(path) for path in times]
    changes = _table("shrink", keep=keep, blocks=blocks and list(blocks), pattern=pattern, times=files)
    changes = combine(
        {"shrink": {}} | changes | ({"pruning": False} if sparsity == 0 else {}), settings or {}
    )
    recipe, own = ("shrink", model) if _is_model(model) else (model, None)
    return train(recipe, data, out, model=own, sparsity=sparsity or None, settings=changes, **options)


def _table(name: str, **values: Any) -> dict[str, Any]:
    given = {key: value for key, value in values.items() if value is not None}
    return {name: given} if given else {}


def _refuse_other_formats(value: Any) -> None:
    if _is_path(value) and (
        Path(value).suffix.lower() in _OTHER_MODEL_SUFFIXES or Path(value, "saved_model.pb").exists()
    ):
        raise TfsparseError(
            f"{value}: a model in this format cannot be trained. Training needs a Keras model "
            f"({', '.join(_KERAS_SUFFIXES)}) or a recipe: `tfsparse recipes` lists those that come with it"
        )


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_model(value: Any) -> bool:
    return not _is_path(value) or Path(value).suffix in _KERAS_SUFFIXES
