"""Opening a run folder for a set of choices."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from monosem.cohorts.image_files import check_image
from monosem.cohorts.images import CREDITS, load_images
from monosem.cohorts.load import source_files
from monosem.progress import progress
from monosem.run.files import file_hash, value_hash
from monosem.run.folder import earlier_manifest, locked
from monosem.run.manifest import Manifest
from monosem.run.settings import Settings, load_settings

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

    @property
    def folder(self) -> Path:
        """The run folder."""
        return (self.out or Path("runs", f"{Path(self.cohort).stem}-{self.scale}")).resolve()


@contextmanager
def start_run(choices: Choices) -> Iterator[Manifest]:
    """Check the choices, lock the run folder and record them there, keeping finished work."""
    settings = load_settings(choices.scale, choices.changes)
    sources = source_files(choices.cohort, choices.data)
    images = _image_files(choices, settings)
    manifest = Manifest(
        cohort=str(Path(choices.cohort).resolve())
        if Path(choices.cohort).suffix
        else choices.cohort,
        data_folder=str(choices.data.resolve()) if choices.data else None,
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
        if not earlier or earlier.images != manifest.images:
            for path in progress(images, "checking images"):  # now, and not chapters later
                check_image(path)
        if earlier:
            manifest.notebooks, manifest.book = earlier.notebooks, earlier.book
        # A book of which nothing is known may show people.
        manifest.book_is_public = earlier.book_is_public if earlier else (folder / "html").exists()
        manifest.save(folder)
        yield manifest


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
