"""The arguments and options that several commands share."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from tfsparse._base.errors import TfsparseError
from tfsparse._base.logs import VERBOSE
from tfsparse._base.text import printable


def blame_crashes(context: Context, model: Path) -> Path:
    """A file can pass every check and still crash a stock kernel. That too ends in one line that names it."""
    if not os.environ.get(VERBOSE):
        from tfsparse._tflite.model_files import exit_on_crash

        line = f"error: {printable(str(model))}: it crashed LiteRT, so it is probably damaged\n"
        exit_on_crash(sys.stderr.fileno(), line.encode())
        context.call_on_close(lambda: exit_on_crash(2, b""))
    return model


Model = Annotated[Path, Argument(help="A .tflite file.", callback=blame_crashes)]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Threads = Annotated[int, Option(min=1, help="How many threads to run on.")]
Labels = Annotated[Path | None, Option(help="A text file with one class name per line.")]
Images = Annotated[Path, Option(metavar="DIR", help="A folder of images, with or without class folders.")]
Task = Annotated[
    str | None,
    Option(metavar="classify|segment|other", help="What the model does, if its outputs do not show that."),
]
InputRange = Annotated[
    tuple[float, float] | None, Option(metavar="LOW HIGH", help="The input values for black and white.")
]
Mean = Annotated[
    str | None,
    Option(metavar="M|R,G,B", help="Subtracted from each pixel, which is 0 to 255 or in --input-range."),
]
Std = Annotated[str | None, Option(metavar="S|R,G,B", help="What each pixel is then divided by.")]
DynamicSigma = Annotated[
    str | None,
    Option(
        metavar="K|model|off",
        help="Skip idle channels, which changes results. By default, only a file trained that way does.",
    ),
]
Shape = Annotated[str | None, Option(metavar="N,H,W,C", help="The input's shape, in place of the model's.")]


def parse_labels(path: Path | None) -> list[str] | None:
    from tfsparse._tflite.labels import read_labels

    return None if path is None else read_labels(path)


def parse_numbers(text: str | None, option: str) -> list[float] | None:
    """The value of --mean or --std."""
    try:
        return None if text is None else [float(number) for number in text.strip("[]() ").split(",")]
    except ValueError:
        raise TfsparseError(f"{option} must be like 127.5 or 123.7,116.3,103.5, got {text!r}") from None


def parse_shape(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(size) for size in text.split(",")]
    except ValueError:
        raise TfsparseError(f"--shape must be like 1,224,224,3, got {text!r}") from None
