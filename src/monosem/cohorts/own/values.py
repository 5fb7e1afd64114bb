"""A user's columns as the strings that the text shows."""

from collections import defaultdict
from collections.abc import Callable

import pandas as pd

from monosem.cohorts.cells import each, tidy, value_key
from monosem.cohorts.flow import Flow
from monosem.cohorts.own.readings import TIME_OF_DAY
from monosem.cohorts.own.source import Source, is_blank
from monosem.cohorts.own.study_file import Column
from monosem.cohorts.text import UNKNOWN

_REWRITTEN = {
    "number": "Numbers rewritten with a decimal point and no padding",
    "date": "Dates rewritten as year, month and day",
    "category": "Written as the study file's codes say, or in their commonest letter case",
}


def values_of(
    source: Source,
    columns: dict[str, Column],
    lines: pd.Index,
    flow: Flow,
    usual: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """The values on those lines. Every column has its kind by now.

    Categories are spelt as most of the table spells them or, if it is given, as `usual` does.
    """
    values = {}
    changes: dict[str, dict[str, pd.Series]] = defaultdict(dict)
    for name, column in columns.items():
        everybody = source.known(name, column)
        cells = everybody[everybody.index.isin(lines)]
        if column.kind in {"number", "date"}:
            cells = cells[~each(cells, is_blank).astype(bool)]
        words = cells
        if column.kind == "number":
            words = source.numbers(name, cells)
        elif column.kind == "date":
            words = source.dates(name, cells)
            changes["The time of day was left out"][name] = each(cells, TIME_OF_DAY.search).notna()
        elif column.kind == "category":
            words = _categories(cells, everybody if usual is None else usual[name], column.codes)
            if column.codes:
                unlisted = ~each(cells, value_key).isin(set(map(value_key, column.codes)))
                changes["Not among the field's codes, and written as it is"][name] = unlisted
        if column.kind in _REWRITTEN:
            changes[_REWRITTEN[column.kind]][name] = words != cells
        raw = source.table.raw(name)[cells.index]
        changes["Stray spaces, line breaks and control characters removed"][name] = raw != cells
        values[name] = words.reindex(lines)
    frame = pd.DataFrame(values, lines, dtype=object)
    for reason, cells_changed in changes.items():
        flow.changed(reason, pd.DataFrame(cells_changed).eq(True))
    flow.changed("Empty or a missing-value code, and written as unknown", frame.isna())
    return frame.fillna(UNKNOWN)


def commonest_spellings(cells: pd.Series, key: Callable[[str], str]) -> dict[str, str]:
    """For each key, the cell that most rows have."""
    counts = cells.value_counts()
    rarest_first = sorted(counts.items(), key=lambda pair: (pair[1], pair[0]))
    return {key(cell): cell for cell, _ in rarest_first}


def _categories(cells: pd.Series, everybody: pd.Series, codes: dict[str, str]) -> pd.Series:
    spellings = commonest_spellings(everybody, str.casefold)
    alike = commonest_spellings(everybody, value_key)
    # The exact spelling comes last, so that the codes 290.1 and 290.10 can differ.
    meanings = {key(code): tidy(codes[code]) for key in (value_key, str.casefold) for code in codes}

    def word(cell: str) -> str:
        folded, key = cell.casefold(), value_key(cell)
        meaning = meanings.get(folded) or meanings.get(key)
        return meaning or spellings.get(folded) or alike.get(key, cell)

    return each(cells, word)
