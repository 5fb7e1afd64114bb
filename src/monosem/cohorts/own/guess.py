"""What a column holds, judged from its values."""

import re

import pandas as pd

from monosem.cohorts.cells import each, value_key
from monosem.cohorts.own.readings import read_date, read_number
from monosem.cohorts.own.source import is_blank
from monosem.cohorts.own.study_file import Kind

MOST_CATEGORIES = 30
LONGEST_CATEGORY = 80  # characters
_SENTINELS = re.compile(r"-?9{2,}|-[789]|-?(77|88)[78]*")


def guess_kind(cells: pd.Series) -> tuple[Kind, list[str]]:
    """The kind of a column's filled cells, and the values that seem to stand for missing ones."""
    counts = cells.value_counts()
    counts = counts[[not is_blank(cell) for cell in counts.index]]
    words = sorted(cell for cell in counts.index if not any(map(str.isdigit, cell)))
    rest = counts.drop(words)
    # A few notes such as "not done" among numbers. Cells such as "<5" hold more than that.
    if len(rest) and (not words or len(words) <= 3 < len(rest) and rest.sum() > counts.sum() / 2):
        if all(any(read_number(cell)) and not re.match(r"0\d", cell) for cell in rest.index):
            return "number", words + _sentinels(list(rest.index))
        if all(any(read_date(cell)) for cell in rest.index):
            return "date", words
    distinct = each(cells, value_key).nunique()
    few = distinct <= min(MOST_CATEGORIES, max(len(cells) / 2, 3))
    short = all(len(cell) <= LONGEST_CATEGORY for cell in counts.index)
    return "category" if few and short else "text", []


def _sentinels(cells: list[str]) -> list[str]:
    """Codes such as -9 and 999, where they lie far outside the other values."""
    numbers = {cell: float(next(filter(None, read_number(cell)))) for cell in cells}
    suspects = {cell for cell in cells if _SENTINELS.fullmatch(value_key(cell))}
    others = [number for cell, number in numbers.items() if cell not in suspects]
    if len(others) < 2:
        return []
    low, high = min(others), max(others)
    far = [
        cell
        for cell in suspects
        if numbers[cell] < 0 <= low or abs(numbers[cell]) > 3 * max(abs(low), abs(high))
    ]
    return sorted(set(map(value_key, far)))
