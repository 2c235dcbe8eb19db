import json
import shutil
import subprocess
import sys
import time

import keras
import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import tfsparse
from keras_models import cli, convnet, run_stock, zeros
from tfsparse import TfsparseError, gating
from tfsparse.architectures import mobilenet_v2
from tfsparse.datasets import open_data
from tfsparse.training.folder import claimed


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(recipe, colours, tmp_path_factory):
    return tfsparse.train(recipe, colours, tmp_path_factory.mktemp("run"))


def test_each_stage_is_exported_and_measured(finished, colours):
    assert [(stage.name, stage.accuracy) for stage in finished.stages] == [("dense", 1), ("pruned", 1)]
    assert [stage.sparsity for stage in finished.stages] == pytest.approx([0, 2 / 3])
    model = keras.saving.load_model(finished.model.with_suffix(".keras"))
    assert [zeros(model.get_layer(f"block{i}_pointwise")) for i in (0, 1)] == [0.5, 0.75]
    assert [layer.block_size for layer in tfsparse.inspect(finished.model) if layer.block_size] == [1, 4]
    images, _ = next(iter(open_data(colours, 16).validation(9)))
    np.testing.assert_allclose(run_stock(finished.model, images.numpy())[0], model(images), atol=1e-5)
    assert not list(finished.model.parent.glob("*.npz"))


def test_run_needs_no_flags(finished, colours):
    result = cli("run", finished.model, colours / "green" / "0.png", colours / "red" / "0.png", "--json")
    assert [image["classes"][0]["label"] for image in json.loads(result.stdout)] == ["green", "red"]


