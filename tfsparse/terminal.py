"""What the command line prints with: tables, JSON, progress bars, and a way to silence native logs."""

import dataclasses
import json
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import progress
from rich.console import Console
from rich.table import Table
from rich.text import Text


def say(line: str, *, error: bool = False) -> None:
    """Prints one line as it is. Names come from files, so nothing in it is markup or a control code."""
    print(_printable(line), file=sys.stderr if error else sys.stdout)


def print_json(value: Any) -> None:
    def plain(item: Any) -> Any:
        return dataclasses.asdict(item) if hasattr(item, "__dataclass_fields__") else os.fspath(item)

    print(json.dumps(value, default=plain, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with ">" is aligned right. None is an empty cell."""
    table = Table(box=None, pad_edge=False, show_header=any(headings))
    for heading in headings:
        table.add_column(
            heading.lstrip(">"), justify="right" if heading.startswith(">") else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text("" if cell is None else _printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def file_size(size: int) -> str:
    return f"{size / 1e6:.2f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"


def dimensions(shape: Sequence[int | None]) -> str:
    return "x".join("?" if size is None else str(size) for size in shape)


def layer_name(name: str) -> str:
    """The converter names a tensor "model/layer/op;..." after all that it fused. This is the first layer."""
    scopes = name.partition(";")[0].split("/")
    return "/".join(scopes[1:-1]) or "/".join(scopes)


@contextmanager
def progress_bars() -> Iterator[Callable[[str, float, str], None]]:
    """Yields update(stage, share done, note), which draws one bar per stage on standard error."""
    bars = progress.Progress(
        "{task.description}",
        progress.BarColumn(24),
        progress.TimeElapsedColumn(),
        "{task.fields[note]}",
        console=Console(stderr=True),
        redirect_stdout=False,
    )
    tasks: dict[str, progress.TaskID] = {}

    def update(stage: str, done: float, note: str) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage, total=None, note=note)
            if not bars.console.is_terminal:  # A log gets the bars only at the end.
                say(f"{stage}...", error=True)
        bars.update(tasks[stage], total=1 if done else None, completed=done, note=note)

    with bars:
        yield update


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Drops the logs of TensorFlow and LiteRT, and prints each Python warning as one line.

    Their C++ writes straight to file descriptor 2, in part whatever the log level is.
    """
    original = sys.stderr
    original.flush()
    with (
        os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace") as sys.stderr,
        open(os.devnull, "w") as null,  # noqa: PTH123
        warnings.catch_warnings(),
    ):
        kept = sys.stderr.fileno()
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}", error=True)
        warnings.filterwarnings("ignore", "ai-edge-litert support for Python")
        os.dup2(null.fileno(), 2)
        logging.disable(logging.WARNING)
        try:
            yield
        finally:
            logging.disable(logging.NOTSET)
            os.dup2(kept, 2)
            sys.stderr = original


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
