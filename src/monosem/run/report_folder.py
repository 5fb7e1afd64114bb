"""Where people's reports may go."""

from os import PathLike
from pathlib import Path

from monosem.cohorts.limits import check_limit
from monosem.errors import UserError
from monosem.run.manifest import FILE


def report_folder(folder: str | PathLike[str], people: int) -> Path:
    """The folder, if nothing in it can be lost and it is no part of a book."""
    path = Path(folder).expanduser().resolve()
    check_limit("reports", people, "This request", "Explain the table in parts.")
    if any(p.name == "html" and (p.parent / FILE).is_file() for p in (path, *path.parents)):
        raise UserError(
            f"{folder} is in a book, which is meant to be shared, and reports show people's "
            "records. Choose a folder elsewhere."
        )
    if path.is_file() or any(path.glob("*")):
        raise UserError(f"{folder} already holds something. Choose a new or empty folder.")
    return path
