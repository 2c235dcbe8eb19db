"""The gate stage: fine-tune with idle channels skipped, as the delegate will skip them."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from tfsparse import gating
from tfsparse.datasets.arrays import to_image
from tfsparse.training.classification import fit
from tfsparse.training.recipe import GateStage
from tfsparse.training.run import Run

_CALIBRATED = "calibrated.tflite"
_CALIBRATION_IMAGES = 400


def rehearse(stage: GateStage, model: Any) -> None:
    """Raises what the stage itself would."""
    gating.with_gate(model, 0.0 if stage.sigma is None else stage.sigma)


def train_gated(run: Run, stage: GateStage, model: Any, exported: Path, teacher: Any) -> None:
    """Without a `sigma`, calibrates `exported` first. If no gate then saves time, nothing is trained."""
    calibrated = run.folder / _CALIBRATED
    if stage.sigma is None:
        run.once(calibrated, lambda: _calibrate(run, stage, exported))
        if all(sigma is None for sigma in gating.stored(calibrated) or ()):
            return
    sigma = calibrated if stage.sigma is None else stage.sigma
    fit(run, "gate", gating.with_gate(model, sigma, stage.penalty), stage, teacher)


def store_gates(run: Run, stage: GateStage, model: Any, path: Path) -> None:
    if stage.sigma is None:
        gating.store(path, gating.stored(run.folder / _CALIBRATED))
    else:
        gating.store(path, gating.with_gate(model, stage.sigma))


def _calibrate(run: Run, stage: GateStage, exported: Path) -> None:
    """On training images, so that the validation images stay unseen."""
    pixels = ((run.data.sample(_CALIBRATION_IMAGES, run.seed)[0] + 1) * 127.5).round().astype(np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        for number, image in enumerate(pixels):
            to_image(image).save(Path(folder, f"{number}.bmp"))
        gating.calibrate(exported, folder, stage.budget, out=run.folder / _CALIBRATED, progress=run.progress)
