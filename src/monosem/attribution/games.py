"""The games on a record's fields or words, and the methods that play them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import repeat

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from monosem.attribution.patient import Patient
from monosem.classifier.model import Classifier, Logits
from monosem.cohorts.study import Cohort, Field, Record, write_record
from monosem.core.devices import mixed_precision
from monosem.core.game import Game, Masks, shapley_gains, single_falls
from monosem.core.progress import progress
from monosem.core.seeds import derive, generator


class ToReference(Game):
    """Fields that go take the reference's embedding. `rounded` allows a bfloat16 trunk."""

    def __init__(self, patient: Patient, point: int = 0, rounded: bool = False) -> None:
        super().__init__(patient.fields)
        self.patient, self.x, self.rounded = patient, patient.points[point], rounded
        if not rounded:
            self.known[(True,) * self.units] = patient.logits(patient.states[point, None])[0].cpu()

    def answer(self, inputs: list[tuple[bool, ...]]) -> Logits:
        patient, x, logits = self.patient, self.x, []
        # Special tokens equal the reference already, so they may count as the first field's.
        kept = torch.tensor(inputs, device=x.device)[:, patient.tokens.field[0].clamp(min=0), None]
        for part in kept.split(patient.per_pass):
            with mixed_precision(x.device) if self.rounded else nullcontext():
                h = patient.trunk(x.where(part, patient.starts[:1]))
            logits.append(patient.logits(h.to(x.dtype)))
        return torch.cat(logits)


class Swapping(Game):
    """Fields that go take the values of the next donor, and the text is written again."""

    def __init__(
        self,
        classifier: Classifier,
        fields: Sequence[Field],
        own: np.ndarray,
        donors: Iterable[np.ndarray],
    ) -> None:
        super().__init__(len(fields))
        self.classifier, self.fields, self.own, self.donors = classifier, fields, own, iter(donors)

    def inputs(self, kept: Masks) -> list[tuple[str, ...]]:
        rows = (
            self.own if k.all() else np.where(k, self.own, next(self.donors)) for k in kept.numpy()
        )
        return list(map(tuple, rows))

    def answer(self, inputs: list[tuple[str, ...]]) -> Logits:
        # A swap moves the logits far more than rounding does.
        return self.classifier.logits([write_record(self.fields, row) for row in inputs], True)


class Deleting(Game):
    """Units that go are deleted from the text. `rounded` allows a bfloat16 encoder."""

    def __init__(self, classifier: Classifier, record: Record, rounded: bool = False) -> None:
        super().__init__(len(record.spans))
        self.classifier, self.record, self.rounded = classifier, record, rounded

    def answer(self, inputs: list[tuple[bool, ...]]) -> Logits:
        return self.classifier.logits([self.record.keeping(kept) for kept in inputs], self.rounded)


class Masking(Game):
    """Each token of the units that go becomes the mask token, and keeps its place."""

    def __init__(
        self, classifier: Classifier, record: Record, mask_id: int, rounded: bool = False
    ) -> None:
        super().__init__(len(record.spans))
        self.classifier, self.mask_id, self.rounded = classifier, mask_id, rounded
        self.tokens = classifier.tokenize([record])

    def answer(self, inputs: list[tuple[bool, ...]]) -> Logits:
        copies = self.tokens[torch.zeros(len(inputs), dtype=torch.long)]
        gone = ~torch.tensor(inputs)[:, copies.field[0]] & copies.is_value
        masked = replace(copies, ids=copies.ids.masked_fill(gone, self.mask_id))
        return self.classifier.read(masked, self.rounded)


def each_person(people: Cohort, classifier: Classifier) -> Iterator[tuple[str, np.ndarray, int]]:
    """Each person's id, values and predicted class."""
    rows = zip(people.values.to_numpy(dtype=object), people.records(), strict=True)
    for person, (own, record) in zip(progress(people.labels.index, "swapping"), rows, strict=True):
        yield person, own, int(classifier.logits([record]).argmax())


def occlusion(patient: Patient) -> Float[Tensor, "points fields"]:
    """The fall in log-odds when one field's span is set to the reference."""
    games = (ToReference(patient, point) for point in range(len(patient.points)))
    return torch.stack([single_falls(game)[:, patient.target] for game in games])


def shapley_samples(
    people: Cohort, classifier: Classifier, teachers: Cohort, permutations: int, seed: int
) -> Float[Tensor, "patients permutations fields"]:
    """Each field's gain in log-odds as a donor's record turns into the patient's, in random order.

    Each order has a donor of its own. The mean over them estimates the Shapley values.
    """
    samples, pool = [], teachers.values.to_numpy(dtype=object)
    for person, own, target in each_person(people, classifier):
        donors = pool[generator(seed, "shapley", person).integers(len(pool), size=permutations)]
        orders = torch.Generator().manual_seed(derive(seed, "shapley", person))
        games = (Swapping(classifier, people.fields, own, repeat(donor)) for donor in donors)
        samples.append(torch.stack([shapley_gains(game, orders)[:, target] for game in games]))
    return torch.stack(samples)
