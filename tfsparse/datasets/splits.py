"""Tells the folders that are splits of a data set (train, validation, test) from those that are classes.

A split that is taken for a class gives a model that learns nothing useful and an accuracy that looks fine.
So a layout that can be read in two ways is an error.
"""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from tfsparse._base.errors import TfsparseError

Subfolders = Callable[[Path], list[Path]]
"""Lists the folders in a folder that hold images."""

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "validate", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout"), "test"),
}
"""The split that each word stands for. Of several validation folders, the earliest word's is used."""
_FILLERS = re.compile(r"(data|sets?|images|imgs|split)+$")
_ALSO_CLASSES = ("train", "valid")
"""Words for a split that are ordinary names of classes too, as beside "bus" or "invalid"."""


def find(root: Path, subfolders: Subfolders) -> tuple[Path, Path | None]:
    """The folder that holds the class folders for training, and the one for validation if there is one."""
    root = _unwrapped(root, subfolders)
    folders = subfolders(root)
    trains = [x for x in folders if _split(x) == "train" and len(subfolders(_unwrapped(x, subfolders))) > 1]
    if not trains:
        _require_classes(root, subfolders, in_split=_SPLITS.get(root.name.lower()) == "train")
        return root, None
    train, *others = sorted(trains, key=_rank)
    validations = sorted((x for x in folders if _split(x) == "validation"), key=_rank)
    if not validations:
        others += [folder for folder in folders if not _split(folder)]
    if others:
        raise TfsparseError(
            f"cannot tell whether {train.name}/ is a class like {others[0].name}/ or holds the classes: "
            f"rename it, or give {train} as the data"
        )
    train = _unwrapped(train, subfolders)
    _require_classes(train, subfolders, in_split=True)
    if not validations:
        return train, None
    return train, _unwrapped(validations[0], subfolders, _names(subfolders(train)))


def find_unlabelled(root: Path, subfolders: Subfolders) -> list[Path]:
    """The folders for training and for validation if `root` holds just those two, and else `root` itself."""
    folders = sorted(subfolders(root), key=lambda folder: _split(folder) != "train")
    return folders if list(map(_split, folders)) == ["train", "validation"] else [root]


def holds_classes(folder: Path, subfolders: Subfolders) -> bool:
    """Whether the folders directly in `folder` are plainly classes."""
    try:
        return find(folder, subfolders) == (folder, None)
    except TfsparseError:
        return False


def _unwrapped(folder: Path, subfolders: Subfolders, classes: Iterable[str] = ()) -> Path:
    """Steps down through folders like train/train/, which hold one folder and are left by unpacking."""
    while len(inner := subfolders(folder)) == 1 and inner[0].name not in classes and subfolders(inner[0]):
        folder = inner[0]
    return folder


def _require_classes(parent: Path, subfolders: Subfolders, in_split: bool) -> None:
    """Fails if a folder in `parent` may be something other than a class.

    Inside a split's folder the user has said where the classes are, so only a nested copy is suspect.
    """
    folders = subfolders(parent)
    inner = {folder: _names(subfolders(_unwrapped(folder, subfolders))) for folder in folders}
    classes = _names(folders)
    for folder, names in inner.items():
        if len(shared := names & classes) > 1:
            raise TfsparseError(
                f"{folder.name}/ is not a class, for it holds the classes {_some(shared)} again: move it away"
            )
    if in_split:
        return
    splits = [folder for folder in folders if _split(folder)]
    if len(splits) == len(folders) > 1:
        raise TfsparseError(
            f"{_some(classes)} are splits, not classes: the images in each must be in class folders"
        )
    way_out = "If these are the classes, move them all into a folder named train"
    for folder in splits:
        if set(words := _words(folder)) <= _SPLITS.keys() and words[0] not in _ALSO_CLASSES:
            raise TfsparseError(f"{folder.name}/ looks like a split among the classes. {way_out}")
    groups = [names for names in inner.values() if len(names) > 1]
    common = {name for name in set.intersection(*groups) if not _split(Path(name))} if groups else set()
    if len(groups) == len(folders) > 1 and len(common) > 1:
        raise TfsparseError(
            f"cannot tell whether the classes are {_some(common)}, which each folder holds, or the folders "
            f"{_some(classes)}. {way_out}; if they are splits, name them train and validation"
        )


def _words(folder: Path) -> list[str]:
    """The words of a name such as "TrainingSet", "seg_test" or "val2017", without fillers such as "set"."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", folder.name)
    return list(filter(None, (_FILLERS.sub("", word.lower()) for word in words)))


def _split(folder: Path) -> str | None:
    return next((_SPLITS[word] for word in _words(folder) if word in _SPLITS), None)


def _rank(folder: Path) -> int:
    """Sorts the plain names first, in the order of `_SPLITS`."""
    return [*_SPLITS, folder.name.lower()].index(folder.name.lower())


def _names(folders: Iterable[Path]) -> set[str]:
    return {folder.name for folder in folders}


def _some(names: set[str]) -> str:
    return ", ".join(sorted(names)[:3]) + ", ..." * (len(names) > 3)
