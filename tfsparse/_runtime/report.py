"""Reads the reports of the delegate and of the Android runner, which list operators and steps alike."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from tfsparse._runtime.interpreter import Interpreter

_OP_NAMES: dict[int, str] = {
    code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()
}


def op_name(code: int) -> str:
    return _OP_NAMES.get(code, str(code))


def kernels_and_ms(steps: Sequence[Mapping[str, Any]], operator: int) -> tuple[str, float | None]:
    """The kernels of an operator's steps, and their mean time together. That is None if it has no steps."""
    own = [step for step in steps if step["operator"] == operator]
    kernels = ", ".join(dict.fromkeys(step["kernel"] for step in own))
    return kernels, 1e3 * sum(step["seconds"] for step in own) if own else None


def by_operator(report: Mapping[str, Any], key: str) -> NDArray[np.float64]:
    """Adds up one of the steps' figures, into an array that an operator's index selects from."""
    totals = np.zeros(1 + max((operator["index"] for operator in report["operators"]), default=-1))
    for step in report["steps"]:
        totals[step["operator"]] += step[key]
    return totals


class Profiler:
    """Times the operators of single runs, in an interpreter that has the delegate's option `profile`.

    The report covers all runs so far, so one slow run would spoil its figures.
    """

    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self._totals = self._read_totals()

    def run(self) -> NDArray[np.float64]:
        """Runs the model once, and returns the seconds by operator."""
        self._interpreter.invoke()
        before, self._totals = self._totals, self._read_totals()
        return self._totals - before

    def warm_run(self) -> NDArray[np.float64]:
        """The same, after a run that refills the caches."""
        self.run()
        return self.run()

    def _read_totals(self) -> NDArray[np.float64]:
        return by_operator(self._interpreter.delegate.report(), "total_seconds")


def profile_in_turns(interpreters: Sequence[Interpreter], turns: int) -> list[NDArray[np.float64]]:
    """Each interpreter's seconds by operator. Noise only adds time, so the lower quartile counts."""
    profilers = [Profiler(interpreter) for interpreter in interpreters]
    rows = [[profiler.warm_run() for profiler in profilers] for _ in range(turns)]
    return [np.percentile(samples, 25, axis=0) for samples in zip(*rows, strict=True)]


class OperatorTime(NamedTuple):
    op: str
    name: str
    ms: float
