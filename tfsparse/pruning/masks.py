"""Magnitude masks, and how they are kept on a model's kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfsparse.frameworks import tf, tf_variable
from tfsparse.magnitude import magnitude_mask


class Masks:
    """One mask per kernel. They start from the zeros already there, so a checkpoint is all the state."""

    def __init__(self, kernels: Sequence[Any], block_size: int) -> None:
        self._kernels = list(kernels)
        self._block_size = block_size
        # A kernel of nothing but zeros is zero-initialised, not pruned.
        self._masks = [tf.Variable((w != 0) | (not w.any()), trainable=False) for w in self._weights()]
        self._apply: Any = None

    def sparsity(self) -> float:
        """The share of weights that are zero now."""
        weights = self._weights()
        return 1 - sum(int(np.count_nonzero(w)) for w in weights) / sum(w.size for w in weights)

    def any_pruned(self) -> bool:
        return any(np.mean(mask.numpy()) < 0.99 for mask in self._masks)

    def reach(self, sparsity: float) -> bool:
        """Whether every kernel is this sparse, as nearly as whole blocks allow."""
        return all(np.sum(w == 0) + self._block_size >= sparsity * w.size for w in self._weights())

    def tighten(self, sparsity: float) -> None:
        """Prunes every kernel to `sparsity`. What is pruned already stays pruned."""
        for kernel, mask, weights in zip(self._kernels, self._masks, self._weights(), strict=True):
            if not weights.any():  # Zero-initialised, and yet to learn.
                continue
            kept = mask.numpy() & magnitude_mask(weights, sparsity, self._block_size)
            mask.assign(kept)
            tf_variable(kernel).assign(np.where(kept, weights, 0))

    def apply(self, model: Any) -> None:
        """Zeroes the pruned weights again, and their moving averages, after the optimizer has moved them."""
        if self._apply is None:  # Not before the first step: only then does the optimizer have variables.
            averages = _moving_averages(model)
            pairs = [
                (tf_variable(weight), mask)
                for kernel, mask in zip(self._kernels, self._masks, strict=True)
                for weight in (kernel, averages.get(id(kernel)))
                if weight is not None
            ]

            def apply() -> None:
                for variable, mask in pairs:
                    variable.assign(tf.where(mask, variable, tf.zeros((), variable.dtype)))

            self._apply = tf.function(apply, autograph=False).get_concrete_function()
        self._apply()

    def _weights(self) -> list[NDArray[Any]]:
        return [kernel.numpy() for kernel in self._kernels]


def _moving_averages(model: Any) -> dict[int, Any]:
    """The optimizer's moving average of each weight, by the weight's id. Keras has no public way to them."""
    optimizer = getattr(model, "optimizer", None)
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    weights = getattr(optimizer, "_trainable_variables", None) or model.trainable_weights
    averages = getattr(optimizer, "_model_variables_moving_average", [])
    return dict(zip(map(id, weights), averages, strict=False))
