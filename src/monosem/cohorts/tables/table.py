"""A table with a header, found in a file as people save it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from monosem.cohorts.flow import Flow
from monosem.cohorts.tables.cells import each, header_key, is_blank, tidy, value_key
from monosem.cohorts.tables.files import TOP_ROWS, Labels, Sheet, read_sheets
from monosem.errors import UserError

UNNAMED = "unnamed column"  # such as the row numbers that pandas and R write
_NUMERIC = re.compile(r"[-+<>]?[.,]?\d")


class MissingColumn(UserError):
    """A table lacks a column that was asked for."""


@dataclass(frozen=True)
class Table:
    """Cells as strings, indexed by line number. Names match in any letter case and spacing."""

    path: Path
    sheet: str  # the worksheet, if there are several
    separator: str  # empty unless the file is delimited
    cells: pd.DataFrame
    short: Mapping[str, str]  # each column's name by one row of the header alone
    labels: Mapping[str, Labels]
    notes: Sequence[str]  # for the cohort flow
    origins: pd.DataFrame | None = None  # the line of each cell that was taken from another row
    _tidied: dict[str, pd.Series] = field(default_factory=dict, init=False)

    def __contains__(self, name: str) -> bool:
        return header_key(name) in self._headers

    def header(self, name: str) -> str:
        """A column's name as `cells` has it."""
        if name not in self:
            raise no_column(self.path, [name], list(self.cells))
        first, *others = self._headers[header_key(name)]
        if others:
            raise UserError(
                f"{self.path} has more than one column {name!r}. Rename one of them, or call them "
                f"{first!r} and {others[0]!r}."
            )
        return first

    def raw(self, name: str) -> pd.Series:
        """A column as the file has it."""
        return self.cells[self.header(name)].rename(name)

    def column(self, name: str) -> pd.Series:
        """A column without stray spaces."""
        if name not in self._tidied:
            self._tidied[name] = each(self.raw(name), tidy)
        return self._tidied[name]

    def declared(self, name: str) -> Labels:
        """What the file says about a column."""
        return self.labels.get(self.header(name), Labels())

    def error(self, name: str, line: object, problem: str) -> UserError:
        """An error that names a cell."""
        if self.origins is not None:
            line = self.origins[self.header(name)].get(line, line)
        return UserError(f"{self.path}, column {name!r}, line {line}: {problem}")

    @cached_property
    def _headers(self) -> dict[str, list[str]]:
        short: dict[str, list[str]] = {}
        for name in self.cells:
            short.setdefault(header_key(self.short[name]), []).append(name)
        return short | {header_key(name): [name] for name in self.cells}


class _Header(NamedTuple):
    rows: range  # places in the sheet
    names: list[str]  # all distinct
    short: list[str]
    wordings: list[str]


def read_table(
    path: Path,
    required: Sequence[str],
    flow: Flow,
    sheet: str = "",
    encoding: str | None = None,
    label: str = "",
) -> Table:
    """The table in a file whose header has the required columns."""
    sheets = read_sheets(path, encoding)
    titles = [each_sheet.name for each_sheet in sheets]
    if sheet and titles[0]:
        sheets = [found for found in sheets if header_key(found.name) == header_key(sheet)]
        if not sheets:
            raise UserError(f"{path} has no sheet {sheet!r}. Set `sheet` to one of {titles}.")
    table = find_table(path, sheets, required, label=label)
    for note in table.notes:
        flow.note(note)
    return table


def find_table(
    path: Path,
    sheets: Sequence[Sheet],
    required: Sequence[str],
    aliases: Mapping[str, str] = {},
    label: str = "",
) -> Table:
    """The table that has the required columns, by name or by one of their `aliases`."""
    required = [name for name in required if not name.startswith(UNNAMED)] or required
    headers = [(sheet, _header(sheet, required, aliases)) for sheet in sheets if sheet.rows]
    found = [(sheet, header) for sheet, header in headers if not _absent(header, required)]
    if not found:
        nothing = _Header(range(0), [], [], [])
        nearest = min((h for _, h in headers), key=lambda h: -len(h.names), default=nothing)
        raise no_column(path, _absent(nearest, required), nearest.names)
    if len(found) > 1 and label:
        found = [pair for pair in found if _holds_classes(*pair, label)] or found
    if len(found) > 1:
        titles = [sheet.name for sheet, _ in found]
        raise UserError(
            f"{path} has the column {required[0]!r} in several sheets: {titles}. Save the one that "
            f"you want as its own file, or name it: `sheet: {titles[0]}` in the study file, and "
            "--sheet for `monosem new`."
        )
    return _table(path, *found[0], one_of_several=len(sheets) > 1)


