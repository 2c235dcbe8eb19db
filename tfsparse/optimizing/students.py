"""A student is a smaller version of the original's body. This makes the next one from the last."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfsparse.optimizing.body import Body, by_index
from tfsparse.optimizing.channels import Kept
from tfsparse.optimizing.distilling import Scales
from tfsparse.optimizing.merging import find_blocks
from tfsparse.optimizing.models import Arrays
from tfsparse.optimizing.planning import Planner
from tfsparse.optimizing.prices import Prices
from tfsparse.optimizing.refitting import carry_out
from tfsparse.optimizing.survey import survey
from tfsparse.optimizing.teacher import Teacher


@dataclass(frozen=True)
class Lineage:
    """How a student differs from the original, where its file does not show that."""

    share: float
    """Its planned time, as a share of the original's."""
    channels: dict[int, list[int]]
    """For each tensor that it must match, the original's channels that it still has."""
    sizes: dict[int, int]
    """The block size of each layer."""
    merged: list[int]
    """The results of the blocks that are now one convolution."""

    @classmethod
    def of_original(cls, teacher: Teacher) -> "Lineage":
        return cls(1, {i: list(range((1, *teacher.body.shapes[i])[-1])) for i in teacher.matched}, {}, [])

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Lineage":
        return cls(stored["share"], by_index(stored["channels"]), by_index(stored["sizes"]), stored["merged"])


@dataclass(frozen=True)
class Student:
    """Before it is trained."""

    body: Body
    lineage: Lineage
    scales: Scales
    pass_seconds: float
    """How long a batch took in its parent, forward and back."""


def next_student(
    body: Body, lineage: Lineage, share: float, teacher: Teacher, prices: Prices, batches: Iterable[Arrays]
) -> Student:
    """One that should take this share of `body`'s time. With 1, it is the same again."""
    blocks = find_blocks(body) if share < 1 else {}
    found = survey(body, blocks, teacher.matched_in(body), batches)
    seen = found.layers
    kept: Kept = {}
    if share < 1:
        own = replace(
            prices, operators=prices.operators | {key: prices.merged[key] for key in lineage.merged}
        )
        plan, share = Planner(body, blocks, lineage.sizes, own, found).plan(share)
        seen = seen | {key: found.fits[key].seen for key in plan.merges}
        body, kept = carry_out(plan, body, blocks, found, prices.int8)
        lineage = Lineage(
            lineage.share * share,
            {i: np.array(own)[kept[i]].tolist() for i, own in lineage.channels.items() if i in body.shapes},
            {key: own.block for key, own in plan.formats.items()},
            lineage.merged + plan.merges,
        )

    def narrowed(values: Any, index: int) -> Any:
        return values if index not in kept or kept[index].all() else values[kept[index]]

    scales = {}
    for key, layer in body.layers.items():
        taps, inputs = layer.taps if layer.is_full else 1, seen[key].inputs
        mean, variance = (
            narrowed(x.reshape(taps, -1).mean(0), layer.source) for x in (inputs.mean, inputs.variance)
        )
        scales[key] = [
            x.tolist() for x in (mean, variance**0.5, narrowed(seen[key].output_variance, key) ** 0.5)
        ]
    return Student(body, lineage, scales, found.batch_seconds)


def describe(body: Body, lineage: Lineage, original: Body, prunable: Iterable[int]) -> str:
    """What has been taken out, in a few words."""
    before, after = ([x.layers[key] for key in prunable if key in x.layers] for x in (original, body))
    weights = sum(np.count_nonzero(x.weights) for x in after) / sum(x.weights.size for x in before)
    channels = sum(len(x.bias) for x in after) / sum(len(x.bias) for x in before)
    parts = [f"{weights:.1%} of the weights", f"{channels:.0%} of the channels"]
    if blocked := sum(size > 1 for size in lineage.sizes.values()):
        parts.append(f"{blocked} layer(s) pruned in blocks")
    if lineage.merged:
        parts.append(f"{len(lineage.merged)} block(s) merged")
    return ", ".join(parts)
