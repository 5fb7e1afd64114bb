"""CSV files in which text stays text when a spreadsheet opens them."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

# Leading apostrophes count as part of a formula, so that the escape can be undone exactly.
_FORMULA = re.compile(r"'*(=|[-+@\t\r](?![\d.]*$|[\d.]+e[-+]?\d+$))")
TEXT_COLUMNS = ("patient", "class", "field", "subgroup", "name")  # "007" and "NA" are text here


def _escape(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def to_csv(frame: pd.DataFrame) -> str:
    """CSV text, with an apostrophe before any cell that would run as a formula."""
    text = {c: frame[c].map(_escape) for c in frame if not pd.api.types.is_numeric_dtype(frame[c])}
    return frame.assign(**text).to_csv(index=False, lineterminator="\n")


def rows_to_csv(rows: Iterable[Iterable[str]]) -> str:
    """The same for rows of text, the header among them. The mark tells Excel that it is UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_escape, row) for row in rows)
    return f"\ufeff{text.getvalue()}"


def read_csv(path: Path) -> pd.DataFrame:
    """A table that `to_csv` wrote."""

    def unescape(cell: str) -> str:
        return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell

    converters = dict.fromkeys(TEXT_COLUMNS, unescape)
    return pd.read_csv(path, converters=converters, keep_default_na=False, na_values=[""])