def _table(path: Path, sheet: Sheet, header: _Header, one_of_several: bool) -> Table:
    heads, notes = [sheet.rows[place][1] for place in header.rows], {}
    notes["The file is not Unicode, and was read as Western European (Windows) text"] = (
        sheet.encoding == "windows-1252"
    )
    above = sheet.rows[: header.rows.start]
    notes["Rows above the header were skipped"] = any("".join(row).strip() for _, row in above)
    notes["The header has more than one row"] = len(heads) > 1
    rows = {}
    for line, row in sheet.rows[header.rows.stop :]:
        if not "".join(row).strip():
            notes["Empty rows were skipped"] = True
        elif row in heads:
            notes["Repeats of the header were skipped"] = True
        else:
            rows[line] = row
    if not rows:
        raise UserError(f"{path} has a header but no rows. Export the table again.")

    headed = [not name.startswith(UNNAMED) for name in header.names]
    named = max((place + 1 for place, yes in enumerate(headed) if yes), default=0)
    width = max(len(headed), *map(len, rows.values()))
    for line, row in rows.items():
        if sheet.separator and "".join(row[len(headed) :]).strip():
            raise UserError(
                f"{path}, line {line}: the row has {len(row)} cells and the header {len(headed)}. "
                f"Put quotes around cells that contain {sheet.separator!r}."
            )
        if sheet.separator and len(row) < named:
            notes["Rows shorter than the header were filled out with empty cells"] = True
        row.extend([""] * (width - len(row)))
    spare = [f"{UNNAMED} {place + 1}" for place in range(len(headed), width)]
    cells = pd.DataFrame(list(rows.values()), list(rows), header.names + spare, dtype=object)
    used = [name for name in cells if not name.startswith(UNNAMED) or "".join(cells[name]).strip()]
    short = dict(zip(cells, header.short + spare, strict=True))
    worded = zip(header.names, header.short, header.wordings, strict=True)
    labels = {name: sheet.labels.get(own, Labels(wording)) for name, own, wording in worded}
    title, said = sheet.name * one_of_several, [note for note, yes in notes.items() if yes]
    return Table(path, title, sheet.separator, cells[used], short, labels, said)


def _absent(header: _Header, required: Sequence[str]) -> list[str]:
    keys = set(map(header_key, header.names + header.short))
    return [name for name in required if header_key(name) not in keys]


def _holds_classes(sheet: Sheet, header: _Header, label: str) -> bool:
    """Under the label's name, a codebook or a summary has no word that many rows share."""
    place = list(map(header_key, header.names + header.short)).index(header_key(label))
    place %= len(header.names)
    cells = Counter(cell for _, row in sheet.rows[header.rows.stop :] for cell in row[place:][:1])
    del cells[""]
    return cells.total() >= 4 * len(cells) > 4


def _header(sheet: Sheet, required: Sequence[str], aliases: Mapping[str, str]) -> _Header:
    """The row that names most of the required columns, with a row above or below that joins it."""
    rows = [list(map(tidy, row)) for _, row in sheet.rows[: 2 * TOP_ROWS]]
    wanted = set(map(header_key, required))

    def fit(place: int) -> tuple[int, int, int]:  # a title may name a column, but is less full
        keys = {header_key(cell) for cell in _unaliased(rows[place], aliases) if cell}
        openings = tuple(f"{key} " for key in keys)
        begun = sum(name.startswith(openings) for name in wanted - keys)
        return len(wanted & keys), begun, sum(map(bool, rows[place]))

    top = max(range(len(rows[:TOP_ROWS])), key=fit)
    above, own, below = rows[top - 1] if top else [], rows[top], rows[top + 1 :]
    uses = Counter(map(header_key, own))
    repeated = [bool(cell) and uses[header_key(cell)] > 1 for cell in own]
    ids = [n for n, row in enumerate(below[:2]) if "".join(row[:1]).startswith('{"ImportId"')]
    span, both = range(top, top + 1), own
    if ids == [1] or not ids and below and _is_second_header(own, below[0], below[1:]):
        span, both = range(top, top + 2), _joined(own, below[0])
        own = own + [""] * (len(both) - len(own))
    elif any(above[1:]) and (any(repeated) or "" in own and any(own) and all(_joined(above, own))):
        span, both = range(top - 1, top + 1), _joined(above, own)[: len(own)]
    wordings = both if len(span) > 1 else [""] * len(own)
    if span.stop > top + 1 and all(own + below[0]):  # names, and then questions or labels
        wordings = below[0] + own[len(below[0]) :]

    # The second row enters a name only where the first leaves it open.
    spans = [not after and bool(full) for after, full in zip(own[1:], both[1:], strict=True)]
    open_ = zip_longest(own, both, repeated, spans)
    names = [full if twice or heads or not cell else cell for cell, full, twice, heads in open_]
    names, short = (
        [cell or f"{UNNAMED} {place + 1}" for place, cell in enumerate(_unaliased(row, aliases))]
        for row in (names, own)
    )
    return _Header(range(span.start, span.stop + len(ids)), _numbered(names), short, wordings)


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


def _unaliased(header: list[str], aliases: Mapping[str, str]) -> list[str]:
    """The header with a column's name for its alias, unless the name is there too."""
    keys = set(map(header_key, header))
    names = {header_key(a): name for name, a in aliases.items() if header_key(name) not in keys}
    return [names.get(header_key(cell), cell) for cell in header]


def no_column(path: Path, names: Sequence[str], header: Sequence[str]) -> MissingColumn:
    """The error for columns that are absent."""
    has = ", ".join(repr(tidy(name)[:40]) for name in header[:30]) or "none"
    wanted = " or ".join(map(repr, names))
    return MissingColumn(
        f"{path} has no column {wanted}. Check the name and the file. Its columns are: {has}."
    )
