"""Lets a process end while tf.data is still reading ahead.

A thread that calls into Python while the interpreter shuts down never returns, and tf.data then waits for it
for ever. So at exit such calls report the end of the data, and the process stays until they have ceased.
"""

import atexit
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
_QUIET_TICKS, _TICK_SECONDS = 10, 0.02

_exiting, _called = threading.Event(), threading.Event()
_running: set[int] = set()


def stops_at_exit(function: Callable[[int], T]) -> Callable[[int], T]:
    def guarded(argument: int) -> T:
        _running.add(threading.get_ident())
        try:
            if _exiting.is_set():
                raise StopIteration
            return function(int(argument))
        finally:
            _called.set()
            _running.discard(threading.get_ident())

    return guarded


@atexit.register
def _drain() -> None:
    _exiting.set()
    while _running or _called.is_set():
        _called.clear()
        for _ in range(_QUIET_TICKS):  # Each waking gives a starved thread another chance.
            time.sleep(_TICK_SECONDS)
