"""Classifies image files with a .tflite model in the delegate."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import BuiltinOperator as Op
from numpy.typing import NDArray
from PIL import Image

from tfsparse._base import limits
from tfsparse._base.errors import TfsparseError
from tfsparse._base.files import blame, litert_errors
from tfsparse._base.logs import quiet_logs
from tfsparse._runtime.images import image_files, read_image
from tfsparse._runtime.inputs import as_input, dequantized, quantized, takes_images
from tfsparse._runtime.interpreter import Interpreter
from tfsparse._runtime.trial_runs import allocate, typical_shape
from tfsparse._tflite.flatbuffer import ModelFile, last_operator
from tfsparse._tflite.labels import fitted, mismatch, read_labels
from tfsparse._tflite.metadata import Metadata
from tfsparse._tflite.model_files import read_model
from tfsparse._tflite.normalization import Normalization, PerChannel

__all__ = ["Classifier", "Prediction", "read_image", "read_labels"]


@dataclass(frozen=True)
class Prediction:
    index: int
    label: str | None
    score: float
    """The model's own output: a probability if it ends in softmax or a sigmoid, else a logit."""


class Classifier:
    """An image classifier: one input of grey or RGB images, and one score per class.

    The labels and the normalization come from the file's metadata, unless `labels`, or `input_range`, `mean`
    and `std`, are given. They mean what they do for `tfsparse.export`. A float input whose normalization is
    not known is an error. `dynamic_sigma` and `delegate_options` go to the delegate.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        labels: Sequence[str] | None = None,
        input_range: tuple[float, float] | None = None,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
        num_threads: int = 1,
        dynamic_sigma: float | str | None = None,
        delegate_options: Mapping[str, object] | None = None,
    ) -> None:
        given = Metadata(labels, Normalization.stated(input_range, mean, std))
        limits.require_threads(num_threads)
        options = {"dynamic_sigma": dynamic_sigma, **(delegate_options or {})}
        with blame(path), litert_errors(), quiet_logs():
            content = read_model(path)
            file = ModelFile(content)
            metadata = given.over(file)
            self.normalization = metadata.normalization
            self.interpreter = Interpreter(
                model_content=content, num_threads=num_threads, delegate_options=options
            )
            self._input = self._allocate()
            classes = self._outputs(np.zeros(self._input["shape"], self._input["dtype"])).size
            as_input(Image.new("RGB", (1, 1)), self._input, self.normalization)  # Fails before any image.
            self.labels = metadata.labels and fitted(metadata.labels, classes)
            if metadata.labels and not self.labels:
                raise mismatch(metadata.labels, classes)
            last = last_operator(file, 0)
            self._ends_in_sigmoid = last is not None and file.opcode(last) == Op.LOGISTIC

    def __call__(self, path: str | os.PathLike[str], top: int = 3) -> list[Prediction]:
        """The `top` classes of the image at `path`, best first."""
        if top < 1:
            raise TfsparseError(f"top must be at least 1, got {top}")
        scores, labels = self.scores(self.prepare(path)), self.labels
        best = np.argsort(-scores, kind="stable")[:top].tolist()
        return [Prediction(index, labels[index] if labels else None, float(scores[index])) for index in best]

    def each(
        self, paths: Iterable[str | os.PathLike[str]], top: int = 3
    ) -> Iterator[tuple[Path, list[Prediction] | TfsparseError]]:
        """Classifies files, and the images in folders. A bad one gets its error, and the rest go on."""
        for path in map(Path, paths):
            try:
                files = list(image_files(path)) if path.is_dir() else [path]
                if not files:
                    raise TfsparseError(f"{path}: it holds no images")
            except TfsparseError as error:
                yield path, error
                continue
            for file in files:
                try:
                    yield file, self(file, top)
                except TfsparseError as error:
                    yield file, error

    def prepare(self, path: str | os.PathLike[str]) -> NDArray[Any]:
        """The image at `path` as the model's input."""
        return as_input(read_image(path), self._input, self.normalization)

    def scores(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """One for each class, for an input from `prepare` or for one of real numbers.

        A model with one output and two labels gets two scores: its own is that of the second label.
        """
        scores = self._outputs(quantized(values, self._input))
        if self.labels and len(self.labels) > scores.size:
            return np.append(1 - scores if self._ends_in_sigmoid else -scores, scores)
        return scores

    @litert_errors()
    def _outputs(self, values: NDArray[Any]) -> NDArray[np.float64]:
        self.interpreter.set_tensor(self._input["index"], values)
        self.interpreter.invoke()
        outputs = self.interpreter.get_output_details()
        shapes = [details["shape"].tolist() for details in outputs]
        if len(shapes) != 1 or len(shapes[0]) < 2 or set(shapes[0][1:-1]) - {1} or 0 in shapes[0]:
            raise TfsparseError(f"not an image classifier: its outputs are {shapes}, not one [N, classes]")
        return dequantized(self.interpreter.get_tensor(outputs[0]["index"])[0].ravel(), outputs[0])

    def _allocate(self) -> dict[str, Any]:
        inputs = self.interpreter.get_input_details()
        if len(inputs) != 1 or not takes_images(inputs[0]):
            shapes = [details["shape_signature"].tolist() for details in inputs]
            raise TfsparseError(
                f"not an image classifier: its inputs are {shapes}, not one [N, H, W, 1 or 3]"
            )
        allocate(self.interpreter, typical_shape(inputs[0]))
        return dict(self.interpreter.get_input_details()[0])
