"""A user's cells, read as the study file says, as the strings that the text shows."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Generic, TypeVar

import pandas as pd

from monosem.cohorts import notes
from monosem.cohorts.statements import cut
from monosem.cohorts.study import UNKNOWN, Flow
from monosem.cohorts.tables.cells import (
    BOUND,
    TIME_OF_DAY,
    Readings,
    as_float,
    each,
    evident,
    is_blank,
    number_text,
    read_date,
    read_number,
    tidy,
    value_key,
    word_key,
)
from monosem.cohorts.tables.guess import ZERO
from monosem.cohorts.tables.study_file import Column, Conventions
from monosem.cohorts.tables.table import Table

C = TypeVar("C", bound=Conventions)
INTERPRETED = "A word or a bound among numbers, written as the number that it stands for"
_REWRITTEN = {
    "number": "Numbers rewritten with a decimal point and no padding",
    "date": "Dates rewritten as year, month and day",
    "category": "Written as the study file's codes say, or in their commonest letter case",
}


@dataclass(frozen=True)
class Source(Generic[C]):
    """Conventions are judged on the whole table, whichever of its rows are asked for."""

    table: Table
    study: C

    def known(self, name: str, lines: pd.Index | None = None) -> pd.Series:
        """The cells that hold no missing-value code. A listed code is never missing."""
        column = self.study.fields.get(name, Column())
        missing = set(map(value_key, [*self.study.missing, *self.table.declared(name).missing]))
        missing -= set(map(value_key, column.codes))
        missing |= {"", *map(value_key, column.missing)}
        cells = self.table.column(name)
        gaps = [cell for cell in cells.unique().tolist() if value_key(cell) in missing]
        cells = cells[~cells.isin(gaps)] if gaps else cells
        return cells if lines is None else cells[cells.index.isin(lines)]

    def numbers(self, cells: pd.Series) -> pd.Series:
        """Some cells of a column as plain numbers with a decimal point."""
        readings = self._readings(cells.name, read_number)
        shown = evident(readings.values())
        if not shown and any(first != second for first, second in readings.values()):
            shown = self._marks_elsewhere or self._usual(readings)
        mark = {"auto": shown, "point": {0}, "comma": {1}}[self.study.decimal]
        fix = self.study.choose("decimal", "point", "comma")
        return self._resolved(cells, readings, mark, "a number", fix)

    def dates(self, cells: pd.Series) -> pd.Series:
        """Some cells of a column as YYYY-MM-DD."""
        readings = self._readings(name := cells.name, read_date)
        shown = evident(readings.values())
        order = {"auto": shown, "day_first": {0}, "month_first": {1}}[self.study.date_order]
        against = self.table.column(name).isin(
            c for c in readings if evident([readings[c]]) - order
        )
        self.table.refuse(name, against, "contradicts `date_order`. Mend either.")
        fix = self.study.choose("date_order", "day_first", "month_first")
        return self._resolved(cells, readings, order, "a date with a full year", fix)

    def _resolved(
        self, cells: pd.Series, readings: dict[str, Readings], usual: set[int], what: str, fix: str
    ) -> pd.Series:
        def reading(cell: str) -> str | None:
            first, second = pair = readings[cell]
            if not any(pair):
                self.table.refuse(cells.name, cells == cell, f"is not {what}. {self.study.MEND}")
            if all(pair) and first != second and len(usual) != 1:
                problem = f"can be read as {first} or as {second}. {fix}"
                self.table.refuse(cells.name, cells == cell, problem)
            return pair[min(usual, default=0)] or first or second

        return each(cells, reading)

    def _readings(self, name: str, read: Callable[[str], Readings]) -> dict[str, Readings]:
        return {cell: read(cell) for cell in self.table.column(name).unique()}

    @cached_property
    def _marks_elsewhere(self) -> set[int]:
        fields = self.study.fields
        names = [name for name in fields if fields[name].kind == "number" and name in self.table]
        return evident(
            pair for name in names for pair in self._readings(name, read_number).values()
        )

    def _usual(self, readings: dict[str, Readings]) -> set[int]:
        """The mark that goes with the file's separator, if the column gives no cause for doubt."""
        comma = self.table.separator == ";"
        # Beside 987, 1.234 is likelier to be a thousand than one and a bit.
        doubt = re.compile(rf"[{'.' if comma else ','}]\d|^-?\d{{3,}}$")
        numbers = (cell for cell, pair in readings.items() if any(pair))
        return set() if any(map(doubt.search, numbers)) else {int(comma)}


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
        everybody = source.known(name)
        cells = everybody[everybody.index.isin(lines)]
        meant = _meant_numbers(cells, column)
        if column.kind in {"number", "date"}:
            blanks = [cell for cell in cells.unique().tolist() if is_blank(cell)]
            cells = cells[~cells.isin(set(blanks) - meant.keys())]
        words, interpreted = cells, cells.isin(meant)
        if column.kind == "number":
            numbers = source.numbers(cells[~interpreted])
            words = pd.concat([numbers, cells[interpreted].map(meant)]).reindex(cells.index)
            changes[INTERPRETED][name] = interpreted
            bounds = words.isin([word for word in words.unique().tolist() if word[0] in "<>"])
            changes["A bound: written with its sign, and analysed as its number"][name] = bounds
        elif column.kind == "date":
            words = source.dates(cells)
            changes["The time of day was left out"][name] = each(cells, TIME_OF_DAY.search).notna()
        elif column.kind == "category":
            words = _categories(cells, everybody if usual is None else usual[name], column.codes)
            if column.codes:
                unlisted = ~each(cells, value_key).isin(set(map(value_key, column.codes)))
                changes["Not among the field's codes, and written as it is"][name] = unlisted
        elif column.kind == "note":
            words = source.table.untouched(name)[cells.index]
            words = words[each(words, _has_words).astype(bool)]
        if column.kind in _REWRITTEN:
            changes[_REWRITTEN[column.kind]][name] = (words != cells) & ~interpreted
        values[name] = words.reindex(lines)
    frame = pd.DataFrame(values, lines, dtype=object)
    for reason, cells_changed in changes.items():
        flow.changed(reason, pd.DataFrame(cells_changed).eq(True))
    flow.changed("Empty or a missing-value code, and written as unknown", frame.isna())
    return frame.fillna(UNKNOWN)


def _has_words(note: str) -> bool:
    return bool(notes.words(note.lstrip()[:1_000]))


def cut_notes(values: pd.DataFrame, columns: Mapping[str, Column]) -> pd.DataFrame:
    """The values, with each note as its field's `cut` leaves it."""

    def rest(phrases: Sequence[str], note: str) -> str:
        return text if _has_words(text := cut(note, phrases).text) else UNKNOWN

    names = [name for name in values if columns[name].cut]
    return values.assign(**{n: each(values[n], partial(rest, columns[n].cut)) for n in names})


def _meant_numbers(cells: pd.Series, column: Column) -> dict[str, str]:
    """The number for each word or bound that has a code. `none` stands for its synonyms too."""
    codes = {
        value_key(code): number_text(as_float(number))
        for code, number in column.codes.items()
        if column.kind == "number" and any(read_number(number))
        if BOUND.search(code) or not any(read_number(code))
    }
    keys = {cell: value_key(cell) for cell in cells.unique().tolist()} if codes else {}
    keys = {
        c: "none" if k not in codes and ZERO.fullmatch(word_key(k)) else k for c, k in keys.items()
    }
    return {cell: codes[key] for cell, key in keys.items() if key in codes}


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
