"""The inputs that a model is calibrated and checked on: the user's samples, or random probes."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tfsparse._base import limits
from tfsparse._base.errors import TfsparseError
from tfsparse._runtime.images import image_files, read_image
from tfsparse._runtime.inputs import Details, as_input, from_pixels, quantized, takes_images
from tfsparse._runtime.trial_runs import typical_shape
from tfsparse._tflite.metadata import channel_axis
from tfsparse._tflite.normalization import Normalization
from tfsparse.conversion.stock import StockRunner, Tensors

Feeds = dict[str | None, list[Tensors]]
"""For each signature of a file, the inputs of each run."""

MOST_SAMPLES = 200
"""Ranges hardly change after a hundred or so, and each sample costs several runs of the model."""
LEAST_SAMPLES = 8
_PROBES = 6
_MOST_ELEMENTS = 1 << 28  # All samples together, which is 1 GiB of float32.
_USUAL_RANGES = ((0, 1), (-1, 1), (0, 255))

_Item = TypeVar("_Item")


def probes(runner: StockRunner, normalization: Normalization | None) -> Feeds:
    """Random inputs, the same every time. Without a normalization, real numbers are from 0 to 1."""
    random = np.random.default_rng(0)
    span = normalization.span if normalization else (0, 1)
    return {
        key: [
            {name: _probe(details, span, random) for name, details in runner.inputs(key).items()}
            for _ in range(_PROBES)
        ]
        for key in runner.signatures
    }


def read_samples(samples: Any, runner: StockRunner, normalization: Normalization | None) -> Feeds:
    """Up to `MOST_SAMPLES` of them, in any form that `tfsparse.export` takes, for every signature."""
    first = runner.inputs(runner.signatures[0])
    runs = _read(samples, first, normalization)
    feeds: Feeds = {}
    for key in runner.signatures:
        inputs = runner.inputs(key)
        if list(map(typical_shape, inputs.values())) != list(map(typical_shape, first.values())):
            raise TfsparseError(f"its signatures take different inputs, so the samples cannot suit {key!r}")
        feeds[key] = [dict(zip(inputs, run, strict=True)) for run in runs]
    return feeds


def normalization_of(feeds: Feeds, known: Normalization | None) -> Normalization | None:
    """The known one, after checking the samples against it. Failing that, one that the samples show.

    They show one when they reach both ends of a usual range, such as 0 to 1, and never leave it.
    """
    runs = next(iter(feeds.values()))
    name = next((name for name, value in runs[0].items() if channel_axis(value.shape)), None)
    if name is None or runs[0][name].dtype.kind != "f":
        return known
    low, high = min(run[name].min() for run in runs), max(run[name].max() for run in runs)
    shown = [
        Normalization.of_range(black, white)
        for black, white in _USUAL_RANGES
        if max(abs(low - black), abs(high - white)) <= 0.02 * (white - black)
    ]
    if known is None:
        return next(iter(shown), None)
    black, white = known.span
    margin = (white - black) / 4  # Augmentation may leave the range a little.
    is_other_range = any(np.abs(np.subtract(other.span, known.span)).max() > margin for other in shown)
    if is_other_range or low < black - margin or high > white + margin or high - low < margin / 5:
        raise TfsparseError(
            f"the samples run from {low:.3g} to {high:.3g}, but its input is from {black:.3g} to {white:.3g}"
        )
    return known


def _read(
    samples: Any, inputs: Mapping[str, Details], normalization: Normalization | None
) -> list[list[Any]]:
    size = sum(math.prod(typical_shape(dict(details))) for details in inputs.values())
    most = max(LEAST_SAMPLES, min(MOST_SAMPLES, _MOST_ELEMENTS // max(size, 1)))
    items = _items(samples, len(inputs), most)
    runs = list(itertools.islice((run for x in items for run in runs_of(x, inputs, normalization)), most))
    if not runs:
        raise TfsparseError("there are no samples")
    if not all(np.isfinite(value).all() for run in runs for value in run):
        raise TfsparseError("the samples hold NaN or infinity")
    return runs


def _items(samples: Any, inputs: int, most: int) -> Iterable[Any]:
    """Paths, samples or batches. Those of a folder, array or list are evenly spread, to reach every class."""
    if isinstance(samples, str | os.PathLike):
        files = list(image_files(Path(samples)))
        if not files:
            raise TfsparseError(f"{samples} holds no images")
        return _spread(files, most)
    if isinstance(samples, Mapping) or (isinstance(samples, tuple) and len(samples) == inputs > 1):
        return [samples]
    if callable(samples):  # As the converter's `representative_dataset` is.
        samples = samples()
    if hasattr(samples, "__array__"):
        samples = np.atleast_1d(np.asarray(samples))
    if not isinstance(samples, Iterable) and not hasattr(samples, "__getitem__"):
        raise TfsparseError(
            f"samples must be a folder, an array or an iterable, got {type(samples).__name__}"
        )
    return _spread(samples, most) if isinstance(samples, list | np.ndarray) else iter(samples)


def _spread(items: Sequence[_Item] | NDArray[Any], most: int) -> list[_Item]:
    return [items[int(i)] for i in np.linspace(0, len(items) - 1, min(len(items), most)).round()]


def runs_of(
    item: Any, inputs: Mapping[str, Details], normalization: Normalization | None
) -> Iterator[list[Any]]:
    """The inputs of a run for each sample in `item`."""
    if isinstance(item, str | os.PathLike):
        details, *others = inputs.values()
        if others or not takes_images(details):
            raise TfsparseError("it does not take one image, so the samples must be arrays")
        shape = typical_shape(dict(details))
        limits.require_input(shape)
        yield [np.array(as_input(read_image(item), {**details, "shape": shape}, normalization))]
        return
    batches = [
        _batch(np.asarray(value), details, normalization)
        for value, details in zip(by_input(item, list(inputs)), inputs.values(), strict=True)
    ]
    yield from map(list, zip(*batches, strict=False))


def by_input(item: Any, names: list[str]) -> Sequence[Any]:
    """A value for each input. What a dataset yields beside them, such as labels, is dropped."""
    if isinstance(item, Mapping):
        if missing := [name for name in names if name not in item]:
            raise TfsparseError(f"a sample lacks the input {missing[0]!r}; it has {list(item)}")
        return [item[name] for name in names]
    if isinstance(item, tuple | list) and item and not np.isscalar(item[0]):
        if len(names) == 1 or isinstance(item[0], Mapping | tuple | list):
            return by_input(item[0], names)
        if len(item) == len(names):
            return item
    if len(names) > 1:
        raise TfsparseError(f"each sample must hold a value for each of its inputs, {names}")
    return [item]


def _batch(values: NDArray[Any], details: Details, normalization: Normalization | None) -> Iterator[Any]:
    """Each sample of a batch, or a single sample, as the whole input of a run."""
    declared = details["shape_signature"].tolist()
    given, values = values.shape, values if values.ndim == len(declared) else values[None]
    fits = values.ndim == len(declared) and all(
        wanted in (-1, size) for wanted, size in zip(declared[1:], values.shape[1:], strict=True)
    )
    if not fits or values.dtype.kind not in "fiub":
        raise TfsparseError(f"a sample is {values.dtype} of shape {list(given)}, but its input is {declared}")
    axis = channel_axis(values.shape)
    for sample in np.atleast_1d(values):
        if axis and values.dtype == np.uint8 and normalization is not None:
            pixels = np.moveaxis(sample, axis - 1, -1)
            sample = np.moveaxis(from_pixels(pixels, details, normalization), -1, axis - 1)
        shape = (max(declared[0], 1), *sample.shape) if declared else ()
        yield np.array(np.broadcast_to(quantized(np.asarray(sample), details), shape))


def _probe(details: Any, span: tuple[float, float], random: np.random.Generator) -> NDArray[Any]:
    shape = typical_shape(details)
    limits.require_input(shape)
    dtype = np.dtype(details["dtype"])
    if dtype.kind not in "fiub":
        raise TfsparseError(f"cannot check a model with an input of type {dtype.name}")
    if dtype.kind != "f":  # Bytes are pixels. Wider integers may be indices, so they stay small.
        span = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.char in "bB" else (0, 2)
    # To a trained network all plain noise looks alike, and outputs that hardly differ would hide errors.
    # So a probe is mostly patches, of a size of its own, and each channel has a brightness of its own.
    patch = 1 << int(random.integers(1, 6))
    inner = range(1, len(shape) - 1) if channel_axis(shape) != 1 else (2, 3)
    indices = [np.arange(size) // (patch if axis in inner else 1) for axis, size in enumerate(shape)]
    shares = 0.9 * np.asarray(random.random(shape))[np.ix_(*indices)] + 0.1 * random.random(shape)
    shares = shares ** np.exp(random.uniform(-2, 2, shape[-1:]))
    return np.asarray(np.interp(shares, (0, 1), span), dtype)
