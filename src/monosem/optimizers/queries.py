"""What FEO and the lookup table learn from: the classifier's answers to swaps."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from monosem.classifier.model import Classifier
from monosem.classifier.odds import all_log_odds
from monosem.classifier.rewrite import rewritten_logits
from monosem.cohorts.study import Cohort
from monosem.metrics.swaps import random_subsets
from monosem.progress import progress
from monosem.seeds import generator

AT_ONCE = 2_048  # records that are held as text at a time


@dataclass(frozen=True)
class Queries:
    """In each, a subset of one person's fields took another's values."""

    people: Cohort
    patient: Int[Tensor, " queries"]
    donor: Int[Tensor, " queries"]
    subset: Bool[Tensor, "queries fields"]
    drop: Float[Tensor, "queries classes"]  # the fall in each class's log-odds

    def __len__(self) -> int:
        return len(self.patient)


def ask(classifier: Classifier, people: Cohort, count: int, share: float, seed: int) -> Queries:
    """`count` random swaps among these people, who take turns as the patient."""
    draws, values = generator(seed, "queries"), people.values.to_numpy(dtype=object)
    patient, donor = np.arange(count) % len(people), draws.integers(len(people), size=count)
    subset = random_subsets(count, len(people.fields), share, draws)
    rows = np.vstack([values, np.where(subset, values[donor], values[patient])])
    parts = progress(np.array_split(rows, -(-len(rows) // AT_ONCE)), "querying")
    odds = all_log_odds(torch.cat([rewritten_logits(classifier, people.fields, p) for p in parts]))
    own, swapped = odds[: len(people)], odds[len(people) :]
    drop = own[patient] - swapped
    return Queries(people, torch.tensor(patient), torch.tensor(donor), torch.tensor(subset), drop)
