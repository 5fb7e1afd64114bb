"""A field's values, sorted into a few levels that may be named on a shareable page."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from monosem.cohorts.study import SMALLEST_COUNT, UNKNOWN, Cohort, Field, numbers_of
from monosem.cohorts.tables.cells import number_text

BINS = 12


@dataclass(frozen=True)
class Levels:
    """Bins of a number in rising order, each closed at the top, and then words."""

    cuts: tuple[float, ...]
    bins: int  # one more than the cuts; none if the field is not a number
    words: tuple[str, ...]
    only: tuple[float | None, ...]  # the one value that each bin holds, if there is just one

    def __len__(self) -> int:
        return self.bins + len(self.words)

    def of(self, column: pd.Series) -> np.ndarray:
        """Each value's level, or −1 if it has none."""
        places = {word: self.bins + i for i, word in enumerate(self.words)}
        levels = column.map(places).fillna(-1).to_numpy(dtype=int, copy=True)
        if self.bins:
            known = (column != UNKNOWN).to_numpy()
            levels[known] = np.searchsorted(self.cuts, numbers_of(column[known]))
        return levels

    def ranges(self) -> list[tuple[int, int]]:
        """The first and last level of each run of bins, and each word by itself."""
        runs = [(low, high) for low in range(self.bins) for high in range(low, self.bins)]
        return runs + [(level, level) for level in range(self.bins, len(self))]

    def name(self, low: int, high: int) -> str:
        """A range in words, such as `3 or less`."""
        if low >= self.bins:
            return self.words[low - self.bins]
        first, top = self.only[low], high == self.bins - 1
        if low == 0 and top:
            return "known"
        if low == high and first is not None:
            return number_text(first)
        if low == 0:
            return f"{number_text(self.cuts[high])} or less"
        start = f"over {number_text(self.cuts[low - 1])}" if first is None else number_text(first)
        if top:
            return start if first is None else f"{start} or more"
        return f"{start}{', up' * (first is None)} to {number_text(self.cuts[high])}"


def fit_levels(people: Cohort) -> list[Levels]:
    """Each field's levels. Every level holds several people, and no cut is a rare value."""
    return [_levels(field, people.values[field.name]) for field in people.fields]


def _levels(field: Field, column: pd.Series) -> Levels:
    named = column if field.kind == "category" else column[column == UNKNOWN]
    counts = named.value_counts().sort_index()
    words = tuple(counts.index[counts >= SMALLEST_COUNT])
    numbers = numbers_of(column).dropna() if field.kind == "number" else pd.Series()
    if len(numbers) < SMALLEST_COUNT:
        return Levels((), 0, words, ())
    holders, cuts = numbers.value_counts(), list[float]()
    rare = set(holders.index[holders < SMALLEST_COUNT])
    for value in numbers.quantile(np.arange(1, BINS) / BINS, interpolation="lower"):
        rounded = float(f"{value:.2g}")
        cut = next((c for c in (value, rounded, rounded + 0.5) if c not in rare), np.inf)
        below = (numbers <= cut) & (numbers > (cuts[-1] if cuts else -np.inf))
        if min(below.sum(), (numbers > cut).sum()) >= SMALLEST_COUNT:
            cuts.append(cut)
    held = column[numbers.index].groupby(np.searchsorted(cuts, numbers)).unique()
    # A bound is no one value, so its bin is named as a range.
    only = tuple(float(v[0]) if len(v) == 1 and v[0][0] not in "<>" else None for v in held)
    return Levels(tuple(cuts), len(cuts) + 1, words, only)
