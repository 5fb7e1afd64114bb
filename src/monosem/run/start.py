"""Opening a run folder for a set of choices."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from os.path import relpath
from pathlib import Path
from typing import Any

from monosem.cohorts.image_files import check_image
from monosem.cohorts.images import CREDITS, load_images
from monosem.cohorts.load import source_files
from monosem.errors import UserError
from monosem.progress import progress
from monosem.run.files import file_hash, value_hash
from monosem.run.folder import earlier_manifest, locked
from monosem.run.manifest import Manifest
from monosem.run.settings import SCALES, Settings, load_settings

LIBRARIES = [
    *("monosem", "torch", "transformers", "tokenizers", "captum", "peft", "diffusers"),
    *("numpy", "pandas", "scipy", "scikit-learn", "matplotlib", "seaborn"),
    *("pillow", "scikit-image"),
]
# The key that names a model or several, in each section that has one.
MODELS = {
    "classifier": "encoder",
    "comparison": "encoders",
    "audit": "tokenizer",
    "images": "model",
}


@dataclass(frozen=True)
class Choices:
    """What the user asked for."""

    cohort: str = "simulated"
    data: Path | None = None
    scale: str = "laptop"
    changes: Sequence[str] = ()
    out: Path | None = None
    images: Path | None = None
    scheduler: str | None = None
    replace: bool = False  # whether the run's results may give way to another study's

    @property
    def folder(self) -> Path:
        """The run folder."""
        return (self.out or Path("runs", f"{Path(self.cohort).stem}-{self.scale}")).resolve()


@contextmanager
def start_run(choices: Choices) -> Iterator[Manifest]:
    """Check the choices and lock the run folder. The manifest is the caller's to save."""
    settings = load_settings(choices.scale, choices.changes)
    sources = source_files(choices.cohort, choices.data)
    images = _image_files(choices, settings)
    manifest = Manifest(
        cohort=str(Path(choices.cohort).resolve())
        if Path(choices.cohort).suffix
        else choices.cohort,
        data_folder=str(choices.data.resolve()) if choices.data else None,
        place=str(choices.folder),
        scale=choices.scale,
        settings=settings.model_dump(mode="json"),
        seeds=list(range(settings.seed, settings.seed + settings.repeats)),
        versions={"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
        inputs={str(path.resolve()): file_hash(path) for path in sources},
        images_folder=str(choices.images.resolve()) if choices.images else None,
        images=_images_hash(choices.images, images) if choices.images else None,
    )
    manifest.model_files = {s: _local_models(manifest.settings[s], k) for s, k in MODELS.items()}
    folder = choices.folder
    with locked(folder):
        earlier = earlier_manifest(folder)
        if earlier and earlier.notebooks and not choices.replace:
            _refuse_loss(earlier, manifest)
        if not earlier or earlier.images != manifest.images:
            for path in progress(images, "checking images"):  # now, and not chapters later
                check_image(path)
        if earlier:
            manifest.notebooks, manifest.book = earlier.notebooks, earlier.book
        # A book of which nothing is known may show people.
        manifest.book_is_public = earlier.book_is_public if earlier else (folder / "html").exists()
        yield manifest


def _refuse_loss(earlier: Manifest, asked: Manifest) -> None:
    """Choices are not remembered, so one that was forgotten must not cost a run."""

    def stayed(old: str | None, new: str | None) -> bool:
        """Whether two paths are one, in themselves or as seen from the run."""
        if not (old and new):
            return old == new
        return old == new or relpath(old, earlier.place or asked.place) == relpath(new, asked.place)

    old, new = earlier.origin, asked.origin
    edited = len(old) == len(new) and all(map(stayed, old, new))
    copied = earlier.inputs and set(earlier.inputs.values()) == set(asked.inputs.values())
    if not (copied or (edited and earlier.cohort_name == asked.cohort_name)):
        held = f"the cohort {earlier.cohort_name}" + f" ({', '.join(old)})" * bool(old)
    elif earlier.images not in (None, asked.images) and not stayed(
        earlier.images_folder, asked.images_folder
    ):
        held = f"results on the images in {earlier.images_folder}"
    elif SCALES.index(asked.scale) < SCALES.index(earlier.scale):
        held = f"results at the scale {earlier.scale}"
    else:
        return
    raise UserError(
        f"{asked.place} holds {held}, which these choices would overwrite. Give that run's own "
        "choices, choose another folder with OUT=, or overwrite it with REPLACE=1."
    )


def _local_models(section: dict[str, Any], key: str) -> list[list[str]]:
    """The hashes of the models that are folders, whose paths become absolute for the notebooks."""
    several = isinstance(section[key], list)
    names = section[key] if several else [section[key]]
    folders = {name: Path(name).resolve() for name in names if Path(name).is_dir()}
    names = [str(folders.get(name, name)) for name in names]
    section[key] = names if several else names[0]
    paths = (path for folder in folders.values() for path in sorted(folder.iterdir()))
    return [[f"{p.parent.name}/{p.name}", str(file_hash(p))] for p in paths if p.is_file()]


def _image_files(choices: Choices, settings: Settings) -> list[Path]:
    if not choices.images:
        return []
    how = settings.seed, settings.images.layout, settings.images.window
    return sorted(load_images(choices.images, False, *how).files.path)


def _images_hash(folder: Path, images: list[Path]) -> str:
    files = progress([*images, folder / CREDITS], "reading images")
    return value_hash([(path.relative_to(folder).as_posix(), file_hash(path)) for path in files])
