"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tfsparse.errors import TfsparseError

Model = Annotated[Path, Argument(help="A .tflite file.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Threads = Annotated[int, Option(min=1, help="How many threads to run on.")]
Labels = Annotated[Path | None, Option(help="A text file with one class name per line.")]
InputRange = Annotated[
    tuple[float, float] | None, Option(metavar="LOW HIGH", help="The input values for black and white.")
]
Shape = Annotated[str | None, Option(metavar="N,H,W,C", help="The input's shape, in place of the model's.")]


def parse_labels(path: Path | None) -> list[str] | None:
    from tfsparse.classify import read_labels

    return None if path is None else read_labels(path)


def parse_shape(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(size) for size in text.split(",")]
    except ValueError:
        raise TfsparseError(f"--shape must be like 1,224,224,3, got {text!r}") from None
