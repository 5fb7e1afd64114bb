"""A set of images: the sample photographs or a user's folder, split into three parts."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import pandas as pd

from monosem.cohorts.assemble import SHARES
from monosem.cohorts.study import SMALLEST_COUNT
from monosem.core.seeds import derive
from monosem.errors import UserError
from monosem.images.files import FULL_RANGE, shared_window
from monosem.images.layouts import Entry, find_images, patient_key

SMALLEST_PART = 2
CREDITS = "credits.csv"
# The photographs that are installed with the two libraries, and whose licence they state.
SAMPLES = {
    "scikit-image": {
        "skimage/data/astronaut.png": "NASA, public domain",
        "skimage/data/brick.png": "CC0Textures, CC0",
        "skimage/data/camera.png": "Lav Varshney, CC0",
        "skimage/data/chelsea.png": "Stefan van der Walt, CC0",
        "skimage/data/clock_motion.png": "Stefan van der Walt, public domain",
        "skimage/data/coffee.png": "Rachel Michetti, CC0",
        "skimage/data/coins.png": "Brooklyn Museum, no known restrictions",
        "skimage/data/gravel.png": "CC0Textures, CC0",
        "skimage/data/hubble_deep_field.jpg": "NASA, public domain",
        "skimage/data/ihc.png": "CMMI, no known restrictions",
        "skimage/data/retina.jpg": "Mikael Häggström, CC0",
        "skimage/data/rocket.jpg": "SpaceX, public domain",
        "skimage/data/text.png": "Wikipedia, public domain",
    },
    "scikit-learn": {
        "sklearn/datasets/images/china.jpg": "danielbuechele on Flickr, CC BY 2.0",
        "sklearn/datasets/images/flower.jpg": "vultilion on Flickr, CC BY 2.0",
    },
}


@dataclass(frozen=True)
class ImageSet:
    """A row an image, with its `path`, `label`, `part`, `patient` and `credit`, by name."""

    layout: str
    files: pd.DataFrame
    restricted: bool
    window: Sequence[float] = FULL_RANGE  # black and white, in files of more than 8 bits

    @property
    def classes(self) -> list[str]:
        """The classes that the layout names. A flat folder has none."""
        return sorted(set(self.files.label) - {""})

    def part(self, name: str, most: int | None = None) -> pd.DataFrame:
        """The first images of a part. Any such sample keeps the classes' shares."""
        return self.files[self.files.part == name].iloc[:most]


def load_images(
    folder: Path | None, public: bool, seed: int, layout: str = "", window: Sequence[float] = ()
) -> ImageSet:
    """A folder's images, or with no folder the sample photographs."""
    if folder is None:
        credits = {
            Path(str(distribution(library).locate_file(file))): credit
            for library, files in SAMPLES.items()
            for file, credit in files.items()
        }
        layout, entries, paths = "samples", [Entry(path.name) for path in credits], list(credits)
    else:
        (layout, entries), credits = find_images(folder, layout), _credits(folder)
        paths = [folder / entry.name for entry in entries]
    rows = [
        (p, e.label, e.part, patient_key(e.patient)) for p, e in zip(paths, entries, strict=True)
    ]
    files = pd.DataFrame(rows, [e.name for e in entries], ["path", "label", "part", "patient"])
    files = _shuffled(files, seed)
    chosen = files.part.any() or files.patient.duplicated()[files.patient != ""].any()
    files["part"] = _split(files, seed)
    sizes = files.part.value_counts().reindex(list(SHARES["iid"]), fill_value=0)
    if sizes.min() < SMALLEST_PART:
        raise UserError(
            f"{folder} has too few images: {len(files)}, and {sizes.min()} of them in the "
            f"{sizes.idxmin()} part. Training, validation and test each need {SMALLEST_PART}, and "
            "a patient's images stay in one part."
        )
    unseen = files.index[~files.label.isin(files.label[files.part == "train"])]
    if chosen and len(unseen):
        raise UserError(
            f"The class of {unseen[0]} has no training image. Spell each class alike in every "
            "part, and give each several patients, or move it out of the folder."
        )
    files["credit"] = [credits.get(path, "") for path in files.path]
    restricted = folder is not None and not public
    return ImageSet(layout, files, restricted, window or shared_window(files.path))


def _shuffled(files: pd.DataFrame, seed: int) -> pd.DataFrame:
    """An order, by a hash of the names, in which each class is spread evenly."""
    draw = pd.Series([derive(seed, "image", name) for name in files.index], files.index)
    place = draw.groupby([files.part, files.label])
    share = (place.rank(method="first") - 0.5) / place.transform("size")
    return files.loc[pd.DataFrame({"a": share, "b": draw}).sort_values(["a", "b"]).index]


def _split(files: pd.DataFrame, seed: int) -> pd.Series:
    """Each image's part. Those that the folder lacks are drawn from its training patients."""
    given, parts = set(files.part), files.part.copy()
    pool = files[files.part.isin(["", "train"])]
    # A patient goes by the name of their first image, so an id on a single image changes nothing.
    names = pool.index.to_series()
    first = names.groupby(pool.patient).transform("min").where(pool.patient != "", names)
    people = _shuffled(pool.loc[first.unique()], seed).index
    shares = {part: share for part, share in SHARES["iid"].items() if part not in given - {"train"}}
    least = min(SMALLEST_COUNT, len(people) // len(shares))  # a small set is split more evenly
    held_out = [
        part
        for part in ("test", "validation")
        if part in shares
        for _ in range(max(least, round(shares[part] / sum(shares.values()) * len(people))))
    ]
    drawn = pd.Series(held_out + ["train"] * (len(people) - len(held_out)), people)
    parts[pool.index] = first.map(drawn)
    return parts


def _credits(folder: Path) -> dict[Path, str]:
    path = folder / CREDITS
    if not path.is_file():
        return {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return {
                folder / row["file"]: ", ".join(
                    filter(None, [row["author"], row.get("source"), row.get("license")])
                )
                for row in csv.DictReader(file, restval="")
            }
    except (KeyError, UnicodeError, csv.Error):
        raise UserError(
            f"{path} must be a UTF-8 table with the columns `file` and `author`."
        ) from None
