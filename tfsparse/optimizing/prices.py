"""What each layer costs in our engine, as a linear function of its weights and channels.

The figures are from copies of the body with random zeros: timed here or, for another core, predicted by its
cost table.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tfsparse._base.errors import TfsparseError
from tfsparse._base.files import litert_errors
from tfsparse._keras.quantizer import quantize_calibrated
from tfsparse._runtime.interpreter import Interpreter
from tfsparse._runtime.report import by_operator, profile_in_turns
from tfsparse._runtime.trial_runs import random_inputs, run_on
from tfsparse._tflite.flatbuffer import ModelFile, name_of
from tfsparse._tflite.sparse import BLOCK_SIZES
from tfsparse.optimizing.body import Body, by_index
from tfsparse.optimizing.merging import find_blocks, merged
from tfsparse.optimizing.models import resize

DENSE = 0
"""In place of a block size, for a layer that is not pruned."""
TERMS = 4
"""The int8 kernels take a row's weights in fours, so a row with a few less is no faster."""
_LOW, _HIGH = 0.1, 0.4
"""The shares of the weights that the copies keep."""
_TURNS = 16
_LEAST_SHARE = 0.3
"""However the timings fall, a sparse weight costs at least this share of a dense one."""


@dataclass(frozen=True)
class Price:
    """In seconds. An operator without a matrix has only the first."""

    output_channel: float
    input_channel: float
    weight: dict[int, float]
    """For each weight that is stored, by the block size."""


@dataclass(frozen=True)
class Prices:
    operators: dict[int, Price]
    """By the operator's result."""
    merged: dict[int, Price]
    """For the convolution that would replace the block with this result."""
    int8: bool

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Prices":
        def price(own: Any) -> Price:
            return Price(**own | {"weight": by_index(own["weight"])})

        plain, merged = (
            {key: price(x) for key, x in by_index(stored[own]).items()} for own in ("operators", "merged")
        )
        return cls(plain, merged, stored["int8"])


def target_options(target: str | None) -> dict[str, object]:
    """The delegate's options for the times here, or on `target`, which names a cost table.

    A target's kernels cannot run here, so the portable ones stand in. They have the same width as Arm's.
    """
    options: dict[str, object] = {"take": "all", "profile": True}
    return options | {"costs": target, "isa": "portable"} if target else options


def prices_of(body: Body, prunable: Collection[int], int8: bool, target: str | None) -> Prices:
    blocks = find_blocks(body)
    blank = {
        key: (
            np.ones((len(x.projection.bias), math.prod(x.window.size) * body.shapes[x.source][-1])),
            x.projection.bias,
        )
        for key, x in blocks.items()
    }
    plain = _probe(body, prunable, int8, target)
    return Prices(plain, _probe(merged(body, blocks, blank), blocks, int8, target) if blocks else {}, int8)


def _probe(body: Body, prunable: Collection[int], int8: bool, target: str | None) -> dict[int, Price]:
    file, random = _probe_file(body, int8), np.random.default_rng(0)
    graph = file.model.subgraphs[0]
    results = [_index_in(graph.tensors[operator.outputs[0]]) for operator in graph.operators]
    filters = {
        key: graph.tensors[x.inputs[1]]
        for key, x in zip(results, graph.operators, strict=True)
        if key in prunable
    }

    interpreters, counts = [], []
    for density, block in [(1, 1), (_LOW, 1), *((_HIGH, size) for size in BLOCK_SIZES)]:
        masks = {key: _mask(body.layers[key].matrix.shape, density, block, random) for key in filters}
        for key, tensor in filters.items():
            dtype = "i1" if tensor.type == schema.TensorType.INT8 else "f4"
            file.set_data(tensor, masks[key].astype(dtype).tobytes())
        counts.append({key: int(mask.sum()) for key, mask in masks.items()})
        with litert_errors():
            options = target_options(target)
            interpreters.append(Interpreter(model_content=file.serialize(), delegate_options=options))
            resize(interpreters[-1], body.input_shapes)
    dense, low, *highs = (dict(zip(results, own, strict=True)) for own in _seconds(interpreters, target))
    _, few, *manys = counts
    (high, *_), (many, *_) = highs, manys
    if not any(dense.get(key) for key in filters):
        raise TfsparseError("the delegate runs none of its layers: `tfsparse inspect` says why")
    prices = {}
    for key in (operator.outputs[0] for operator in body.operators):
        layer, outputs, whole = body.layers.get(key), (1, *body.shapes[key])[-1], dense.get(key, 0.0)
        if not (layer and layer.is_full):
            prices[key] = Price(whole / outputs, 0, {})
        elif key not in filters:
            prices[key] = Price(0, 0, {DENSE: whole / layer.weights.size})
        else:
            least = _LEAST_SHARE * whole / layer.weights.size
            slope = max((high[key] - low[key]) / max(many[key] - few[key], 1), least)
            fixed = float(np.clip(low[key] - slope * few[key], 0, whole / 2))
            weight = {DENSE: (whole - fixed) / layer.weights.size}
            for size, seconds, stored in zip(BLOCK_SIZES, highs, manys, strict=True):
                weight[size] = max((seconds[key] - fixed) / stored[key], least)
            unfolding = fixed / 2 if layer.taps > 1 else 0
            prices[key] = Price((fixed - unfolding) / outputs, unfolding / layer.weights.shape[-1], weight)
    return prices


@litert_errors()
def _seconds(interpreters: list[Interpreter], target: str | None) -> Any:
    """Each operator's time in each interpreter."""
    if target:
        return [by_operator(x.delegate.report(), "predicted_seconds").tolist() for x in interpreters]
    for interpreter in interpreters:
        run_on(interpreter, random_inputs(interpreter))
    return [seconds.tolist() for seconds in profile_in_turns(interpreters, _TURNS)]


def _probe_file(body: Body, int8: bool) -> ModelFile:
    """The body with each tensor's index as its name, which the quantizer keeps."""
    file, random = body.editable(), np.random.default_rng(0)
    tensors = file.model.subgraphs[0].tensors
    for layer in body.layers.values():  # The quantizer would store equal filters once.
        file.set_data(
            tensors[layer.operator.inputs[1]], random.random(layer.weights.shape, np.float32).tobytes()
        )
    for index, tensor in enumerate(tensors):
        tensor.name = b"%d" % index
        if index in body.shapes and index not in body.constants and tensor.type == schema.TensorType.FLOAT32:
            tensor.quantization = schema.QuantizationParametersT(min=[-8], max=[8]) if int8 else None
    return ModelFile(quantize_calibrated(file.serialize())) if int8 else file


def _index_in(tensor: Any) -> int:
    return int(name) if (name := name_of(tensor)).isdigit() else -1


def _mask(shape: tuple[int, ...], density: float, block: int, random: np.random.Generator) -> Any:
    """It uses every row and every column, since the engine would drop a channel that is not read."""
    groups, columns = math.ceil(shape[0] / block), shape[1]
    count = min(columns, TERMS * math.ceil(max(density * columns, columns / groups) / TERMS))
    mask = (np.arange(columns) - count * np.arange(groups)[:, None]) % columns < count
    return mask[:, random.permutation(columns)].repeat(block, axis=0)[: shape[0]]
