"""Decides what each round of the search tries next, from what the earlier rounds found."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_BOLD, _CAREFUL = (0.65, 0.72, 0.6), 0.92
"""The share of its parent's time that a round aims for, with all and with none of the budget left. The
first depends on the parent: the original, round 1 or a later one. One that has lost nothing twice is easy.
"""
_NEAR_MISS, _WITHIN_REACH = 1.5, 3
"""A round that is within this many times the budget is trained further: at once, and when no smaller step is
left to try."""
_TOO_SMALL = 0.95
"""A step that leaves more than this share of the time is not worth a round."""
_BOLDEST, _MARGIN = 0.5, 0.93


@dataclass(frozen=True)
class Outcome:
    """Of one round. Round 0 is the original, quantized if the search is in int8."""

    parent: int
    share: float
    """Its planned time, as a share of that of round 0."""
    loss: float
    ms: float


@dataclass(frozen=True)
class Step:
    parent: int
    """The round whose model is the start."""
    share: float
    """Of the parent's time. With 1, the model is only trained further."""


def next_step(
    rounds: Sequence[Outcome], left: int, max_loss: float | None, max_ms: float | None
) -> Step | None:
    """`left` counts the rounds that there is time for, this one included. None ends the search."""
    number, last = len(rounds) - 1, rounds[-1]
    if max_ms is not None:  # Come down to the time early, and spend the last rounds on accuracy.
        if last.ms <= max_ms:
            return Step(number, 1) if number else None
        return Step(
            number,
            max((_MARGIN * max_ms / last.ms) ** (1 / max(1, left - 2)), _BOLDEST ** (1 if left > 1 else 4)),
        )

    assert max_loss is not None
    best = min(
        (i for i, x in enumerate(rounds) if x.loss <= max_loss or not i), key=lambda i: rounds[i].share
    )
    good = rounds[best]
    was_trained_further = number > 0 and last.share == rounds[last.parent].share
    if last.share < good.share and last.loss <= _NEAR_MISS * max_loss and not was_trained_further:
        return Step(number, 1)
    share = float(np.interp(good.loss, (0, max_loss), (_BOLD[min(best, 2)], _CAREFUL)))
    if missed := [i for i, x in enumerate(rounds) if x.share < good.share]:
        nearest = max(reversed(missed), key=lambda i: rounds[i].share)
        share = max(share, math.sqrt(rounds[nearest].share / good.share))
        if share > _TOO_SMALL:
            return Step(nearest, 1) if rounds[nearest].loss <= _WITHIN_REACH * max_loss else None
    return Step(best, share)
