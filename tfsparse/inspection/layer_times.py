"""The time of each Keras layer, from the operators' times here or on a phone."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfsparse._base.errors import TfsparseError
from tfsparse._base.files import litert_errors
from tfsparse._runtime.interpreter import Interpreter
from tfsparse._runtime.report import OperatorTime, op_name, profile_in_turns
from tfsparse._runtime.trial_runs import first_run, typical_shape
from tfsparse._tflite.flatbuffer import ModelFile
from tfsparse._tflite.naming import operator_names
from tfsparse.conversion.from_tensorflow import convert

_TURNS = 40


def measure(models: Iterable[Any], shape: Sequence[int] | None) -> list[list[OperatorTime]]:
    """Runs the models in the delegate, in turns."""
    files = [convert(model, None, trust=False)[0] for model in models]
    with litert_errors():
        options = {"profile": 1, "take": "all"}
        interpreters = [Interpreter(model_content=x.serialize(), delegate_options=options) for x in files]
        for interpreter in interpreters:
            first_run(interpreter, shape or typical_shape(interpreter.get_input_details()[0]))
        seconds = profile_in_turns(interpreters, _TURNS)
    return [_operator_times(file, own) for file, own in zip(files, seconds, strict=True)]


def read(path: str | os.PathLike[str]) -> tuple[tuple[int, ...], list[OperatorTime]]:
    """The input's shape and the times, from what `tfsparse bench --android --json` printed."""
    try:
        report = json.loads(Path(path).read_bytes())
        times = [OperatorTime(str(x["op"]), str(x["name"]), float(x["ms"])) for x in report["layers"]]
        shape = tuple(int(size) for size in report["shape"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise TfsparseError("not the output of `tfsparse bench --android --json`") from None
    if not all(0 <= time.ms < np.inf for time in times):
        raise TfsparseError("a layer's time is negative or not a number")
    return shape, times


def _operator_times(file: ModelFile, seconds: Any) -> list[OperatorTime]:
    """An operator without a filter keeps the converter's name, which says what model its layer is in."""
    operators, names = file.model.subgraphs[0].operators, operator_names(file, fallback=str)
    return [
        OperatorTime(op_name(file.opcode(operator)), name, 1e3 * own)
        for operator, name, own in zip(operators, names, seconds.tolist(), strict=True)
        if own
    ]
