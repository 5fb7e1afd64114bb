"""A table with a header, found in a file as people save it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import pandas as pd

from monosem.cohorts.study import Flow
from monosem.cohorts.tables.cells import each, header_key, is_blank, quoted, tidy, value_key
from monosem.cohorts.tables.files import TOP_ROWS, Labels, Sheet, frame_sheet, read_sheets
from monosem.errors import UserError

UNNAMED = "unnamed column"  # such as the row numbers that pandas and R write
_QUOTABLE = 100  # characters
_STRAY = "Stray spaces, line breaks and control characters were removed"
_NUMERIC = re.compile(r"[-+<>]?[.,]?\d")


@dataclass(frozen=True)
class Table:
    """Tidy cells, indexed by line number. Names match in any letter case and spacing."""

    path: Path
    sheet: str  # the worksheet, if there are several
    separator: str  # empty unless the file is delimited
    cells: pd.DataFrame
    raw: pd.DataFrame  # the cells as the file has them
    names: Mapping[str, list[str]]  # the columns that answer to each `header_key`
    labels: Mapping[str, Labels]
    notes: Sequence[str]  # for the cohort flow
    origins: pd.DataFrame | None = None  # the line of each cell that was taken from another row

    def __contains__(self, name: str) -> bool:
        return header_key(name) in self.names

    def header(self, name: str) -> str:
        """A column's name as `cells` has it."""
        if name not in self:
            raise self.lacks([name])
        first, *others = self.names[header_key(name)]
        if others:
            raise UserError(
                f"{self.path} has more than one column {name!r}. Rename one of them, or call them "
                f"{first!r} and {others[0]!r}."
            )
        return first

    def column(self, name: str) -> pd.Series:
        """A column, under the name that it was asked for by."""
        return self.cells[self.header(name)].rename(name)

    def untouched(self, name: str) -> pd.Series:
        """The same with its spaces and line breaks, as a note is read."""
        raw = self.raw[self.header(name)].rename(name)
        if self.origins is not None and self.header(name) in self.origins:
            lines = self.origins[self.header(name)]
            raw = raw.copy()
            raw[lines.index] = raw[lines].to_numpy()
        return raw

    def declared(self, name: str) -> Labels:
        """What the file says about a column."""
        return self.labels.get(self.header(name), Labels())

    def lacks(self, names: Sequence[str], fix: str = "") -> UserError:
        """The error for columns that are absent."""
        shown = (_quotable(name)[:40] for name in self.cells.columns[:30])
        has = ", ".join(map(repr, shown))
        return UserError(
            f"{self.path} has no column {' or '.join(map(repr, names))}. Check the name and the "
            f"file. Its columns are: {has}.{fix}"
        )

    def refuse(self, name: str, wrong: pd.Series, problem: str) -> None:
        """Stop at a column's first wrong cell, if it has one. `{cell}` becomes that cell's YAML."""
        if wrong.any():
            cell = self.column(name)[line := wrong.idxmax()]
            if self.origins is not None:
                line = self.origins.get(self.header(name), {}).get(line, line)
            cell = _quotable(cell)
            problem = problem.replace("{cell}", quoted(cell))
            raise UserError(f"{self.path}, column {name!r}, line {line}: {cell!r} {problem}")

    def refuse_repeats(self, name: str, ids: pd.Series, fix: str) -> None:
        """Stop if an id is on two lines."""
        if (again := ids.duplicated()).any():
            first = (ids == ids[again.idxmax()]).idxmax()
            self.refuse(name, again, f"is also on line {first}{fix}")


def _quotable(cell: str) -> str:
    """A long cell may be a note, which no message shows."""
    return cell if len(cell) <= _QUOTABLE else "…"


