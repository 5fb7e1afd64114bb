"""How single cells are compared and written."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

_BLANKS = re.compile(r"[\s\x00-\x1f\x7f\u200b\ufeff]+")
_DECIMAL = re.compile(r"(-?\d+)[.,](\d*?)0*")


def tidy(cell: str) -> str:
    """The cell on one line, with single spaces and composed accents."""
    return _BLANKS.sub(" ", unicodedata.normalize("NFC", cell)).strip()


def plain(cell: str) -> str:
    """`-4.0` as `-4` and `0,50` as `0.5`, so that a code is the same from any exporter."""
    match = _DECIMAL.fullmatch(cell)
    return f"{match[1]}.{match[2]}".rstrip(".") if match else cell


def value_key(cell: str) -> str:
    """What two spellings of one label or code have in common."""
    return plain(tidy(unicodedata.normalize("NFKC", cell))).casefold()


@lru_cache(maxsize=4096)
def header_key(name: str) -> str:
    """What two spellings of one column's name have in common."""
    return value_key(name.replace("_", " "))


def number_text(number: float) -> str:
    """A number without exponent, trailing zeros or binary round-off."""
    return np.format_float_positional(float(f"{number:.15g}") + 0.0, trim="-")


def each(column: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    """`column.map(function)`, with one call for each distinct value."""
    places, distinct = pd.factorize(column, use_na_sentinel=False)
    results = pd.Series([function(value) for value in distinct.tolist()], dtype=object)
    return pd.Series(results.to_numpy()[places], column.index, object, column.name)
