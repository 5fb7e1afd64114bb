"""Where the notebooks and the book's own pages are."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from monosem.errors import UserError
from monosem.run.files import atomic
from monosem.run.source import PACKAGE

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
