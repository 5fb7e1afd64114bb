"""Columns that say who somebody is, rather than anything about them."""

import re
from statistics import fmean

import pandas as pd

from monosem.cohorts.cells import header_key
from monosem.cohorts.text import UNKNOWN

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
