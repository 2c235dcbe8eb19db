"""The callbacks through which a long task reports its progress."""

import sys
from collections.abc import Callable

from tfsparse._base.text import printable

Progress = Callable[[str, float, str], None]
"""It is called with the stage's name, the share of the stage that is done (0 to 1), and a note."""


def unreported(stage: str, done: float, note: str) -> None:
    """The default `Progress`, which does nothing."""


def print_to_stderr(line: str) -> None:
    """The default way to show the user a line."""
    print(printable(line), file=sys.stderr)
