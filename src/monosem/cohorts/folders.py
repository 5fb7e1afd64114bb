"""Finding a named table in a download."""

import re
from pathlib import Path

from monosem.errors import UserError


def files_under(folder: Path) -> list[Path]:
    """Every file in a folder and its subfolders, apart from hidden ones."""
    if not folder.is_dir():
        raise UserError(
            f"{folder} is not a folder. Set DATA to the folder with the cohort's files."
        )
    return sorted(
        path
        for path in folder.rglob("*")
        if not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        and path.is_file()
    )


def only_match(files: list[Path], pattern: str, table: str) -> Path | None:
    """The one file whose name fits, in any letter case."""
    found = [path for path in files if re.fullmatch(pattern, path.name, re.IGNORECASE)]
    if len(found) > 1:
        raise UserError(
            f"There is more than one download of {table}: {' and '.join(map(str, found))}. "
            "Keep the one that you want, and move the rest out of the folder."
        )
    return found[0] if found else None
