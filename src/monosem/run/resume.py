"""Where a notebook keeps unfinished work, for the next build to go on from."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from nbformat import NotebookNode

from monosem.run.files import file_hash, value_hash
from monosem.run.manifest import Manifest
from monosem.run.source import source_hash
from monosem.run.staleness import code_hash

FOLDER = "checkpoints"


def open_checkpoints(
    name: str, notebook: NotebookNode, manifest: Manifest, folder: Path, alone: bool
) -> Path:
    """A folder that is kept only while nothing that the notebook could depend on changes.

    What it does depend on is known only once it has finished. If it runs `alone`, nothing has
    checked the earlier notebooks' files against their receipts.
    """
    choices = manifest.model_dump(include={"versions", "settings", "model_files", "images"})
    earlier = {
        file: file_hash(folder / file) if alone else digest
        for other, receipt in manifest.notebooks.items()
        for file, digest in receipt.writes.items()
        if other < name and not file.startswith("notebooks/")  # those hold the time of day
    }
    key = value_hash([code_hash(notebook), source_hash(), choices, manifest.data, earlier])
    current = folder / FOLDER / name / key[:16]
    for outdated in set(current.parent.glob("*/")) - {current}:
        shutil.rmtree(outdated)
    current.mkdir(parents=True, exist_ok=True)
    return current


def checkpointed(folder: Path) -> set[str]:
    """The notebooks that were started and not finished."""
    return {path.name for path in (folder / FOLDER).glob("*/")}


def drop_checkpoints(names: Iterable[str], folder: Path) -> None:
    """Delete the checkpoints of notebooks that have finished, or are gone."""
    for name in names:
        shutil.rmtree(folder / FOLDER / name, ignore_errors=True)
    with suppress(OSError):  # another notebook's are still there
        (folder / FOLDER).rmdir()
