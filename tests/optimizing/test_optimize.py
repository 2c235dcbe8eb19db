"""Whole runs, of seconds. A modelled target stands in for the clock, so that no test depends on a timing."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfsparse
from keras_models import run_stock
from optimizing import networks
from optimizing.conftest import exported
from optimizing.test_surgery import interface
from tfsparse import TfsparseError

QUICK = {"minutes": 0.01, "target": "neondot", "announce": lambda line: None}
PIXELS, CLASSES = networks.pictures(120, seed=2)
IMAGES = (PIXELS / 127.5 - 1).astype("f")
FRESH, FRESH_CLASSES = (networks.pictures(90, seed=3)[0] / 127.5 - 1).astype("f"), np.arange(90) % 3


def accuracy(path):
    return np.mean(run_stock(path, FRESH)[0].argmax(1) == FRESH_CLASSES)


def test_a_classifier_without_labels(classifier_file, tmp_path):
    result = tfsparse.optimize(classifier_file, IMAGES, tmp_path, max_loss=5, **QUICK)
    assert (result.measure, result.chosen.name) == ("estimated accuracy", "round-1")
    assert result.chosen.ms < 0.8 * result.dense_int8.ms
    assert interface(result.model.read_bytes()) == interface(classifier_file.read_bytes())
    assert accuracy(result.model) >= accuracy(classifier_file) - 0.05
    assert all(own.model.exists() for own in result.candidates)
    assert all(word in result.page.read_text() for word in (">original<", ">dense int8<", ">chosen<"))

    assert tfsparse.optimize(classifier_file, IMAGES, tmp_path, max_loss=5, **QUICK) == result
    with pytest.raises(TfsparseError, match=r"another run \(optimize.max_loss"):
        tfsparse.optimize(classifier_file, IMAGES, tmp_path, max_loss=6, **QUICK)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "too few to tell"),
        ({"max_loss": 5, "data": networks.pictures(300)[0][::3]}, "the same class everywhere"),
        ({"max_loss": 0}, "max_loss must be a positive number"),
        ({"target": "pi5"}, "one of .*neondot"),
        ({"task": "segment"}, "does not segment"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(options, message, classifier_file, tmp_path):
    with pytest.raises(TfsparseError, match=message):
        tfsparse.optimize(classifier_file, out=tmp_path / "out", **QUICK | {"data": PIXELS} | options)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_keras_model_with_a_labelled_dataset_for_a_time(tmp_path):
    data = tf.data.Dataset.from_tensor_slices((IMAGES, CLASSES)).batch(32)
    result = tfsparse.optimize(networks.classifier(), data, tmp_path, max_ms=0.13, **QUICK)
    assert result.measure == "accuracy"
    assert result.chosen.ms <= 0.13 < result.dense_int8.ms
    assert accuracy(result.model) > 0.8


@pytest.mark.slow
def test_a_segmenter(tmp_path):
    original = exported(networks.unet(), tmp_path / "unet.tflite")
    result = tfsparse.optimize(original, IMAGES, tmp_path / "out", max_loss=5, **QUICK)
    assert (result.measure, result.chosen.name) == ("estimated IoU", "round-1")
    before, after = (run_stock(path, FRESH)[0] > 0.5 for path in (original, result.model))
    assert np.sum(before & after) / np.sum(before | after) > 0.93


@pytest.mark.slow
def test_a_detector_for_which_nothing_fits(tmp_path):
    original = exported(networks.detector(), tmp_path / "detector.tflite")
    result = tfsparse.optimize(original, IMAGES, tmp_path / "out", max_loss=1e-5, **QUICK)
    assert result.measure == "explained variance of the outputs"
    assert result.model is None
    assert not (tmp_path / "out" / "model.tflite").exists()
    assert "Nothing faster fits" in result.verdict


@pytest.mark.slow
def test_audio_of_any_length_with_two_inputs_and_a_metric(tmp_path):
    random, original = np.random.default_rng(0), exported(networks.audio(), tmp_path / "audio.tflite")
    data = {"signal": random.normal(size=(80, 200, 2)), "gain": random.uniform(0.5, 1, (80, 1))}

    def metric(got, want):
        return -100 * np.abs(got - want).mean() / np.abs(want).mean()

    result = tfsparse.optimize(original, data, tmp_path / "out", max_loss=50, metric=metric, **QUICK)
    assert result.chosen.name == "round-1"
    longer = random.normal(size=(3, 333, 2)).astype("f"), np.ones((3, 1), "f")
    assert metric(run_stock(result.model, *longer)[0], run_stock(original, *longer)[0]) > -50


SCRIPT = """
import os, signal, sys, tensorflow as tf, tfsparse
def progress(stage, done, note):
    if note.startswith("step 5 of") and os.environ.get("KILL"):
        os.kill(os.getpid(), signal.SIGKILL)
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
result = tfsparse.optimize(
    *sys.argv[1:], max_loss=5, minutes=0.01, target="neondot", checkpoint_seconds=0, progress=progress,
    strategy=tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]),
)
print(result.chosen.name)
"""


@pytest.mark.slow
def test_a_distributed_run_resumes_after_a_kill(classifier_file, class_folders, tmp_path):
    command = [sys.executable, "-c", SCRIPT, classifier_file, class_folders, tmp_path / "out"]
    assert subprocess.run(command, env=os.environ | {"KILL": "1"}, check=False).returncode == -9
    assert not (tmp_path / "out" / "model.tflite").exists()
    second = subprocess.run(command, capture_output=True, text=True, check=False)
    assert second.stdout == "round-1\n", second.stderr
    assert "Resuming round-1 from step 5 of 10" in second.stderr
    assert accuracy(tmp_path / "out" / "model.tflite") > 0.95


@pytest.mark.slow
def test_the_command_on_a_quantized_file_and_an_untidy_folder(classifier_file, class_folders, tmp_path):
    original = exported(classifier_file, tmp_path / "int8.tflite", int8=True, samples=class_folders)
    data = shutil.copytree(class_folders, tmp_path / "my photos")
    (data / "red" / "notes.txt").write_text("not an image")
    (data / "red" / "broken.jpg").write_text("not an image")
    Image.fromarray(PIXELS[2]).convert("RGBA").resize((50, 31)).save(data / "red" / "Wide.PNG")
    command = [
        sys.executable,
        "-m",
        "tfsparse",
        "optimize",
        original,
        "--data",
        data,
        "--out",
        tmp_path / "out",
    ]
    command += ["--max-loss", "5", "--minutes", "0.01", "--target", "neon", "--json", "--skip-unreadable"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    result = json.loads(run.stdout)
    assert "broken.jpg" in run.stderr
    assert (result["measure"], result["dense_int8"]["name"]) == ("accuracy", "original")
    assert accuracy(result["model"]) > 0.95
