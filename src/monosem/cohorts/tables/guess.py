"""What a column holds, judged from its values."""

import re
from statistics import fmean

import pandas as pd

from monosem.cohorts.leakage import MOST_CODES
from monosem.cohorts.tables.cells import (
    each,
    header_key,
    is_blank,
    read_date,
    read_number,
    value_key,
)
from monosem.cohorts.tables.study_file import Kind
from monosem.cohorts.text import UNKNOWN

MOST_CATEGORIES = 30
LONGEST_CATEGORY = 80  # characters
_SENTINELS = re.compile(r"-?9{2,}|-[14789]|-?(77|88)[78]*")
_WHO = "participant|subject|subj|patient|person|individual|proband"
PERSON_ID = re.compile(rf"({_WHO})[ .-]?(id|no\.?|nr|number|code)?|rid|pt?id|pat ?id|seqn|eid|mrn")
ANY_ID = re.compile(rf"{PERSON_ID.pattern}|(.*[ .-])?(id|uu?id|identifier)|(record|case|study)id")
_PERSONAL = re.compile(
    rf"((first|last|given|family|middle|full|sur|fore|{_WHO}) ?)?name|initials|nombre|apellidos?"
    rf"|((home|work|mobile|contact|street|{_WHO}) ?)?(e[ -]?mail|(tele)?phone|address|ssn|mrn)"
    r"( ?(address|number|no))?"
)
_EMAIL = re.compile(r"[^\s@]@[\w-]+\.\w")
_CODE = re.compile(r"(?=.*\d)([\w#:-]+|[\d +()-]{7,})")
_MOSTLY = 0.9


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


def is_identifier(name: str, values: pd.Series, is_number: bool) -> bool:
    """By the header or by the values, a row per person. The label plays no part."""
    values = values[values != UNKNOWN]
    distinct, header = values.unique().tolist(), header_key(name)
    if len(distinct) > 2 and _PERSONAL.fullmatch(header) or any(map(_EMAIL.search, distinct)):
        return True
    if len(distinct) <= max(len(values) / 2, 5):
        return False
    if ANY_ID.fullmatch(header):
        return True
    if is_number:
        return len(distinct) == len(values) and _are_serial_numbers(distinct)
    if fmean(map(_is_name, distinct)) >= _MOSTLY:
        return True
    if fmean(len(str(who)) > 3 and str(who) in text for who, text in values.items()) >= _MOSTLY:
        return True  # such as the name of the person's scan
    nearly_unique = len(distinct) >= _MOSTLY * len(values)
    return nearly_unique and fmean(map(is_code, distinct)) >= _MOSTLY


def is_code(cell: str) -> bool:
    """Whether a cell has the shape of `sub-017` or of a telephone number."""
    return bool(_CODE.fullmatch(cell))


def _are_serial_numbers(distinct: list[str]) -> bool:
    if not all(cell.isdecimal() for cell in distinct):
        return False
    numbers = list(map(int, distinct))
    # As many measurements in as narrow a range would be expected to give this many ties.
    ties = len(numbers) ** 2 / (2 * (max(numbers) - min(numbers) + 1))
    return ties >= 7 or min(map(len, distinct)) >= 8


def _is_name(cell: str) -> bool:
    words = re.split(r"[ ,]+", cell)
    capitalised = words[0][:1].isupper() and words[-1][:1].isupper()
    return 2 <= len(words) <= 4 and capitalised and not any(map(str.isdigit, cell))
