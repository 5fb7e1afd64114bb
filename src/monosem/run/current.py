"""The run folder as a notebook sees it. Whatever passes through here is traced."""

import json
import os
import resource
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol, TypeVar, cast

import pandas as pd

from monosem.cohorts.disclosure import RULE
from monosem.cohorts.study import Study
from monosem.errors import UserError
from monosem.progress import progress
from monosem.report.spreadsheet import read_csv, to_csv
from monosem.run.files import atomic, file_hash
from monosem.run.manifest import FILE, IMAGE_FILES, Manifest, Trace
from monosem.run.project import Project
from monosem.run.records import DESCRIPTION, describe, people_frame, read_study
from monosem.run.settings import Settings
from monosem.run.source import IN_JOB, PACKAGE, loaded_modules

if TYPE_CHECKING:
    from monosem.cohorts.images import ImageSet

VARIABLE, CHOICES = "MONOSEM_RUN", "MONOSEM_CHOICES"
SCHEDULER, CHECKPOINTS = "MONOSEM_SCHEDULER", "MONOSEM_CHECKPOINTS"
TRACE = Trace()  # of this kernel, and so of one notebook
_CALLS = count()  # of `Run.jobs`
_NOT_IN_JOBS = (
    "A job cannot use `run`: a worker has no run folder, and a finished job is not run again. Read "
    "what the job needs into a variable beforehand, and save what it returns afterwards."
)

T = TypeVar("T")


class Saveable(Protocol):
    """A model or a result that writes itself to one file."""

    def save(self, path: Path) -> None: ...


class Trial(NamedTuple):
    """One task with one seed: a classifier, and everything that is fitted to it."""

    seed: int
    task: str

    def file(self, kind: str, group: str = "model") -> str:
        """The name of one of this trial's files in the run folder."""
        return f"{kind}/{self.task}-{self.seed}-{group}.safetensors"


class _TracedSettings:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest, self._settings = manifest, Settings.model_validate(manifest.settings)

    def __reduce__(self) -> NoReturn:
        raise UserError(_NOT_IN_JOBS)

    def __getattr__(self, section: str) -> Any:
        _refuse_in_job()
        value = getattr(self._settings, section)
        for read in [section] if section in Settings.model_fields else Settings.model_fields:
            TRACE.settings[read] = self._manifest.setting(read)
        return value


