"""Writing and hashing files."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

DRAFT = ".{}.partial"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A path to write to, which replaces `path` only once the writing has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(DRAFT.format(path.name))
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """UTF-8 text, written atomically."""
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def file_hash(path: Path) -> str | None:
    """A file's SHA-256, or None if it is not there."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def value_hash(value: Any) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def listing(folder: Path, pattern: str) -> list[str]:
    """The names of a folder's files that match a pattern."""
    return sorted(path.relative_to(folder).as_posix() for path in folder.glob(pattern))
