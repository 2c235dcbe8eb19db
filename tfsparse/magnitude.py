"""Which weights magnitude pruning keeps. It needs no TensorFlow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def magnitude_mask(kernel: NDArray[Any], sparsity: float, block_size: int = 1) -> NDArray[np.bool_]:
    """Which weights of a kernel [..., out] to keep: the blocks of output channels of largest mean size.

    The last block is narrower if `block_size` does not divide the channels. One block always stays.
    """
    starts = np.arange(0, kernel.shape[-1], block_size)
    widths = np.diff(starts, append=kernel.shape[-1])
    scores = np.add.reduceat(np.abs(kernel), starts, axis=-1) / widths
    live = np.flatnonzero(scores)  # Sorting is slow on the many equal zeros.
    strongest_first = live[np.argsort(-scores.ravel()[live])]
    sizes = widths[strongest_first % len(widths)]
    count = np.searchsorted(np.cumsum(sizes) - sizes / 2, (1 - sparsity) * kernel.size)
    kept = np.zeros(scores.size, bool)
    kept[strongest_first[: max(int(count), 1)]] = True
    return kept.reshape(scores.shape).repeat(widths, axis=-1)
