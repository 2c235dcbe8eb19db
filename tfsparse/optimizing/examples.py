"""The user's data as a list of examples, from a folder, arrays or an iterable, with or without labels."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from tfsparse._base.errors import TfsparseError
from tfsparse._base.files import blame
from tfsparse._base.progress import Progress
from tfsparse._runtime.images import read_image
from tfsparse._runtime.inputs import as_input, takes_images
from tfsparse._runtime.trial_runs import typical_shape
from tfsparse._tflite.metadata import channel_axis
from tfsparse.conversion.samples import by_input, runs_of
from tfsparse.datasets import examples as stored
from tfsparse.datasets.arrays import to_image
from tfsparse.datasets.augmentation import crop
from tfsparse.datasets.decoding import CheckedImage, decode
from tfsparse.datasets.folders import list_splits
from tfsparse.datasets.pipeline import MEMORY
from tfsparse.optimizing.models import Arrays, Model

_MOST_EXAMPLES = 200_000
"""An iterable may be endless, so reading it stops here, or at `MEMORY` bytes."""
_LEAST_AREA, _MOST_STRETCH = 0.4, 1.2
_MOST_SHIFT = 0.125


@dataclass(frozen=True)
class Example:
    source: CheckedImage | Arrays
    """An image, or a value for each of the model's inputs as the user gave it."""
    digest: bytes
    label: Any = None
    """A class number, whatever else the user gave beside the inputs, or None."""

    def inputs(self, model: Model) -> Arrays:
        """An image is prepared as `tfsparse run` prepares it."""
        if isinstance(self.source, CheckedImage):
            return _image_inputs(self.source.example.read(), model)
        item = tuple(self.source) if len(self.source) > 1 else self.source[0]
        return model.real(next(runs_of(item, model.inputs, model.metadata.normalization)))

    def varied(self, model: Model, random: Random, mirror: bool) -> Arrays:
        """Inputs to train on: a crop of an image, or arrays that are shifted along their inner axes."""
        if isinstance(self.source, CheckedImage):
            height, width, _ = self.source.shape
            image = crop(to_image(self.source.pixels()), (width, height), random, _LEAST_AREA, _MOST_STRETCH)
            return _image_inputs(to_image(np.asarray(image)[:, ::-1]) if mirror else image, model)
        shares = [random.uniform(-_MOST_SHIFT, _MOST_SHIFT) for _ in range(2)]
        return [_shifted(values, shares) for values in self.inputs(model)]


@dataclass(frozen=True)
class Examples:
    main: list[Example]
    validation: list[Example] = field(default_factory=list)
    """The images in the folder validation/, if the others are in train/."""
    names: Sequence[str] = ()
    """The names of the class folders. The labels count these, and not yet the model's classes."""


def open_examples(
    data: Any, model: Model, skip_unreadable: bool, progress: Progress, to_train: bool
) -> Examples:
    """Without `to_train`, a folder's validation images take the place of the others, if it has any."""
    if isinstance(data, str | os.PathLike):
        with blame(data):
            return _from_folder(Path(data).expanduser(), model, skip_unreadable, progress, to_train)
    found, memory = [], MEMORY
    for example in itertools.islice(_from_items(data, model), _MOST_EXAMPLES):
        found.append(example)
        assert not isinstance(example.source, CheckedImage)
        if (memory := memory - sum(values.nbytes for values in example.source)) < 0:
            break
    if not found:
        raise TfsparseError("the data holds no examples")
    found[0].inputs(model)  # A wrong shape is reported now.
    return Examples(found)


def _from_folder(
    folder: Path, model: Model, skip_unreadable: bool, progress: Progress, to_train: bool
) -> Examples:
    if not folder.is_dir():
        raise TfsparseError("not a folder" if folder.exists() else "no such folder")
    details, *others = model.inputs.values()
    shape = typical_shape(details)
    if others or not takes_images({"shape": shape}):
        raise TfsparseError("the model does not take one image, so the data must be arrays, from Python")
    _image_inputs(to_image(np.zeros((1, 1, 3), np.uint8)), model)  # An unknown input range is reported now.
    channels = shape.pop(channel_axis(shape) or 0)
    splits, names = list_splits(folder)
    splits = splits if to_train else [splits[1] or splits[0]]
    images = [
        CheckedImage(stored.Example(label, b"", partial(read_image, path)), (*shape[1:], channels), True)  # type: ignore[arg-type]
        for split in splits
        for path, label in split
    ]
    in_validation = set(map(id, images[len(splits[0]) :]))
    found = Examples([], [], names)
    for image, digest in decode(images, MEMORY * to_train, progress, skip_unreadable):
        part = found.validation if id(image) in in_validation else found.main
        part.append(Example(image, digest, image.label if names else None))
    if not found.main:
        raise TfsparseError("it holds no images")
    return found


def _image_inputs(image: Any, model: Model) -> Arrays:
    (details,) = model.inputs.values()
    values = as_input(image, {**details, "shape": typical_shape(details)}, model.metadata.normalization)
    return model.real([np.ascontiguousarray(values)])


def _shifted(values: Any, shares: Sequence[float]) -> Any:
    axes = (2, 3) if channel_axis(values.shape) == 1 else range(1, values.ndim - 1)
    for axis, share in zip(axes, shares, strict=False):
        values = np.roll(values, round(share * values.shape[axis]), axis)
    return values


def _from_items(data: Any, model: Model) -> Iterator[Example]:
    """An item holds inputs or (inputs, labels), for one example or for a batch."""
    data = data() if callable(data) else data
    if isinstance(data, Mapping | tuple) or hasattr(data, "__array__"):
        data = [data]
    if not isinstance(data, Iterable) and not hasattr(data, "__getitem__"):
        raise TfsparseError(f"data must be a folder, arrays or an iterable, got {type(data).__name__}")
    names, rank = list(model.inputs), len(next(iter(model.inputs.values()))["shape"])
    for item in data:
        inputs, labels = [np.asarray(values) for values in by_input(item, names)], None
        is_pair = isinstance(item, tuple | list) and len(item) > 1 and not np.isscalar(item[0])
        if is_pair and (len(names) == 1 or isinstance(item[0], Mapping | tuple | list)):
            # Labels in a structure, such as a detector's boxes and classes, are of no use to the measures.
            labels = None if isinstance(item[1], Mapping | tuple) else np.asarray(item[1])
        if inputs[0].ndim != rank:
            inputs, labels = [values[None] for values in inputs], None if labels is None else labels[None]
        counts = {len(np.atleast_1d(values)) for values in (*inputs, labels) if values is not None}
        if len(counts) > 1:
            raise TfsparseError(f"the inputs and labels differ in number: {sorted(counts)}")
        for row in range(counts.pop()):
            own = [values[row] for values in inputs]
            if not all(values.dtype.kind in "fiub" and np.isfinite(values).all() for values in own):
                raise TfsparseError("the data must be finite numbers")
            digest = stored.digest(b"".join(values.tobytes() for values in own))
            yield Example(own, digest, None if labels is None else labels[row])
