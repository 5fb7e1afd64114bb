"""run.json: what a run was asked for, and what each notebook did."""

import gzip
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from monosem.core.files import atomic, value_hash, write_text
from monosem.errors import UserError

FORMAT_VERSION = 1
FILE = "run.json"
MARK = ".monosem"  # a folder's name says that this is a run, whichever files are damaged
COPY = f"{MARK}/{FILE}.gz"
CHECKPOINTS = "checkpoints"
IMAGE_FILES = ("images/", "tables/images/")  # they hold nothing of the cohort


class DamagedManifest(UserError):
    """run.json is missing or unreadable."""


class Trace(BaseModel):
    """What a notebook used and made. Files and modules are held as hashes."""

    settings: dict[str, Any] = {}
    modules: dict[str, str | None] = {}
    reads: dict[str, str | None] = {}
    listings: dict[str, list[str]] = {}  # the files that each pattern matched
    writes: dict[str, str | None] = {}
    work: list[str] = []  # the finished jobs that it made or reused
    peak_memory_mb: int = 0


class Receipt(Trace):
    """One finished execution of a notebook."""

    code: str
    data: str | None = None  # the hash of the cohort that it ran on
    versions: dict[str, str]
    seconds: float


class Manifest(BaseModel):
    """The whole of run.json."""

    format_version: int = FORMAT_VERSION
    cohort: str
    data_folder: str | None
    place: str | None = None  # where the run lay, since a project may be moved with its run in it
    scale: str
    settings: dict[str, Any]
    seeds: list[int]
    versions: dict[str, str]
    inputs: dict[str, str | None]  # the hash of each of the cohort's files
    model_files: dict[str, list[list[str]]] = {}  # by section: names and hashes of folders' files
    images_folder: str | None = None  # with none, the sample photographs are used
    images: str | None = None  # the hash of that folder's images
    notebooks: dict[str, Receipt] = {}
    book: str | None = None  # the hash of what html/ was built from
    book_is_public: bool = False  # whether html/ may show people

    @property
    def cohort_name(self) -> str:
        """The cohort without its path."""
        return Path(self.cohort).stem

    @property
    def origin(self) -> list[str]:
        """What makes this cohort the one it is, however the files are edited or added to."""
        if Path(self.cohort).suffix:
            return list(self.inputs)[:2]  # the study file and its first table
        return [str(self.data_folder)] if self.cohort == "adni" else []

    @property
    def data(self) -> str:
        """The hash of the cohort's files, wherever they lie."""
        return value_hash([self.cohort_name, [(Path(p).name, h) for p, h in self.inputs.items()]])

    def of_this_data(self, receipt: Receipt) -> bool:
        """Whether a notebook ran on today's cohort and today's images, or without them."""
        of_cohort = [file for file in receipt.reads if not file.startswith(IMAGE_FILES)]
        same_cohort = receipt.data == self.data or not (of_cohort or "cohort" in receipt.settings)
        source = self.setting("image_source")
        return same_cohort and receipt.settings.get("image_source", source) == source

    @property
    def images_are_restricted(self) -> bool:
        """Whether the images are a user's, and not declared public."""
        return self.images is not None and not self.settings["images"]["public"]

    def withholds(self, receipt: Receipt | None) -> bool:
        """Whether a notebook read restricted images."""
        return bool(self.images_are_restricted and receipt and "image_source" in receipt.settings)

    def setting(self, section: str) -> Any:
        """What a notebook that reads this section depends on."""
        if section == "cohort":
            return self.data
        if section == "image_source":
            return {"images": self.images, "restricted": self.images_are_restricted}
        value = self.settings.get(section)
        return [value, files] if (files := self.model_files.get(section)) else value

    def choices(self) -> str:
        """What a notebook's kernel is told. run.json changes only once a notebook has finished."""
        return self.model_dump_json(exclude={"notebooks"})

    def save(self, folder: Path) -> None:
        """Write run.json, and before it a copy with a checksum."""
        text = self.model_dump_json(indent=1)
        with atomic(folder / COPY) as draft:
            draft.write_bytes(gzip.compress(text.encode(), compresslevel=1, mtime=0))
        write_text(folder / FILE, text)

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        """A run's manifest."""
        return cls.parse((folder / FILE).read_bytes() if (folder / FILE).is_file() else b"", folder)

    @classmethod
    def parse(cls, content: bytes, folder: Path) -> "Manifest":
        """The manifest in the bytes of a run.json."""
        try:
            stored = json.loads(content)
            if stored["format_version"] > FORMAT_VERSION:
                raise UserError(f"{folder} was made by a newer monosem. Upgrade, or use OUT=.")
            return cls.model_validate(stored)
        except (ValueError, KeyError, TypeError, ValidationError):
            raise DamagedManifest(
                f"{folder / FILE} is damaged, or is not a monosem run's. `make book` with the "
                "run's choices mends a run."
            ) from None
