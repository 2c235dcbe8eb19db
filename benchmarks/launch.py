"""How long the package takes to answer at all."""

import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.table import Row

COMMANDS = {
    "Python alone": ["-c", "pass"],
    "import tfsparse": ["-c", "import tfsparse"],
    "tfsparse --help": ["-m", "tfsparse", "--help"],
}


def launch() -> Iterator[Row]:
    """Median seconds of a whole fresh process."""
    samples = [[_seconds(arguments) for arguments in COMMANDS.values()] for _ in range(7)]
    yield {name: median(seconds) for name, seconds in zip(COMMANDS, zip(*samples, strict=True), strict=True)}


def _seconds(arguments: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - started
