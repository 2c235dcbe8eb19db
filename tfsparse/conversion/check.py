"""Checks an exported file in stock LiteRT against the model that it came from."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from tfsparse.conversion import rewrite
from tfsparse.conversion.flatbuffer import ModelFile
from tfsparse.errors import TfsparseError
from tfsparse.files import first_line

Tensors = Mapping[str, NDArray[Any]]
Runner = Callable[[str | None, Tensors], Tensors]
"""Runs a model: (signature key or None, inputs by name) -> outputs by name."""

_PROBES = 3
_FREE_SIZE = 128  # For a height or width that the model leaves open.
# The error allowed, as shares of how far an output moves between probes and of its size. Mostly the
# first: an output that hardly depends on its input would pass any test against its size alone.
_TOLERANCE = {"float32": (2e-3, 2e-5), "float16": (1e-1, 5e-3)}


class StockRunner:
    """A `Runner` for a .tflite file in stock LiteRT."""

    def __init__(self, content: bytes) -> None:
        self._interpreter = _stock(lambda: Interpreter(model_content=content))
        self.signatures: list[str | None] = list(self._interpreter.get_signature_list()) or [None]

    def inputs(self, key: str | None) -> dict[str, Any]:
        if key is None:
            return {str(i): details for i, details in enumerate(self._interpreter.get_input_details())}
        return dict(self._interpreter.get_signature_runner(key).get_input_details())

    def __call__(self, key: str | None, inputs: Tensors) -> Tensors:
        if key is None:
            return dict(_stock(lambda: self._run_by_position(inputs)))
        return dict(_stock(lambda: self._interpreter.get_signature_runner(key)(**inputs)))

    def _run_by_position(self, inputs: Tensors) -> Tensors:
        interpreter = self._interpreter
        indices = {name: details["index"] for name, details in self.inputs(None).items()}
        for name, value in inputs.items():
            interpreter.resize_tensor_input(indices[name], value.shape)
        interpreter.allocate_tensors()
        for name, value in inputs.items():
            interpreter.set_tensor(indices[name], value)
        interpreter.invoke()
        return {
            str(i): interpreter.get_tensor(d["index"]) for i, d in enumerate(interpreter.get_output_details())
        }


def check_weights(content: bytes, expected: list[NDArray[Any]]) -> None:
    """Requires the file to read back to exactly these filters, whether or not an output shows them."""
    file = ModelFile(content)
    rewrite.to_dense(file)
    for found, weights in zip(rewrite.filters(file), expected, strict=True):
        if not np.array_equal(found.weights, weights, equal_nan=True):
            raise TfsparseError("the exported filters differ from the source's; nothing was written")


def check_outputs(content: bytes, source: Runner, input_range: tuple[float, float], fp16: bool) -> float:
    """Compares every output of every signature on random inputs. Returns the largest absolute error."""
    exported = StockRunner(content)
    random = np.random.default_rng(0)
    of_spread, of_size = _TOLERANCE["float16" if fp16 else "float32"]
    worst, responds = 0.0, False
    for key in exported.signatures:
        probes = [
            {name: _probe(details, input_range, random) for name, details in exported.inputs(key).items()}
            for _ in range(_PROBES)
        ]
        actual, expected = ([run(key, probe) for probe in probes] for run in (exported, source))
        for name in expected[0]:
            got, want = (
                np.concatenate([run[name].ravel() for run in runs]).astype(float)
                for runs in (actual, expected)
            )
            if not np.isfinite(want).all():
                raise TfsparseError(f"output {name!r} is not finite for inputs in {input_range}")
            size = np.abs(want).max(initial=0)
            spread = (
                np.ptp(want.reshape(_PROBES, -1), axis=0).max(initial=0) if want.size % _PROBES == 0 else size
            )
            error = np.abs(got - want).max(initial=0) if got.shape == want.shape else np.inf
            allowed = of_spread * spread + of_size * size
            if not error <= allowed:
                raise TfsparseError(
                    f"exported output {name!r} is off by {error:.3g} ({allowed:.3g} is allowed); "
                    f"nothing was written{'. Try without fp16' if fp16 else ''}"
                )
            worst, responds = max(worst, float(error)), responds or spread > 10 * of_size * size
    if not responds:
        warnings.warn(
            "the model's output hardly depends on its input, so comparing outputs proves little. "
            "Is it untrained, or is the input range wrong?",
            stacklevel=3,
        )
    return worst


def _probe(
    details: dict[str, Any], input_range: tuple[float, float], random: np.random.Generator
) -> NDArray[Any]:
    shape = [
        _FREE_SIZE if axis and declared < 0 and size == 1 else size
        for axis, (size, declared) in enumerate(
            zip(details["shape"], details["shape_signature"], strict=True)
        )
    ]
    dtype = np.dtype(details["dtype"])
    if dtype.kind not in "fiub":
        raise TfsparseError(f"cannot check a model with an input of type {dtype.name}")
    if dtype.kind != "f":  # Bytes are pixels; wider integers may be indices.
        input_range = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.char in "bB" else (0, 2)
    # Pooling makes all plain noise look alike, so each channel has a brightness of its own.
    shares = random.random(shape) ** np.exp(random.uniform(-2, 2, shape[-1:]))
    return np.asarray(np.interp(shares, (0, 1), input_range), dtype)


def _stock(action: Callable[[], Any]) -> Any:
    try:
        return action()
    except (RuntimeError, ValueError) as error:
        raise TfsparseError(f"stock LiteRT cannot run it: {first_line(error)}") from error
