"""`monosem book`: run what is out of date, then build the pages."""

import shutil
import sys
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from monosem.run.cluster import check_cluster
from monosem.run.execute import execute
from monosem.run.fetch import fetch
from monosem.run.manifest import CHECKPOINTS, Manifest
from monosem.run.project import Project, read_chapter, why_stale
from monosem.run.site import book_sources, build_site, withdraw_public_book
from monosem.run.start import Choices, is_run, start_run


def build_book(choices: Choices, only: str | None = None) -> Path:
    """The path of the finished book's front page."""
    project, folder = Project.find(), choices.folder
    paths, wanted = project.notebooks(), project.notebook(only) if only else None
    notebooks = {name: read_chapter(path) for name, path in paths.items()}
    asked = [notebooks[wanted]] if wanted else notebooks.values()

    @cache
    def get_ready() -> None:
        fetch(choices, asked)
        if choices.scheduler:
            _say(f"Workers at {choices.scheduler}: {check_cluster(choices.scheduler)}")

    if not is_run(folder):  # an earlier run may be up to date, and then needs nothing
        get_ready()
    with start_run(choices) as manifest:
        if wanted or any(why_stale(*each, manifest, folder) for each in notebooks.items()):
            get_ready()  # before anything in the run is touched
        withdraw_public_book(manifest, folder)
        _withdraw_pictures(manifest, folder)
        for gone in manifest.notebooks.keys() - notebooks.keys():
            _remove(manifest.notebooks.pop(gone).writes, manifest, folder)
        for place, (name, notebook) in enumerate(notebooks.items(), 1):
            if wanted not in (None, name):
                continue
            reason = "asked for" if wanted else why_stale(name, notebook, manifest, folder)
            _say(f"[{place}/{len(notebooks)}] {name}: {reason or 'up to date'}")
            if reason:
                earlier = manifest.notebooks.get(name)
                if earlier and wanted and not why_stale(name, notebook, manifest, folder):
                    _forget(set(earlier.work).__contains__, folder)  # so that asking does the work
                receipt = manifest.notebooks[name] = execute(
                    paths[name], notebook, manifest, choices
                )
                _remove(earlier.writes if earlier else (), manifest, folder)
                _say(f"  done in {receipt.seconds:.0f} s")
            _note_data(name, manifest)
            if reason:
                manifest.save(folder)
        manifest.save(folder)
        if not wanted:
            used = {name for receipt in manifest.notebooks.values() for name in receipt.work}
            _forget(lambda name: name not in used, folder)
        build_site(book_sources(project, notebooks, manifest, folder), manifest, folder)
    return folder / "html/index.html"


def _withdraw_pictures(manifest: Manifest, folder: Path) -> None:
    """A book that shows a user's images must not outlive their being declared public."""
    sources = (receipt.settings.get("image_source") for receipt in manifest.notebooks.values())
    shown = any(source and source["images"] and not source["restricted"] for source in sources)
    if shown and manifest.images_are_restricted and (folder / "html").exists():
        shutil.rmtree(folder / "html")


def _note_data(name: str, manifest: Manifest) -> None:
    """A notebook's results are of today's data only if all that it read is."""
    receipt = manifest.notebooks[name]
    sources = (r for r in manifest.notebooks.values() if r.writes.keys() & receipt.reads.keys())
    receipt.data = manifest.data if all(map(manifest.of_this_data, sources)) else None


def _remove(files: Iterable[str], manifest: Manifest, folder: Path) -> None:
    """Delete the files that no notebook makes any more, so that nothing gathers them."""
    current = {file for receipt in manifest.notebooks.values() for file in receipt.writes}
    for file in set(files) - current:
        if (folder / file).resolve().is_relative_to(folder):
            (folder / file).unlink(missing_ok=True)


def _forget(chosen: Callable[[str], bool], folder: Path) -> None:
    """Delete some of the finished jobs and trainers' states."""
    for path in (folder / CHECKPOINTS).glob("*"):
        if chosen(path.name):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
