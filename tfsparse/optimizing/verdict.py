"""Picks the candidate to ship, checks it on examples that nothing else has seen, and says what came of it."""

from collections.abc import Sequence
from dataclasses import replace

from tfsparse._base.files import blame
from tfsparse._tflite.model_files import read_model
from tfsparse.optimizing.judging import Clock, Judge
from tfsparse.optimizing.results import DENSE_INT8, ORIGINAL, Budget, Candidate

_FASTER = 1.05
"""A candidate must be this much faster than the original, in whichever engine runs that better."""


def decide(
    candidates: Sequence[Candidate], budget: Budget, clock: Clock, check: Judge
) -> tuple[list[Candidate], Candidate | None]:
    """The candidates with their final figures, and the one to ship. The original must be the first.

    The check can only refuse. If it does, the next candidate in the same order is checked.
    """
    files = {}
    for own in candidates:
        with blame(own.model):
            files[own.name] = read_model(own.model)
    ms, stock = clock.times(files, [name for name in (ORIGINAL, DENSE_INT8) if name in files])
    timed = {x.name: replace(x, ms=ms[x.name], litert_ms=stock.get(x.name)) for x in candidates}
    slowest = min(ms[ORIGINAL], stock.get(ORIGINAL, ms[ORIGINAL])) / _FASTER
    slowest = min(slowest, budget.max_ms or slowest)
    fitting = [x for x in timed.values() if x.ms <= slowest and budget.allows(x.loss)]
    for own in sorted(fitting, key=lambda x: x.loss if budget.max_ms else x.ms):
        loss = check.loss(files[own.name])
        timed[own.name] = replace(own, checked_loss=loss.value, checked_loss_error=loss.error)
        if budget.allows(loss.value):
            return list(timed.values()), timed[own.name]
    return list(timed.values()), None


def in_words(
    candidates: Sequence[Candidate],
    chosen: Candidate | None,
    dense_int8: Candidate | None,
    budget: Budget,
    measure: str,
    checked_on: int,
) -> str:
    original = candidates[0]
    refused = sum(x.checked_loss is not None and x is not chosen for x in candidates)
    if not chosen:
        if budget.max_ms and original.ms <= budget.max_ms:
            return f"The original takes only {original.ms:.3f} ms in the delegate. No model was written."
        words = "Nothing faster fits the budget, so no model was written."
        words += f" The final check refused {refused} that had seemed to." * bool(refused)
        if original.litert_ms and original.litert_ms > _FASTER * original.ms:
            words += (
                f" The original itself is {original.litert_ms / original.ms:.2f}x as fast in the delegate."
            )
        return f"{words} More examples, more --minutes or a larger budget may help."
    gains = [
        f"{x.litert_ms / chosen.ms:.2f}x as fast as {name} in stock LiteRT"
        for name, x in (("the original", original), ("its dense int8 version", dense_int8))
        if x and x.litert_ms and (name == "the original" or x is not original)
    ]
    speed = ", and ".join(gains) or f"{original.ms / chosen.ms:.2f}x as fast as the original in the delegate"
    words = (
        f"The model takes {chosen.ms:.3f} ms, which is {speed}. It loses {chosen.checked_loss:.2f} ± "
        f"{chosen.checked_loss_error:.2f} points of {measure} (one standard error), on {checked_on:,} "
        "examples that were used neither to train nor to choose."
    )
    return words + f" That check refused {refused} other candidate(s) first." * bool(refused)
