"""The original's body as a teacher: which of its tensors a student must match, and their values."""

import math
import threading

import numpy as np
from ai_edge_litert.schema_py_generated import BuiltinOperator as Op

from tfsparse._base.prunable import is_global_pool
from tfsparse._tflite.flatbuffer import ModelFile
from tfsparse.optimizing.body import Body
from tfsparse.optimizing.models import Arrays, Engine
from tfsparse.optimizing.operators import REDUCTIONS

_MOST_LAYERS = 8


class Teacher:
    """`original` is the body as the user's file has it, and `classes` counts the model's classes, if any."""

    def __init__(self, body: Body, original: ModelFile, classes: int | None) -> None:
        self.body = body
        self.matched = _features(body) | dict.fromkeys(body.outputs, 1 / len(body.outputs))
        """The tensors that a student must match, each with the weight of its relative squared error."""
        first, *others = body.outputs
        has_logits = classes and not others and body.shapes[first][-1] in (classes, 1 if classes == 2 else 0)
        self.logits = first if has_logits else None
        """The tensor that has the logits of the classes along its last axis, if there is one."""
        original.model.subgraphs[0].outputs = list(self.matched)
        self._content, self._threads = original.serialize(), threading.local()

    def matched_in(self, student: Body) -> dict[int, float]:
        """Without the tensors that went with a merged block."""
        return {index: weight for index, weight in self.matched.items() if index in student.shapes}

    def answers(self, batch: Arrays) -> Arrays:
        """The matched tensors for a batch. They come from LiteRT, which takes half of TensorFlow's time."""
        if not hasattr(self._threads, "engine"):
            self._threads.engine = Engine(self._content, stock=True)
        each = map(self._threads.engine, zip(*batch, strict=True))
        return [np.stack(own) for own in zip(*each, strict=True)]


def _features(body: Body) -> dict[int, float]:
    """Features say far more about an example than a few outputs do. These are the residual sums or, failing
    those, some of the layers, and the last global pool. Each of the two weighs as much as the outputs do."""
    images = [x for x in body.operators if math.prod(body.shapes[x.outputs[0]][1:-1]) > 1]
    sums = [x.outputs[0] for x in images if body.opcode(x) == Op.ADD and len(body.activations(x)) == 2]
    layers = [x.outputs[0] for x in images if x.outputs[0] in body.layers]
    chosen = sums or layers[:: -max(1, len(layers) // _MOST_LAYERS)]
    features = {index: 1 / len(chosen) for index in chosen}
    for operator in reversed(body.operators):
        source, result = body.activations(operator)[0], operator.outputs[0]
        if result in layers:
            break
        is_pool = body.opcode(operator) in (Op.AVERAGE_POOL_2D, *REDUCTIONS)
        if is_pool and is_global_pool(len(body.shapes[source]), body.shapes[result]):
            return features | {result: 1.0}
    return features
