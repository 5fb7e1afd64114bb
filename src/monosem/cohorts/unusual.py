"""Values of a kind that the classifier never learnt from."""

import pandas as pd

from monosem.cohorts.own.layout import Layout
from monosem.cohorts.study import Cohort
from monosem.cohorts.text import UNKNOWN

COLUMNS = ["id", "field", "value", "problem", "training"]
LISTED = 12  # categories


def unusual_values(values: pd.DataFrame, training: Cohort, layout: Layout) -> pd.DataFrame:
    """A row for each such value, in the order of the people. Free text has no range."""
    found = []
    for name, cells in values.items():
        kind, seen = layout.fields[name].kind, training.values[name]
        known, usual = cells[cells != UNKNOWN], seen[seen != UNKNOWN]
        problems, span = {}, ""
        if len(usual) == len(seen):
            problems["missing, as it never was in training"] = cells[cells == UNKNOWN]
        if usual.empty:
            problems["known, as it never was in training"] = known
        elif kind in {"number", "date"}:
            order = float if kind == "number" else str  # dates are written year first
            low, high = min(usual, key=order), max(usual, key=order)
            problems["below the training range"] = known[known.astype(order) < order(low)]
            problems["above the training range"] = known[known.astype(order) > order(high)]
            span = f"{low} to {high}"
        elif kind == "category":
            problems["a category that training never met"] = known[~known.isin(usual)]
            words = usual.value_counts().index
            span = ", ".join(words[:LISTED]) + ", …" * (len(words) > LISTED)
        for problem, odd in problems.items():
            found += [(person, name, value, problem, span) for person, value in odd.items()]
    place = {person: row for row, person in enumerate(values.index)}
    return pd.DataFrame(sorted(found, key=lambda row: place[row[0]]), columns=COLUMNS)
