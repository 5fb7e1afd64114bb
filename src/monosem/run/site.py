"""Building html/ with Jupyter Book, so that it is the last good book whenever the build dies."""

import json
import shutil
import sys
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from monosem.core.files import file_hash, value_hash
from monosem.errors import BuildError
from monosem.report.page import FOLDER, STYLE, Downloads
from monosem.run import pages
from monosem.run.execute import executed_path
from monosem.run.manifest import Manifest
from monosem.run.pages import banner
from monosem.run.processes import refuse_full_disk, run_tethered
from monosem.run.project import Project, read_notebook, stale_notebooks
from monosem.run.provenance import methods, provenance
from monosem.run.records import DESCRIPTION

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


def book_sources(
    project: Project, notebooks: Mapping[str, NotebookNode], manifest: Manifest, folder: Path
) -> dict[str, bytes]:
    """Every file that the book is made from."""
    restricted = _restricted(manifest, folder)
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
        header = banner(manifest, restricted, receipt)
        private = restricted or manifest.withholds(receipt)
        chapters.append(pages.chapter(name, source, executed, header, stale.get(name), private))
    extra = Downloads("run", root="")
    blocks = {
        "<!-- findings -->": lambda: pages.findings(chapters, len(stale)),
        "<!-- methods -->": lambda: methods(manifest, folder, stale, extra),
        "<!-- provenance -->": lambda: provenance(manifest, restricted, stale, extra),
    }
    book = project.root / "book"
    own = (path for path in sorted(book.rglob("*")) if path.is_file())
    files = {path.relative_to(book).as_posix(): path.read_bytes() for path in own}
    texts = {"_static/outputs.css": STYLE}
    for file in [file for file in files if file.endswith(".md")]:
        lines = (blocks[s]() if s in blocks else s for s in files[file].decode().splitlines())
        texts[file] = pages.under_title("\n".join(lines), banner(manifest, restricted))
    for c in chapters:
        texts |= {f"notebooks/{c.name}.ipynb": nbformat.writes(c.notebook)} | c.files
    return files | {name: text.encode() for name, text in (texts | extra.files).items()}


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
    recover_book(folder)  # a book that a killed build set aside falls under the same rule
    if manifest.book_is_public and _restricted(manifest, folder) and (folder / "html").exists():
        shutil.rmtree(folder / "html")


def build_site(sources: Mapping[str, bytes], manifest: Manifest, folder: Path) -> None:
    """Replace html/ by a book of these sources, unless it is that already."""
    html, given = folder / "html", {name: sha256(c).hexdigest() for name, c in sources.items()}

    def state() -> str:
        built = {p.relative_to(html).as_posix(): file_hash(p) for p in html.rglob("*")}
        return value_hash([given, built])

    recover_book(folder)
    if manifest.book == state():
        return
    print("Rendering the pages", file=sys.stderr)
    public = not _restricted(manifest, folder)
    try:
        built = render(sources, folder)
        manifest.book_is_public |= public  # a kill from here on may leave either book
        manifest.save(folder)
        replace_book(built, folder)
    finally:
        recover_book(folder)
    manifest.book, manifest.book_is_public = state(), public
    manifest.save(folder)