class Run:
    """The run that `make book` or `make lab` chose, or else the default one."""

    def __init__(self) -> None:
        chosen = os.environ.get(VARIABLE)
        self.folder = Path(chosen) if chosen else Project.find().root / "runs/simulated-laptop"
        told = os.environ.get(CHOICES)
        if not (told or (self.folder / FILE).is_file()):
            raise UserError("There is no run yet. Start JupyterLab with `make lab`.")
        self._manifest = Manifest.model_validate_json(told) if told else Manifest.load(self.folder)
        self.settings = cast(Settings, _TracedSettings(self._manifest))

    @property
    def seed(self) -> int:
        """The seed of the people and the splits, and of the models that figures show."""
        return self.settings.seed

    def trials(self, study: Study) -> list[Trial]:
        """Every task with every seed."""
        seeds = range(self.seed, self.seed + self.settings.repeats)
        return [Trial(seed, task) for seed in seeds for task in study.tasks]

    def jobs(self, jobs: Iterable[tuple[T, Callable[..., Any]]]) -> Iterator[tuple[T, Any]]:
        """Each key with what its function returns, in order, from here or from the cluster.

        A function that has a parameter `checkpoint` is given a path for its trainer, or None.
        """
        from monosem.run.jobs import in_process, on_cluster, planned  # torch is slow to import

        _refuse_in_job()
        folder = os.environ.get(CHECKPOINTS)
        plans = planned(jobs, self.seed, next(_CALLS), Path(folder) if folder else None)
        address = os.environ.get(SCHEDULER)
        outcomes = on_cluster(plans, address) if address else in_process(plans)
        return _traced(progress(outcomes, "jobs"))

    def shares(self, items: Sequence[T]) -> list[tuple[T, ...]]:
        """Items that are cheaper together: all in one job, or on a cluster a job each."""
        alone = os.environ.get(SCHEDULER) or not items
        return [(item,) for item in items] if alone else [tuple(items)]

    def source(self) -> tuple[str, Path | None]:
        """The cohort that was asked for, and the folder of its files."""
        _refuse_in_job()
        TRACE.settings["cohort"] = self._manifest.setting("cohort")
        folder = self._manifest.data_folder
        return self._manifest.cohort, Path(folder) if folder else None

    def images(self) -> "ImageSet":
        """The images that were asked for, split by the run's seed."""
        from monosem.cohorts.images import load_images  # so that other chapters do not depend on it

        TRACE.settings["image_source"] = self._manifest.setting("image_source")
        folder, public = self._manifest.images_folder, not self._manifest.images_are_restricted
        RULE.holds |= not public
        how = self.seed, self.settings.images.layout, self.settings.images.window
        return load_images(Path(folder) if folder else None, public, *how)

    def read(self, name: str) -> Path:
        """The path of a file that an earlier notebook wrote."""
        _refuse_in_job()
        path = self.folder / name
        if not path.is_file():
            raise UserError(
                f"This run has no {name} yet. Run the earlier notebooks first: "
                "`make book` with the same choices, and without ONLY=, does."
            )
        if not name.startswith(IMAGE_FILES):
            self._heed_restriction()
        if name not in TRACE.writes and name not in TRACE.reads:
            TRACE.reads[name] = file_hash(path)
        return path

    def load(self, kind: Any, *names: str) -> Any:
        """A model or a result that earlier notebooks saved, through its class's `load`."""
        return kind.load(*map(self.read, names))

    def write(self, name: str, writer: Callable[[Path], object]) -> None:
        """Have `writer` fill a file, which appears only when it is whole."""
        _refuse_in_job()
        with atomic(self.folder / name) as draft:
            writer(draft)
        TRACE.writes[name] = file_hash(self.folder / name)

    def save(self, name: str, result: Saveable | str) -> None:
        """Save a model, a result or a text."""
        if isinstance(result, str):
            self.write(name, lambda path: path.write_bytes(result.encode()))
        else:
            self.write(name, result.save)

    def save_table(self, name: str, tidy: pd.DataFrame) -> pd.DataFrame:
        """Save tables/<name>.csv, and return the table."""
        self.save(f"tables/{name}.csv", to_csv(tidy))
        return tidy

    def table(self, name: str) -> pd.DataFrame:
        """A table that an earlier notebook saved."""
        return read_csv(self.read(f"tables/{name}.csv"))

    def gather(self, folder: str) -> pd.DataFrame:
        """All the tables under tables/<folder>/, whichever notebooks saved them."""
        pattern = f"tables/{folder}/*.csv"
        names = TRACE.listings[pattern] = listing(self.folder, pattern)
        return pd.concat([read_csv(self.read(n)) for n in names or [pattern]], ignore_index=True)

    def save_study(self, study: Study) -> None:
        """Save the records for the later notebooks."""
        for split, cohort in study.cohorts.items():
            self.write(f"records/{split}.parquet", people_frame(cohort).to_parquet)
        self.save(DESCRIPTION, describe(study))
        self._heed_restriction()

    def _heed_restriction(self) -> None:
        if not RULE.holds and (described := self.folder / DESCRIPTION).is_file():
            RULE.holds = json.loads(described.read_bytes())["restricted"]

    def study(self) -> Study:
        """The records that preprocessing saved."""
        return read_study(self.read)


def _refuse_in_job() -> None:
    if IN_JOB.get():
        raise UserError(_NOT_IN_JOBS)


def _traced(outcomes: Iterable[tuple[T, tuple[Any, list[str]]]]) -> Iterator[tuple[T, Any]]:
    """A job that ran on a worker or in an earlier kernel may have imported more than this one."""
    for key, (result, modules) in outcomes:
        _note_modules(modules)
        yield key, result


def _note_modules(files: Iterable[str]) -> None:
    TRACE.modules |= {file: module_hash(file) for file in files if file not in TRACE.modules}


def listing(folder: Path, pattern: str) -> list[str]:
    """The names of the run's files that match a pattern."""
    return sorted(path.relative_to(folder).as_posix() for path in folder.glob(pattern))


def module_hash(file: str) -> str | None:
    """The hash of one of monosem's source files."""
    return file_hash(PACKAGE / file)


def save_trace(path: str) -> None:
    """What this kernel used and made. The build calls this after a notebook's last cell."""
    _note_modules(loaded_modules())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    TRACE.peak_memory_mb = peak // (2**20 if sys.platform == "darwin" else 2**10)
    Path(path).write_text(TRACE.model_dump_json(), encoding="utf-8")
