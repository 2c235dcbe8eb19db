import warnings

import pytest
from PIL import Image

import tfsparse
from optimizing import networks


def exported(model, path, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is dense, so")
        return tfsparse.export(model, path, **options).path


@pytest.fixture(scope="session")
def classifier_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("optimizing") / "classifier.tflite"
    return exported(networks.classifier(), path, labels=list(networks.COLOURS), input_range=(-1, 1))


@pytest.fixture(scope="session")
def class_folders(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("pictures"), list(networks.COLOURS)
    for number, (pixels, label) in enumerate(zip(*networks.pictures(120, seed=1), strict=True)):
        (folder / names[label]).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / names[label] / f"{number}.png")
    return folder
