"""One column of a table's file as texts, with every space and line break in its place."""

from pathlib import Path

import pandas as pd

from monosem.cohorts.study import Flow
from monosem.cohorts.tables.cells import each, tidy, value_key, word_key
from monosem.cohorts.tables.files import read_sheets
from monosem.cohorts.tables.guess import ANY_ID
from monosem.cohorts.tables.new_people import log
from monosem.cohorts.tables.roster import row_numbers
from monosem.cohorts.tables.table import Table, read_table


def read_texts(path: Path, column: str, id: str | None = None, sheet: str = "") -> pd.Series:
    """The texts under their ids, in the table's order."""
    table = read_table(path, [column, *filter(None, [id])], Flow(""), sheet)
    for note in table.notes:
        if not note.startswith("Stray spaces"):
            log.warning("%s: %s.", path, note)
    return pd.Series(_untouched(table, column), list(_ids(table, column, id)), object)


def _untouched(table: Table, column: str) -> list[str]:
    tidied = table.column(column)
    rows = dict(next(s for s in read_sheets(table.path) if table.sheet in ("", s.name)).rows)
    cells = pd.DataFrame([rows[line] for line in tidied.index], dtype=object).fillna("")
    found = (list(own) for _, own in cells.items() if list(map(tidy, own)) == list(tidied))
    return next(found, list(tidied))  # an empty last column has no cells


def _ids(table: Table, column: str, name: str | None) -> pd.Series:
    if name:
        ids = table.column(name)
        table.refuse(name, ids == "", "is empty: there is no id. Give one, or leave out --id.")
        fix = ". Name a column that tells the texts apart with --id, or leave that out."
        table.refuse_repeats(name, each(ids, value_key), fix)
        return ids
    for own, ids in table.cells.drop(columns=table.header(column)).items():
        if ANY_ID.fullmatch(word_key(own)) and (ids != "").all() and each(ids, value_key).is_unique:
            return ids
    log.warning("%s has no id for each text, so rows are numbered. --id names one.", table.path)
    return row_numbers(table)
