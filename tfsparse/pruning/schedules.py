"""tfmot's pruning schedules, imported so that `tf.keras` stays Keras 3."""

from typing import Any

from tfsparse.frameworks import import_tfmot

_tfmot = import_tfmot().sparsity.keras
ConstantSparsity = _tfmot.ConstantSparsity
PolynomialDecay = _tfmot.PolynomialDecay

# Fast Sparse ConvNets (Elsen et al., 2020), for MobileNets.
_BEGIN, _END, _FREQUENCY, _LENGTH = 28_000, 112_000, 2_000, 152_000


def scaled_schedule(sparsity: float, steps: int, first_step: int = 0) -> Any:
    """The paper's cubic ramp to `sparsity`, scaled to a run of `steps` steps from `first_step`."""
    begin = first_step + steps * _BEGIN // _LENGTH
    end = max(begin + 1, first_step + steps * _END // _LENGTH)
    return PolynomialDecay(0.0, sparsity, begin, end, frequency=max(1, round(steps * _FREQUENCY / _LENGTH)))
