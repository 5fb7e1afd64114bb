"""A finished run's models, put to work on new people."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from monosem.attribution.games import occlusion
from monosem.attribution.patient import Patient, Reference, each_patient, fit_reference
from monosem.classifier.model import Classifier
from monosem.cohorts.study import Cohort, record_lengths
from monosem.cohorts.tables.new_people import log, unusual_values
from monosem.core.files import write_text
from monosem.core.game import all_log_odds
from monosem.core.progress import progress
from monosem.errors import UserError
from monosem.optimizers.feo import FEO, logits_and_feo
from monosem.optimizers.queries import LookupTable
from monosem.predict.finished import FinishedRun, choose_method
from monosem.predict.reports import (
    OWN_STYLE,
    Person,
    overview,
    person_report,
    report_folder,
    styled,
)
from monosem.report.page import Html
from monosem.report.spreadsheet import read_csv, to_csv
from monosem.run.records import trial_file
from monosem.sae.model import SparseAutoencoder
from monosem.sae.naming import DIFFUSE
from monosem.settings import AttributionSettings

AT_ONCE = 256  # people whose tokens and activations are held at a time
FEATURES = 4
PRINTED = 1_000  # people whose rows are held as text at a time
SHOWN = 10  # people whom Jupyter lists


class Explainer:
    """The models of one task of a run, with the run's first seed.

    `method` is feo, additive or occlusion: by default, the most faithful of them on the run's
    validation patients.
    """

    def __init__(
        self,
        run: FinishedRun | str | PathLike[str],
        task: str = "binary",
        method: str | None = None,
    ) -> None:
        self.run = run = run if isinstance(run, FinishedRun) else FinishedRun(run)
        if task not in run.study.tasks:
            raise UserError(f"The run has no task {task!r}. Choose {' or '.join(run.study.tasks)}.")
        file = partial(trial_file, run.seed, task)
        self.choice = choose_method(run, task, method)
        self.training = run.study.cohort(task, "iid", run.seed).fitting()
        self.classifier = Classifier.load(run.read(file("classifier")))
        self.sae = SparseAutoencoder.load(run.read(file("sae")))
        self.feo = FEO.load(run.read(file("feo", f"model-{self.choice.feo_route}")))
        if self.choice.method == "additive":
            self._lookup = LookupTable.load(run.read(file("feo", "model-lookup")))
        self.feature_names: dict[int, str] = {}
        if task == "binary" and "tables/features.csv" in run:  # the book names no other features
            features = read_csv(run.read("tables/features.csv"))
            self.feature_names = dict(zip(features.feature, features.name, strict=True))
        self._settings = AttributionSettings.model_validate(run.manifest.settings["attribution"])

    def __repr__(self) -> str:
        return f"<Explainer of {self.run.folder}. {self.choice.about}>"

    def example(self) -> pd.DataFrame:
        """A table of made-up people, with the columns that `explain` needs."""
        return self.run.example()

    def explain(
        self,
        table: pd.DataFrame | str | PathLike[str],
        id: str | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
    ) -> "Explained":
        """Predict and explain each row of a DataFrame, or of a table's file."""
        return self.explain_values(self.run.read_people(table, id, decimal, date_order))

    def explain_values(self, values: pd.DataFrame) -> "Explained":
        """The same, for values that `FinishedRun.read_people` has worded."""
        like, blank = self.training, pd.Series("", values.index)
        people = Cohort(like.name, like.fields, like.classes, values, blank, blank)
        # The longest first: batches need little padding, and one that is too long is met at once.
        order = np.argsort(-record_lengths(like.fields, values).to_numpy(), stable=True)
        starts = progress(range(0, len(order), AT_ONCE), "explaining")
        parts = [self._scores(people.select(values.index[order[s : s + AT_ONCE]])) for s in starts]
        logits, phi = (torch.cat(part)[order.argsort()] for part in zip(*parts, strict=True))
        explained = Explained(
            self, people, logits, phi, unusual_values(values, like, self.run.layout)
        )
        explained.warn()
        return explained

    def _scores(self, people: Cohort) -> tuple[Tensor, Tensor]:
        records, classifier = people.records(), self.classifier
        try:
            if self.choice.method == "feo":
                sae = self.sae if self.choice.feo_route == "sae" else None
                return logits_and_feo(classifier, records, self.feo, sae)
            logits = classifier.logits(records)
        except UserError:  # its advice is for those who can still choose the encoder
            lengths = [len(classifier.tokenizer.encode(record.text)) for record in records]
            raise UserError(
                f"The record of {people.values.index[np.argmax(lengths)]!r} has {max(lengths):,} "
                f"tokens, and the run's encoder reads {classifier.context:,}. Records are never "
                "cut: shorten its longest cell."
            ) from None
        if self.choice.method == "additive":
            return logits, self._lookup.scores(people, logits.argmax(1))
        return logits, torch.cat([occlusion(patient).cpu() for patient in self._patients(people)])

    def features_at_work(self, person: Cohort) -> list[tuple[int, str, str, float]]:
        """The number, name, main field and effect of the strongest features for one person.

        The very strongest tend to fire on many fields, so the strongest of the rest join them.
        """
        from monosem.attribution.methods import trace

        by_field, *_ = trace(*self._patients(person))
        effects, main = by_field.sum(0).tolist(), by_field.abs().argmax(0).tolist()
        ranked = sorted(np.flatnonzero(effects).tolist(), key=lambda f: -abs(effects[f]))
        narrow = [f for f in ranked[FEATURES:] if self.feature_names.get(f) != DIFFUSE]
        return [
            (f, self.feature_names.get(f, ""), person.fields[main[f]].wording, effects[f])
            for f in ranked[:FEATURES] + narrow[:FEATURES]
        ]

    def _patients(self, people: Cohort) -> Iterator[Patient]:
        """Each person, before the classifier and the reference that the book used."""
        settings = self._settings.alone()
        return each_patient(people, self.classifier, self._reference, settings, 0, self.sae)

    @cached_property
    def _reference(self) -> Reference:
        return fit_reference(self.classifier, self.training, self._settings, self.run.seed)


@dataclass(frozen=True, repr=False, eq=False)
class Explained:
    """An attribution is in log-odds of the predicted class: a positive one supports it."""

    explainer: Explainer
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

    def report(self, id: object) -> Html:
        """One person's report, which Jupyter shows."""
        if str(id) not in self.people.values.index:
            raise UserError(f"Nobody has the id {id!r}. `predictions` lists the ids.")
        return styled(self._report(self.people.values.index.get_loc(str(id))))

    def _report(self, row: int) -> Html:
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
            features=explainer.features_at_work(self.people.select([id])),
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
            write_text(path / file, self._report(row).document(f"Report on {ids[row]}", OWN_STYLE))
        listing = overview(self.predictions, self.unusual, files)
        write_text(path / "index.html", listing.document("Reports", OWN_STYLE))
        return path / "index.html"

    def __repr__(self) -> str:
        return repr(self.predictions)

    def _repr_html_(self) -> tuple[str, dict[str, str]]:
        if len(self.people) == 1:
            return styled(self._report(0))._repr_html_()
        listing = overview(self.predictions.head(SHOWN), self.unusual, total=len(self.people))
        return styled(listing + self._report(0))._repr_html_()