def read_table(
    given: Path | pd.DataFrame,
    required: Sequence[str],
    flow: Flow,
    sheet: str = "",
    encoding: str | None = None,
    label: str = "",
    aliases: Mapping[str, str] = {},
    fix: str = "",
    verbatim: Sequence[str] = (),
) -> Table:
    """The table that has the required columns, each by its name or else by its alias.

    The `verbatim` columns will be read untouched.
    """
    path = given if isinstance(given, Path) else Path("The DataFrame")
    sheets = (
        read_sheets(path, encoding, verbatim) if isinstance(given, Path) else [frame_sheet(given)]
    )
    titles = [found.name for found in sheets]
    if sheet and titles[0]:
        sheets = [found for found in sheets if header_key(found.name) == header_key(sheet)]
        if not sheets:
            raise UserError(f"{path} has no sheet {sheet!r}. Set `sheet` to one of {titles}.")
    required = [name for name in required if not name.startswith(UNNAMED)] or required
    tables = [_table(path, one, [*required, *aliases.values()], aliases) for one in sheets]
    found = [table for table in tables if all(name in table for name in required)]
    if not found:
        widest = max(tables, key=lambda table: len(table.names))
        raise widest.lacks([name for name in required if name not in widest], fix)
    if len(found) > 1 and label:
        found = [table for table in found if _holds_classes(table.column(label))] or found
    if len(found) > 1:
        titles = [table.sheet for table in found]
        raise UserError(
            f"{path} has the column {required[0]!r} in several sheets: {titles}. Save the one that "
            f"you want as its own file, or name it: `sheet: {titles[0]}` in the study file, and "
            "--sheet for `monosem new`."
        )
    if found[0].cells.empty:
        raise UserError(f"{path} has a header but no rows. Export the table again.")
    table = found[0]
    tidied = table.cells.columns.difference([table.header(n) for n in verbatim if n in table])
    notes = [*table.notes, *[_STRAY] * (not table.cells[tidied].equals(table.raw[tidied]))]
    for note in notes:
        flow.note(note)
    return replace(table, notes=notes, sheet=table.sheet * (len(sheets) > 1))


def _holds_classes(cells: pd.Series) -> bool:
    """Under the label's name, a codebook or a summary has no word that many rows share."""
    return (cells != "").sum() >= 4 * cells[cells != ""].nunique() > 4


def _table(path: Path, sheet: Sheet, wanted: Sequence[str], aliases: Mapping[str, str]) -> Table:
    span, names, short, wordings = _header(sheet, set(map(header_key, wanted)))
    heads, body = [row for _, row in sheet.rows[span]], sheet.rows[span.stop :]
    filled = {line: row for line, row in body if "".join(row).strip()}
    rows = {line: row for line, row in filled.items() if row not in heads}
    for line, row in rows.items():
        if sheet.separator and "".join(row[len(names) :]).strip():
            raise UserError(
                f"{path}, line {line}: the row has {len(row)} cells and the header {len(names)}. "
                f"Put quotes around cells that contain {sheet.separator!r}."
            )
    named = max((place + 1 for place, name in enumerate(names) if name), default=0)
    width = max(map(len, [names, *rows.values()]))
    columns = _numbered([n or f"{UNNAMED} {i + 1}" for i, n in zip_longest(range(width), names)])
    padded = [row + [""] * (width - len(row)) for row in rows.values()]
    raw = pd.DataFrame(padded, list(rows), columns, dtype=object)
    cells = pd.DataFrame({name: each(raw[name], tidy) for name in raw}, raw.index)
    notes = {
        "The file is not Unicode, and was read as Western European (Windows) text": (
            sheet.encoding == "windows-1252"
        ),
        "Rows above the header were skipped": any(any(row) for _, row in sheet.rows[: span.start]),
        "The header has more than one row": len(heads) > 1,
        "Empty rows were skipped": len(filled) < len(body),
        "Repeats of the header were skipped": len(rows) < len(filled),
        "Rows shorter than the header were filled out with empty cells": (
            sheet.separator and any(len(row) < named for row in rows.values())
        ),
    }
    used = [name for name in cells if not name.startswith(UNNAMED) or any(cells[name])]
    keys: dict[str, list[str]] = {}
    labels = {}
    for name, own, wording in zip(cells, short, wordings, strict=False):
        keys.setdefault(header_key(own or name), []).append(name)
        labels[name] = sheet.labels.get(own, Labels(wording))
    keys = {key: v for key, v in keys.items() if v[0] in used} | {header_key(n): [n] for n in used}
    for name, alias in aliases.items():
        if header_key(alias) in keys:
            keys.setdefault(header_key(name), keys[header_key(alias)])
    said = [note for note, applies in notes.items() if applies]
    return Table(path, sheet.name, sheet.separator, cells[used], raw[used], keys, labels, said)


