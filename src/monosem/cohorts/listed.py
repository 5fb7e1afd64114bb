"""What ADNI and BrainLat share: their missing values, numbers and completeness rule."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from monosem.cohorts.cells import each, number_text, plain
from monosem.cohorts.flow import Flow
from monosem.cohorts.table import Table
from monosem.cohorts.text import UNKNOWN, Field

COMPLETE = 0.8
MISSING = {"", "-1", "-4", "na", "nan", "n/a"}


def present(table: Table, name: str) -> pd.Series:
    """A column in lower case, with None for a missing value. An absent column is all missing."""
    if name not in table:
        return pd.Series([None] * len(table.cells), table.cells.index, object, name)
    cells = each(table.column(name), lambda cell: plain(cell).lower())
    return cells.where(~cells.isin(MISSING), None)


def with_numbers(people: pd.DataFrame, names: Collection[str], flow: Flow) -> pd.DataFrame:
    """The frame with those columns as floats."""
    cells = people[list(names)]
    numbers = cells.apply(pd.to_numeric, errors="coerce").astype(float)
    numbers = numbers.where(np.isfinite(numbers))
    flow.changed("Not a number, and treated as missing", cells.notna() & numbers.isna())
    return people.assign(**numbers)


def complete(people: pd.DataFrame, fields: Sequence[Field], flow: Flow) -> list[Field]:
    """The fields that enough people have."""
    sparse = [field.name for field in fields if people[field.name].notna().mean() < COMPLETE]
    flow.dropped("Too often missing to pass the completeness rule", fields=sparse)
    return [field for field in fields if field.name not in sparse]


def written(people: pd.DataFrame, fields: Sequence[Field], flow: Flow) -> pd.DataFrame:
    """The fields' values as the text shows them."""
    cells = people[[field.name for field in fields]]
    flow.changed("Missing, and written as unknown", cells.isna())
    return pd.DataFrame({name: each(cells[name], _text) for name in cells}, people.index)


def _text(value: str | float | None) -> str:
    if pd.isna(value):
        return UNKNOWN
    return number_text(value) if isinstance(value, float) else str(value)
