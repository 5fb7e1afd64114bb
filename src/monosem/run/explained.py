"""New people's predictions and explanations, as frames, CSV and reports."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jaxtyping import Float
from torch import Tensor

from monosem.classifier.odds import all_log_odds
from monosem.cohorts.study import Cohort
from monosem.cohorts.tables.new_people import log
from monosem.errors import UserError
from monosem.progress import progress
from monosem.report.person import Person, document, overview, person_report, styled
from monosem.report.spreadsheet import to_csv
from monosem.run.files import write_text
from monosem.run.report_folder import report_folder

if TYPE_CHECKING:
    from monosem.report.page import Html
    from monosem.run.explainer import Explainer

PRINTED = 1_000  # people whose rows are held as text at a time
SHOWN = 10  # people whom Jupyter lists


@dataclass(frozen=True, repr=False, eq=False)
class Explained:
    """An attribution is in log-odds of the predicted class: a positive one supports it."""

    explainer: "Explainer"
    people: Cohort
    logits: Float[Tensor, "people classes"]
    scores: Float[Tensor, "people fields"]
    unusual: pd.DataFrame  # id, field, value, problem, training

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row a person: id, prediction, and the probability of that class."""
        probability, predicted = self.logits.softmax(1).max(1)
        prediction = np.array(self.people.classes)[predicted.numpy()]
        columns = {"prediction": prediction, "probability": probability.numpy()}
        return pd.DataFrame(columns, self.people.values.index).reset_index()

    @cached_property
    def attributions(self) -> pd.DataFrame:
        """A row a person and field: id, prediction, probability, field, value, attribution."""
        return self._rows(slice(None))

    def _rows(self, rows: slice) -> pd.DataFrame:
        people, values = self.predictions.iloc[rows], self.people.values.iloc[rows]
        repeated = people.loc[people.index.repeat(values.shape[1])].reset_index(drop=True)
        return repeated.assign(
            field=np.tile(values.columns, len(values)),
            value=values.to_numpy().ravel(),
            attribution=self.scores[rows].numpy().ravel(),
        )

    def csv(self) -> Iterator[str]:
        """`attributions` as CSV that is safe in a spreadsheet, a piece at a time."""
        for start in range(0, len(self.people), PRINTED):
            text = to_csv(self._rows(slice(start, start + PRINTED)))
            yield text.partition("\n")[2] if start else text

    def warn(self) -> None:
        """Name each unusual value in the log, which goes to standard error unless redirected."""
        lines = [
            f"{r.id}: {r.field} {r.value!r} is {r.problem}{f' ({r.training})' * bool(r.training)}."
            for r in self.unusual.itertuples()
        ]
        if lines:
            log.warning(
                "\n  ".join(["The classifier never learnt from values like these:", *lines])
            )

    def report(self, id: object) -> "Html":
        """One person's report, which Jupyter shows."""
        if str(id) not in self.people.values.index:
            raise UserError(f"Nobody has the id {id!r}. `predictions` lists the ids.")
        return styled(self._report(self.people.values.index.get_loc(str(id))))

    def _report(self, row: int) -> "Html":
        explainer, (id, prediction, probability) = self.explainer, self.predictions.iloc[row]
        study, target = explainer.run.study, self.logits[row].argmax()
        unusual = self.unusual[self.unusual.id == id]
        person = Person(
            people=self.people.select([id]),
            prediction=prediction,
            probability=float(probability),
            odds=float(all_log_odds(self.logits[row])[target]),
            mean_odds=float(explainer.feo.odds_centre[target]),
            scores=self.scores[row].tolist(),
            adds_up=explainer.choice.method == "feo",
            features=explainer.features_at_work(self.people, row),
            # A report is passed on, and the ends of a range are two real people's values.
            unusual=unusual.assign(training="") if study.restricted else unusual,
        )
        return person_report(person, explainer.choice.about, study)

    def save_reports(self, folder: str | PathLike[str]) -> Path:
        """Write a page a person into a new or empty folder, and return the page that lists them."""
        path, ids = report_folder(folder, len(self.people)), self.people.values.index
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o700)
        write_text(path / ".gitignore", "*\n")
        # Numbered, since an id may be any text and is itself private.
        files = [f"{row + 1:0{len(str(len(ids)))}}.html" for row in range(len(ids))]
        for row, file in enumerate(progress(files, "writing reports")):
            write_text(path / file, document(self._report(row), f"Report on {ids[row]}"))
        listing = overview(self.predictions, self.unusual, files)
        write_text(path / "index.html", document(listing, "Reports"))
        return path / "index.html"

    def __repr__(self) -> str:
        return repr(self.predictions)

    def _repr_html_(self) -> tuple[str, dict[str, str]]:
        if len(self.people) == 1:
            return styled(self._report(0))._repr_html_()
        listing = overview(self.predictions.head(SHOWN), self.unusual, total=len(self.people))
        return styled(listing + self._report(0))._repr_html_()
