import json
import shutil

import keras
import numpy as np
import pytest

import tfsparse
from keras_models import cli, run_stock
from optimizing import networks
from optimizing.conftest import exported
from tfsparse import TfsparseError

PIXELS, CLASSES = networks.pictures(120, seed=1)
IMAGES = (PIXELS / 127.5 - 1).astype("f")


@pytest.fixture(scope="module")
def biased(tmp_path_factory):
    """It ends in logits, has its classes in another order, and calls some of the rest red."""
    model = networks.classifier()
    kernel, bias = model.layers[-1].get_weights()
    head = keras.layers.Dense(3)
    model = keras.Model(model.input, head(model.layers[-1].input))
    head.set_weights([kernel[:, ::-1], bias[::-1] + np.array([5.5, 0, 0])])
    path = tmp_path_factory.mktemp("biased") / "biased.tflite"
    return exported(model, path, labels=list(networks.COLOURS)[::-1], input_range=(-1, 1))


def test_the_command_agrees_with_stock_and_needs_no_tensorflow(classifier_file, biased, class_folders):
    result = cli("evaluate", classifier_file, biased, "--data", class_folders, "--json")
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    first, second = found["models"]
    answers = [run_stock(classifier_file, IMAGES)[0].argmax(1), 2 - run_stock(biased, IMAGES)[0].argmax(1)]
    right = answers[1] == CLASSES
    assert 0.4 < right.mean() < 0.98
    assert (found["measure"], found["labels"], found["counts"]) == (
        "accuracy",
        list(networks.COLOURS),
        [40] * 3,
    )
    assert first["score"] == pytest.approx(100 * np.mean(answers[0] == CLASSES))
    assert second["score"] == pytest.approx(100 * right.mean())
    assert second["score_error"] == pytest.approx(100 * right.std() / 120**0.5, rel=0.2)
    assert second["recalls"] == pytest.approx([right[number::3].mean() for number in range(3)])
    assert second["agreement"] == pytest.approx(np.mean(answers[0] == answers[1]))
    assert second["size_bytes"] == biased.stat().st_size
    assert min(second["ms"], second["litert_ms"]) > 0


def test_the_table(classifier_file, class_folders):
    lines = cli("evaluate", classifier_file, "--data", class_folders).stdout.splitlines()
    assert lines[0].split()[:2] == ["Model", "Accuracy"]
    assert lines[4].split() == ["blue", "40", "100.0%"]


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr("tfsparse.optimizing.models._SECONDS", 0)


@pytest.mark.parametrize(
    "data",
    [
        (IMAGES, CLASSES),
        (PIXELS, np.eye(3)[CLASSES]),
        list(zip(IMAGES, CLASSES, strict=True)),
        lambda: ((IMAGES[i : i + 50], CLASSES[i : i + 50]) for i in (0, 50, 100)),
    ],
    ids=["arrays", "pixels and one-hot", "examples", "batches"],
)
def test_each_form_of_data_gives_the_same(data, classifier_file, quick):
    result = tfsparse.evaluate(classifier_file, data)
    assert (result.measure, result.examples, result.models[0].score) == ("accuracy", 120, 100)


def test_folders_that_are_not_the_models_classes_are_no_labels(
    classifier_file, class_folders, tmp_path, quick
):
    shutil.copytree(class_folders, tmp_path / "data")
    (tmp_path / "data" / "red").rename(tmp_path / "data" / "monday")
    said = []
    result = tfsparse.evaluate(classifier_file, tmp_path / "data", announce=said.append)
    assert result.measure == "estimated accuracy"
    assert "'monday' is none of the model's labels" in said[0]


@pytest.mark.parametrize(
    ("outputs", "activation"), [(32, None), (5, "sigmoid")], ids=["embedding", "multi-label"]
)
def test_class_folders_do_not_make_a_classifier(outputs, activation, class_folders, quick):
    model = networks.classifier()
    model = keras.Model(model.input, keras.layers.Dense(outputs, activation)(model.layers[-1].input))
    result = tfsparse.evaluate(model, class_folders, input_range=(-1, 1))
    assert result.measure == "explained variance of the outputs"


def test_a_validation_folder_needs_no_classes(classifier_file, class_folders, tmp_path, quick):
    shutil.copytree(class_folders / "blue", tmp_path / "train")
    shutil.copytree(class_folders / "red", tmp_path / "validation")
    result = tfsparse.evaluate(classifier_file, tmp_path)
    assert (result.measure, result.examples) == ("estimated accuracy", 40)


def test_the_validation_folder_is_used(classifier_file, class_folders, tmp_path, quick):
    shutil.copytree(class_folders, tmp_path / "train")
    shutil.copytree(class_folders / "red", tmp_path / "validation" / "red")
    result = tfsparse.evaluate(classifier_file, tmp_path)
    assert (result.counts, result.models[0].recalls) == ((0, 0, 40), (None, None, 1))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((IMAGES, CLASSES[:5]), "differ in number"),
        ((IMAGES, CLASSES + 1), "from 0 to 2"),
        (IMAGES[:, :8], r"but its input is \[-1, 24, 24, 3\]"),
        (IMAGES * np.nan, "finite"),
        ([], "no examples"),
        (7, "must be a folder"),
        ("nowhere", "nowhere: no such folder"),
    ],
)
def test_bad_data_is_named(data, message, classifier_file):
    with pytest.raises(TfsparseError, match=message):
        tfsparse.evaluate(classifier_file, data)
