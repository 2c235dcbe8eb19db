"""Carries out a plan, and refits each matrix so that its remaining weights do the work of those that went.

Each layer by itself minimises the squared error of its outputs, over the inputs that the survey saw. The
search for its zeros is ADMM with a growing mask (Boža, 2024). Training then has far less to repair.
"""

from collections.abc import Mapping

import numpy as np

from tfsparse.optimizing.body import Body, Floats, set_layer
from tfsparse.optimizing.channels import Kept, remove_channels
from tfsparse.optimizing.merging import Block, merged
from tfsparse.optimizing.planning import Format, Plan
from tfsparse.optimizing.prices import DENSE, TERMS
from tfsparse.optimizing.survey import Spread, Survey

_MASKING_STEPS, _SETTLING_STEPS = 10, 10


def carry_out(
    plan: Plan, body: Body, blocks: Mapping[int, Block], seen: Survey, int8: bool
) -> tuple[Body, Kept]:
    """The new body, and which channels of the old one each of its tensors has."""
    fits, kept = {key: seen.fits[key] for key in plan.merges}, dict(plan.kept)
    body = merged(body, blocks, {key: (fit.matrix, fit.bias) for key, fit in fits.items()})
    kept |= {blocks[key].pad.outputs[0]: kept[blocks[key].source] for key in fits if blocks[key].pad}
    file = body.editable()
    for key, wanted in plan.formats.items():
        layer, own, rows = body.layers[key], fits[key].seen if key in fits else seen.layers[key], kept[key]
        before, columns = layer.matrix[rows], np.tile(kept[layer.source], layer.taps)
        matrix, inputs = before[:, columns], own.inputs.of(columns)
        if own.inputs.covariance is not None and not columns.all():  # Predict the lost inputs from the rest.
            matrix = matrix + inputs.regress(
                before[:, ~columns] @ own.inputs.covariance[~columns][:, columns]
            )
        if wanted.block != DENSE:
            matrix = _pruned(matrix, inputs, own.sensitivity[rows], wanted, TERMS if int8 else 1)
        bias = layer.bias[rows] + (before @ own.inputs.mean - matrix @ inputs.mean) / layer.phases
        set_layer(file, layer, matrix.reshape(len(matrix), *layer.weights.shape[1:-1], -1), bias)
    remove_channels(body, file, kept)
    return body.changed(file), kept


def _pruned(matrix: Floats, inputs: Spread, sensitivity: Floats, wanted: Format, terms: int) -> Floats:
    deviation = np.sqrt(inputs.variance)
    original = matrix * deviation
    if inputs.covariance is None:
        return np.asarray(matrix * _mask(original, sensitivity, wanted.weights, wanted.block, terms))
    correlation = inputs.covariance / np.outer(deviation, deviation)
    inverse = np.linalg.inv(correlation + np.eye(len(correlation), dtype=np.float32))
    anchor, weights, debt = original @ correlation @ inverse, original, np.zeros_like(original)
    present = max(int(np.count_nonzero(matrix)), wanted.weights)
    for step in range(1, _MASKING_STEPS + _SETTLING_STEPS + 1):
        if step <= _MASKING_STEPS:
            count = round(present * (wanted.weights / present) ** (step / _MASKING_STEPS))
            mask = _mask(
                weights + debt, sensitivity, count, wanted.block, terms if step == _MASKING_STEPS else 1
            )
        sparse = (weights + debt) * mask
        debt += weights - sparse
        weights = anchor + (sparse - debt) @ inverse
    return np.asarray((weights + debt) * mask / deviation)


def _mask(weights: Floats, sensitivity: Floats, count: int, block: int, terms: int) -> Floats:
    """Keeps about `count` weights, in the most salient blocks, and in each row a multiple of `terms`."""
    scores = (sensitivity[:, None] * np.square(weights)).reshape(-1, block, weights.shape[1]).sum(axis=1)
    dropped = max(scores.size - count // block, 0)
    mask = (
        scores >= np.partition(scores.ravel(), min(dropped, scores.size - 1))[min(dropped, scores.size - 1)]
    )
    if terms > 1:
        counts = mask.sum(axis=1, keepdims=True)
        counts = terms * np.maximum(np.round(counts / terms), counts > 0)
        mask = np.argsort(np.argsort(-scores, axis=1), axis=1) < counts
    return np.asarray(mask.repeat(block, axis=0))
