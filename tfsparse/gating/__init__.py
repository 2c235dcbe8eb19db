"""Dynamic channel pruning: choosing each layer's k, storing it in a model, and training with the gate on.

Only `with_gate` imports TensorFlow.
"""

from typing import TYPE_CHECKING, Any

from tfsparse.gating.calibration import Calibration, Point, calibrate, curve
from tfsparse.gating.storage import store, stored

if TYPE_CHECKING:
    from tfsparse.gating.training import with_gate

__all__ = ["Calibration", "Point", "calibrate", "curve", "store", "stored", "with_gate"]


def __getattr__(name: str) -> Any:
    if name == "with_gate":
        from tfsparse.gating.training import with_gate

        return with_gate
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
