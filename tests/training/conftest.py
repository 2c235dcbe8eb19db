import numpy as np
import pytest
from PIL import Image

COLOURS = {"blue": (40, 40, 200), "green": (40, 200, 40), "red": (200, 40, 40)}
RECIPE = """
[model]
architecture = "mobilenet_v1"
size = 16
width = 0.5
options = { blocks = [[64, 1], [64, 2]], dropout = 0.1, momentum = 0.5 }

[training]
batch = 8
learning_rate = 0.01

[dense]
steps = 12

[pruning]
steps = 40
sparsity = { "*" = 0.75, "block0_*" = 0.5 }
block_size = { "block1_*" = 4 }
ramp = { begin = 2, end = 30, every = 4 }
distill = 0.5
"""


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """Class folders that a few steps can learn."""
    folder, random = tmp_path_factory.mktemp("colours"), np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (folder / name).mkdir()
        for number in range(20):
            pixels = (colour + random.integers(-40, 40, (20, 20, 3))).astype(np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder


@pytest.fixture(scope="session")
def recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipes") / "small.toml"
    path.write_text(RECIPE)
    return path
