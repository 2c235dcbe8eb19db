"""Classifies image files with a .tflite model in the delegate."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import tfsparse
from tfsparse.conversion.check import typical_shape
from tfsparse.conversion.flatbuffer import ModelFile
from tfsparse.conversion.metadata import Metadata
from tfsparse.errors import TfsparseError
from tfsparse.files import blame, litert_errors

DEFAULT_INPUT_RANGE = (-1.0, 1.0)
_MODES = {1: "L", 3: "RGB"}


@dataclass(frozen=True)
class Prediction:
    index: int
    label: str | None
    score: float
    """The model's own output: a probability if it ends in softmax, else a logit."""


class Classifier:
    """An image classifier: one [batch, height, width, 1 or 3] input, and one score per class.

    `labels` and `input_range` (the input values for black and white) override those that the model
    was exported with. With no range from either, a float input gets -1 to 1, and an 8-bit input
    the whole range of its type.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        labels: Sequence[str] | None = None,
        input_range: tuple[float, float] | None = None,
        num_threads: int = 1,
    ) -> None:
        given = Metadata(labels, input_range)
        with blame(path), litert_errors():
            content = Path(path).read_bytes()
            self._metadata = given.over(ModelFile(content))
            self._interpreter = tfsparse.Interpreter(model_content=content, num_threads=num_threads)
            self._input = self._allocate()
            classes = self._scores(Image.new("RGB", (1, 1))).size
            if (names := self._metadata.labels) is not None and len(names) != classes:
                raise TfsparseError(f"it has {classes} classes, but there are {len(names)} labels")

    def __call__(self, path: str | os.PathLike[str], top: int = 3) -> list[Prediction]:
        """The `top` classes of the image at `path`, best first."""
        if top < 1:
            raise TfsparseError(f"top must be at least 1, got {top}")
        scores, labels = self._scores(read_image(path)), self._metadata.labels
        best = np.argsort(-scores, kind="stable")[:top].tolist()
        return [Prediction(index, labels[index] if labels else None, float(scores[index])) for index in best]

    def _allocate(self) -> dict[str, Any]:
        inputs = self._interpreter.get_input_details()
        shapes = [details["shape_signature"].tolist() for details in inputs]
        if len(inputs) != 1 or len(shapes[0]) != 4 or shapes[0][3] not in _MODES:
            raise TfsparseError(
                f"not an image classifier: its inputs are {shapes}, not one [N, H, W, 1 or 3]"
            )
        self._interpreter.resize_tensor_input(inputs[0]["index"], typical_shape(inputs[0]))
        self._interpreter.allocate_tensors()
        return dict(self._interpreter.get_input_details()[0])

    def _scores(self, image: Image.Image) -> NDArray[np.float64]:
        _, height, width, channels = self._input["shape"].tolist()
        image = ImageOps.fit(image.convert(_MODES[channels]), (width, height), Image.Resampling.BILINEAR)
        values = self._input_values(np.atleast_3d(np.asarray(image)))
        self._interpreter.set_tensor(self._input["index"], np.broadcast_to(values, self._input["shape"]))
        self._interpreter.invoke()
        outputs = self._interpreter.get_output_details()
        shapes = [details["shape"].tolist() for details in outputs]
        if len(shapes) != 1 or len(shapes[0]) < 2 or set(shapes[0][1:-1]) - {1}:
            raise TfsparseError(f"not an image classifier: its outputs are {shapes}, not one [N, classes]")
        scale, zero_point = outputs[0]["quantization"]
        scores: NDArray[np.float64] = (
            self._interpreter.get_tensor(outputs[0]["index"])[0].ravel().astype(float)
        )
        return (scores - zero_point) * scale if scale else scores

    def _input_values(self, pixels: NDArray[np.uint8]) -> NDArray[Any]:
        dtype, input_range = np.dtype(self._input["dtype"]), self._metadata.input_range
        if dtype.kind == "f":
            return np.interp(pixels, (0, 255), input_range or DEFAULT_INPUT_RANGE).astype(dtype)
        limits = np.iinfo(dtype)
        values = np.interp(pixels, (0, 255), input_range or ((-128, 127) if dtype == np.int8 else (0, 255)))
        scale, zero_point = self._input["quantization"]
        if scale and input_range:
            values = values / scale + zero_point
        return np.clip(np.round(values), limits.min, limits.max).astype(dtype)


def read_image(path: str | os.PathLike[str]) -> Image.Image:
    """An image file as a viewer shows it: upright, 8-bit RGB, and white where it is transparent."""
    with blame(path):
        try:
            with Image.open(path) as stored:
                image = ImageOps.exif_transpose(stored)
        except (Image.DecompressionBombError, SyntaxError, ValueError) as error:
            raise TfsparseError(str(error)) from error
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip instead of scaling.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def read_labels(path: str | os.PathLike[str]) -> list[str]:
    """The lines of a UTF-8 text file."""
    with blame(path):
        return Path(path).read_text(encoding="utf-8-sig").rstrip().splitlines()
