"""What `optimize` is asked for, and what it reports."""

import math
from dataclasses import dataclass
from pathlib import Path

from tfsparse._base.errors import TfsparseError

ORIGINAL, DENSE_INT8 = "original", "dense-int8"
"""The names of the two candidates that are not pruned."""
_CONCLUSION = 0.03
"""The share of the time that is left for the final check."""


@dataclass(frozen=True)
class Budget:
    max_loss: float | None
    max_ms: float | None
    minutes: float
    target: str | None

    def __post_init__(self) -> None:
        for name in ("max_loss", "max_ms", "minutes"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise TfsparseError(f"{name} must be a positive number, got {value}")

    @property
    def seconds(self) -> float:
        """For the search."""
        return 60 * self.minutes * (1 - _CONCLUSION)

    def allows(self, loss: float) -> bool:
        return self.max_loss is None or round(loss, 9) <= self.max_loss


@dataclass(frozen=True)
class Candidate:
    """A measured file. Its score and its loss are in points, on the examples for choosing."""

    name: str
    model: Path
    score: float
    loss: float
    loss_error: float
    """One standard error."""
    ms: float
    """In the delegate, on one thread."""
    size_bytes: int
    summary: str
    """What was taken out of the model, in words."""
    litert_ms: float | None = None
    """In stock LiteRT. Only the original and its dense int8 version have it."""
    checked_loss: float | None = None
    checked_loss_error: float | None = None
    """The loss on the examples for the final check, if it got that far."""


@dataclass(frozen=True)
class Optimization:
    model: Path | None
    """The file to ship, or None if nothing faster fits the budget."""
    verdict: str
    """The outcome, in a few sentences."""
    measure: str
    """What the scores are, such as "accuracy"."""
    max_loss: float | None
    max_ms: float | None
    chosen: Candidate | None
    original: Candidate
    dense_int8: Candidate | None
    """The original itself if that is quantized. None if it cannot be quantized."""
    candidates: tuple[Candidate, ...]
    """All of them, in the order in which they were made."""
    training_examples: int
    choosing_examples: int
    checking_examples: int
    device: str
    """The CPU that the times were measured on, or the target that they are modelled for."""
    page: Path
