"""The run folder as a notebook sees it. Whatever passes through here is traced."""

import json
import os
import resource
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar, cast

import pandas as pd

from monosem.cohorts.disclosure import RULE
from monosem.cohorts.study import Cohort, Study
from monosem.core.files import atomic, file_hash, listing
from monosem.core.progress import progress
from monosem.errors import Skipped, UserError
from monosem.report.spreadsheet import read_csv, to_csv
from monosem.run.manifest import CHECKPOINTS, FILE, IMAGE_FILES, Manifest, Trace
from monosem.run.records import DESCRIPTION, describe, people_frame, read_study
from monosem.run.source import IN_JOB, loaded_modules
from monosem.run.trial import Function, ImageTrial, Trial
from monosem.settings import Settings

if TYPE_CHECKING:
    from monosem.images.folders import ImageSet
    from monosem.report.page import Html
    from monosem.run.work import Work
    from monosem.stats import Metrics

VARIABLE, CHOICES = "MONOSEM_RUN", "MONOSEM_CHOICES"
SCHEDULER, TRACE_FILE = "MONOSEM_SCHEDULER", "MONOSEM_TRACE"
TRACE = Trace()  # of this kernel, and so of one notebook
_NOT_IN_JOBS = (
    "A job cannot use `run`: a worker has no run folder, and a finished job is not run again. Read "
    "what the job needs into a variable beforehand, and save what it returns afterwards."
)

T = TypeVar("T")


class Saveable(Protocol):
    """A model or a result that writes itself to one file."""

    def save(self, path: Path) -> None: ...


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
        self.folder = Path(os.environ.get(VARIABLE) or _default_folder())
        told = os.environ.get(CHOICES)
        if not (told or (self.folder / FILE).is_file()):
            raise UserError("There is no run yet. Start JupyterLab with `make lab`.")
        self._manifest = Manifest.model_validate_json(told) if told else Manifest.load(self.folder)
        self.settings = cast(Settings, _TracedSettings(self._manifest))
        self._study: Study | None = None
        loaded_modules()  # as they are now, before anybody can edit them

    @property
    def seed(self) -> int:
        """The seed of the people and the splits, and of the models that figures show."""
        return self.settings.seed

    @property
    def trials(self) -> list[Trial]:
        """Every task with every seed."""
        seeds = range(self.seed, self.seed + self.settings.repeats)
        return [Trial(self, seed, task) for seed in seeds for task in self.study().tasks]

    def trial(self, task: str = "binary") -> Trial:
        """A task with the first seed, whose models the figures show."""
        return Trial(self, self.seed, task)

    def image_trial(self) -> ImageTrial:
        """The same for the images."""
        return ImageTrial(self)

    def skip(self, why: str) -> NoReturn:
        """End a chapter that does not apply. The reason becomes its answer."""
        save_trace()
        raise Skipped(why)

    def call(self, function: Function, /, *arguments: Any) -> Any:
        """What a function returns, as one job."""
        [(_, result)] = self.jobs([(None, partial(function, *arguments))])
        return result

    def each_trial(self, function: Function, /, **arguments: Any) -> Iterator[tuple[Trial, Any]]:
        """Each trial with what a function returns for it. They may all run at once."""
        return self.jobs((trial, trial.job(function, **arguments)) for trial in self.trials)

    def sweep(self, function: Function, cases: Mapping[T, Any]) -> dict[T, Any]:
        """What a function returns for each case, which is its first argument."""
        return dict(self.jobs((key, partial(function, case)) for key, case in cases.items()))

    def map(self, function: Function, group: Cohort | pd.DataFrame) -> Any:
        """What a function returns for some people or images, computed a few at a time."""
        from monosem.run.shards import joined, shards  # torch is slow to import

        [(_, whole)] = joined(self.jobs((None, partial(function, few)) for few in shards(group)))
        return whole

    def jobs(self, jobs: Iterable[tuple[T, Function]]) -> Iterator[tuple[T, Any]]:
        """Each key with what its function returns, in order, from here or from the cluster.

        A function that has a parameter `checkpoint` is given a path for its trainer, or None.
        """
        from monosem.run.jobs import in_process, on_cluster, planned

        work, address = self.work(), os.environ.get(SCHEDULER)
        plans = planned(jobs, self.seed, work)
        outcomes = on_cluster(plans, work, address) if address else in_process(plans, work)
        return ((key, result) for key, (result, _) in progress(outcomes, "jobs"))

    def work(self) -> "Work":
        """The store of finished jobs."""
        from monosem.run.work import Work

        _refuse_in_job()
        images = TRACE.settings.get("image_source", {}).get("images")  # jobs get only their paths
        return Work(self.folder / CHECKPOINTS, [self._manifest.versions, images], TRACE)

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
        from monosem.images.folders import load_images  # so that other chapters do not depend on it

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

    def save_files(self, folder: str, files: Mapping[str, Saveable | str]) -> None:
        """Save several under their names."""
        for name, content in files.items():
            self.save(f"{folder}/{name}", content)

    def personal(self, name: str) -> str:
        """Where something that shows people belongs."""
        return f"private/{name}" if self.study().restricted else name

    def save_private_page(self, name: str, content: "Html") -> str:
        """Save what the book may not show, and say where."""
        title = name.rpartition("/")[2].replace("_", " ").capitalize()
        self.save(file := f"private/{name}.html", content.titled(title))
        return file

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

    def methods(self) -> pd.DataFrame:
        """Every method so far and its routes: whose it is, its sign, and its passes."""
        return self.gather("methods")

    def save_metrics(self, metrics: "Metrics") -> None:
        """Tell the later chapters which metrics there are."""
        rows = [(name, m.better, m.logged, m.decides) for name, m in metrics.items()]
        self.save_table(
            "metrics", pd.DataFrame(rows, columns=["metric", "better", "logged", "decides"])
        )

    def metrics(self) -> "Metrics":
        """Those metrics, without their functions."""
        from monosem.stats import Metric

        rows = self.table("metrics").set_index("metric").to_dict("index")
        return {name: Metric(**about) for name, about in rows.items()}

    def save_study(self, study: Study) -> None:
        """Save the records for the later notebooks."""
        for split, cohort in study.cohorts.items():
            self.write(f"records/{split}.parquet", people_frame(cohort).to_parquet)
        self.save(DESCRIPTION, describe(study))
        self._study = None
        self._heed_restriction()

    def _heed_restriction(self) -> None:
        if not RULE.holds and (described := self.folder / DESCRIPTION).is_file():
            RULE.holds = json.loads(described.read_bytes())["restricted"]

    def study(self) -> Study:
        """The records that preprocessing saved."""
        self._study = self._study or read_study(self.read)
        return self._study


def _default_folder() -> Path:
    from monosem.run.project import Project  # nbformat is slow to import

    return Project.find().root / "runs/simulated-laptop"


def _refuse_in_job() -> None:
    if IN_JOB.get():
        raise UserError(_NOT_IN_JOBS)


def save_trace() -> None:
    """What this kernel used and made. The build calls this after a notebook's last cell."""
    TRACE.modules |= loaded_modules()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    TRACE.peak_memory_mb = peak // (2**20 if sys.platform == "darwin" else 2**10)
    if path := os.environ.get(TRACE_FILE):
        Path(path).write_text(TRACE.model_dump_json(), encoding="utf-8")
