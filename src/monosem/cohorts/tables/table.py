"""A table with a header, found in a file as people save it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from monosem.cohorts.flow import Flow
from monosem.cohorts.tables.cells import each, header_key, tidy
from monosem.cohorts.tables.files import TOP_ROWS, Sheet, read_sheets
from monosem.errors import UserError

_UNNAMED = "unnamed column"  # such as the row numbers that pandas and R write


class MissingColumn(UserError):
    """A table lacks a column that was asked for."""


@dataclass(frozen=True)
class Table:
    """Cells as strings, indexed by line number. Names match in any letter case and spacing."""

    path: Path
    separator: str  # empty for a workbook
    cells: pd.DataFrame

    def __contains__(self, name: str) -> bool:
        return bool(self._places(name))

    def raw(self, name: str) -> pd.Series:
        """A column as the file has it."""
        places = self._places(name)
        if not places:
            raise no_column(self.path, [name], list(self.cells))
        if len(places) > 1:
            raise UserError(f"{self.path} has more than one column {name!r}. Rename one of them.")
        return self.cells.iloc[:, places[0]].rename(name)

    def column(self, name: str) -> pd.Series:
        """A column without stray spaces."""
        return each(self.raw(name), tidy)

    def error(self, name: str, line: object, problem: str) -> UserError:
        """An error that names a cell."""
        return UserError(f"{self.path}, column {name!r}, line {line}: {problem}")

    def _places(self, name: str) -> list[int]:
        key = header_key(name)
        return [place for place, header in enumerate(self.cells) if header_key(header) == key]


def read_table(
    path: Path,
    required: Sequence[str],
    flow: Flow,
    sheet: str | None = None,
    encoding: str | None = None,
    aliases: Mapping[str, str] = {},
) -> Table:
    """The table whose header has the required columns, by name or by one of their `aliases`."""
    headed = [name for name in required if not name.startswith(_UNNAMED)]
    found, top = _locate(path, headed or required, sheet, encoding, aliases)
    header = unaliased([tidy(name) for name in found.rows[top][1]], aliases)
    if found.encoding == "windows-1252":
        flow.note("The file is not Unicode, and was read as Western European (Windows) text")
    if any("".join(row).strip() for _, row in found.rows[:top]):
        flow.note("Rows above the header were skipped")
    rows = {}
    for line, row in found.rows[top + 1 :]:
        if not "".join(row).strip():
            flow.note("Empty rows were skipped")
        elif row == found.rows[top][1]:
            flow.note("Repeats of the header were skipped")
        else:
            rows[line] = row
    if not rows:
        raise UserError(f"{path} has a header but no rows. Export the table again.")

    named = max(place for place, name in enumerate(header) if name) + 1
    width = max(len(header), *map(len, rows.values()))
    for line, row in rows.items():
        if found.separator and "".join(row[len(header) :]).strip():
            raise UserError(
                f"{path}, line {line}: the row has {len(row)} cells and the header {len(header)}. "
                f"Put quotes around cells that contain {found.separator!r}."
            )
        if found.separator and len(row) < named:
            flow.note("Rows shorter than the header were filled out with empty cells")
        row.extend([""] * (width - len(row)))
    header.extend([""] * (width - len(header)))
    cells = pd.DataFrame(list(rows.values()), list(rows), dtype=object)
    used = [place for place, name in enumerate(header) if name or "".join(cells[place]).strip()]
    names = [header[place] or f"{_UNNAMED} {place + 1}" for place in used]
    return Table(path, found.separator, cells[used].set_axis(names, axis=1))


def unaliased(header: list[str], aliases: Mapping[str, str]) -> list[str]:
    """The header with a column's name for its alias, unless the name is there too."""
    keys = set(map(header_key, header))
    names = {header_key(a): name for name, a in aliases.items() if header_key(name) not in keys}
    return [names.get(header_key(cell), cell) for cell in header]


def _locate(
    path: Path,
    required: Sequence[str],
    name: str | None,
    encoding: str | None,
    aliases: Mapping[str, str],
) -> tuple[Sheet, int]:
    """The sheet and the row of the header."""
    sheets = read_sheets(path, encoding)
    if name and sheets[0].name:
        titles = [sheet.name for sheet in sheets]
        sheets = [sheet for sheet in sheets if header_key(sheet.name) == header_key(name)]
        if not sheets:
            raise UserError(f"{path} has no sheet {name!r}. Set `sheet` to one of {titles}.")
    wanted = set(map(header_key, required))
    found, likeliest = [], list[str]()
    for sheet in sheets:
        top = [[cell for cell in row if cell.strip()] for _, row in sheet.rows[:TOP_ROWS]]
        top = [unaliased(row, aliases) for row in top]
        likeliest = max([likeliest, *top], key=len)
        headers = [place for place, row in enumerate(top) if wanted <= set(map(header_key, row))]
        if headers:  # a title may name a column too, but the header is fuller
            found.append((sheet, max(headers, key=[len(row) for row in top].__getitem__)))
    if not found:
        absent = [name for name in required if header_key(name) not in map(header_key, likeliest)]
        raise no_column(path, absent, likeliest)
    if len(found) > 1:
        raise UserError(
            f"{path} has the column {required[0]!r} in several sheets: "
            f"{[sheet.name for sheet, _ in found]}. Save the one that you want as its own file, "
            "or name it under `sheet` in the study file."
        )
    return found[0]


def no_column(path: Path, names: Sequence[str], header: Sequence[str]) -> MissingColumn:
    """The error for columns that are absent."""
    has = ", ".join(repr(tidy(name)[:40]) for name in header[:30]) or "none"
    wanted = " or ".join(map(repr, names))
    return MissingColumn(
        f"{path} has no column {wanted}. Check the name and the file. Its columns are: {has}."
    )
