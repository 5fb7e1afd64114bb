"""A file or a DataFrame of new people as a table, and who is on each of its rows."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from monosem.cohorts.cells import each, header_key, number_text, tidy, value_key
from monosem.cohorts.flow import Flow
from monosem.cohorts.limits import check_limit
from monosem.cohorts.own.identifiers import PERSON_ID
from monosem.cohorts.own.layout import Layout
from monosem.cohorts.rows import cell_text
from monosem.cohorts.table import MissingColumn, Table, no_column, read_table, unaliased
from monosem.cohorts.text import Field
from monosem.errors import UserError

log = logging.getLogger("monosem")


def new_table(given: Path | pd.DataFrame, fields: Sequence[Field], layout: Layout) -> Table:
    """The table, which has a column for each field: under its name, or else its wording."""
    names = [field.name for field in fields]
    uses = Counter(header_key(word) for f in fields for word in (f.name, f.wording))
    aliases = {f.name: f.wording for f in fields if uses[header_key(f.wording)] == 1}
    flow = Flow("")
    try:
        if isinstance(given, Path):
            table = read_table(given, names, flow, encoding=layout.encoding, aliases=aliases)
        else:
            table = _from_frame(given, fields, aliases)
    except MissingColumn as error:
        raise UserError(
            f"{error} The run needs a column for each of its fields, even if it is empty: "
            f"{', '.join(names)}. `monosem explain RUN --example` prints such a table."
        ) from None
    check_limit("people", len(table.cells), table.path, "Explain it in parts.")
    for step in flow.steps:
        log.warning("%s: %s.", table.path, step.reason)
    return table


def _from_frame(frame: pd.DataFrame, fields: Sequence[Field], aliases: dict[str, str]) -> Table:
    """Lines count the rows from 1. An index of names, or one with a name, is a column too."""
    path = Path("The DataFrame")
    if not len(frame):
        raise UserError(f"{path} has no rows. Give it a row a person.")
    if any(frame.index.names):
        frame = frame.reset_index([n for n in frame.index.names if n and n not in frame])
    elif pd.api.types.is_string_dtype(frame.index) and "id" not in frame:
        frame = frame.reset_index(names="id")
    header = unaliased([tidy(str(name)) for name in frame], aliases)
    keys = list(map(header_key, header))
    if absent := [field.name for field in fields if header_key(field.name) not in keys]:
        raise no_column(path, absent, header)
    numbers = {header_key(field.name) for field in fields if field.kind == "number"}
    columns = [_cells(frame.iloc[:, i], key in numbers) for i, key in enumerate(keys)]
    cells = pd.DataFrame(dict(enumerate(columns)), range(1, len(frame) + 1), dtype=object)
    return Table(path, "", cells.set_axis(header, axis=1))


def _cells(column: pd.Series, is_number: bool) -> list[str]:
    if str(column.dtype).lower() == "float32":  # or 70.1 would become 70.0999984741211
        column = column.astype(str).astype(float)

    def text(value: object) -> str:
        return (
            number_text(value) if isinstance(value, float) and not is_number else cell_text(value)
        )

    return [text(v) if known else "" for v, known in zip(column, column.notna(), strict=True)]


def ids_of(table: Table, lines: pd.Index, layout: Layout, chosen: str | None) -> pd.Series:
    """Who is on each of those lines. Where a person has several visits, each is explained."""
    fields = set(map(header_key, layout.fields))
    personal = [name for name in table.cells if PERSON_ID.fullmatch(header_key(name))]
    usual = (n for n in (layout.id, "id", *personal) if n in table and header_key(n) not in fields)
    name = chosen or next(usual, None)
    if name is None:
        log.warning("%s has no id column, so rows are numbered. --id names one.", table.path)
        width = len(str(len(table.cells)))
        rows = [f"row {number + 1:0{width}}" for number in range(len(table.cells))]
        return pd.Series(rows, table.cells.index)[lines]
    ids = each(table.column(name)[lines], lambda cell: cell.removesuffix(".0"))
    if (ids == "").any():
        problem = "there is no id. Give the person one, or remove the row."
        raise table.error(name, (ids == "").idxmax(), problem)
    if each(ids, value_key).duplicated().any() and layout.visit and layout.visit in table:
        ids = ids + ", " + table.column(layout.visit)[lines]
    keys = each(ids, value_key)
    if keys.duplicated().any():
        second = keys.duplicated().idxmax()
        raise table.error(
            name,
            second,
            f"the id {ids[second]!r} is also on line {(keys == keys[second]).idxmax()}. Remove "
            "one of the rows, or name a column that tells them apart with --id.",
        )
    return ids