def test_tensorboard(finished):
    events = EventAccumulator(str(finished.model.parent / "tensorboard" / "pruning"), {"tensors": 0}).Reload()
    assert {"loss", "accuracy", "validation_accuracy", "learning_rate"} < set(events.Tags()["tensors"])
    shares = [
        np.frombuffer(x.tensor_proto.tensor_content, "f")[0]
        for x in events.Tensors("sparsity/block1_pointwise")
    ]
    ramp = [0.75 * (1 - (1 - np.clip((step - 2) // 4 / 7, 0, 1)) ** 3) for step in range(40)]
    assert shares == pytest.approx(ramp, abs=0.003)


def test_killed_and_resumed_ends_with_the_same_bits(finished, recipe, colours, tmp_path):
    command = ["train", recipe, "--data", colours, "--out", tmp_path, "--checkpoint-seconds", "0"]
    checkpoint, seen = tmp_path / "pruning.checkpoint.npz", set()
    with subprocess.Popen([sys.executable, "-m", "tfsparse", *command]) as process:
        while len(seen) < 10 and process.poll() is None:
            seen |= {checkpoint.stat().st_mtime_ns} if checkpoint.exists() else set()
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -9
    assert not (tmp_path / "pruned.keras").exists()
    shares = []
    tfsparse.train(recipe, colours, tmp_path, progress=lambda stage, done, _: shares.append((stage, done)))
    stage, done = next(item for item in shares if item[0] in ("dense", "pruning"))
    assert stage == "pruning" and 10 / 40 <= done < 1
    resumed, whole = (keras.saving.load_model(x / "model.keras") for x in (tmp_path, finished.model.parent))
    assert all(map(np.array_equal, resumed.get_weights(), whole.get_weights()))


def test_another_run_is_never_overwritten(finished, recipe, colours, tmp_path):
    folder = finished.model.parent
    before = contents(folder)
    with pytest.raises(TfsparseError, match=r"another run \(pruning.distill is 0.5 there, and 0.25 here\)"):
        tfsparse.train(recipe, colours, folder, distill=0.25)
    shutil.copytree(colours, tmp_path / "moved")
    assert tfsparse.train(recipe, tmp_path / "moved", folder).model == finished.model
    shutil.copy(colours / "red" / "0.png", tmp_path / "moved" / "blue" / "0.png")
    with pytest.raises(TfsparseError, match=r"another run \(data is"):
        tfsparse.train(recipe, tmp_path / "moved", folder)
    with pytest.raises(TfsparseError, match="files that are not a run's"):
        tfsparse.train(recipe, colours, tmp_path)
    with claimed(tmp_path / "busy", {}), pytest.raises(TfsparseError, match="another process"):
        tfsparse.train(recipe, colours, tmp_path / "busy")
    assert contents(folder) == before


def test_damaged_checkpoint_is_named_and_kept(finished, recipe, colours, tmp_path):
    shutil.copy(finished.model.parent / "run.json", tmp_path)
    (tmp_path / "dense.checkpoint.npz").write_bytes(b"PK\x03\x04 cut")
    with pytest.raises(TfsparseError, match=r"dense\.checkpoint\.npz: this checkpoint is damaged"):
        tfsparse.train(recipe, colours, tmp_path)
    assert (tmp_path / "dense.checkpoint.npz").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sparsity": {"blok*": 0.5}}, r"pruning: 'blok\*' matches none"),
        ({"settings": {"dense": False}}, "distill needs a teacher"),
        ({"settings": {"model": {"architecture": "resnet"}}}, "must be one of mobilenet_v1"),
        ({"settings": {"model": {"options": {"dropuot": 0.1}}}}, "model.options: .*dropuot"),
        ({"settings": {"shrink": {"steps": 1, "pattern": "D"}}}, "17 blocks"),
        ({"settings": {"gate": {"steps": 1, "sigma": {"x": 0.0}}}}, "gate: no convolution"),
        ({"model": convnet(shape=(16, 16, 3))}, "has 4 classes, but the data has 3"),
        ({"model": convnet(), "size": 32}, "takes images of 8x8"),
        ({"model": "missing.keras"}, "missing.keras: No such file"),
        ({"epochs": 0}, "epochs must be"),
    ],
)
def test_mistakes_are_found_before_training(recipe, colours, tmp_path, options, cause):
    with pytest.raises(TfsparseError, match=cause):
        tfsparse.train(recipe, colours, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_divergence_is_an_error(recipe, colours, tmp_path):
    with pytest.raises(TfsparseError, match="dense: training has diverged by step"):
        tfsparse.train(recipe, colours, tmp_path, settings={"dense": {"learning_rate": 1e30}})


@pytest.mark.parametrize("refit", [False, True])
def test_own_model_is_searched_merged_pruned_and_gated(colours, tmp_path, refit):
    keras.utils.set_random_seed(0)
    model = mobilenet_v2((16, 16, 3), 3, stages=[(3, 16, 2, 1), (3, 24, 1, 2)], momentum=0.5)
    before = model.get_weights()
    settings = {
        "model": {"input_range": [0.0, 255.0]},
        "training": {"batch": 8, "learning_rate": 0.01},
        "shrink": {"refit": refit},
        "gate": {"epochs": 6, "sigma": {"features": 0.5}, "penalty": 1.0},
    }
    options = {"keep": 1, "epochs": 12, "distill": 0.0, "sparsity": 0.75, "settings": settings}
    result = tfsparse.shrink(model, colours, tmp_path, **options)
    assert all(map(np.array_equal, before, model.get_weights()))
    assert [stage.name for stage in result.stages] == ["dense", "shrunk", "pruned", "gated"]
    assert [stage.sparsity for stage in result.stages] == pytest.approx([0, 0, 0.75, 0.75], abs=0.01)
    assert [stage.accuracy for stage in result.stages[1:]] == [1, 1, 1]
    final = keras.saving.load_model(tmp_path / "model.keras")
    merged = [layer for layer in final.layers if layer.name.endswith("_merged")]
    blocks = json.loads((tmp_path / "merged_blocks.json").read_text())
    assert [layer.name for layer in merged] == [f"block{number}_merged" for number in blocks]
    assert [layer.kernel_size for layer in merged] == [(3, 3)] * 2 and min(map(zeros, merged)) > 0.3
    assert any(layer.name.endswith("_relu6") for layer in final.layers) != refit
    assert gating.stored(result.model)[-1] == 0.5
    assert tfsparse.classify.Classifier(result.model)(colours / "red" / "0.png")[0].label == "red"


def test_gate_stage_calibrates_itself_and_keeps_the_zeros(finished, colours, tmp_path):
    model = finished.model.with_suffix(".keras")
    result = tfsparse.train("gate", colours, tmp_path, model=model, epochs=1)
    assert gating.stored(result.model) == gating.stored(tmp_path / "calibrated.tflite")
    assert [stage.sparsity for stage in result.stages] == pytest.approx([2 / 3] * 2)


def test_own_model_with_code_resumes_without_loading_it(colours, tmp_path):
    class Doubled(keras.Layer):
        def call(self, x):
            return x * 2

    layers = [keras.layers.Lambda(lambda x: x + 1), convnet(shape=(16, 16, 3)), Doubled()]
    model = keras.Sequential([keras.Input((16, 16, 3)), *layers, keras.layers.Dense(3)])
    first = tfsparse.train(model, colours, tmp_path, epochs=2)
    assert first.stages[-1].sparsity == pytest.approx(0.85, abs=0.002)
    content = first.stages[-1].model.read_bytes()
    first.stages[-1].model.unlink()
    again = tfsparse.train(model, colours, tmp_path, epochs=2)
    images = np.random.default_rng(0).random((2, 16, 16, 3), np.float32)
    (tmp_path / "first.tflite").write_bytes(content)
    assert np.array_equal(
        run_stock(again.stages[-1].model, images), run_stock(tmp_path / "first.tflite", images)
    )


def test_an_image_that_goes_missing_is_named(recipe, colours, tmp_path):
    shutil.copytree(colours, tmp_path / "images")
    data = open_data(tmp_path / "images", 16, memory=0)
    shutil.rmtree(tmp_path / "images" / "red")
    with pytest.raises(TfsparseError, match=r"dense stopped: .*red/\d+\.png: No such file or directory$"):
        tfsparse.train(recipe, data, tmp_path / "run")
