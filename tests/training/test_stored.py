"""stored/ holds a recipe, and its run as release 0.2.0 left it when killed. Never write them again."""

import shutil
from pathlib import Path

import numpy as np

import tfsparse
from tfsparse.datasets import from_arrays

STORED = Path(__file__).with_name("stored")


def data():
    labels = np.arange(48) % 3
    shades = np.arange(48 * 8 * 8 * 3).reshape(48, 8, 8, 3) * 37 % 60
    images = (shades + 180 * np.eye(3, dtype=int)[labels][:, None, None]).astype(np.uint8)
    return from_arrays((images[:36], labels[:36]), (images[36:], labels[36:]))


def test_a_stored_run_resumes(tmp_path):
    shutil.copytree(STORED / "run", tmp_path / "run")
    shares = []
    result = tfsparse.train(
        STORED / "recipe.toml", data(), tmp_path / "run", progress=lambda *call: shares.append(call[:2])
    )
    assert shares[0] == ("pruning", 0.9)
    assert [(stage.name, stage.accuracy, stage.sparsity) for stage in result.stages] == [
        ("dense", 1, 0),
        ("pruned", 1, 0.5),
    ]
