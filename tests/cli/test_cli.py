"""The command in a process of its own, without TensorFlow unless a test says otherwise."""

import json

import numpy as np
import pytest
from PIL import Image

from keras_models import cli, convnet, run_stock, thin_out
from tfsparse import export

LABELS = ["[red]cat[/bold]", "dog :dog:", "écureuil", "\x1b[2Jfox"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    model = thin_out(convnet(), block_size=4)
    model.save(folder / "model.keras")
    export(model, folder / "dense.tflite", sparse=False)
    export(model, folder / "model.tflite", labels=LABELS, input_range=(0, 1))
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)).save(folder / "[b]a.png")
    (folder / "labels.txt").write_text("w \r\nx\r\ny\t\r\nz\r\n")
    return folder


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def output(*arguments, **options):
    result = cli(*arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_help_needs_neither_tensorflow_nor_litert():
    text = output("--help", without=("tensorflow", "keras", "ai_edge_litert", "numpy"))
    assert all(command in text for command in ("quickstart", "export", "run", "bench", "inspect"))


@pytest.mark.slow
def test_export_of_a_keras_file_is_quiet(folder):
    report = json.loads(output("export", "model.keras", "a.tflite", "--fp16", "--json", without=()))
    assert [layer["block_size"] for layer in report["layers"]] == [None, 4, 4, None]
    assert report["size_bytes"] == (folder / "a.tflite").stat().st_size


def test_export_then_run_with_its_labels():
    text = output(
        "export", "dense.tflite", "[i]b.tflite", "--labels", "labels.txt", "--input-range", "-2", "2"
    )
    assert "uint8" in text
    assert "Wrote [i]b.tflite" in text
    [result] = json.loads(output("run", "[i]b.tflite", "[b]a.png", "--top", "9", "--json"))
    expected = run_stock("dense.tflite", np.asarray(Image.open("[b]a.png"), np.float32)[None] * 4 / 255 - 2)[
        0
    ][0]
    assert [found["label"] for found in result["classes"]] == ["wxyz"[i] for i in np.argsort(-expected)]
    assert [found["score"] for found in result["classes"]] == pytest.approx(sorted(expected)[::-1], abs=1e-4)


def test_names_stay_text():
    text = output("run", "model.tflite", "[b]a.png", "--top", "4")
    assert all(name in text for name in ["[b]a.png", *LABELS[:3], "\\x1b[2Jfox"])


def test_a_terminal_that_has_only_ascii(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "\\xe9cureuil" in output("run", "model.tflite", "[b]a.png", "--top", "4")


def test_bench():
    result = json.loads(output("bench", "model.tflite", "--seconds", "0.1", "--shape", "2,8,8,3", "--json"))
    assert result["shape"] == [2, 8, 8, 3]
    assert result["speedup"] == result["litert"]["median_ms"] / result["tfsparse"]["median_ms"]
    assert "Speed-up" in output("bench", "model.tflite", "--seconds", "0.1")


def test_inspect(folder):
    layers = json.loads(output("inspect", "model.tflite", "--json"))
    assert [layer["block_size"] for layer in layers if (layer["sparsity"] or 0) > 0.8] == [4, 4]
    assert "DEPTHWISE_CONV_2D" in output("inspect", "model.tflite", "--html", "page.html")
    assert "DEPTHWISE_CONV_2D" in (folder / "page.html").read_text()
    result = json.loads(output("inspect", "dense.tflite", "--what-if", "0.95", "--block-size", "4", "--json"))
    assert result["size_bytes"] < result["what_if"]["original_size_bytes"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("quickstart --out q", "pip install '.[train]'"),
        ("optimize model.tflite --data .", "pip install '.[train]'"),
        ("evaluate model.tflite --data nowhere", "nowhere: no such folder"),
        ("export model.keras c.tflite", "pip install '.[train]'"),
        ("run model.tflite [b]a.png --labels model.keras", "model.keras"),
        ("export dense.tflite c.tflite --labels /dev/null", "/dev/null: it holds no labels"),
        ("bench model.tflite --shape 8x8", "--shape"),
        ("bench model.tflite --isa mmx", "portable"),
        ("inspect model.tflite --html dense.tflite", "dense.tflite: the page must be"),
    ],
)
def test_errors_are_one_line(command, cause):
    result = cli(*command.split())
    [line] = [line for line in result.stderr.splitlines() if line.strip() and not line.startswith("Loading")]
    assert (result.returncode, result.stdout) == (1, "")
    assert line.startswith("error: ")
    assert cause in line
