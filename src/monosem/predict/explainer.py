"""A finished run's models, put to work on new people."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from monosem.attribution.games import occlusion
from monosem.attribution.patient import Patient, Reference, each_patient, fit_reference
from monosem.attribution.presence import presence_gradient
from monosem.classifier.model import Classifier
from monosem.cohorts.statements import cut
from monosem.cohorts.study import UNITS, UNKNOWN, Cohort, Record, record_lengths
from monosem.cohorts.tables.new_people import log, unusual_values
from monosem.cohorts.tables.values import cut_notes
from monosem.core.files import write_text
from monosem.core.game import all_log_odds
from monosem.core.progress import progress
from monosem.errors import UserError
from monosem.optimizers.feo import FEO, logits_and_feo
from monosem.optimizers.feo_words import WordFEO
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
NOTES_AT_ONCE = 32  # in place of both, where a record may have thousands of words
SHOWN = 10  # people whom Jupyter lists


class Explainer:
    """The models of one task of a run, with the run's first seed.

    `method` is feo, additive or occlusion: by default, the most faithful of them on the run's
    validation patients. On notes it is feo, the default, or presence, and `unit` is word or
    sentence.
    """

    def __init__(
        self,
        run: FinishedRun | str | PathLike[str],
        task: str = "binary",
        method: str | None = None,
        unit: str = "word",
    ) -> None:
        self.run = run = run if isinstance(run, FinishedRun) else FinishedRun(run)
        if task not in run.study.tasks:
            raise UserError(f"The run has no task {task!r}. Choose {' or '.join(run.study.tasks)}.")
        if unit not in UNITS:
            raise UserError(f"There is no unit {unit!r}. Choose {' or '.join(UNITS)}.")
        self.unit, file = unit, partial(trial_file, run.seed, task)
        self.choice = choose_method(run, task, method)
        self.training = run.study.cohort(task, "iid", run.seed).fitting()
        self.classifier = Classifier.load(run.read(file("classifier")))
        # A note's scores need no SAE, so a run that has not got so far can still give them.
        bare = self.training.has_notes and file("sae") not in run
        self.sae = None if bare else SparseAutoencoder.load(run.read(file("sae")))
        if not self.training.has_notes:
            self.feo = FEO.load(run.read(file("feo", f"model-{self.choice.feo_route}")))
        elif self.choice.method == "feo":
            self._word_feo = WordFEO.load(run.read(file(f"feo-{unit}")))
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
        read = cut_notes(values, self.run.layout.fields)
        people = Cohort(like.name, like.fields, like.classes, read, blank, blank).by(self.unit)
        # The longest first: batches need little padding, and one that is too long is met at once.
        order = np.argsort(-record_lengths(like.fields, values).to_numpy(), stable=True)
        size, back = NOTES_AT_ONCE if like.has_notes else AT_ONCE, order.argsort()
        starts = progress(range(0, len(order), size), "explaining")
        parts = [self._scores(people.select(values.index[order[s : s + size]])) for s in starts]
        logits, rows = torch.cat([own for own, _ in parts]), [r for _, own in parts for r in own]
        rows = [rows[row] for row in back]
        phi = rows if like.has_notes else torch.stack(rows)
        unusual = unusual_values(read, like, self.run.layout)
        explained = Explained(self, people, logits[back], phi, unusual, values)
        explained.warn()
        return explained

    def _scores(self, people: Cohort) -> tuple[Tensor, Tensor | list[Tensor]]:
        records, classifier = people.records(), self.classifier
        try:
            if people.has_notes:
                return self._note_scores(records)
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

    def _note_scores(self, records: list[Record]) -> tuple[Tensor, list[Tensor]]:
        method = self._word_feo if self.choice.method == "feo" else presence_gradient
        batches = self.classifier.tokenize(records).batches(self.classifier.device)
        scores, logits = zip(*(method(self.classifier, batch) for batch in batches), strict=True)
        rows = zip((row.cpu() for batch in scores for row in batch), records, strict=True)
        # A row is as long as its batch's longest, and ends at the last unit that has a token.
        own = [pad(row, (0, len(record.spans) - len(row))) for row, record in rows]
        return torch.cat(logits).cpu(), own

    def features_at_work(self, person: Cohort) -> list[tuple[int, str, str, float]]:
        """The number, name, main field and effect of the strongest features for one person.

        The very strongest tend to fire on many fields, so the strongest of the rest join them.
        """
        from monosem.attribution.methods import trace

        by_field, *_ = trace(*self._patients(person := person.by("word")))
        (units,) = person.unit_names()
        effects, main = by_field.sum(0).tolist(), by_field.abs().argmax(0).tolist()
        ranked = sorted(np.flatnonzero(effects).tolist(), key=lambda f: -abs(effects[f]))
        narrow = [f for f in ranked[FEATURES:] if self.feature_names.get(f) != DIFFUSE]
        return [
            (f, self.feature_names.get(f, ""), units[main[f]], effects[f])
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
    scores: Float[Tensor, "people fields"] | Sequence[Float[Tensor, " units"]]  # if they have notes
    unusual: pd.DataFrame  # id, field, value, problem, training
    cells: pd.DataFrame  # the values before any sentence was cut from a note

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row a person: id, prediction, and the probability of that class."""
        probability, predicted = self.logits.softmax(1).max(1)
        prediction = np.array(self.people.classes)[predicted.numpy()]
        columns = {"prediction": prediction, "probability": probability.numpy()}
        return pd.DataFrame(columns, self.people.values.index).reset_index()

    @cached_property
    def attributions(self) -> pd.DataFrame:
        """A row a person and field: id, prediction, probability, field, value, attribution.

        A note has a row for each word or sentence, with its `start` and `end` in the cell.
        """
        return self._rows(slice(None))

    def _rows(self, rows: slice) -> pd.DataFrame:
        people, values = self.predictions.iloc[rows], self.people.values.iloc[rows]
        scores = list(self.scores[rows])
        repeated = people.loc[people.index.repeat(list(map(len, scores)))].reset_index(drop=True)
        attribution = torch.cat(scores).numpy()
        if not self.people.has_notes:
            field, value = np.tile(values.columns, len(values)), values.to_numpy().ravel()
            return repeated.assign(field=field, value=value, attribution=attribution)
        found = [unit for id in values.index for unit in self._units(id)]
        units = pd.DataFrame(found, columns=["field", "value", "start", "end"])
        units.insert(2, "attribution", attribution)
        return repeated.join(units.astype({"start": "Int64", "end": "Int64"}))

    def _units(self, id: str) -> Iterator[tuple[str, str, int | None, int | None]]:
        """The field and text of each of a person's units and, in a note, its place in the cell."""
        person, columns = self.people.select([id]), self.explainer.run.layout.fields
        (record,), read, cells = person.records(), person.values.iloc[0], self.cells.loc[id]
        notes = [f.name for f in person.fields if f.kind == "note" and read[f.name] != UNKNOWN]
        places = {name: cut(cells[name], columns[name].cut).places.tolist() for name in notes}
        texts = read.tolist()
        for owner, (start, end) in zip(record.owners, record.cell_offsets(), strict=True):
            name, text = person.fields[owner].name, texts[owner][start:end]
            if name in places:
                yield name, text, places[name][start], places[name][end - 1] + 1
            else:
                yield name, text, None, None

    def csv(self) -> Iterator[str]:
        """`attributions` as CSV that is safe in a spreadsheet, a piece at a time."""
        size = NOTES_AT_ONCE if self.people.has_notes else PRINTED
        for start in range(0, len(self.people), size):
            text = to_csv(self._rows(slice(start, start + size)))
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
            mean_odds=torch.nan
            if self.people.has_notes
            else float(explainer.feo.odds_centre[target]),
            scores=self.scores[row].tolist(),
            adds_up=explainer.choice.method == "feo",
            features=explainer.features_at_work(self.people.select([id]))
            if explainer.sae
            else None,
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
