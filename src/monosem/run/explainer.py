"""A finished run's models, put to work on new people."""

from functools import cached_property
from os import PathLike

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from monosem.attribution.patient import Patient
from monosem.attribution.reference import Reference, fit_reference
from monosem.attribution.settings import AttributionSettings
from monosem.classifier.model import Classifier
from monosem.cohorts.study import Cohort
from monosem.cohorts.tables.new_people import unusual_values
from monosem.cohorts.text import record_lengths
from monosem.errors import UserError
from monosem.optimizers.additive import LookupTable
from monosem.optimizers.feo import FEO
from monosem.optimizers.one_pass import logits_and_feo
from monosem.progress import progress
from monosem.report.spreadsheet import read_csv
from monosem.run.current import Trial
from monosem.run.explained import Explained
from monosem.run.finished import FinishedRun
from monosem.run.method_choice import choose_method
from monosem.sae.model import SparseAutoencoder
from monosem.sae.purity import DIFFUSE

AT_ONCE = 256  # people whose tokens and activations are held at a time
FEATURES = 4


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
        trial = Trial(run.seed, task)
        self.choice = choose_method(run, trial, method)
        self.training = run.study.cohort(task, "iid", run.seed).fitting()
        self.classifier = Classifier.load(run.read(trial.file("classifier")))
        self.sae = SparseAutoencoder.load(run.read(trial.file("sae")))
        self.feo = FEO.load(run.read(trial.file("feo", f"model-{self.choice.feo_route}")))
        if self.choice.method == "additive":
            self._lookup = LookupTable.load(run.read(trial.file("feo", "model-lookup")))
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
    ) -> Explained:
        """Predict and explain each row of a DataFrame, or of a CSV, TSV or xlsx file."""
        return self.explain_values(self.run.read_people(table, id, decimal, date_order))

    def explain_values(self, values: pd.DataFrame) -> Explained:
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
        from monosem.attribution.fields import occlusion  # Captum takes a second to import

        alone = (self._patient(people, row) for row in progress(range(len(people)), "occluding"))
        return logits, torch.cat([occlusion(patient).cpu() for patient in alone])

    def features_at_work(self, people: Cohort, row: int) -> list[tuple[int, str, str, float]]:
        """The number, name, main field and effect of the strongest features for one person.

        The very strongest tend to fire on many fields, so the strongest of the rest join them.
        """
        from monosem.attribution.trace import trace

        by_field, *_ = trace(self._patient(people, row), self.sae)
        effects, main = by_field.sum(0).tolist(), by_field.abs().argmax(0).tolist()
        ranked = sorted(np.flatnonzero(effects).tolist(), key=lambda f: -abs(effects[f]))
        narrow = [f for f in ranked[FEATURES:] if self.feature_names.get(f) != DIFFUSE]
        return [
            (f, self.feature_names.get(f, ""), people.fields[main[f]].wording, effects[f])
            for f in ranked[:FEATURES] + narrow[:FEATURES]
        ]

    def _patient(self, people: Cohort, row: int) -> Patient:
        """One person, before the classifier and the reference that the book used."""
        record = people.select([people.values.index[row]]).records()
        tokens = self.classifier.tokenize(record).to(self.classifier.device)
        return Patient(self.classifier, tokens, self._reference, self._settings.alone(), 0)

    @cached_property
    def _reference(self) -> Reference:
        return fit_reference(self.classifier, self.training, self._settings, self.run.seed)
