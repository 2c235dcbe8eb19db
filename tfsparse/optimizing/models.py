"""A model as an application sees it: real numbers in, and real numbers out."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter as StockInterpreter
from numpy.typing import NDArray

from tfsparse._base import limits
from tfsparse._base.errors import TfsparseError
from tfsparse._base.files import litert_errors
from tfsparse._runtime.inputs import dequantized, quantized
from tfsparse._runtime.interpreter import Interpreter
from tfsparse._runtime.trial_runs import run_on, typical_shape
from tfsparse._tflite.flatbuffer import ModelFile
from tfsparse._tflite.metadata import Metadata
from tfsparse._tflite.model_files import read_model
from tfsparse._tflite.normalization import Normalization
from tfsparse.benchmark import time_in_turns
from tfsparse.conversion import needs_converting
from tfsparse.conversion.stock import StockRunner
from tfsparse.training.folder import preprocessing_of

Arrays = Sequence[NDArray[Any]]
"""The inputs or the outputs of one run, as float32."""
_SECONDS = 0.4
"""How long each engine is timed."""


class Model:
    """A .tflite file. `given` takes the place of its own labels and normalization."""

    def __init__(self, content: bytes, given: Metadata) -> None:
        self.content, self.file = content, ModelFile(content)
        self.metadata = given.over(self.file)
        runner = StockRunner(content)
        numbers = {x.signatureKey.decode(): x.subgraphIndex for x in self.file.model.signatureDefs or []}
        self.inputs = runner.inputs(next((key for key, number in numbers.items() if number == 0), None))
        """The details of the main graph's inputs, by name and in their order."""
        if not self.inputs:
            raise TfsparseError("it has no inputs")
        if len(self.inputs) != len(self.file.model.subgraphs[0].inputs):
            self.inputs = runner.inputs(None)
        for details in self.inputs.values():
            limits.require_input(typical_shape(details))

    def real(self, stored: Arrays) -> Arrays:
        """The real numbers that values of the inputs' own types stand for."""
        return _real(stored, list(self.inputs.values()))


def open_model(model: Any, given: Metadata, trust: bool) -> Model:
    """Takes what `tfsparse.export` does. A converted model gets `given` as its metadata."""
    if isinstance(model, str | os.PathLike):
        model = Path(model)
    if not needs_converting(model):
        return Model(read_model(model), given)
    from tfsparse.conversion.from_tensorflow import convert

    if isinstance(model, Path) and not given.normalization and (stored := preprocessing_of(model)):
        stated = Normalization.stated(*(stored.get(key) for key in ("input_range", "mean", "std")))
        given = Metadata(given.labels, stated)
    file, _ = convert(model, None, trust)
    given.write(file)
    return Model(file.serialize(), given)


class Engine:
    """Runs a file in the delegate, with these options, or with `stock` in LiteRT's own kernels."""

    @litert_errors()
    def __init__(self, content: bytes, stock: bool = False, options: Mapping[str, object] | None = None):
        self.interpreter = (
            StockInterpreter(model_content=content, num_threads=1)
            if stock
            else Interpreter(model_content=content, num_threads=1, delegate_options=options)
        )
        self._shapes: list[tuple[int, ...]] | None = None

    @litert_errors()
    def __call__(self, inputs: Arrays) -> Arrays:
        interpreter, details = self.interpreter, self.interpreter.get_input_details()
        if (shapes := [values.shape for values in inputs]) != self._shapes:
            resize(interpreter, shapes)
            self._shapes = shapes
        outputs = run_on(interpreter, [quantized(*pair) for pair in zip(inputs, details, strict=True)])
        return _real(outputs, interpreter.get_output_details())


def milliseconds(engines: Sequence[Engine]) -> list[float]:
    """The median time of each engine on its last inputs. They take turns."""
    calls = {str(number): engine.interpreter.invoke for number, engine in enumerate(engines)}
    return [timing.median_ms for timing in time_in_turns(calls, _SECONDS * len(calls)).values()]


def resize(interpreter: StockInterpreter, shapes: Sequence[Sequence[int]]) -> None:
    """Allocates the interpreter for inputs of these shapes."""
    for details, shape in zip(interpreter.get_input_details(), shapes, strict=True):
        if details["shape"].tolist() != list(shape):
            interpreter.resize_tensor_input(details["index"], list(shape))
    interpreter.allocate_tensors()


def _real(stored: Arrays, details: Sequence[Any]) -> Arrays:
    return [
        values if values.dtype == np.float32 else dequantized(values, own).astype(np.float32)
        for values, own in zip(stored, details, strict=True)
    ]
