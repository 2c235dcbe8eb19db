"""Writes files whole or not at all, and turns failures that a file causes into short errors that name it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfsparse.errors import TfsparseError


@contextmanager
def blame(name: object) -> Iterator[None]:
    """Turns bad input and failed I/O inside the block into a TfsparseError that starts with `name`."""
    try:
        yield
    except (TfsparseError, OSError, UnicodeError) as error:
        raise TfsparseError(f"{name}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a draft's path for any library to write to. If the block succeeds, it replaces `path`."""
    with blame(path):
        target = Path(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        # A file in a temporary folder gets normal permissions; a temporary file would be private.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tfsparse-") as folder:
            draft = Path(folder, Path(path).name)
            yield draft
            with draft.open("r+b") as stream:
                os.fsync(stream.fileno())
            draft.replace(target)


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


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
