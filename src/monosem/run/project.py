"""Where the notebooks and the book's own pages are."""

from dataclasses import dataclass
from pathlib import Path

from monosem.errors import UserError


@dataclass(frozen=True)
class Project:
    """A folder that holds `notebooks/` and `book/`."""

    root: Path

    @classmethod
    def find(cls) -> "Project":
        """The project around the working folder, or else the checkout that monosem runs from."""
        here = Path.cwd()
        for root in (here, *here.parents, Path(__file__).parents[3]):
            if (root / "book/_toc.yml").is_file() and (root / "notebooks").is_dir():
                return cls(root)
        raise UserError("There is no book/ and notebooks/ here. Run this in a clone of monosem.")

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
