"""How single cells are read, compared and written."""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

_BLANKS = re.compile(r"[\s\x00-\x1f\x7f\u200b\ufeff]+")
_DECIMAL = re.compile(r"(-?\d+)[.,](\d*?)0*")
_NUMBER = re.compile(r"[+-]?(?=\.?\d)(\d*|[1-9]\d{0,2}([, '’]\d{3})+)(\.\d*)?([eE][+-]?\d+)?")
_SIMPLE = re.compile(r"[1-9][0-9]{0,7}(\.(?![0-9]{3}$)[0-9]{0,5}[1-9])?")  # as most numbers are
_SAS_ZERO = re.compile(r"[\d.]+[eE]-0?79")  # pandas reads the zeros of a SAS file as 5.4e-79
_OTHER_MARK = str.maketrans(".,", ",.")
_MONTH_NAMES = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
# These can mean nothing else among numbers or dates. Among categories, "-" may be a result.
_NO_NUMBER = re.compile(r"[-–—.?]*|n/?a|nan|null|none|missing|#[a-z/0]+[!?]?")
BOUND = re.compile(r"^([<>]=?|[≤≥]) ?|(?<=\d) ?\+$")  # as in <5 and 90+
_SIGNS = {"≤": "<=", "≥": ">=", "+": ">="}
TIME_OF_DAY = re.compile(r"[ T]\d\d?:\d\d[\d:.+\- APMZUTCapm]*$")
Readings = tuple[str | None, str | None]  # under two conventions; None where one does not allow it


def tidy(cell: str) -> str:
    """The cell on one line, with single spaces and composed accents."""
    if cell.startswith("5.397") and _SAS_ZERO.fullmatch(cell):
        return "0"
    if cell.isascii() and cell.isprintable() and " " not in cell:
        return cell
    return _BLANKS.sub(" ", unicodedata.normalize("NFC", cell)).strip()


def plain(cell: str) -> str:
    """`-4.0` as `-4` and `0,50` as `0.5`, so that a code is the same from any exporter."""
    match = _DECIMAL.fullmatch(cell)
    return f"{match[1]}.{match[2]}".rstrip(".") if match else cell


def value_key(cell: str) -> str:
    """What two spellings of one label or code have in common."""
    if _SIMPLE.fullmatch(cell):
        return cell
    return plain(tidy(unicodedata.normalize("NFKC", cell))).casefold()


@lru_cache(maxsize=4096)
def header_key(name: str) -> str:
    """What two spellings of one column's name have in common."""
    name = re.sub(r"(?<=[^_])____(?=\d+$)", " -", name)  # REDCap's checkbox for a negative code
    return value_key(name.replace("_", " "))


def word_key(text: str) -> str:
    """A header or a word as the lists of known words spell it: in lower case, without accents."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", header_key(text)))


def is_blank(cell: str) -> bool:
    """Whether a cell that should be a number or a date says that there is none."""
    return not cell[-1:].isdigit() and bool(_NO_NUMBER.fullmatch(value_key(cell)))


def number_text(number: float) -> str:
    """A number without exponent, trailing zeros or binary round-off."""
    return np.format_float_positional(float(tidy(f"{number:.15g}")) + 0.0, trim="-")


def quoted(value: object) -> str:
    """A value as YAML. JSON is YAML too, but for the control characters that it lets through."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda c: f"\\u{ord(c[0]):04x}", text)


def each(column: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    """`column.map(function)`, with one call for each distinct value."""
    places, distinct = pd.factorize(column, use_na_sentinel=False)
    results = pd.Series([function(value) for value in distinct.tolist()], dtype=object)
    return pd.Series(results.to_numpy()[places], column.index, object, column.name)


def read_number(cell: str) -> Readings:
    """With a decimal point, and with a decimal comma. A bound keeps its sign, in ASCII."""
    if _SIMPLE.fullmatch(cell):
        return cell, None if "." in cell else cell
    cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    sign = bound[0].strip() if (bound := BOUND.search(cell)) else ""
    sign, cell = _SIGNS.get(sign, sign), BOUND.sub("", cell, count=1)
    return _number(sign, cell), _number(sign, cell.translate(_OTHER_MARK))


def as_float(cell: str) -> float:
    """The cell's likelier reading as a number, or NaN: good for a guess, and not for a record."""
    point, comma = read_number(cell)
    return float((point or comma or "nan").lstrip("<>="))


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


def _number(sign: str, cell: str) -> str | None:
    if not _NUMBER.fullmatch(cell):
        return None
    number = float(re.sub("[, '’]", "", cell))
    return sign + number_text(number) if math.isfinite(number) else None


def _date(year: str, month: str, day: str) -> str | None:
    try:
        return date(int(year), int(month), int(day)).isoformat()
    except (ValueError, OverflowError):
        return None
