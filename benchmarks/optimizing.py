"""What `tfsparse optimize` makes of three models with its default settings. Finished runs are reused.

Each is optimized on the images in DATA/train, and scored on those in DATA/validation.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tfsparse
from benchmarks.models import ROOT, unet
from benchmarks.table import Row, markdown
from tfsparse._base.progress import Progress
from tfsparse._runtime.images import fit_image, image_files, read_image
from tfsparse.benchmark import cpu_name
from tfsparse.cli.terminal import progress_bars
from tfsparse.optimizing import Optimization

_CLASSIFIER_SIDE, _UNET_SIDE = 128, 96
_UNET_IMAGES = 2400


@dataclass(frozen=True)
class Case:
    model: Path
    train: Path
    labelled: Any
    """The validation images with their labels, and then without."""
    unlabelled: Any


def classifier(data: Path, runs: Path, progress: Progress, labels: bool) -> Case:
    """A MobileNetV2 that is fine-tuned on the same images: in Keras with labels, or as a file without."""
    settings = {"pruning": False}
    file = tfsparse.train(
        "finetune", data, runs / "dense", size=_CLASSIFIER_SIDE, settings=settings, progress=progress
    ).model
    model, train = (
        (file.with_suffix(".keras"), data / "train") if labels else (file, _flat(data / "train", runs))
    )
    return Case(model, train, data / "validation", _flat(data / "validation", runs))


def segmenter(data: Path, runs: Path) -> Case:
    """A U-Net that finds the warm, saturated patches of a photo."""
    file, (images, masks) = runs / "unet.tflite", _with_masks(data / "validation")
    if not file.exists():
        from tfsparse.frameworks import keras

        keras.utils.set_random_seed(0)
        model = unet((_UNET_SIDE, _UNET_SIDE, 3), keras.layers.UpSampling2D(interpolation="bilinear"))
        for layer in model.layers:
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.momentum = 0.9
        rate = keras.optimizers.schedules.CosineDecay(3e-3, _UNET_IMAGES // 8)
        model.compile(keras.optimizers.Adam(rate), "binary_crossentropy")
        seen = (own[:_UNET_IMAGES] for own in _with_masks(data / "train"))
        model.fit(*seen, batch_size=8, verbose=2)
        tfsparse.export(model, file, input_range=(-1, 1), sparse=False)
    return Case(file, _flat(data / "train", runs), (images, masks), images)


def rows(name: str, case: Case, result: Optimization) -> Iterator[Row]:
    """Every candidate's loss as the run saw it, beside its true and its estimated loss on new images."""
    files = [candidate.model for candidate in result.candidates]
    true, estimated = (tfsparse.evaluate(files, data).models for data in (case.labelled, case.unlabelled))
    dense_int8 = true[result.candidates.index(result.dense_int8 or result.original)].litert_ms
    for candidate, own, guessed in zip(result.candidates, true, estimated, strict=True):
        yield {
            "Case": name,
            "File": candidate.name + " (chosen)" * (candidate is result.chosen),
            "Loss in the run": candidate.loss,
            "Score": own.score,
            "True loss": f"{own.loss:.2f} ± {own.loss_error:.2f}",
            "Estimated without labels": guessed.loss,
            "ms": own.ms,
            "Over dense int8": dense_int8 / own.ms,
        }


def _flat(folder: Path, runs: Path) -> Path:
    """The same images in one folder, so that they have no labels."""
    flat = runs / f"{folder.name}-without-labels"
    flat.mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(image_files(folder)):
        if not (link := flat / f"{number}{path.suffix}").exists():
            link.symlink_to(path.resolve())
    return flat


def _with_masks(folder: Path) -> tuple[Any, Any]:
    """A pixel is in the mask if, over the 5x5 around it, red is well above the mean of green and blue."""
    paths = np.random.default_rng(0).permutation(list(map(str, image_files(folder))))
    images = np.stack([fit_image(read_image(x), _UNET_SIDE, _UNET_SIDE, 3) for x in paths]).astype(np.float32)
    warmth = np.pad(images[..., 0] - images[..., 1:].mean(-1), [(0, 0), (2, 2), (2, 2)], "edge")
    smooth = np.lib.stride_tricks.sliding_window_view(warmth, (5, 5), (1, 2)).mean((-2, -1))
    return images / 127.5 - 1, (smooth > 40).astype(np.float32)[..., None]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.optimizing", description=__doc__)
    parser.add_argument("data", type=Path, help="train/ and validation/, each of class folders")
    parser.add_argument("cases", nargs="*", default=["unlabelled", "labelled", "unet"])
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--runs", type=Path, default=ROOT / "build" / "optimizing")
    options = parser.parse_args()
    data, runs, table = options.data, options.runs, list[Row]()
    with progress_bars() as progress:
        cases: dict[str, Callable[[], Case]] = {
            "unlabelled": lambda: classifier(data, runs, progress, labels=False),
            "labelled": lambda: classifier(data, runs, progress, labels=True),
            "unet": lambda: segmenter(data, runs),
        }
        for name in options.cases:
            case = cases[name]()
            result = tfsparse.optimize(
                case.model, case.train, runs / name, minutes=options.minutes, progress=progress
            )
            table += rows(name, case, result)
    print(f"{markdown(table)}\n\n{cpu_name()}, one thread.")


if __name__ == "__main__":
    main()
