import keras
import numpy as np
import pytest
from keras import layers

import tfsparse
from shrinking.networks import assert_same_function, images, live
from tfsparse import TfsparseError
from tfsparse.shrinking import expand


@pytest.fixture(scope="module")
def model():
    steps = [
        keras.Input((None, None, 3)),
        layers.Conv2D(4, 3, 2, "same", use_bias=False, name="stem"),
        layers.BatchNormalization(name="norm"),
        layers.ReLU(name="relu"),
        layers.Conv2D(16, 3, padding="same", dilation_rate=2, activation="relu", name="wide"),
        layers.Conv2D(2, (1, 5), padding="same", activation="tanh", kernel_regularizer="l2", name="narrow"),
        layers.Conv2D(3, 1, name="last"),
    ]
    return live(keras.Sequential(steps))


def inner_channels(model):
    return {x.name.split("_")[0]: x.filters for x in model.layers if x.name.endswith("_linear_expand")}


def test_the_expanded_model_starts_as_the_same_function(model):
    expanded = expand(model)
    assert inner_channels(expanded) == {"stem": 9 * 3, "wide": 9 * 4, "narrow": 6 * 16}
    assert_same_function(expanded, model, images(model, (9, 8)))


@pytest.mark.parametrize("keep_function", [True, False])
def test_after_training_merging_gives_the_original_architecture(model, keep_function):
    expanded, x = expand(model, ["*"], keep_function=keep_function), images(model, (9, 8))
    assert keep_function or inner_channels(expanded) == {"stem": 18, "wide": 24, "narrow": 96, "last": 12}
    before = expanded.get_weights()
    expanded.compile("adam", "mse", run_eagerly=True)
    expanded.train_on_batch(x, np.ones((3, 5, 4, 3)))
    assert all(np.any(old != new) for old, new in zip(before, expanded.get_weights(), strict=True))

    merged = tfsparse.merge(expanded, keep_norms=True)
    assert [layer.get_config() for layer in merged.layers[1:]] == [x.get_config() for x in model.layers]
    assert_same_function(merged, expanded, x)


@pytest.mark.parametrize("options", [{"layers": ["stem", "norm"]}, {"layers": []}, {"expansion": 0}], ids=str)
def test_bad_options(model, options):
    with pytest.raises(TfsparseError):
        expand(model, **options)
