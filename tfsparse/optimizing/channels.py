"""Finds which channels can be removed from a body, and removes them.

A channel lives in several tensors: a convolution writes it, and it passes through depthwise layers, pools and
concatenations until other convolutions read it. A residual sum ties it to a channel of another branch. All
that can only go together is one *unit*. A unit is pinned if any operator that we cannot resize touches it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import BuiltinOperator as Op
from numpy.typing import NDArray

from tfsparse._tflite.flatbuffer import ModelFile
from tfsparse.optimizing import operators
from tfsparse.optimizing.body import Body, set_channels, set_constant, set_layer

Kept = Mapping[int, NDArray[np.bool_]]
"""For each activation, which of its channels stay."""


class Units:
    """`blocks` has the block size of layers that are pruned in blocks. The rows of a block form one unit."""

    def __init__(self, body: Body, blocks: Mapping[int, int]) -> None:
        self._parents = [0]  # A union-find forest over all channels. The first stands for being pinned.
        computed = [index for index in body.shapes if index not in body.constants]
        self._own = {index: self._new((1, *body.shapes[index])[-1]) for index in computed}
        pinned = [*body.graph.inputs, *body.graph.outputs]
        for operator in body.graph.operators:
            touched = [index for index in (*operator.inputs, *operator.outputs) if index in self._own]
            if operator.outputs[0] not in self._own or not self._follow(body, operator):
                pinned += touched
        for index in filter(self._own.__contains__, pinned):
            self._tie(self._own[index], [0] * len(self._own[index]))
        for index, size in blocks.items():
            if own := self._own.get(index):
                self._tie(own, [own[i - i % size] for i in range(len(own))])
        roots, numbers = np.unique([self._root(i) for i in range(len(self._parents))], return_inverse=True)
        self.count = len(roots)
        self.of = {index: numbers[own] for index, own in self._own.items()}
        """The unit of each channel of each activation. Unit 0 is all that is pinned."""

    def _follow(self, body: Body, operator: Any) -> bool:
        """Ties an operator's output channels to its input channels. Returns whether it can be resized."""
        opcode, result, sources = body.opcode(operator), operator.outputs[0], body.activations(operator)
        own, shape, rank = self._own[result], body.shapes[result], len(body.shapes[sources[0]])
        if (layer := body.layers.get(result)) and layer.is_full:
            if opcode == Op.TRANSPOSE_CONV:  # Its output's shape is an operand, and is often computed.
                self._tie(own, [0] * len(own))
            return True
        if opcode == Op.CONCATENATION and len(sources) == len(operator.inputs):
            if operator.builtinOptions.axis % rank == rank - 1:
                self._tie(own, [channel for index in sources for channel in self._own[index]])
                return True
        elif opcode in operators.POINTWISE:
            if any(
                i in body.constants and not body.file.data(body.graph.tensors[i]) for i in operator.inputs
            ):
                return False  # A constant that other operators compute cannot be narrowed.
            sources = [index for index in sources if len(self._own[index]) == len(own)]  # Or it is broadcast.
        elif opcode in operators.REDUCTIONS:
            if rank - 1 in body.constants[operator.inputs[1]] % rank:
                return False
        elif opcode == Op.RESHAPE:
            if len(operator.inputs) < 2 or not body.file.data(body.graph.tensors[operator.inputs[1]]):
                return False
        elif opcode not in (Op.DEPTHWISE_CONV_2D, *operators.PLANEWISE, *operators.PADS, *operators.RESHAPES):
            return False
        if not shape or not sources or any(len(self._own[index]) != len(own) for index in sources):
            return False
        for index in sources:
            self._tie(own, self._own[index])
        return True

    def _new(self, count: int) -> list[int]:
        channels = list(range(len(self._parents), len(self._parents) + count))
        self._parents += channels
        return channels

    def _tie(self, these: list[int], those: list[int]) -> None:
        for pair in zip(these, those, strict=True):
            lower, higher = sorted(map(self._root, pair))
            self._parents[higher] = lower

    def _root(self, channel: int) -> int:
        while (parent := self._parents[channel]) != channel:
            self._parents[channel] = self._parents[parent]
            channel = parent
        return channel


def remove_channels(body: Body, file: ModelFile, kept: Kept) -> None:
    """Narrows the activations in `file`, and every constant but the filters that are full matrices."""
    graph = file.model.subgraphs[0]
    for operator in graph.operators:
        result = operator.outputs[0]
        if result not in kept or (own := kept[result]).all():
            continue
        set_channels(graph.tensors[result], int(own.sum()))
        opcode, constants = file.opcode(operator), [i for i in operator.inputs if i in body.constants]
        if opcode == Op.DEPTHWISE_CONV_2D:
            layer = body.layers[result]
            set_layer(file, layer, layer.weights[..., own], layer.bias[own])
        elif opcode == Op.RESHAPE:
            shape = body.constants[constants[0]].copy()
            shape[-1] = min(shape[-1], own.sum())  # A -1 stays.
            set_constant(file, constants[0], shape)
            operator.builtinOptions, operator.builtinOptionsType = None, 0
        elif opcode in operators.POINTWISE:
            for index in constants:
                if body.shapes[index][-1:] == own.shape:
                    set_constant(file, index, body.constants[index][..., own])
