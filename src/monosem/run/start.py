"""Opening a run folder for a set of choices: checking them, locking it, and losing nothing."""

import gzip
import platform
import shutil
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from os.path import relpath
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from monosem.cohorts.load import source_files
from monosem.core.files import DRAFT, file_hash, value_hash, write_text
from monosem.core.progress import progress
from monosem.errors import UserError
from monosem.images.files import check_image
from monosem.images.folders import CREDITS, load_images
from monosem.run.manifest import COPY, FILE, MARK, DamagedManifest, Manifest
from monosem.settings import SCALES, Settings, load_settings

LOCK = ".lock"


def is_run(folder: Path) -> bool:
    """False for a new or empty folder. A folder of other files is refused."""
    if (folder / MARK).is_dir():
        return True
    with suppress(DamagedManifest):  # a copy of a run may lack its hidden files
        Manifest.load(folder)
        return True
    if folder.is_file() or any(folder.glob("*")):
        raise UserError(
            f"{folder} holds other files and is not a run. Choose a new or empty folder with OUT=."
        )
    return False


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder a private run, and keep other builds out of it."""
    if not is_run(folder):
        folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)  # also if it was there before
    (folder / MARK).mkdir(exist_ok=True)  # first, so that a kill never leaves a foreign folder
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another build is using {folder}. Wait for it, or use OUT=.") from None
    try:
        for draft in list(folder.rglob(DRAFT.format("*"))):  # of a build that was killed
            draft.unlink()
        write_text(folder / ".gitignore", "*\n")  # records stay out of git, wherever the run is
        yield
    finally:
        lock.release()


def earlier_manifest(folder: Path) -> Manifest | None:
    """What the last build recorded. The copy comes first, since its checksum shows any damage."""
    with suppress(OSError, EOFError, zlib.error, DamagedManifest):
        return Manifest.parse(gzip.decompress((folder / COPY).read_bytes()), folder)
    with suppress(DamagedManifest):
        return Manifest.load(folder)
    if (folder / "notebooks").exists():
        print(f"{FILE} and its copy are both lost, so every notebook runs again.", file=sys.stderr)
        shutil.rmtree(folder / "tables", ignore_errors=True)  # or ownerless parts are gathered
    return None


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
        inputs={str(path.resolve()): _source_hash(path) for path in sources},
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


def _source_hash(path: Path) -> str | None:
    """A folder of thousands of small files counts as one input."""
    if not path.is_dir():
        return file_hash(path)
    return value_hash([(file.name, file_hash(file)) for file in sorted(path.iterdir())])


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
