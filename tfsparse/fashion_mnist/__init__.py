"""A small slice of Fashion-MNIST. README.md beside this file has the credit and the licence."""

import gzip
from importlib import resources
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

LABELS = (
    "T-shirt",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)


def load(split: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The images [n, 28, 28, 1] and class numbers of "train" or "test"."""
    with resources.files(__name__).joinpath("slice.npz").open("rb") as stream, np.load(stream) as arrays:
        return arrays[f"{split}_images"], arrays[f"{split}_labels"]


def make_slice(source: str | Path, target: str | Path) -> None:
    """Makes slice.npz from the folder of the four original files."""

    def read(name: str, header: int) -> NDArray[np.uint8]:
        return np.frombuffer(gzip.decompress(Path(source, name).read_bytes()), np.uint8, offset=header)

    arrays = {}
    for split, prefix, count in ("train", "train", 10_000), ("test", "t10k", 2_000):
        images = read(f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1)[:count]
        arrays[f"{split}_images"] = np.round(images / 17).astype(np.uint8) * 17
        arrays[f"{split}_labels"] = read(f"{prefix}-labels-idx1-ubyte.gz", 8)[:count]
    np.savez_compressed(target, allow_pickle=False, **arrays)
