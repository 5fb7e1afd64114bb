"""The notebooks and the book's own pages: where they are, and which are out of date."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from monosem.core.files import atomic, file_hash, listing, value_hash
from monosem.errors import UserError
from monosem.run.manifest import Manifest
from monosem.run.source import PACKAGE, module_hash

TEMPLATE = PACKAGE / "template"  # only a wheel has it


@dataclass(frozen=True)
class Project:
    """A folder that holds `notebooks/` and `book/`."""

    root: Path

    @classmethod
    def find(cls) -> "Project":
        """The project around the working folder, or else the one that came with monosem."""
        here = Path.cwd()
        for root in (here, *here.parents):
            if (root / "book/_toc.yml").is_file() and (root / "notebooks").is_dir():
                return cls(root)
        return cls.original()

    @classmethod
    def original(cls) -> "Project":
        """The installed copy, or the checkout that monosem runs from."""
        root = TEMPLATE if TEMPLATE.is_dir() else PACKAGE.parents[1]
        if not (root / "book/_toc.yml").is_file():
            raise UserError("monosem lacks its book/ and notebooks/. Install it again.")
        return cls(root)

    def copy_to(self, folder: Path) -> dict[Path, bool]:
        """Each of the project's files under `folder`, and whether it was written or was there."""
        pages = (p for p in sorted(self.root.glob("book/**/*")) if "__pycache__" not in p.parts)
        written = {}
        for source in filter(Path.is_file, [*self.notebooks().values(), *pages]):
            copy = folder / source.relative_to(self.root)
            written[copy] = not (copy.exists() or copy.is_symlink())
            if written[copy]:
                with atomic(copy) as draft:
                    shutil.copyfile(source, draft)
        return written

    def notebooks(self) -> dict[str, Path]:
        """The chapters by name, in the order in which they run."""
        found = (self.root / "notebooks").glob("[0-9]*.ipynb")
        return {path.stem: path for path in sorted(found)}

    def notebook(self, wanted: str) -> str:
        """The chapter with this file name, number or title."""
        key, names = Path(wanted).stem.lower().replace("-", "_"), self.notebooks()
        matches = [name for name in names if key in (name.lower(), *name.lower().split("_", 1))]
        if len(matches) != 1:
            raise UserError(
                f"No single notebook is called {wanted!r}. Choose from {', '.join(names)}."
            )
        return matches[0]


def read_notebook(path: Path) -> NotebookNode:
    """A notebook, or a message if its file is damaged."""
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, nbformat.ValidationError) as error:
        raise UserError(f"{path} is not a valid notebook ({error}). Restore or mend it.") from None


def read_chapter(path: Path) -> NotebookNode:
    """A notebook to run. A copy from an earlier `monosem init` is told by what it imports."""
    notebook = read_notebook(path)
    code = "\n".join(cell.source for cell in code_cells(notebook))
    for module in re.findall(r"^(?:from|import) monosem\.([\w.]+)", code, re.MULTILINE):
        file = PACKAGE.joinpath(*module.split("."))
        if not (file.is_dir() or file.with_suffix(".py").is_file()):
            raise UserError(
                f"{path} imports monosem.{module}, which this monosem does not have. If an earlier "
                "`monosem init` copied it, move notebooks/ and book/ aside, run `monosem init` "
                "again, and make your edits in the new copies."
            )
    return notebook


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    """The cells that run."""
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def code_hash(notebook: NotebookNode) -> str:
    """A hash that prose does not change."""
    return value_hash([cell.source for cell in code_cells(notebook)])


def why_stale(name: str, notebook: NotebookNode, manifest: Manifest, folder: Path) -> str | None:
    """What changed since the notebook ran, or None if nothing did."""
    receipt = manifest.notebooks.get(name)
    if receipt is None:
        return "it has not run"
    if receipt.code != code_hash(notebook):
        return "its code changed"
    if receipt.versions != manifest.versions:
        return "a library changed"
    for section, value in receipt.settings.items():
        if manifest.setting(section) != value:
            sources = {"cohort": "the cohort", "image_source": "the images"}
            return f"{sources.get(section, f'the setting {section}')} changed"
    for file, digest in receipt.modules.items():
        if module_hash(file) != digest:
            return f"{Path(file).name if Path(file).is_absolute() else f'monosem/{file}'} changed"
    for pattern, names in receipt.listings.items():
        if listing(folder, pattern) != names:
            return f"the files {pattern} changed"
    for file, digest in (receipt.reads | receipt.writes).items():
        if file_hash(folder / file) != digest:
            return f"{file} changed"
    return None


def stale_notebooks(
    notebooks: Mapping[str, NotebookNode], manifest: Manifest, folder: Path
) -> dict[str, str]:
    """The notebooks that are out of date, or built on one that is, each with the reason."""
    stale: dict[str, str] = {}
    for name, notebook in notebooks.items():
        reason = why_stale(name, notebook, manifest, folder)
        for earlier in stale:
            made = manifest.notebooks[earlier].writes if earlier in manifest.notebooks else {}
            if not reason and made.keys() & manifest.notebooks[name].reads.keys():
                reason = f"it builds on {earlier}, which is out of date"
        if reason:
            stale[name] = reason
    return stale
