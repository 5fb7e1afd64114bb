"""Whether a notebook's results still follow from its code, settings and inputs."""

from collections.abc import Mapping
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from monosem.errors import UserError
from monosem.run.current import listing, module_hash
from monosem.run.files import file_hash, value_hash
from monosem.run.manifest import Manifest


def read_notebook(path: Path) -> NotebookNode:
    """A notebook, or a message if its file is damaged."""
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, nbformat.ValidationError) as error:
        raise UserError(f"{path} is not a valid notebook ({error}). Restore or mend it.") from None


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
            return f"monosem/{file} changed"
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
