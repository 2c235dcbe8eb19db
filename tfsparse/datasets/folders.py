"""Reads a folder of class folders, or a folder with train/ and validation/ that each are one."""

import unicodedata
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from tfsparse._base.errors import TfsparseError
from tfsparse._runtime.images import folder_entries, image_files, read_image
from tfsparse.datasets import splits
from tfsparse.datasets.examples import Example, Source, digest


def read(root: Path) -> Source:
    train_folder, validation_folder = splits.find(root, _subfolders)
    found = _classes(train_folder)
    train = {name: files for name, files in found.items() if files}
    if not train:
        raise TfsparseError("found no class folders with images in them, and no TFRecords")
    validation = {}
    if validation_folder:
        validation = {name: files for name, files in _classes(validation_folder).items() if files}
        if not validation and any(image_files(validation_folder)):
            raise TfsparseError(f"the images in {validation_folder.name}/ must be in class folders")
        if unknown := validation.keys() - train.keys():
            raise TfsparseError(f"class {min(unknown)!r} has images in {validation_folder.name}/ only")
    if empty := found.keys() - train.keys():
        warnings.warn(
            f"{train_folder}: left out because they hold no images: {', '.join(sorted(empty))}", stacklevel=4
        )
    labels = sorted(train)
    return Source(labels, _examples(train, labels), _examples(validation, labels))


def list_images(folder: Path) -> tuple[list[Path], list[int] | None, list[str]]:
    """The images in a folder, the class number of each, and the classes' names.

    Unless it holds two or more folders of images that are plainly classes, there are no numbers or names.
    """
    classes = {name: files for name, files in _classes(folder).items() if files}
    if len(classes) < 2 or not splits.holds_classes(folder, _subfolders):
        return list(image_files(folder)), None, []
    names = sorted(classes)
    paths = [path for name in names for path in classes[name]]
    return paths, [label for label, name in enumerate(names) for _ in classes[name]], names


def list_splits(root: Path) -> tuple[list[list[tuple[Path, int]]], list[str]]:
    """The images for training and those for validation, each with its class number, and the classes' names.

    Unlike `read`, it also takes images that are in no class folders. Those have the number 0, and no names.
    """
    try:
        folders = [folder for folder in splits.find(root, _subfolders) if folder]
    except TfsparseError:
        plain = [[(path, 0) for path in image_files(x)] for x in splits.find_unlabelled(root, _subfolders)]
        return [*plain, []][:2], []
    classes = [{name: files for name, files in _classes(folder).items() if files} for folder in folders]
    names = sorted({name for split in classes for name in split})
    listed = [[(path, names.index(name)) for name in split for path in split[name]] for split in classes]
    every = [[(path, 0) for path in image_files(folder)] for folder in folders]
    if len(classes[0]) < 2 or any(2 * len(x) < len(y) for x, y in zip(listed, every, strict=True)):
        listed, names = every, []  # Most images are beside the folders, so those are no classes.
    return [*listed, []][:2], names


def _subfolders(folder: Path) -> list[Path]:
    """Those that hold an image at any depth, without the links that lead back up."""
    inner = (
        x for x in folder_entries(folder) if x.is_dir() and not folder.resolve().is_relative_to(x.resolve())
    )
    return [entry for entry in inner if any(image_files(entry))]


def _classes(folder: Path) -> dict[str, list[Path]]:
    """Each class's files. macOS and Linux may store one name's accents in different ways."""
    classes: dict[str, list[Path]] = {}
    for entry in folder_entries(folder):
        if entry.is_dir():
            classes.setdefault(unicodedata.normalize("NFC", entry.name), []).extend(image_files(entry))
    return classes


def _examples(classes: Mapping[str, list[Path]], labels: list[str]) -> list[Example]:
    examples = []
    for label, name in enumerate(labels):
        for path in classes.get(name, []):
            content = b""
            with suppress(OSError):  # Decoding it fails too, and names it together with the others.
                content = path.read_bytes()
            examples.append(Example(label, digest(content), partial(read_image, path)))
    return examples
