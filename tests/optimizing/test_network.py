"""A file's operators in TensorFlow, against stock LiteRT."""

from itertools import groupby

import numpy as np
import pytest
import tensorflow as tf

from delegate import corpus
from delegate.operators import OPERATORS
from tfsparse import TfsparseError
from tfsparse._tflite import rewrite
from tfsparse._tflite.flatbuffer import ModelFile
from tfsparse.inspection.graph import computing_operators
from tfsparse.optimizing.body import Body
from tfsparse.optimizing.cutting import made_trainable
from tfsparse.optimizing.models import Engine
from tfsparse.optimizing.network import TRAINABLE, check_against_stock, forward
from tfsparse.optimizing.operators import FUNCTIONS


def some_of_each_kind():
    """Up to six of each family of graphs in the delegate's corpus."""
    for _, names in groupby(OPERATORS, lambda name: name.split("-")[0]):
        names = list(names)
        yield from np.random.default_rng(0).permutation(names)[:6].tolist()


def opened(name):
    content = corpus.serialise(OPERATORS[name])
    file = ModelFile(content)
    rewrite.to_dense(file)
    rewrite.to_float32(file)
    return content, file


def is_trainable(file):
    tensors = file.model.subgraphs[0].tensors
    return all(
        file.opcode(x) in TRAINABLE
        and (file.opcode(x) not in rewrite.FILTER_OPS or file.data(tensors[x.inputs[1]]))
        for x in computing_operators(file).values()
    )


def body_and_batch(file):
    graph = file.model.subgraphs[0]
    shapes = [tuple(graph.tensors[index].shape) for index in graph.inputs]
    batch = [np.random.default_rng(0).uniform(-1, 1, (3, *shape)).astype("f") for shape in shapes]
    return Body(made_trainable(file).serialize(), shapes), batch


@pytest.mark.parametrize("name", list(some_of_each_kind()))
def test_each_example_of_a_batch_gets_stocks_result(name):
    content, file = opened(name)
    if not is_trainable(file):
        pytest.skip("it has an operator that only a tail may have")
    body, batch = body_and_batch(file)
    inputs = list(map(tf.constant, batch))
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        tensors, _ = forward(body, inputs)
        total = sum(tf.reduce_sum(tensors[index] ** 2) for index in body.outputs)
    stock = Engine(content, stock=True)
    for number, example in enumerate(zip(*batch, strict=True)):
        expected = dict(zip(body.graph.outputs, stock(example), strict=True))
        for index in body.outputs:
            scale = np.abs(expected[index]).max()
            np.testing.assert_allclose(tensors[index][number], expected[index], atol=1e-4 * scale, rtol=0)
    gradients = [tf.convert_to_tensor(x) for x in tape.gradient(total, inputs) if x is not None]
    assert gradients
    assert all(np.isfinite(x).all() for x in gradients)


def test_the_check_notices_an_operator_that_computes_something_else(monkeypatch):
    _, file = opened("prelu_by_select-GREATERxSELECT")
    body, batch = body_and_batch(file)
    check_against_stock(body, list(zip(*batch, strict=True)))
    monkeypatch.setitem(FUNCTIONS, rewrite.Op.MUL, FUNCTIONS[rewrite.Op.ADD])
    with pytest.raises(TfsparseError, match="away from stock LiteRT's"):
        check_against_stock(body, list(zip(*batch, strict=True)))
