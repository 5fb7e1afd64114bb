"""What a column holds, judged from its values."""

import re

import pandas as pd

from monosem.cohorts.cells import each, value_key
from monosem.cohorts.leakage import MOST_CODES
from monosem.cohorts.own.readings import read_date, read_number
from monosem.cohorts.own.source import is_blank
from monosem.cohorts.own.study_file import Kind

MOST_CATEGORIES = 30
LONGEST_CATEGORY = 80  # characters
_SENTINELS = re.compile(r"-?9{2,}|-[14789]|-?(77|88)[78]*")


def guess_kind(cells: pd.Series) -> tuple[Kind, list[str]]:
    """The kind of a column's filled cells, and the values that seem to stand for missing ones."""
    counts = cells.value_counts()
    counts = counts[[not is_blank(cell) for cell in counts.index]]
    words = sorted(cell for cell in counts.index if not any(map(str.isdigit, cell)))
    rest = counts.drop(words)
    # A few notes such as "not done" among numbers. Cells such as "<5" hold more than that.
    if len(rest) and (not words or len(words) <= 3 < len(rest) and rest.sum() > counts.sum() / 2):
        if all(any(read_number(cell)) and not re.match(r"0\d", cell) for cell in rest.index):
            return "number", words + sentinels(rest)
        if all(any(read_date(cell)) for cell in rest.index):
            return "date", words
    distinct = each(cells, value_key).nunique()
    few = distinct <= min(MOST_CATEGORIES, max(len(cells) / 2, 3))
    short = all(len(cell) <= LONGEST_CATEGORY for cell in counts.index)
    return "category" if few and short else "text", []


def sentinels(counts: pd.Series) -> list[str]:
    """Codes such as -9 and 999 that lie far outside the other numbers, from each cell's count."""
    readings = {cell: next(filter(None, read_number(cell)), None) for cell in counts.index}
    numbers = {cell: float(reading) for cell, reading in readings.items() if reading}
    suspects = {cell for cell in numbers if _SENTINELS.fullmatch(value_key(cell))}
    others = [number for cell, number in numbers.items() if cell not in suspects]
    if len(others) < 2:
        return []
    signed, largest = min(others) < 0, max(map(abs, others))

    def is_far(cell: str) -> bool:
        number = numbers[cell]
        if number in {-1, -4}:  # among a few codes, this may be one more
            return not signed and len(others) > MOST_CODES
        return number < 0 and not signed or abs(number) > (2 if counts[cell] > 2 else 3) * largest

    far = filter(is_far, suspects)
    return sorted(set(map(value_key, far)))
