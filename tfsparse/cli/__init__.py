"""The `tfsparse` command. It only parses and prints; each command imports what it needs when it runs."""

import sys
from importlib import import_module
from typing import Annotated

import typer
from typer import Option

from tfsparse.errors import TfsparseError
from tfsparse.terminal import quiet_libraries, say

# Each is a function of that name in a module of that name. The help lists them in this order.
_COMMANDS = (
    "quickstart",
    "export",
    "inspect",
    "run",
    "bench",
)

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for name in _COMMANDS:
    app.command()(getattr(import_module(f"tfsparse.cli.{name}"), name))


def main() -> None:
    try:
        app(prog_name="tfsparse")
    except TfsparseError as error:
        say(f"error: {' '.join(str(error).splitlines())}", error=True)
        sys.exit(1)


@app.callback()
def global_options(
    context: typer.Context,
    verbose: Annotated[bool, Option("--verbose", help="Show the logs of TensorFlow and LiteRT.")] = False,
) -> None:
    """Prune convnets, export them as sparse .tflite files and run them fast."""
    if not verbose:
        context.with_resource(quiet_libraries())
