"""Random changes to a training image. All chance comes from the generator passed in, so a run can resume.

Pillow does the work, as it does for `tfsparse run`: training and inference then resample alike. Keras's
RandAugment layer keeps a random state of its own, which cannot be set to that of a given step.
"""

import math
from collections.abc import Callable
from random import Random

from PIL import Image, ImageEnhance, ImageOps

Size = tuple[int, int]
"""Width and height, as Pillow has them."""

_BILINEAR = Image.Resampling.BILINEAR
_GREY = "#808080"
_OPERATIONS, _MAGNITUDE = 2, 0.5


def crop(image: Image.Image, size: Size, random: Random, area: float, stretch: float) -> Image.Image:
    """A crop of at least `area` of the image, stretched by at most `stretch`.

    Crops that do not fit are drawn again, as in the Inception recipe, and in the end cut down to fit.
    """
    for _ in range(10):
        pixels = image.width * image.height * random.uniform(area, 1)
        ratio = size[0] / size[1] * stretch ** random.uniform(-1, 1)
        width, height = math.sqrt(pixels * ratio), math.sqrt(pixels / ratio)
        excess = max(width / image.width, height / image.height, 1)
        if excess == 1:
            break
    width, height = min(width / excess, image.width), min(height / excess, image.height)
    left, top = random.uniform(0, image.width - width), random.uniform(0, image.height - height)
    return image.resize(size, _BILINEAR, (left, top, left + width, top + height))


def _affine(image: Image.Image, *matrix: float) -> Image.Image:
    return image.transform(image.size, Image.Transform.AFFINE, matrix, _BILINEAR, fillcolor=_GREY)


_CHANGES: tuple[Callable[[Image.Image, float], Image.Image], ...] = (
    lambda image, m: image,
    lambda image, m: ImageOps.autocontrast(image),
    lambda image, m: ImageOps.equalize(image),
    lambda image, m: ImageOps.posterize(image, 8 - round(4 * abs(m))),
    lambda image, m: ImageOps.solarize(image, round(256 * (1 - abs(m)))),
    lambda image, m: ImageEnhance.Brightness(image).enhance(1 + 0.9 * m),
    lambda image, m: ImageEnhance.Color(image).enhance(1 + 0.9 * m),
    lambda image, m: ImageEnhance.Contrast(image).enhance(1 + 0.9 * m),
    lambda image, m: ImageEnhance.Sharpness(image).enhance(1 + 0.9 * m),
    lambda image, m: image.rotate(30 * m, _BILINEAR, fillcolor=_GREY),
    lambda image, m: _affine(image, 1, 0.3 * m, -0.15 * m * image.height, 0, 1, 0),
    lambda image, m: _affine(image, 1, 0, 0, 0.3 * m, 1, -0.15 * m * image.width),
    lambda image, m: _affine(image, 1, 0, 0.45 * m * image.width, 0, 1, 0),
    lambda image, m: _affine(image, 1, 0, 0, 0, 1, 0.45 * m * image.height),
)
"""RandAugment's fourteen (Cubuk et al., 2020), each for a magnitude from -1 to 1."""


def _randaugment(image: Image.Image, random: Random) -> Image.Image:
    for change in random.choices(_CHANGES, k=_OPERATIONS):
        image = change(image, random.choice((-1, 1)) * _MAGNITUDE)
    return image


AUGMENTATIONS = {
    "standard": (0.08, 4 / 3),
    "light": (0.6, 1.1),
    "randaugment": (0.08, 4 / 3),
    "none": None,
}
"""By name, the least share of the area that a crop keeps, and the most that it is stretched."""


def augment(image: Image.Image, size: Size, random: Random, name: str, mirror: bool) -> Image.Image:
    """Applies the augmentation `name`. With `mirror`, half of the images that it crops are also flipped."""
    if not (limits := AUGMENTATIONS[name]):
        return image
    image = crop(image, size, random, *limits)
    if random.random() < 0.5 and mirror:
        image = ImageOps.mirror(image)
    return _randaugment(image, random) if name == "randaugment" else image
