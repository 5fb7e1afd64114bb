"""Telling a run folder from any other, locking it, and recovering what it holds."""

import gzip
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from monosem.errors import UserError
from monosem.run.files import DRAFT, write_text
from monosem.run.manifest import COPY, FILE, MARK, DamagedManifest, Manifest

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
