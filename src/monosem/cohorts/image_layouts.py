"""Which files of a folder are inputs, and which class and part its layout gives them."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from monosem.cohorts.image_files import SUFFIXES
from monosem.errors import UserError

MOST_IMAGES, MOST_CLASSES = 200_000, 1_000
PARTS = {"Train": "train", "Val": "validation", "Test": "test"}
WORDNET_ID = re.compile(r"n\d{8}")


class Entry(NamedTuple):
    """One image. An empty class or part is one that the layout does not give."""

    path: Path
    label: str = ""
    part: str = ""


def find_images(folder: Path) -> tuple[str, list[Entry]]:
    """The name of a folder's layout, and its images in order of path."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Set IMAGES to a folder of images.")
    lungs = _inside(folder, "Lung Segmentation Data")
    if found := [p for part in PARTS for p in _images(lungs, f"{part}/*/images/*")]:
        return "COVID-QU-Ex", [Entry(p, p.parts[-3], PARTS[p.parts[-4]]) for p in sorted(found)]
    if found := _images(_inside(folder, "labeled-images"), "*/anatomical-landmarks/*/*"):
        return "HyperKvasir", [Entry(path, path.parent.name) for path in found]
    if found := _images(_inside(folder, "val"), f"n{'[0-9]' * 8}/*"):
        return "ImageNet", [Entry(path, path.parent.name) for path in found]
    return _plain(folder, _images(folder, "*") + _images(folder, "*/**/*"))


def _plain(folder: Path, found: list[Path]) -> tuple[str, list[Entry]]:
    if not found:
        raise UserError(f"{folder} holds no image. These are read: {', '.join(SUFFIXES)}.")
    if len({path.parent for path in found}) == 1:
        return "flat", [Entry(path) for path in found]
    if found[0].parent == folder:
        raise UserError(
            f"{folder} has images both in subfolders and beside them, such as {found[0].name}. "
            "Put all of them in one folder, or each in its class's folder."
        )
    entries = [Entry(path, path.relative_to(folder).parts[0]) for path in found]
    classes = {entry.label for entry in entries}
    if len(classes) == 1:
        return _plain(folder / entries[0].label, found)
    if {name.lower() for name in classes} <= {"train", "val", "valid", "validation", "test"}:
        raise UserError(
            f"The subfolders of {folder} look like parts of a split, not classes. Set IMAGES to "
            "one of them, or use the layout {Train,Val,Test}/CLASS/images/."
        )
    if len(classes) > MOST_CLASSES:
        raise UserError(
            f"{folder} has {len(classes):,} class folders, and the limit is {MOST_CLASSES:,}. "
            "If they are not classes, put the images in one folder."
        )
    return "a folder per class", entries


def _inside(folder: Path, name: str) -> Path:
    while (folder / name).is_dir() and not (folder / name).is_symlink():
        folder /= name
    return folder / name if (folder / name).is_dir() else folder


def _images(folder: Path, pattern: str) -> list[Path]:
    def visible(paths: Iterable[Path]) -> Iterable[Path]:
        for path in paths:
            hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
            if path.suffix.lower() in SUFFIXES and not hidden and not path.is_dir():
                if not path.is_file() or re.search("[\ud800-\udfff]", str(path)):
                    raise UserError(
                        f"{str(path)!r} is not a plain file, or its name is not UTF-8. "
                        "Mend it, or move it out of the folder."
                    )
                yield path

    found = sorted(islice(visible(folder.glob(pattern)), MOST_IMAGES + 1))
    if len(found) > MOST_IMAGES:
        raise UserError(f"{folder} has over {MOST_IMAGES:,} images. Give a sample of them.")
    return found
