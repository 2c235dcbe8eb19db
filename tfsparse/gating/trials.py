"""Runs a classifier on a folder's images with one setting of the gates after another."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfsparse._base.errors import TfsparseError
from tfsparse._base.files import blame
from tfsparse._runtime.interpreter import Interpreter
from tfsparse._runtime.report import Profiler, by_operator
from tfsparse._tflite.flatbuffer import ModelFile
from tfsparse._tflite.gate_values import Sigmas
from tfsparse._tflite.gates import convolutions
from tfsparse._tflite.labels import class_numbers
from tfsparse._tflite.model_files import read_model
from tfsparse.benchmark import time_in_turns
from tfsparse.classify import Classifier
from tfsparse.datasets.folders import list_images

Floats = NDArray[np.float64]
_TIMED_IMAGES = 16


@dataclass(frozen=True)
class Outcome:
    probabilities: Floats
    """One row for each image, and one column for each class."""
    shares: Floats
    """The share of multiply-adds skipped in each CONV_2D after the first, or NaN where there is no gate."""
    skipped: float
    """The share of all the convolutions' multiply-adds that was skipped."""

    @property
    def predictions(self) -> NDArray[np.intp]:
        return np.asarray(self.probabilities.argmax(axis=1))

    def divergence(self, reference: "Outcome") -> float:
        """The mean Kullback-Leibler divergence. Unlike accuracy, it needs few images and no labels."""
        p, q = (np.maximum(outcome.probabilities, 1e-12) for outcome in (reference, self))
        return max(float(np.mean(np.sum(p * np.log(p / q), axis=1))), 0.0)


class Trials:
    """Keeps up to `most_images` of the folder's images in memory. `preprocessing` goes to `Classifier`."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        folder: str | os.PathLike[str],
        most_images: int,
        **preprocessing: Any,
    ) -> None:
        with blame(path):
            self._content = read_model(path)
            self._convolutions = convolutions(ModelFile(self._content))
        classifier = Classifier(path, **preprocessing)
        with blame(folder):
            paths, classes, names = list_images(Path(folder))
            if not paths:
                raise TfsparseError("found no images")
        chosen = spread(len(paths), most_images)
        self.images = [classifier.prepare(paths[index]) for index in chosen]
        self._range_is_given = any(
            preprocessing.get(key) is not None for key in ("input_range", "mean", "std")
        )
        self._order_is_assumed = classifier.labels is None
        self.off: Sigmas = (None,) * (len(self._convolutions) - 1)
        self.labels: NDArray[np.intp] | None = None
        count = classifier.scores(self.images[0]).size
        if count < 2:
            raise TfsparseError(f"{path}: calibration needs a score for each of two or more classes")
        if classes is not None:
            with blame(folder):
                self.labels = np.array(class_numbers(names, classifier.labels, count))[classes][chosen]

    def run(self, sigmas: Sigmas, most_images: int | None = None) -> Outcome:
        interpreter, infer = self._load(sigmas)
        chosen = spread(len(self.images), most_images or len(self.images))
        scores = np.array([infer(self.images[index]) for index in chosen], float)
        if not np.isfinite(scores).all():
            raise TfsparseError("its outputs are not finite")
        if scores.min() < 0 or not np.allclose(scores.sum(axis=1), 1, atol=0.01):
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        report = interpreter.delegate.report()
        skipped = {operator["index"]: operator["skipped"] for operator in report["operators"]}
        shares = np.array([skipped[index] for index in self._convolutions], float)
        flops = by_operator(report, "flops")[self._convolutions]
        overall = float(np.nansum(shares * flops) / max(flops.sum(), 1))
        return Outcome(scores / scores.sum(axis=1, keepdims=True), shares[1:], overall)

    def distrust_wrong_labels(self, outcome: Outcome) -> None:
        """Drops labels that the model does not follow, as a changed answer would seem to cost nothing."""
        if self.labels is None:
            return
        right = outcome.predictions == self.labels
        if right.mean() < 1 / outcome.probabilities.shape[1] + 0.1:
            if self._range_is_given and len(set(outcome.predictions)) == 1:
                raise TfsparseError("it gives every image the same class: check its input range")
            message = f"the model gets only {right.mean():.0%} of the class folders right"
        elif self._order_is_assumed and any(
            right[self.labels == own].mean() < 0.1 for own in set(self.labels)
        ):
            message = "the model has no labels, and its classes do not seem to be in the folders' order"
        else:
            return
        warnings.warn(f"{message}, so they are ignored, and changed answers count instead", stacklevel=2)
        self.labels = None

    def layer_seconds(self, settings: Sequence[Sigmas]) -> Floats:
        """The median time of each gated convolution (columns) under each setting (rows).

        A time counts from the end of the convolution before, so that it includes the statistics that a gate
        has the layers in between collect. The settings take turns.
        """
        loaded = [self._load(sigmas, profile=1, take="all") for sigmas in settings]
        profilers = [Profiler(interpreter) for interpreter, _ in loaded]
        ends = np.zeros((_TIMED_IMAGES, len(settings), len(self._convolutions)))
        for turn, image in zip(range(_TIMED_IMAGES), cycle(self._timed_images())):
            for number, (interpreter, _) in enumerate(loaded):
                interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
                ends[turn, number] = np.cumsum(profilers[number].warm_run())[self._convolutions]
        return np.asarray(np.median(np.diff(ends), axis=0))

    def milliseconds(self, settings: Sequence[Sigmas], seconds: float) -> list[float]:
        """The model's median time wholly in the delegate without a gate, and then under each setting."""

        def call(sigmas: Sigmas, take: str) -> Callable[[], object]:
            (_, infer), images = self._load(sigmas, take=take), cycle(self._timed_images())
            return lambda: infer(next(images))

        calls = [call(self.off, "all"), *(call(sigmas, "faster") for sigmas in settings)]
        timings = time_in_turns({str(number): call for number, call in enumerate(calls)}, seconds)
        return [timing.median_ms for timing in timings.values()]

    def _timed_images(self) -> list[NDArray[Any]]:
        return [self.images[index] for index in spread(len(self.images), _TIMED_IMAGES)]

    def _load(self, sigmas: Sigmas, **options: object) -> tuple[Interpreter, Callable[[NDArray[Any]], Any]]:
        interpreter = Interpreter(
            model_content=self._content, delegate_options={"dynamic_sigma": sigmas, **options}
        )
        source, result = (
            interpreter.get_input_details()[0]["index"],
            interpreter.get_output_details()[0]["index"],
        )
        interpreter.resize_tensor_input(source, self.images[0].shape)
        interpreter.allocate_tensors()

        def infer(image: NDArray[Any]) -> Any:
            interpreter.set_tensor(source, image)
            interpreter.invoke()
            return interpreter.get_tensor(result)[0].ravel()

        return interpreter, infer


def spread(count: int, most: int) -> list[int]:
    """Up to `most` evenly spaced indices, which therefore reach every class folder."""
    return [int(index) for index in np.linspace(0, count - 1, min(count, most)).round()]
