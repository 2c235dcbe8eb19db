import keras
import pytest
import tensorflow as tf

import tfsparse
from keras_models import X, convnet, thin_out, zeros
from tfsparse.architectures import mobilenet_v1


@pytest.fixture(scope="module")
def model():
    """Sparse enough to be delegated, open in size, and with an operator that the delegate lacks."""
    body = mobilenet_v1((None, None, 3), 4, blocks=[(128, 2), (256, 1), (256, 1)])
    for block, block_size in enumerate((1, 2, 4)):
        thin_out(body, 0.95, block_size, [f"block{block}_pointwise"])
    x = keras.layers.Activation("tanh")(body.output)
    return keras.Model(body.input, keras.layers.Reshape((2, 2))(x))


@pytest.mark.parametrize("options", [{"fp16": True}, {"sparse": False}])
def test_layers(model, options, tmp_path):
    layers = tfsparse.inspect(tfsparse.export(model, tmp_path / "a.tflite", **options).path, runs=2)
    head = ["MEAN", "FULLY_CONNECTED", "SOFTMAX", "TANH", "RESHAPE"]
    assert [layer.op for layer in layers] == ["CONV_2D", *["DEPTHWISE_CONV_2D", "CONV_2D"] * 3, *head]
    assert (layers[0].block_size, layers[0].shape) == (None, (1, None, None, 32))
    for block, layer in enumerate(layers[2:7:2]):
        assert layer.sparsity == pytest.approx(zeros(model.get_layer(f"block{block}_pointwise")), abs=1e-3)
        assert (layer.block_size, layer.delegated, layer.reason) == (2**block, True, "")
        assert "spmm" in layer.kernel
        assert layer.ms > 0
    tanh = layers[-2]
    assert (tanh.delegated, tanh.kernel, tanh.ms, tanh.sparsity) == (False, "", None, None)
    assert "no kernel" in tanh.reason


def test_int8_model_says_why_it_is_not_delegated(tmp_path):
    converter = tf.lite.TFLiteConverter.from_keras_model(thin_out(convnet()))
    converter.optimizations = [tf.lite.Optimize.DEFAULT, tf.lite.Optimize.EXPERIMENTAL_SPARSITY]
    converter.representative_dataset = lambda: [[X]]
    (tmp_path / "a.tflite").write_bytes(converter.convert())
    _, *pruned = [layer for layer in tfsparse.inspect(tmp_path / "a.tflite") if layer.op == "CONV_2D"]
    assert [(layer.delegated, "int8" in layer.reason, layer.sparsity > 0.85) for layer in pruned] == [
        (False, True, True)
    ] * 2
