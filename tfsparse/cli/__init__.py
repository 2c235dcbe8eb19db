"""The `tfsparse` command. It only parses and prints; each command imports what it needs when it runs."""

import errno
import io
import os
import sys
from importlib import import_module
from typing import Annotated

import typer
from typer import Option

from tfsparse._base.errors import TfsparseError
from tfsparse._base.logs import VERBOSE, quiet_process
from tfsparse.cli.terminal import one_line_warnings, say

# Each is a function of that name in a module of that name. The help lists them in this order.
_COMMANDS = (
    "quickstart",
    "optimize",
    "evaluate",
    "recipes",
    "train",
    "shrink",
    "export",
    "inspect",
    "calibrate",
    "run",
    "bench",
)

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for name in _COMMANDS:
    app.command()(getattr(import_module(f"tfsparse.cli.{name}"), name))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name need not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="tfsparse")
        finally:
            sys.stdout.flush()
    except TfsparseError as error:
        _fail(" ".join(str(error).splitlines()))
    except MemoryError:
        _fail("there is not enough memory")
    except OSError as error:
        # Files are blamed where they are used. What is left is most often the output, on a full disk.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python would try again as it exits.
        name = error.filename or ("the output" if error.errno == errno.ENOSPC else None)
        _fail(f"{name}: {error.strerror}" if name else str(error))


def _fail(cause: str) -> None:
    say(f"error: {cause}", error=True)
    sys.exit(1)


@app.callback()
def global_options(
    context: typer.Context,
    verbose: Annotated[bool, Option("--verbose", help="Show the logs of TensorFlow and LiteRT.")] = False,
) -> None:
    """Prune convnets, export them as sparse .tflite files and run them fast."""
    os.environ["KERAS_BACKEND"] = "tensorflow"  # Whatever the user's own programs run Keras on.
    if verbose:
        os.environ[VERBOSE] = "1"
    context.with_resource(one_line_warnings())
    context.with_resource(quiet_process())
