"""Prunes a copy of a .tflite file as `Pruning` would have pruned its Keras model, but without training.

The copy has the speed and size of a pruned model, and none of its accuracy. Filters may be float32, float16,
int8 or uint8. A quantized filter keeps its scales, and its zero is its zero point.
"""

from typing import Any

import numpy as np

from tfsparse._base.errors import TfsparseError
from tfsparse._tflite import rewrite, sparse
from tfsparse._tflite.flatbuffer import ModelFile
from tfsparse.inspection.prunable import prunable_filters
from tfsparse.inspection.weights import stored_rows
from tfsparse.magnitude import magnitude_mask


def pruned_copy(content: bytes, sparsity: float, block_size: int = 1) -> bytes:
    """The content of a .tflite file, pruned by magnitude and stored as `export` would store it."""
    return prune(content, sparsity, block_size)[0]


def prune(content: bytes, sparsity: float, block_size: int) -> tuple[bytes, int]:
    """`pruned_copy`, and how many filters were pruned."""
    if not 0 < sparsity < 1:
        raise TfsparseError(f"the what-if sparsity must be between 0 and 1, such as 0.9, not {sparsity:g}")
    if block_size not in sparse.BLOCK_SIZES:
        raise TfsparseError(f"the block size must be 1, 2 or 4, not {block_size}")
    file = ModelFile(content)
    rewrite.check_rewritable(file)
    rewrite.to_dense(file)
    chosen = prunable_filters(file)
    for tensor in chosen:
        file.set_data(tensor, _pruned(file, tensor, sparsity, block_size))
    rewrite.all_to_sparse(file)
    return file.serialize(), len(chosen)


def _pruned(file: ModelFile, tensor: Any, sparsity: float, block_size: int) -> bytes:
    """The data of a filter, whose first axis is the output channels, without its smallest weights."""
    stored, zero = stored_rows(file, tensor)
    rows = np.nan_to_num(stored.astype(np.float64) - zero)
    # The converter has folded a batch normalisation's scale into each row. Training would not have seen it.
    scale = np.abs(rows).max(axis=1, keepdims=True)
    kept = magnitude_mask(rows / np.where(scale, scale, 1), sparsity, block_size, axis=0)
    return bytes(np.where(kept, stored, zero).astype(stored.dtype).tobytes())
