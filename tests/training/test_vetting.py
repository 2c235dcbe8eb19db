import json

import keras
import numpy as np
import pytest

import tfsparse
from keras_models import cli, run_stock
from tfsparse import TfsparseError
from tfsparse.datasets import from_arrays
from tfsparse.training.recipe_files import load_recipe
from tfsparse.training.vetting import vetted

GREYS = {"dark": 40, "middle": 128, "pale": 215}


def grey_images(counts):
    classes = np.repeat(range(3), counts)
    noise = np.random.default_rng(0).integers(-20, 20, (len(classes), 8, 8, 3))
    images = np.array(list(GREYS.values()))[classes, None, None, None] + noise
    return from_arrays((images.astype(np.uint8), classes), labels=list(GREYS))


@pytest.fixture(scope="module")
def greys():
    return grey_images([30, 30, 30])


def nearest_grey(low, high, order=(0, 1, 2)):
    """A classifier that is right only on inputs from `low` to `high`."""
    pointwise = [keras.layers.Conv2D(8, 1) for _ in range(2)]
    layers = [keras.layers.Rescaling(1 / (high - low), -low / (high - low)), *pointwise, keras.layers.ReLU()]
    layers += [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3)]
    model = keras.Sequential([keras.Input((8, 8, 3)), *layers])
    centres = np.array(list(GREYS.values()))[list(order)] / 255
    means = [np.full((1, 1, 3, 8), 1 / 3), np.zeros(8), np.eye(8)[None, None], np.zeros(8)]
    model.set_weights([*means, np.tile(100 * centres / 8, (8, 1)), -50 * centres**2])
    return model


@pytest.mark.parametrize("counts", [[30, 30, 30], [280, 2, 2]])
@pytest.mark.parametrize("limits", [[-1, 1], [0, 1], [0, 255]])
def test_the_input_range_is_found(counts, limits):
    recipe = vetted(load_recipe("finetune"), nearest_grey(*limits), grey_images(counts))
    assert (recipe.model.input_range, recipe.pruning.distill) == (limits, 0.8)


def test_the_file_carries_the_range_that_was_found(greys, tmp_path):
    result = tfsparse.train(nearest_grey(0, 255), greys, tmp_path, epochs=1, sparsity=0.5)
    assert (result.input_range, [stage.accuracy for stage in result.stages]) == ((0, 255), [1, 1])
    image = np.full((8, 8, 3), GREYS["middle"], np.uint8)
    assert run_stock(result.model, image[None].astype("f"))[0].argmax() == 1
    keras.utils.save_img(tmp_path / "grey.png", image, scale=False)
    answer = json.loads(cli("run", result.model, tmp_path / "grey.png", "--json").stdout)
    assert answer[0]["classes"][0]["label"] == "middle"


def test_a_given_range_stands_and_a_useless_teacher_goes(greys):
    recipe = load_recipe("shrink", {"model": {"input_range": [-1.0, 1.0]}})
    with pytest.warns(UserWarning, match="no better than guessing"):
        recipe = vetted(recipe, nearest_grey(0, 255), greys)
    assert (recipe.model.input_range, recipe.shrink.distill, recipe.pruning.distill) == ([-1, 1], 0, 0)


@pytest.mark.parametrize(
    ("order", "cause"),
    [((0, 2, 1), "'middle' is its class 2, but the data's 1"), ((1, 2, 0), "'dark' is its class 2")],
)
def test_another_order_of_classes_is_named(greys, tmp_path, order, cause):
    with pytest.raises(TfsparseError, match=cause):
        tfsparse.train(nearest_grey(0, 255, order), greys, tmp_path / "run")
    assert not (tmp_path / "run").exists()
