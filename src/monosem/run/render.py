"""Running Jupyter Book, so that html/ is the last good book whenever the build dies."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from monosem.errors import BuildError
from monosem.report.downloads import FOLDER
from monosem.run.faults import refuse_full_disk
from monosem.run.tether import run_tethered

STAGE, PREVIOUS = ".stage", ".html.previous"


def render(sources: Mapping[str, bytes], folder: Path) -> Path:
    """A whole book of these sources, beside html/."""
    stage = folder / STAGE
    built = stage / "_build/html"
    for name, content in sources.items():
        path = (built if name.startswith(f"{FOLDER}/") else stage) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
    done = run_tethered([*command, "build", "-q", "."], stage)
    complaints = done.stderr.replace(f"{stage}/", "").strip()
    refuse_full_disk(complaints)  # Sphinx only warns of a page that it had to cut short
    if done.returncode:
        raise BuildError(f"Jupyter Book failed. The last good book is kept.\n{complaints[-3000:]}")
    if complaints:
        print(complaints, file=sys.stderr)
    return built


def replace_book(built: Path, folder: Path) -> None:
    """Make `built` the run's html/. That takes two renames, and `recover_book` undoes the first."""
    if (folder / "html").exists():
        (folder / "html").rename(folder / PREVIOUS)
    built.rename(folder / "html")


def recover_book(folder: Path) -> None:
    """Put back a book that was set aside and never replaced, and clear what rendering left."""
    html, previous, stage = folder / "html", folder / PREVIOUS, folder / STAGE
    if previous.exists() and not html.exists():
        previous.rename(html)
    shutil.rmtree(stage, ignore_errors=True)
    if previous.exists():
        previous.rename(stage)  # first, so that a half-deleted book is never put back
        shutil.rmtree(stage)
