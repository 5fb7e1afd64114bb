"""The classifier's answers to swaps, which FEO learns from, and the lookup table fitted to them."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from jaxtyping import Bool, Float, Int
from pydantic import TypeAdapter
from scipy import sparse
from torch import Tensor

from monosem.attribution.games import Swapping
from monosem.classifier.model import Classifier
from monosem.cohorts.levels import Levels, fit_levels
from monosem.cohorts.study import Cohort
from monosem.core.game import falls, random_subsets
from monosem.core.progress import progress
from monosem.core.seeds import generator
from monosem.core.storage import load_tensors, save_tensors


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
    patient, donor = torch.arange(count) % len(people), draws.integers(len(people), size=count)
    subset = random_subsets(count, len(people.fields), share, draws)
    drop = torch.zeros(count, len(people.classes))
    for row, own in enumerate(progress(values[:count], "querying")):
        turns = slice(row, None, len(people))
        game = Swapping(classifier, people.fields, own, values[donor[turns]])
        drop[turns] = falls(game, subset[turns])
    return Queries(people, patient, torch.tensor(donor), subset, drop)


@dataclass(frozen=True)
class Columns:
    """Each value has an entry of its own and one for its level, which a new value falls back on."""

    levels: list[Levels]
    values: list[pd.Index]

    def __len__(self) -> int:
        return sum(len(a) + len(b) + 2 for a, b in zip(self.levels, self.values, strict=True))

    def of(self, people: Cohort) -> np.ndarray:
        """People by fields by the two entries. What has none shares a spare one."""
        entries, start = [], 1
        for (_, column), levels, values in zip(
            people.values.items(), self.levels, self.values, strict=True
        ):
            own = start + len(levels) + 1
            entries.append([start + levels.of(column), own + values.get_indexer(column)])
            start = own + len(values) + 1
        return np.transpose(entries, (2, 0, 1))


@dataclass(frozen=True)
class LookupTable:
    """φ_i = T_i(x_i) − the training mean of T_i."""

    columns: Columns
    entries: Float[Tensor, "columns classes"]
    centre: Float[Tensor, "fields classes"]

    def scores(
        self, people: Cohort, target: Int[Tensor, " people"]
    ) -> Float[Tensor, "people fields"]:
        """Each field's score for each person's class in `target`."""
        phi = self.entries[self.columns.of(people)].sum(2) - self.centre
        return phi[torch.arange(len(people)), :, target]

    def save(self, path: Path) -> None:
        """The entries, with the levels and values that they stand for."""
        save_tensors(
            path,
            {"entries": self.entries, "centre": self.centre},
            levels=[asdict(levels) for levels in self.columns.levels],
            values=[values.tolist() for values in self.columns.values],
        )

    @classmethod
    def load(cls, path: Path) -> "LookupTable":
        """A saved table."""
        tensors, about = load_tensors(path)
        levels = TypeAdapter(list[Levels]).validate_python(about["levels"])
        return cls(Columns(levels, [pd.Index(values) for values in about["values"]]), **tensors)


def fit_lookup(queries: Queries) -> LookupTable:
    """The ridge regression of each drop on the swapped fields' entries, patient minus donor."""
    from sklearn.linear_model import Ridge  # a second to import, which looking up does not need

    people = queries.people
    columns = Columns(fit_levels(people), [pd.Index(c.unique()) for _, c in people.values.items()])
    entries, (query, field) = columns.of(people), queries.subset.numpy().nonzero()

    def indicator(who: Tensor) -> sparse.csr_array:
        places = query.repeat(2), entries[who.numpy()[query], field].ravel()
        return sparse.csr_array((np.ones(2 * len(query)), places), (len(queries), len(columns)))

    ridge = Ridge(alpha=10.0, fit_intercept=False, solver="lsqr", tol=1e-6)
    ridge.fit(indicator(queries.patient) - indicator(queries.donor), queries.drop.numpy())
    table = torch.from_numpy(ridge.coef_.T).float()
    return LookupTable(columns, table, table[entries].sum(2).mean(0))
