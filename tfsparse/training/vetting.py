"""Tries the user's model on their images. Distilling from one that is fed wrongly would ruin the run."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfsparse.datasets import Data
from tfsparse.errors import TfsparseError
from tfsparse.training.recipe import Recipe

_IMAGES, _BATCH = 256, 32
_OTHER_RANGES = ([0.0, 1.0], [0.0, 255.0])
_MARGIN = 0.02
"""The share of the images by which another range must beat the default."""
_FEWEST = 5
"""Images of a class, to tell what the model calls it."""


def vetted(recipe: Recipe, model: Any, data: Data) -> Recipe:
    """`recipe` with the input range that suits `model`, and with no distillation if it knows nothing."""
    _check_shapes(model, data)
    batches = data.train(min(_IMAGES, data.train_size), seed=recipe.seed, augmentation="none")
    images, classes = (part.numpy() for part in next(iter(batches)))
    ranges = [recipe.model.input_range]
    if "input_range" not in recipe.model.model_fields_set:
        ranges += _OTHER_RANGES
    answers = [_answers(model, np.interp(images, (-1, 1), limits)) for limits in ranges]
    shares = [np.mean(each == classes) for each in answers]
    best = int(np.argmax([shares[0] + _MARGIN, *shares[1:]]))
    taught = [name for name, stage in recipe.stages().items() if stage.distill]
    for each in answers if taught else ():
        _check_order(each, classes, shares[best], data.labels)
    if shares[best] > _guessing(classes):
        network = recipe.model.model_copy(update={"input_range": ranges[best]})
        return recipe.model_copy(update={"model": network})
    if taught:
        warnings.warn(
            f"the model gets {shares[best]:.0%} of the images right, no better than guessing: "
            "training it without distillation",
            stacklevel=3,
        )
    untaught = {name: getattr(recipe, name).model_copy(update={"distill": 0.0}) for name in taught}
    return recipe.model_copy(update=untaught)


def _check_shapes(model: Any, data: Data) -> None:
    shape = tuple(model.inputs[0].shape[1:])
    if any(size not in (None, given) for size, given in zip(shape, data.input_shape, strict=True)):
        raise TfsparseError(f"the model takes images of shape {shape}, but the data's is {data.input_shape}")
    if (classes := model.outputs[0].shape[-1]) != len(data.labels):
        raise TfsparseError(f"the model has {classes} classes, but the data has {len(data.labels)}")


def _answers(model: Any, images: NDArray[Any]) -> NDArray[np.intp]:
    batches = np.array_split(images.astype(np.float32), math.ceil(len(images) / _BATCH))
    return np.concatenate([np.argmax(model(batch, training=False), -1) for batch in batches])


def _guessing(classes: NDArray[Any]) -> float:
    """The most that always naming the commonest class can be expected to score, with two standard errors."""
    share = np.bincount(classes).max() / len(classes)
    return float(share + 2 * math.sqrt(share * (1 - share) / len(classes)))


def _check_order(answers: NDArray[Any], classes: NDArray[Any], share: float, labels: tuple[str, ...]) -> None:
    """Fails if numbering the classes otherwise would halve the errors of a model that gets `share` right."""
    common = np.flatnonzero(np.bincount(classes) >= _FEWEST)
    called = np.arange(len(labels))
    called[common] = [np.bincount(answers[classes == number]).argmax() for number in common]
    if len(set(called)) < len(labels) or np.mean(called[classes] != answers) >= (1 - share) / 2:
        return
    for number, label in enumerate(labels):
        if called[number] != number:
            raise TfsparseError(
                f"the model has its classes in another order: {label!r} is its class {called[number]}, "
                f"but the data's {number}. Name the classes so that they sort in the model's order"
            )
