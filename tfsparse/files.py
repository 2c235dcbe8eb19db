"""Turns failures that a file causes into short errors that name it."""

from collections.abc import Iterator
from contextlib import contextmanager

from tfsparse.errors import TfsparseError


@contextmanager
def blame(name: object) -> Iterator[None]:
    """Turns bad input and failed I/O inside the block into a TfsparseError that starts with `name`."""
    try:
        yield
    except (TfsparseError, OSError, UnicodeError) as error:
        raise TfsparseError(f"{name}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def litert_errors() -> Iterator[None]:
    """Turns an interpreter's complaint inside the block into a TfsparseError."""
    try:
        yield
    except TfsparseError:
        raise
    except (RuntimeError, ValueError) as error:
        raise TfsparseError(f"LiteRT cannot run it: {first_line(error)}") from error


def first_line(error: BaseException) -> str:
    """The gist of another library's long message."""
    return str(error).strip().partition("\n")[0][:300]
