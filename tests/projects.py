"""Running the command line as a user does, and editing notebooks."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[1]
OPENING = (
    "import pandas as pd\nfrom monosem.report.page import *\nfrom monosem.run.current import Run"
)


def monosem(*arguments, cwd=ROOT, status=0, **variables):
    """A finished command, which cannot have used a model hub. A variable that is None is unset."""
    environment = os.environ | {"HF_HUB_OFFLINE": "1"} | variables
    done = subprocess.run(
        [sys.executable, "-m", "monosem", *map(str, arguments)],
        cwd=cwd,
        env={name: value for name, value in environment.items() if value is not None},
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


def write_project(project, cells):
    """A book of one small notebook for each name and its code."""
    (project / "notebooks").mkdir()
    shutil.copytree(ROOT / "book", project / "book", ignore=shutil.ignore_patterns("*.md"))
    (project / "book/index.md").write_text("# Front\n\n<!-- findings -->\n")
    (project / "book/_toc.yml").write_text(
        "format: jb-book\nroot: index\nchapters:\n- glob: notebooks/*"
    )
    for name, code in cells.items():
        write_notebook(project, name, code)
    return project


def write_notebook(project, name, code):
    cells = [nbformat.v4.new_markdown_cell(f"# Title {name}\n\nFirst wording.")]
    cells += map(nbformat.v4.new_code_cell, [f"{OPENING}\nrun = Run()", code])
    notebook = nbformat.v4.new_notebook(cells=cells)
    notebook.metadata.kernelspec = {"name": "long-gone", "display_name": "?", "language": "python"}
    nbformat.write(notebook, project / f"notebooks/{name}.ipynb")


def build(project, *options, **expected):
    done = monosem("book", "--scale", "smoke", "--out", "run", *options, cwd=project, **expected)
    done.ran = re.findall(r"\] (\w+): (?!up to date)", done.stderr)
    return done


def page(project, name):
    return (project / f"run/html/{name}.html").read_text()
