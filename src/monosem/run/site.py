"""Building html/ with Jupyter Book."""

import json
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from monosem.errors import BuildError
from monosem.report.page import STYLE
from monosem.run import pages
from monosem.run.execute import executed_path
from monosem.run.files import file_hash, value_hash
from monosem.run.manifest import Manifest
from monosem.run.project import Project
from monosem.run.records import DESCRIPTION
from monosem.run.settings import flatten, load_settings
from monosem.run.staleness import read_notebook, stale_notebooks


def book_sources(
    project: Project, notebooks: Mapping[str, NotebookNode], manifest: Manifest, folder: Path
) -> dict[str, bytes]:
    """Every file that Jupyter Book is given."""
    restricted = _restricted(manifest, folder)
    usual = flatten(load_settings(manifest.scale).model_dump(mode="json"))
    changed = [key for key, value in flatten(manifest.settings).items() if value != usual[key]]
    header = pages.banner(manifest.cohort_name, manifest.scale, changed, restricted)
    stale, chapters = stale_notebooks(notebooks, manifest, folder), []
    for name, source in notebooks.items():
        receipt, kept = manifest.notebooks.get(name), executed_path(folder, name)
        # Results from other data may be under other rules of privacy, so they are never shown.
        usable = (
            receipt
            and manifest.of_this_data(receipt)
            and file_hash(kept) in receipt.writes.values()
        )
        executed = read_notebook(kept) if usable and kept.exists() else None
        private = restricted or manifest.withholds(receipt)
        chapters.append(pages.chapter(name, source, executed, header, stale.get(name), private))
    book = project.root / "book"
    own = (path for path in sorted(book.rglob("*")) if path.is_file())
    files = {path.relative_to(book).as_posix(): path.read_bytes() for path in own}
    for file in [file for file in files if file.endswith(".md")]:
        text = pages.under_title(files[file].decode(), header)
        files[file] = text.replace(pages.FINDINGS, pages.findings(chapters)).encode()
    files |= {f"notebooks/{c.name}.ipynb": nbformat.writes(c.notebook).encode() for c in chapters}
    return files | {"_static/outputs.css": STYLE.encode()}


def _restricted(manifest: Manifest, folder: Path) -> bool:
    """A cohort is public only if a description of this very data says so."""
    digest = file_hash(folder / DESCRIPTION)
    vouched = any(
        digest and receipt.writes.get(DESCRIPTION) == digest and receipt.data == manifest.data
        for receipt in manifest.notebooks.values()
    )
    return not vouched or json.loads((folder / DESCRIPTION).read_bytes())["restricted"]


def withdraw_public_book(manifest: Manifest, folder: Path) -> None:
    """A book that shows people must not outlive a failed build of data that may be restricted."""
    if manifest.book_is_public and _restricted(manifest, folder) and (folder / "html").exists():
        shutil.rmtree(folder / "html")


def build_site(sources: Mapping[str, bytes], manifest: Manifest, folder: Path) -> None:
    """Replace html/ by a book of these sources, unless it is that already."""
    html, stage = folder / "html", folder / ".stage"

    def state() -> str:
        built = {p.relative_to(html).as_posix(): file_hash(p) for p in html.rglob("*")}
        return value_hash([{name: content.hex() for name, content in sources.items()}, built])

    if manifest.book == state():
        return
    print("Rendering the pages", file=sys.stderr)
    shutil.rmtree(stage, ignore_errors=True)
    for name, content in sources.items():
        (stage / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).write_bytes(content)
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
    done = subprocess.run([*command, "build", "-q", "."], cwd=stage, capture_output=True, text=True)
    complaints = done.stderr.replace(f"{stage}/", "").strip()
    if done.returncode:
        raise BuildError(f"Jupyter Book failed. The last good book is kept.\n{complaints[-3000:]}")
    if complaints:
        print(complaints, file=sys.stderr)
    if html.exists():
        html.rename(stage / "replaced")
    (stage / "_build/html").rename(html)
    shutil.rmtree(stage)
    manifest.book, manifest.book_is_public = state(), not _restricted(manifest, folder)
    manifest.save(folder)
