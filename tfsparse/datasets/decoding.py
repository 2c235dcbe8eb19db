"""Decodes every image before training, to find those that are unreadable or are copies."""

import os
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfsparse._base.errors import TfsparseError
from tfsparse._base.progress import Progress
from tfsparse._runtime.images import fit_image
from tfsparse.datasets.examples import Example, Source, digest

_THREADS = 16
"""The most images that are decoded at once. Each may be a full-sized photo."""
_AHEAD = 256
"""The most images that wait in memory for their turn to be checked."""

Pixels = NDArray[np.uint8]


@dataclass(slots=True)
class CheckedImage:
    """An example that has been decoded once. Its pixels are kept if there is room, or else decoded again."""

    example: Example
    shape: tuple[int, int, int]
    """The height, width and channels that the model takes."""
    for_training: bool
    kept: Pixels | None = None

    @property
    def label(self) -> int:
        return self.example.label

    def pixels(self) -> Pixels:
        return self.reduced(self.example.read()) if self.kept is None else self.kept

    def reduced(self, image: Image.Image) -> Pixels:
        """A validation image at its final size; a training image with no more detail than a crop can use."""
        height, width, channels = self.shape
        if not self.for_training:
            return fit_image(image, height, width, channels)
        factor = min(image.width // (2 * width), image.height // (2 * height))
        image = image.reduce(factor) if factor > 1 else image
        return fit_image(image, image.height, image.width, channels)


def check_images(
    source: Source, shape: tuple[int, int, int], memory: int, progress: Progress, skip_unreadable: bool
) -> tuple[list[CheckedImage], list[CheckedImage], list[CheckedImage]]:
    """The readable images for training, for validation, and for validation but copies of training images.

    A copy has the same pixels, whatever its file's format. Up to `memory` bytes of pixels are kept.
    """
    images = [CheckedImage(example, shape, True) for example in source.train]
    images += [CheckedImage(example, shape, False) for example in source.validation]
    train: list[CheckedImage] = []
    validation: list[CheckedImage] = []
    copies: list[CheckedImage] = []
    trained_on = set()
    for image, identity in decode(images, memory, progress, skip_unreadable):
        if image.for_training:
            trained_on.add(identity)
        (train if image.for_training else copies if identity in trained_on else validation).append(image)
    if lost := {example.label for example in source.train} - {image.label for image in train}:
        raise TfsparseError(f"no training image of the class {source.labels[min(lost)]!r} can be read")
    if not validation and not copies:
        raise TfsparseError("no validation image can be read")
    if copies:
        message = f"left out of validation, as copies of training images: {len(copies)}"
        everything = (
            "every validation image is also a training image: give others, or none to have some held out"
        )
        warnings.warn(message if validation else everything, stacklevel=4)
    return train, validation, copies


def decode(
    images: Sequence[CheckedImage], memory: int, progress: Progress, skip_unreadable: bool
) -> list[tuple[CheckedImage, bytes]]:
    """The readable images, each with a hash of its pixels. Up to `memory` bytes of pixels are kept."""
    readable, unreadable = [], []
    for done, (image, result) in enumerate(zip(images, _decode_all(images), strict=True), 1):
        if done % 32 == 0 or done == len(images):
            progress("Reading images", done / len(images), f"{done:,} of {len(images):,}")
        if isinstance(result, TfsparseError):
            unreadable.append(str(result))
            continue
        pixels, identity = result
        readable.append((image, identity))
        if (memory := memory - pixels.nbytes) >= 0:
            image.kept = pixels
    if unreadable:
        _report_unreadable(unreadable, skip_unreadable)
    return readable


def _report_unreadable(errors: Sequence[str], skip: bool) -> None:
    count = f"{len(errors)} images" if len(errors) > 1 else "1 image"
    listed = "".join(f"\n  {error};" for error in errors)
    if not skip:
        raise TfsparseError(
            f"cannot read {count}. To go on without, pass --skip-unreadable (skip_unreadable=True):{listed}"
        )
    warnings.warn(f"going on without {count} that cannot be read:{listed}", stacklevel=6)


def _decode_all(images: Sequence[CheckedImage]) -> Iterator[tuple[Pixels, bytes] | TfsparseError]:
    """For each image, its reduced pixels and a hash of its full ones, or the reason why it cannot be read."""

    def attempt(image: CheckedImage) -> tuple[Pixels, bytes] | TfsparseError:
        try:
            full = image.example.read()
        except TfsparseError as error:
            return error
        return image.reduced(full), digest(full.tobytes())

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _THREADS)) as pool:
        for first in range(0, len(images), _AHEAD):
            yield from pool.map(attempt, images[first : first + _AHEAD])
