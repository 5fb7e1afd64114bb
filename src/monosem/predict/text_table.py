"""One column of a table's file as texts, with every space and line break in its place."""

import csv
import io
from contextlib import suppress
from pathlib import Path

import pandas as pd

from monosem.cohorts.study import Flow
from monosem.cohorts.tables.cells import each, header_key, value_key, word_key
from monosem.cohorts.tables.files import read_text
from monosem.cohorts.tables.guess import ANY_ID
from monosem.cohorts.tables.new_people import log
from monosem.cohorts.tables.roster import row_numbers
from monosem.cohorts.tables.table import Table, read_table


def read_texts(path: Path, column: str, id: str | None = None, sheet: str = "") -> pd.Series:
    """The texts under their ids, in the table's order."""
    if not id and (texts := _only_column(path, column)):
        return pd.Series(texts, [f"row {n + 1:0{len(str(len(texts)))}}" for n in range(len(texts))])
    table = read_table(path, [column, *filter(None, [id])], Flow(""), sheet, verbatim=[column])
    for note in table.notes:
        log.warning("%s: %s.", path, note)
    return pd.Series(list(table.untouched(column)), list(_ids(table, column, id)))


def _only_column(path: Path, column: str) -> list[str]:
    """In a CSV file of texts alone, a semicolon separates nothing and an empty line is a text."""
    if path.suffix.lower() != ".csv":
        return []
    rows = csv.reader(io.StringIO(read_text(path)[0], newline=""), strict=True)
    with suppress(csv.Error):  # the reader of tables names the line
        if list(map(header_key, next(rows, []))) == [header_key(column)]:
            cells = list(rows)
            return ["".join(row) for row in cells] * all(len(row) < 2 for row in cells)
    return []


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
