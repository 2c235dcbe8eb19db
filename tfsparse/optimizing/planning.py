"""Chooses what to take out of a body: channels, blocks, and how many of each layer's weights.

Every choice trades *damage*, the estimated growth of the distillation loss, against time in the engine. At a
given `rate` of damage per second, each is decided by which side costs less. Bisection then finds the rate at
which the body comes down to the time that is wanted.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tfsparse.optimizing.body import Body, Floats
from tfsparse.optimizing.channels import Kept, Units
from tfsparse.optimizing.merging import Block
from tfsparse.optimizing.prices import DENSE, TERMS, Price, Prices
from tfsparse.optimizing.survey import Survey

_LEAST_KEPT = 0.5
"""One plan leaves a layer at least this share of its channels. Damage is estimated for each channel alone,
which is too hopeful when many go together."""
_LASTING = 0.35
"""Training repairs the loss of scattered weights better than that of a channel or a block. So only this share
of their saliency counts."""
_BISECTIONS, _DECADES = 12, 5.0


@dataclass(frozen=True)
class Format:
    """How a matrix is to be stored."""

    block: int
    weights: int
    seconds: float
    damage: float


@dataclass(frozen=True)
class Plan:
    kept: Kept
    formats: dict[int, Format]
    """For each layer that has a matrix, by its result."""
    merges: list[int]
    seconds: float


class Planner:
    """`sizes` has the block size that each layer is pruned in now."""

    def __init__(
        self, body: Body, blocks: Mapping[int, Block], sizes: Mapping[int, int], prices: Prices, seen: Survey
    ) -> None:
        self._body, self._blocks, self._prices, self._survey = body, blocks, prices, seen
        self._units = Units(body, {key: size for key, size in sizes.items() if size > 1})
        self._matrices = {key: layer for key, layer in body.layers.items() if layer.is_full}
        self._saliency = {key: seen.layers[key].saliency(x.matrix) for key, x in self._matrices.items()}
        self._merged = {key: fit.seen.saliency(fit.matrix) for key, fit in seen.fits.items()}

    def plan(self, share: float) -> tuple[Plan, float]:
        """The plan for this share of the body's present time, and the share that it comes to."""
        present = self._plan_at(0)
        scale = sum(float(own.sum()) for own in self._saliency.values()) / present.seconds
        low, high, best = -_DECADES, 1.0, None
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            plan = self._plan_at(scale * 10**middle)
            if plan.seconds <= share * present.seconds:
                high, best = middle, plan
            else:
                low = middle
        best = best or plan
        return best, best.seconds / present.seconds

    def _plan_at(self, rate: float) -> Plan:
        alive = self._alive(rate)
        kept = {index: alive[units] for index, units in self._units.of.items()}
        formats, costs = {}, {}
        for key in (operator.outputs[0] for operator in self._body.operators):
            price = self._prices.operators[key]
            if layer := self._matrices.get(key):
                formats[key] = _format(self._saliency[key], kept[key], kept[layer.source], price, rate)
                costs[key] = np.array([formats[key].damage, formats[key].seconds])
            else:
                costs[key] = np.array([0, price.output_channel * kept[key].sum()])
        merges = []
        for key, saliency in self._merged.items():
            block = self._blocks[key]
            own = _format(saliency, kept[key], kept[block.source], self._prices.merged[key], rate)
            damage, seconds = sum(costs[index] for index in (key, *block.inner) if index in costs)  # type: ignore[misc]
            if own.damage + self._survey.fits[key].damage + rate * own.seconds < damage + rate * seconds:
                merges.append(key)
                formats = {index: x for index, x in formats.items() if index not in block.inner} | {key: own}
                costs = {index: x for index, x in costs.items() if index not in block.inner}
                costs[key] = np.array([own.damage, own.seconds])
        return Plan(kept, formats, merges, float(sum(cost[1] for cost in costs.values())))

    def _alive(self, rate: float) -> Floats:
        """Which units are worth keeping: those whose loss would cost more than their time and weights do."""
        of, worth = self._units.of, np.zeros(self._units.count)
        for key in (operator.outputs[0] for operator in self._body.operators):
            price = self._prices.operators[key]
            np.add.at(worth, of[key], -rate * price.output_channel)
            if layer := self._matrices.get(key):
                saliency = self._saliency[key].reshape(len(layer.weights), layer.taps, -1)
                if 1 in price.weight:  # Each weight is either paid for or pruned.
                    cost = np.minimum(_LASTING * saliency, np.float32(rate * price.weight[1]))
                else:
                    cost = np.full_like(saliency, rate * price.weight[DENSE])
                np.add.at(worth, of[key], -cost.sum(axis=(1, 2)))
                np.add.at(
                    worth, of[layer.source], (saliency - cost).sum(axis=(0, 1)) - rate * price.input_channel
                )
        worth[0] = np.inf
        alive = worth >= 0
        for key in self._matrices:  # Counts are kept to multiples of four, which suits every block size.
            best_first = of[key][np.argsort(-worth[of[key]], kind="stable")]
            count = max(int(alive[best_first].sum()), _LEAST_KEPT * len(best_first))
            for unit in best_first[~alive[best_first]]:
                if (now := alive[best_first].sum()) >= count and now % TERMS == 0:
                    break
                alive[unit] = True
        return alive


def _format(saliency: Floats, rows: Floats, channels: Floats, price: Price, rate: float) -> Format:
    """The cheapest way to store what is left of a matrix. Its damage includes that of the lost columns."""
    saliency, columns = saliency[rows], np.tile(channels, saliency.shape[1] // len(channels))
    lost, saliency = float(saliency[:, ~columns].sum()), _LASTING * saliency[:, columns]
    total = lost + float(saliency.sum(dtype=np.float64))
    fixed = price.output_channel * len(saliency) + price.input_channel * channels.sum()
    formats = []
    for block, each in price.weight.items():
        if block == DENSE:
            sums, count = saliency, saliency.size
        elif len(saliency) % block == 0:
            sums = saliency.reshape(-1, block, saliency.shape[1]).sum(axis=1)
            sums = sums[sums > rate * each * block]
            count = max(sums.size, math.ceil(len(saliency) / block)) * block
        else:
            continue
        damage = max(total - float(sums.sum(dtype=np.float64)), 0) if rate else 0
        formats.append(Format(block, count, float(fixed + each * count), damage))
    return min(formats, key=lambda own: (own.damage + rate * own.seconds, own.seconds))
