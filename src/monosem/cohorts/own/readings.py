"""Numbers and dates, each of which has two conventions. A cell has a reading under each."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime

from monosem.cohorts.cells import number_text

Readings = tuple[str | None, str | None]  # None where a convention does not allow the cell

_NUMBER = re.compile(r"[+-]?(?=\.?\d)(\d*|[1-9]\d{0,2}([, '’]\d{3})+)(\.\d*)?([eE][+-]?\d+)?")
_OTHER_MARK = str.maketrans(".,", ",.")
TIME_OF_DAY = re.compile(r"[ T]\d\d?:\d\d[\d:.+\- APMZUTCapm]*$")
_MONTH_NAMES = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def read_number(cell: str) -> Readings:
    """With a decimal point, and with a decimal comma."""
    cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    return _number(cell), _number(cell.translate(_OTHER_MARK))


def read_date(cell: str) -> Readings:
    """With the day first, and with the month first. A year of two digits is not read."""
    parts = re.split(r"[-/., ]+", TIME_OF_DAY.sub("", unicodedata.normalize("NFKC", cell)))
    if len(parts) != 3:
        return None, None
    first, second, third = parts
    if len(first) == 4 and first.isdigit():
        return (_date(first, second, third),) * 2
    if len(third) != 4:
        return None, None
    if first.isalpha() or second.isalpha():
        for layout in _MONTH_NAMES:
            with suppress(ValueError):
                return (datetime.strptime(" ".join(parts), layout).date().isoformat(),) * 2
    return _date(third, second, first), _date(third, first, second)


def evident(readings: Iterable[Readings]) -> set[int]:
    """The conventions, 0 or 1, that some cell needs."""
    return {int(first is None) for first, second in readings if (first is None) != (second is None)}


def _number(cell: str) -> str | None:
    if not _NUMBER.fullmatch(cell):
        return None
    number = float(re.sub("[, '’]", "", cell))
    return number_text(number) if math.isfinite(number) else None


def _date(year: str, month: str, day: str) -> str | None:
    try:
        return date(int(year), int(month), int(day)).isoformat()
    except (ValueError, OverflowError):
        return None
