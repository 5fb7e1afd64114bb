"""Running the command line as a user does, and editing notebooks."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[1]


def monosem(*arguments, cwd=ROOT, status=0, **variables):
    """A finished command, which cannot have used a model hub."""
    done = subprocess.run(
        [sys.executable, "-m", "monosem", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"HF_HUB_OFFLINE": "1"} | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def copy_clinical_book(project):
    """The book without the image chapters, which no cohort changes."""
    for folder in ("book", "notebooks"):
        shutil.copytree(ROOT / folder, project / folder, ignore=shutil.ignore_patterns("8*"))
    return project


def edit(path, old, new):
    notebook = nbformat.read(path, 4)
    (cell,) = [cell for cell in notebook.cells if old in cell.source]
    cell.source = cell.source.replace(old, new)
    nbformat.write(notebook, path)
