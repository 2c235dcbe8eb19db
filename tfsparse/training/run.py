"""What the stages of a training run share."""

import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfsparse._tflite.normalization import Normalization
from tfsparse.conversion import export
from tfsparse.datasets import Data
from tfsparse.datasets.pipeline import normalized
from tfsparse.training.recipe import Stage
from tfsparse.training.workspace import Workspace

_CALIBRATION_IMAGES = 200


@dataclass(frozen=True)
class Run(Workspace):
    data: Data
    normalization: Normalization
    seed: int

    def batches(self, name: str, stage: Stage, batch: int, **options: Any) -> Any:
        """Training batches as the stage wants them, in an order that follows from `name` and the seed."""
        wanted = stage.model_dump(include={"augmentation", "mirror", "balance"})
        return self.data.train(batch, seed=zlib.crc32(name.encode(), self.seed), **wanted, **options)

    def sample(self, count: int) -> Any:
        """The same training images at every call, as an array of inputs."""
        return self.as_input(self.data.sample(count, self.seed)[0])

    def as_input(self, images: Any) -> Any:
        return normalized(images, self.normalization)

    def export(self, model: Any, path: Path, int8: bool = False, **options: Any) -> None:
        """Exports a model or a file with the run's labels and normalization.

        For int8 it calibrates on training images, and accepts any error, since the run measures accuracy.
        """
        if not isinstance(model, Path) and None in model.inputs[0].shape[1:]:
            options["input_shape"] = (None, *self.data.input_shape)
        if int8:
            options |= {"int8": True, "samples": self.sample(_CALIBRATION_IMAGES), "tolerance": math.inf}
        mean, std = self.normalization.mean, self.normalization.std
        export(model, path, labels=self.data.labels, input_range=(0, 255), mean=mean, std=std, **options)
