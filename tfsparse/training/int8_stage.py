"""The int8 stage: calibrate and, if that alone loses too much accuracy, fine-tune with the rounding."""

import math
import tempfile
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from tfsparse._base.errors import TfsparseError
from tfsparse._keras.models import copy_of
from tfsparse.classify import Classifier
from tfsparse.training.classification import fit
from tfsparse.training.recipe import Int8Stage
from tfsparse.training.run import Run

_TRIAL_IMAGES, _BATCH = 2048, 32
_RUINED = 5
"""A file that loses more points of accuracy than this is not written."""
_MOST_CROPS = 8
"""How often one image of a small data set is cropped for the trial."""


def prepare(run: Run, stage: Int8Stage, model: Any, exported: Path) -> Any:
    """The float model to quantize: `model` itself, or a fine-tuned copy. `exported` is its float file."""
    float_accuracy = run.remembered("float_trial", lambda: _trial(run, stage, exported))
    calibrated = run.remembered("calibrated_trial", lambda: _int8_trial(run, stage, exported))
    loss = 100 * (float_accuracy - calibrated)
    found = f"int8: calibration alone changes the accuracy on training images by {-loss:+.1f} points"
    if loss <= stage.budget:
        run.announce(f"{found}, so no fine-tuning is needed.")
        return model
    run.announce(f"{found}. Fine-tuning with the rounding.")
    tuned = copy_of(model)
    fit(run, "int8", tuned, stage, teacher=model)
    accuracy = run.remembered("tuned_trial", lambda: _int8_trial(run, stage, tuned))
    loss = 100 * (float_accuracy - max(accuracy, calibrated))
    if loss > max(_RUINED, stage.budget):
        raise TfsparseError(
            f"int8 loses {loss:.1f} points of accuracy even after fine-tuning. Leave out --int8 to end in "
            f"{exported.name}, or try more steps, as with --set int8.steps={4 * int(stage.length)}"
        )
    kept = "fine-tuned" if accuracy >= calibrated else "calibrated"
    run.announce(f"int8: keeping the {kept} model, which changes that accuracy by {-loss:+.1f} points.")
    return tuned if accuracy >= calibrated else model


def _int8_trial(run: Run, stage: Int8Stage, model: Any) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trial.tflite")
        run.export(model, path, int8=True, sparse=False)
        return _trial(run, stage, path)


def _trial(run: Run, stage: Int8Stage, path: Path) -> float:
    """A file's accuracy on fresh crops of the training images, so that validation decides nothing."""
    classifier, count = Classifier(path), min(_TRIAL_IMAGES, _MOST_CROPS * run.data.train_size)
    batches = islice(run.batches("int8 trial", stage, _BATCH), math.ceil(count / _BATCH))
    right = [
        classifier.scores(image[None]).argmax() == label
        for images, labels in batches
        for image, label in zip(run.as_input(images).numpy(), labels.numpy(), strict=True)
    ]
    return float(np.mean(right))