def _header(sheet: Sheet, wanted: set[str]) -> tuple[slice, list[str], list[str], list[str]]:
    """The header's rows, and each column's name, its name by one row alone, and its wording.

    It is the row that has most of the wanted keys, with a row above or below that joins it.
    """
    rows = [list(map(tidy, row)) for _, row in sheet.rows[: 2 * TOP_ROWS]] or [[]]

    def fit(place: int) -> tuple[int, int, int]:  # a title may name a column, but is less full
        keys = {header_key(cell) for cell in rows[place] if cell}
        openings = tuple(f"{key} " for key in keys)
        begun = sum(name.startswith(openings) for name in wanted - keys)
        return len(wanted & keys), begun, sum(map(bool, rows[place]))

    top = max(range(len(rows[:TOP_ROWS])), key=fit)
    above, own, below = rows[top - 1] if top else [], rows[top], rows[top + 1 :]
    uses = Counter(map(header_key, own))
    repeated = [bool(cell) and uses[header_key(cell)] > 1 for cell in own]
    ids = [n for n, row in enumerate(below[:2]) if "".join(row[:1]).startswith('{"ImportId"')]
    start, stop, both, wordings = top, top + 1, own, [""] * len(own)
    if ids == [1] or not ids and below and _is_second_header(own, below[0], below[1:]):
        stop, both = top + 2, _joined(own, below[0])
        own = own + [""] * (len(both) - len(own))
        # If both rows are full, they are names and then questions or labels.
        wordings = below[0] + own[len(below[0]) :] if all(own + below[0]) else both
    elif any(above[1:]) and (any(repeated) or "" in own and any(own) and all(_joined(above, own))):
        start, both = top - 1, _joined(above, own)[: len(own)]
        wordings = both

    # The second row enters a name only where the first leaves it open.
    spans = [not after and bool(full) for after, full in zip(own[1:], both[1:], strict=True)]
    open_ = zip_longest(own, both, repeated, spans)
    names = [full if twice or heads or not cell else cell for cell, full, twice, heads in open_]
    return slice(start, stop + len(ids)), names, own, wordings


def _is_second_header(upper: list[str], lower: list[str], body: list[list[str]]) -> bool:
    """Whether a row is nobody's: it divides merged cells, or has words where numbers follow."""
    columns = list(zip_longest(upper, lower, *body, fillvalue=""))
    first = next((place for place, cell in enumerate(upper) if cell), 0)
    columns, words = columns[first:], 0
    gaps = {place for place, (name, cell, *_) in enumerate(columns) if cell and not name}
    for place, (_, cell, *cells) in enumerate(columns):
        numeric = [bool(_NUMERIC.match(other)) for other in cells if not is_blank(other)]
        if not is_blank(cell) and sum(numeric) > 0.8 * len(numeric):
            if _NUMERIC.match(cell) and not gaps & {place, place + 1}:
                return False
            words += 1
    if not columns or gaps and not columns[0][1]:
        return bool(columns)
    recurs = any(cell and value_key(cell) in map(value_key, cells) for _, cell, *cells in columns)
    opening = columns[0][1]
    return not recurs and words > bool(opening) and not re.search(r"\d", opening)


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    """A merged cell is written once, above the first of its columns."""
    names, group = [], ""
    for above, cell in zip_longest(upper, lower, fillvalue=""):
        names.append(tidy(f"{above or group * bool(cell)} {cell}"))
        group = (above or group) * bool(cell)
    return names


def _numbered(names: list[str]) -> list[str]:
    uses, seen = Counter(map(header_key, names)), Counter[str]()
    if len(uses) == len(names):
        return names
    numbered = []
    for name in names:
        seen[key := header_key(name)] += 1
        numbered.append(f"{name} ({seen[key]})" if uses[key] > 1 else name)
    return _numbered(numbered)
