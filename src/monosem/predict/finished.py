"""A run that a build has finished, read without notebooks and without its data files."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd
from pydantic import ValidationError

from monosem.cohorts.tables.new_people import example_table, read_new_people
from monosem.cohorts.tables.study_file import Layout
from monosem.core.files import file_hash
from monosem.errors import UserError
from monosem.report.names import name
from monosem.report.spreadsheet import read_csv
from monosem.report.tables import number
from monosem.run.manifest import FILE, Manifest
from monosem.run.records import read_study

_REBUILD = "Run `make book` again, with the same choices and without ONLY=."
_VALIDATION = "tables/validation_scores.csv"
# The others are defined in notebooks, where a reader may change them, and score tokens.
METHODS = ("feo", "additive", "occlusion")
NOTE_METHODS = ("feo", "presence")


class FinishedRun:
    """Every file that is read is checked against the receipts in run.json."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        if not (self.folder / FILE).is_file():
            raise UserError(
                f"{self.folder} is not a run: it has no {FILE}. Name a folder that `monosem book` "
                "made, such as runs/simulated-laptop."
            )
        self.manifest = Manifest.load(self.folder)
        receipts = self.manifest.notebooks.items()
        self._writers = {file: name for name, receipt in receipts for file in receipt.writes}
        self._sound: set[str] = set()
        self.seed: int = self.manifest.settings["seed"]
        self.study = read_study(self.read)
        if not self.study.layout:
            raise UserError(f"{self.folder} does not say how to read a table. {_REBUILD}")
        self.layout = Layout.model_validate(self.study.layout)

    def __contains__(self, file: str) -> bool:
        return file in self._writers

    def read(self, file: str) -> Path:
        """The path of a file that is whole, and follows from the run's data and settings."""
        if file not in self:
            raise UserError(f"{self.folder} is not finished: it has no {file}. {_REBUILD}")
        if file_hash(self.folder / file) != self._written(file):
            raise UserError(f"{self.folder / file} is missing, damaged or was changed. {_REBUILD}")
        self._check(self._writers[file])
        return self.folder / file

    def _written(self, file: str) -> str | None:
        return self.manifest.notebooks[self._writers[file]].writes[file] if file in self else None

    def _check(self, notebook: str) -> None:
        """A newer monosem or library does not count: the saved models still fit each other."""
        if notebook in self._sound:
            return
        receipt = self.manifest.notebooks[notebook]
        changed = [s for s, value in receipt.settings.items() if self.manifest.setting(s) != value]
        changed += [file for file, digest in receipt.reads.items() if self._written(file) != digest]
        if changed:
            raise UserError(
                f"{self.folder} is out of date: {changed[0]} changed after {notebook} ran. "
                + _REBUILD
            )
        for earlier in {self._writers[file] for file in receipt.reads} - {notebook}:
            self._check(earlier)
        self._sound.add(notebook)

    def example(self) -> pd.DataFrame:
        """A table of made-up people that `read_people` accepts."""
        return example_table(self.study.cohorts["iid"], self.layout, self.seed)

    def read_people(
        self,
        table: pd.DataFrame | str | PathLike[str],
        id: str | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
    ) -> pd.DataFrame:
        """New people's values, as the run's records word them."""
        chosen = {k: v for k, v in {"decimal": decimal, "date_order": date_order}.items() if v}
        try:
            layout = Layout.model_validate(self.study.layout | chosen)
        except ValidationError as error:
            problem = error.errors()[0]
            raise UserError(f"The option {problem['loc'][0]}: {problem['msg']}.") from None
        given = table if isinstance(table, pd.DataFrame) else Path(table).expanduser()
        cohorts = self.study.cohorts
        return read_new_people(given, cohorts["iid"], layout, id, cohorts.values())


@dataclass(frozen=True)
class Choice:
    """A method, FEO's better route, and a sentence or two on how far the method can be trusted."""

    method: str
    feo_route: str
    about: str


def choose_method(run: FinishedRun, task: str, method: str | None) -> Choice:
    """The method asked for, or else the most faithful of `METHODS` on the validation patients.

    On notes, it is FEO unless another is asked for.
    """
    has_notes = run.study.cohorts["iid"].has_notes
    offered, where = (NOTE_METHODS, " for notes") if has_notes else (METHODS, "")
    if method not in (None, *offered):
        raise UserError(f"There is no method {method!r}{where}. Choose from {', '.join(offered)}.")
    method = method or ("feo" if has_notes else None)
    if method == "presence" and _VALIDATION not in run:  # it needs nothing but the classifier
        return Choice(method, "", f"Explained by {name(method)}. The run has not measured it yet.")
    scores = read_csv(run.read(_VALIDATION))
    own = (scores.seed == run.seed) & (scores.task == task)
    each = scores[own & (scores.metric == "faithfulness")].groupby(["method", "route"], sort=False)
    ranked = each.value.agg(["mean", "count"]).sort_values("mean", ascending=False, kind="stable")
    chosen = next(key for key in ranked.index if key[0] in ([method] if method else METHODS))
    mean, count = ranked.loc[chosen]
    whom = f"{'the words of ' * has_notes}{count:.0f} validation patients"
    about = (
        f"Explained by {_called(*chosen)}, whose faithfulness on {whom} "
        f"is {number(mean)} (1 is perfect, and 0 is chance)."
    )
    if chosen != (best := ranked.index[0]):
        about += f" The book's default, {_called(*best)}, has {number(ranked['mean'].iloc[0])}."
    return Choice(chosen[0], next(route for m, route in ranked.index if m == "feo"), about)


def _called(method: str, route: str) -> str:
    return name(method) if route == "input" else f"{name(method)} ({name(route)})"
