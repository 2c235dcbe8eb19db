"""Finds the inverted residual blocks of a body, and replaces some with a single convolution.

Without its activation functions, a block of a 1x1 expansion, a depthwise layer and a 1x1 projection is one
linear convolution (DepthShrinker; Fu et al., 2022). That has no wide tensor in the middle, whose cost pruning
cannot lower. Here its first weights are not folded from the three, but fitted to what the block computes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.schema_py_generated import BuiltinOperator as Op

from tfsparse.optimizing import operators
from tfsparse.optimizing.body import Body, Floats, Layer, Window, set_channels, set_layer


@dataclass(frozen=True)
class Block:
    source: int
    depthwise: Layer
    projection: Layer
    pad: Any
    """The PAD operator before the depthwise layer, or None."""
    inner: frozenset[int]
    """The tensors that only the block reads."""
    window: Window
    """Where the merged convolution reads `source`."""


def find_blocks(body: Body) -> dict[int, Block]:
    """By the result of the projection."""
    layers = list(body.layers.values())
    found = (_block_from(body, x) for x in layers if _is_pointwise(x) and len(x.matrix) > x.matrix.shape[1])
    return {block.projection.result: block for block in found if block}


def merged(body: Body, blocks: Mapping[int, Block], weights: Mapping[int, tuple[Floats, Floats]]) -> Body:
    """`weights` has the matrix and the bias for each block that is to be merged."""
    if not weights:
        return body
    file = body.editable()
    graph = file.model.subgraphs[0]
    by_result = {operator.outputs[0]: operator for operator in graph.operators}
    for result, (matrix, bias) in weights.items():
        block, operator = blocks[result], by_result[result]
        source, inner, channels = block.source, block.inner, body.shapes[block.source][-1]
        if block.pad:
            (padded,) = block.pad.outputs
            by_result[padded].inputs[0], source, inner = source, padded, inner - {padded}
            set_channels(graph.tensors[padded], channels)
            graph.tensors[padded].quantization = graph.tensors[block.source].quantization
        graph.operators = [x for x in graph.operators if x.outputs[0] not in inner]
        own = block.depthwise.operator.builtinOptions
        operator.inputs[0] = source
        operator.builtinOptions = schema.Conv2DOptionsT(
            padding=own.padding,
            strideW=own.strideW,
            strideH=own.strideH,
            fusedActivationFunction=operator.builtinOptions.fusedActivationFunction,
            dilationWFactor=own.dilationWFactor,
            dilationHFactor=own.dilationHFactor,
        )
        set_layer(file, block.projection, matrix.reshape(len(matrix), *block.window.size, channels), bias)
    return body.changed(file)


def _is_pointwise(layer: Layer) -> bool:
    return layer.opcode == Op.CONV_2D and layer.is_full and layer.window == Window()


def _block_from(body: Body, expansion: Layer) -> Block | None:
    """Follows the expansion's output up to a 1x1 convolution that narrows it, and is all that reads it."""
    inner, depthwise, pad = {expansion.result}, None, None
    for position, operator in enumerate(body.operators):
        sources, opcode, result = body.activations(operator), body.opcode(operator), operator.outputs[0]
        if not inner.intersection(sources):
            continue
        layer = body.layers.get(result)
        if not inner.issuperset(sources):
            return None
        if layer and depthwise and body.shapes[layer.source] == body.shapes[depthwise.result]:
            later = {index for x in body.operators[position + 1 :] for index in x.inputs}
            is_closed = inner.isdisjoint({*later, *body.graph.outputs})
            if not (is_closed and _is_pointwise(layer) and len(layer.matrix) < layer.matrix.shape[1]):
                return None
            window = depthwise.window
            if pad:
                sides = body.constants[pad.inputs[1]]
                if sides[[0, 3]].any() or depthwise.source != pad.outputs[0]:
                    return None
                (top, bottom), (left, right) = (sides[1:3] + window.padding).tolist()
                window = replace(window, padding=((top, bottom), (left, right)))
            return Block(expansion.source, depthwise, layer, pad, frozenset(inner), window)
        if opcode == Op.DEPTHWISE_CONV_2D and not depthwise:
            depthwise = layer
        elif opcode == Op.PAD and not (pad or depthwise):
            pad = operator
        elif opcode not in operators.POINTWISE and not (depthwise and _is_of_excitation(body, result)):
            return None
        inner.update(operator.outputs)
    return None


def _is_of_excitation(body: Body, result: int) -> bool:
    """Squeeze-excite works on a single pixel, and goes with the block."""
    return set(body.shapes[result][:-1]) <= {1}
