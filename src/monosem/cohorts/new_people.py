"""New people, in the very words of the people whom a run learnt from."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from monosem.cohorts.cells import each, number_text, value_key
from monosem.cohorts.disclosure import made_up
from monosem.cohorts.flow import Flow
from monosem.cohorts.limits import check_limit
from monosem.cohorts.new_table import ids_of, log, new_table
from monosem.cohorts.own.layout import Layout
from monosem.cohorts.own.source import Source
from monosem.cohorts.own.study_file import Column
from monosem.cohorts.own.values import values_of
from monosem.cohorts.rows import cell_text
from monosem.cohorts.study import Cohort
from monosem.cohorts.table import Table
from monosem.cohorts.text import UNKNOWN, record_lengths
from monosem.errors import UserError

_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


def read_new_people(
    given: Path | pd.DataFrame, like: Cohort, layout: Layout, id: str | None = None
) -> pd.DataFrame:
    """Each person's values as a record shows them, indexed by id, in the table's order."""
    table = new_table(given, like.fields, layout)
    _refuse_other_units(table, like, layout)
    columns = {field.name: layout.fields[field.name] for field in like.fields}
    values = values_of(Source(table, layout), columns, table.cells.index, Flow(""), like.values)
    for name in columns.keys() & layout.decimals.keys():
        values[name] = _rounded(values[name], layout.decimals[name], columns[name])

    values = _only_people(values, table)
    lengths = record_lengths(like.fields, values)
    where = f"{table.path}, line {lengths.idxmax()}: the record"
    check_limit("characters", int(lengths.max()), where, "Shorten its longest cell.")
    return values.set_axis(pd.Index(ids_of(table, values.index, layout, id), str, name="id"))


def _only_people(values: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Without a spreadsheet's notes and totals, which would otherwise get a prediction."""
    empty, first = (values == UNKNOWN).all(axis=1), table.cells.iloc[:, 0]
    totals = each(first, value_key).isin(_TOTALS) & (table.cells.columns[0] not in values)
    if (empty | totals).all():
        raise UserError(f"{table.path} has no value in any field. Fill in a row a person.")
    for line in values.index[empty | totals]:
        why = "no field has a value" if empty[line] else f"{first[line]!r} is not a person"
        log.warning("%s, line %s: %s, so the row is left out.", table.path, line, why)
    return values[~(empty | totals)]


def _rounded(cells: pd.Series, decimals: int, column: Column) -> pd.Series:
    """A number may be a code only once it is rounded, as a zero from a SAS file is."""
    codes = column.codes | dict.fromkeys(column.missing, UNKNOWN)

    def rounded(cell: str) -> str:
        with suppress(ValueError):  # words stay
            cell = number_text(np.round(float(cell), decimals))
        return codes.get(cell, cell)

    return each(cells, rounded)


def _refuse_other_units(table: Table, like: Cohort, layout: Layout) -> None:
    for name, (column, unit) in layout.units.items():
        if name in like.values and column in table:
            stated = each(Source(table, layout).known(column, layout.fields[column]), value_key)
            other = stated.replace(layout.fields[column].codes) != unit
            if other.any():
                problem = f"{name} must be in {unit}. Convert it, and write {unit} here."
                raise table.error(column, other.idxmax(), problem)


def example_table(like: Cohort, layout: Layout, seed: int) -> pd.DataFrame:
    """A made-up person typical of each class, as a table of new people would hold them."""
    values = made_up(like, seed).values
    for field in like.fields:
        codes = layout.fields[field.name].codes
        # A word is shown as its code only if it would otherwise be read as another code.
        taken = {value_key(code): word for code, word in codes.items()}
        cells = {w: code for code, w in codes.items() if taken.get(value_key(w), w) != w}
        if field.kind == "number":
            cells = {v: cell_text(float(v)) for v in values[field.name] if v != UNKNOWN}
        values[field.name] = [(cells | {UNKNOWN: ""}).get(v, v) for v in values[field.name]]
    return values.reset_index(names=layout.id or "id", allow_duplicates=True)
