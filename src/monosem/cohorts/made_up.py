"""Invented records, for the heatmaps on a restricted cohort's shareable pages."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import pandas as pd

from monosem.cohorts.study import SMALLEST_COUNT, Cohort
from monosem.cohorts.tables.cells import number_text
from monosem.cohorts.text import UNKNOWN, Field
from monosem.seeds import generator


def made_up(cohort: Cohort, seed: int) -> Cohort:
    """One record typical of each class, which is nobody's record and holds nobody's rare value.

    Values come from the fitting people. The others can only veto a value or a record.
    """
    fitting = cohort.fitting()
    real = set(cohort.values.itertuples(index=False, name=None))
    rows = []
    for name in cohort.classes:
        members = fitting.values[fitting.labels == name]
        row = [
            _typical(field, members[field.name], fitting.values[field.name], cohort)
            for field in cohort.fields
        ]
        options = _alterations(row, generator(seed, "made up", name))
        rows.append(next(option for option in options if tuple(option) not in real))
    ids = pd.Index([f"made-up {number + 1}" for number in range(len(rows))], name="id")
    values = pd.DataFrame(rows, ids, cohort.values.columns)
    labels, parts = pd.Series(cohort.classes, ids), pd.Series("test", ids)
    return Cohort(cohort.name, cohort.fields, cohort.classes, values, labels, parts)


def _typical(field: Field, members: pd.Series, everybody: pd.Series, cohort: Cohort) -> str:
    members = members[members != UNKNOWN]
    if field.kind == "text" or len(members) < SMALLEST_COUNT:
        return UNKNOWN
    if field.kind == "category":
        counts = members.value_counts().sort_index()
        return counts.idxmax() if counts.max() >= SMALLEST_COUNT else UNKNOWN

    numbers = members.astype(float)
    low, middle, high = numbers.quantile([0.25, 0.5, 0.75])
    shared = [value for value in _held(everybody, rare=False) if low <= value <= high]
    if shared:
        return number_text(min(shared, key=lambda value: abs(value - middle)))
    rare = set(_held(cohort.values[field.name], rare=True))
    means = (float(f"{numbers.mean():.{digits}g}") for digits in (2, 3, 4))
    return next((number_text(mean) for mean in means if mean not in rare), UNKNOWN)


def _held(column: pd.Series, rare: bool) -> list[float]:
    """The numbers that too few people hold, or those that enough do, in order."""
    counts = column[column != UNKNOWN].astype(float).value_counts()
    return sorted(counts.index[(counts < SMALLEST_COUNT) == rare])


def _alterations(row: list[str], random: np.random.Generator) -> Iterator[list[str]]:
    """The record itself, then records further and further from it, without end."""
    yield row
    order = random.permutation(len(row))
    for blanks in range(1, len(row) + 1):
        for start in range(len(row)):
            hidden = set(np.roll(order, -start)[:blanks])
            yield [UNKNOWN if place in hidden else value for place, value in enumerate(row)]
    # Somebody has every one of those, so invent a value. A number suits a field of any kind.
    for number in count():
        yield [f"{number}.001", *row[1:]]
