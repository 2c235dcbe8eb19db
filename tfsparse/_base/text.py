"""Formats numbers and names for people, in the terminal and in the HTML report alike."""

import re
import unicodedata
from collections.abc import Sequence

_FILTER_OP = re.compile(r"(Conv2D|convolution|depthwise|separable_conv2d|conv2d_transpose|MatMul)\d*")


def file_size(size: int) -> str:
    return f"{size / 1e6:.2f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def plus_or_minus(value: float | None, error: float | None) -> str:
    return "" if value is None else f"{value:.2f} ± {error:.2f}"


def dimensions(shape: Sequence[int | None]) -> str:
    return "x".join("?" if size is None else str(size) for size in shape)


def layer_name(name: str) -> str:
    """The Keras layer behind a tensor that the converter has named "model/layer/op;..." after all it fused.

    A layer with a filter goes before its norm and activation. A shared constant can bring in another such
    layer's name, so the one that is named most often counts.
    """
    paths = [path.split("/") for path in name.split(";")]
    if owners := [path[-2] for path in reversed(paths) if len(path) > 2 and _FILTER_OP.fullmatch(path[-1])]:
        return max(owners, key=lambda owner: sum(owner in path for path in paths))
    return "/".join(paths[0][1:-1]) or "/".join(paths[0])


def printable(text: str) -> str:
    """Replaces control codes with escapes, so that a name from a file cannot command the terminal.

    Unusual spaces stay as they are, and so do the zero-width joiners that some writing systems need.
    """
    return "".join(
        c if c.isprintable() or unicodedata.category(c) == "Zs" or c in "\u200c\u200d" else ascii(c)[1:-1]
        for c in text
    )
