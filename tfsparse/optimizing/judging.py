"""Scores and times the files of a run."""

from collections.abc import Mapping, Sequence
from typing import Any

from tfsparse._base.logs import quiet_logs
from tfsparse._runtime.report import by_operator
from tfsparse.benchmark import cpu_name
from tfsparse.optimizing.examples import Example
from tfsparse.optimizing.measures import Estimate, Measure
from tfsparse.optimizing.models import Arrays, Engine, Model, milliseconds
from tfsparse.optimizing.prices import target_options

_MEMORY = 1 << 30


class Judge:
    """Compares files with the original on some examples. The original runs in stock LiteRT, as it does in the
    user's application today, and the others run in the delegate."""

    def __init__(self, original: Model, measure: Measure, examples: Sequence[Example]) -> None:
        self._original, self._measure, self._examples = original, measure, examples
        self._stock, self._memory = Engine(original.content, stock=True), _MEMORY
        self._kept: dict[int, tuple[Arrays, Arrays]] = {}
        self._rows: list[Any] = []

    def original_score(self) -> float:
        return self._measure.score(self._own_rows())

    @quiet_logs()
    def loss(self, content: bytes | None) -> Estimate:
        """None stands for the original."""
        if content is None:
            return Estimate(0, 0)
        engine, rows = Engine(content), []
        for number, example in enumerate(self._examples):
            inputs, wanted = self._run(number)
            rows.append(self._measure.row(engine(inputs), wanted, example.label))
        return self._measure.loss(rows, self._own_rows())

    def _own_rows(self) -> list[Any]:
        for number in range(len(self._rows), len(self._examples)):
            _, wanted = self._run(number)
            self._rows.append(self._measure.row(wanted, wanted, self._examples[number].label))
        return self._rows

    def _run(self, number: int) -> tuple[Arrays, Arrays]:
        """An example's inputs and the original's outputs. They are kept while there is room."""
        if number in self._kept:
            return self._kept[number]
        inputs = self._examples[number].inputs(self._original)
        outputs = self._stock(inputs)
        self._memory -= sum(values.nbytes for values in (*inputs, *outputs))
        if self._memory >= 0:
            self._kept[number] = inputs, outputs
        return inputs, outputs


class Clock:
    """Measures times on this machine or, for a `target`, takes them from the engine's cost model."""

    def __init__(self, inputs: Arrays, target: str | None) -> None:
        self._inputs, self._target = inputs, target
        self.device = f"modelled for {target}" if target else cpu_name()

    @quiet_logs()
    def times(
        self, files: Mapping[str, bytes], in_stock: Sequence[str] = ()
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Each file's milliseconds in the delegate, and those of the named files in stock LiteRT."""
        if self._target:
            return {name: self._modelled(content) for name, content in files.items()}, {}
        engines = [Engine(content) for content in files.values()]
        engines += [Engine(files[name], stock=True) for name in in_stock]
        for engine in engines:
            engine(self._inputs)
        ms = milliseconds(engines)
        return dict(zip(files, ms, strict=False)), dict(zip(in_stock, ms[len(files) :], strict=True))

    def _modelled(self, content: bytes) -> float:
        engine = Engine(content, options=target_options(self._target))
        engine(self._inputs)
        return 1e3 * float(by_operator(engine.interpreter.delegate.report(), "predicted_seconds").sum())
