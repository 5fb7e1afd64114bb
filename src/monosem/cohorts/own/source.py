"""A user's table, read as its study file says."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import pandas as pd

from monosem.cohorts.cells import each, value_key
from monosem.cohorts.own.readings import Readings, evident, read_date, read_number
from monosem.cohorts.own.study_file import Column, Conventions
from monosem.cohorts.table import Table

# These can mean nothing else among numbers or dates. Among categories, "-" may be a result.
_NO_NUMBER = re.compile(r"[-–—.?]*|n/?a|nan|null|none|missing|#[a-z/0]+[!?]?")
C = TypeVar("C", bound=Conventions)


def is_blank(cell: str) -> bool:
    """Whether a cell that should be a number or a date says that there is none."""
    return bool(_NO_NUMBER.fullmatch(value_key(cell)))


@dataclass(frozen=True)
class Source(Generic[C]):
    """Conventions are judged on the whole table, whichever of its rows are asked for."""

    table: Table
    study: C

    def known(self, name: str, column: Column) -> pd.Series:
        """The cells that hold no missing-value code. A listed code is never missing."""
        missing = set(map(value_key, self.study.missing)) - set(map(value_key, column.codes))
        missing |= {"", *map(value_key, column.missing)}
        cells = self.table.column(name)
        return cells[~each(cells, value_key).isin(missing)]

    def numbers(self, name: str, cells: pd.Series) -> pd.Series:
        """The cells of a column as plain numbers with a decimal point."""
        everything = self._readings(name)
        shown = evident(everything.values())
        if not shown and any(first != second for first, second in everything.values()):
            shown = self._marks_elsewhere or self._usual(everything)
        mark = {"auto": shown, "point": {0}, "comma": {1}}[self.study.decimal]
        fix = self.study.choose("decimal", "point", "comma")
        return self._resolved(name, cells, everything, mark, "a number", fix)

    def dates(self, name: str, cells: pd.Series) -> pd.Series:
        """The cells of a column as YYYY-MM-DD."""
        everything = {cell: read_date(cell) for cell in self.table.column(name).unique()}
        shown = evident(everything.values())
        order = {"auto": shown, "day_first": {0}, "month_first": {1}}[self.study.date_order]
        if len(order) == 1 and shown - order:
            cell = next(cell for cell, pair in everything.items() if evident([pair]) - order)
            line = (self.table.column(name) == cell).idxmax()
            raise self.table.error(name, line, f"{cell!r} contradicts `date_order`. Mend either.")
        fix = self.study.choose("date_order", "day_first", "month_first")
        return self._resolved(name, cells, everything, order, "a date with a full year", fix)

    def _resolved(
        self,
        name: str,
        cells: pd.Series,
        readings: dict[str, Readings],
        conventions: set[int],
        what: str,
        fix: str,
    ) -> pd.Series:
        def reading(cell: str) -> str | None:
            first, second = pair = readings[cell]
            if (first is None) != (second is None) or first == second is not None:
                return first or second
            if first is None:
                problem = f"{cell!r} is not {what}. {self.study.MEND}"
            elif len(conventions) == 1:
                return pair[min(conventions)]
            else:
                problem = f"{cell!r} can be read as {first} or as {second}. {fix}"
            raise self.table.error(name, (cells == cell).idxmax(), problem)

        return each(cells, reading)

    def _readings(self, name: str) -> dict[str, Readings]:
        return {cell: read_number(cell) for cell in self.table.column(name).unique()}

    @cached_property
    def _marks_elsewhere(self) -> set[int]:
        fields = self.study.fields
        names = [name for name in fields if fields[name].kind == "number" and name in self.table]
        return evident(pair for name in names for pair in self._readings(name).values())

    def _usual(self, readings: dict[str, Readings]) -> set[int]:
        """The mark that goes with the file's separator, if the column gives no cause for doubt."""
        comma = self.table.separator == ";"
        # Beside 987, 1.234 is likelier to be a thousand than one and a bit.
        doubt = re.compile(rf"[{'.' if comma else ','}]\d|^-?\d{{3,}}$")
        numbers = (cell for cell, pair in readings.items() if any(pair))
        return set() if any(map(doubt.search, numbers)) else {int(comma)}
