"""A file as sheets of strings."""

import csv
import io
import os
import warnings
import zipfile
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from monosem.cohorts.limits import LIMITS, check_limit
from monosem.cohorts.tables.cells import number_text
from monosem.errors import UserError

TOP_ROWS = 50  # how far down a header may lie
SEPARATORS = ",;\t|"
Rows = list[tuple[int, list[str]]]  # each with the line that it starts on


class Sheet(NamedTuple):
    """A worksheet, which has a name, or a delimited file, which has a separator."""

    name: str
    separator: str
    rows: Rows
    encoding: str = ""


def read_text(path: Path, encoding: str | None = None) -> tuple[str, str]:
    """The text and its encoding: the one given, the byte-order mark's, UTF-8 or Windows-1252."""
    from bs4.dammit import UnicodeDammit

    content = checked_file(path).read_bytes()
    if not content:
        raise UserError(f"{path} is empty. Write it again.")
    definite = [encoding] if encoding else []
    decoded = UnicodeDammit(content, definite, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text or decoded.contains_replacement_characters:
        raise UserError(f"{path} is not plain text. Save it as CSV in UTF-8, or as xlsx.")
    return text, decoded.original_encoding or ""


def read_sheets(path: Path, encoding: str | None = None) -> list[Sheet]:
    """Every sheet of a workbook, or the one that a delimited file amounts to."""
    is_workbook = path.suffix.lower() in {".xlsx", ".xlsm"}
    sheets = _workbook(path) if is_workbook else [_delimited(path, encoding)]
    for sheet in sheets:
        if len(sheet.rows) > LIMITS["rows"]:
            raise UserError(f"{path} is past the limit of {LIMITS['rows']:,} rows. Use a sample.")
    return sheets


def checked_file(path: Path) -> Path:
    """The path, if it is a file within the size limit."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    if not os.access(path, os.R_OK):
        raise UserError(f"{path} cannot be read. Check its permissions.")
    check_limit("megabytes", path.stat().st_size // 10**6, path, "Use fewer rows or columns.")
    return path


def _delimited(path: Path, encoding: str | None) -> Sheet:
    import clevercsv

    text, encoding = read_text(path, encoding)
    lines = io.StringIO(text, newline=None)
    sample = "".join(islice(lines, TOP_ROWS))[:20_000]
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(SEPARATORS))
    separator = (dialect and dialect.delimiter) or ","
    lines.seek(0)
    # Strict, because an unclosed quote would otherwise swallow the people below it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for row in islice(reader, LIMITS["rows"] + 1):
            rows.append((line, row))
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line}: a cell is badly quoted or far too long ({error}). "
            "Mend that row, or save the table as xlsx."
        ) from error
    return Sheet("", separator, rows, encoding)


def _workbook(path: Path) -> list[Sheet]:
    import openpyxl

    sheets = []
    try:
        # openpyxl warns of styles and validation rules that it ignores, which do not matter here.
        with checked_file(path).open("rb") as file, warnings.catch_warnings(action="ignore"):
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some writers state too small a range
                cells = islice(sheet.iter_rows(values_only=True), LIMITS["rows"] + 1)
                rows = [(line, list(map(cell_text, row))) for line, row in enumerate(cells, 1)]
                sheets.append(Sheet(sheet.title, "", rows))
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise UserError(f"{path} is not a readable workbook. Save it again as xlsx.") from error
    return sheets


def cell_text(value: object) -> str:
    """A stored value, as a delimited file would hold it."""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, float):
        text = number_text(value)
        # A stored number is not ambiguous, so it must not look like 1.234 for a thousand.
        return f"{text}0" if text[-4:-3] == "." else text
    return "" if value is None else str(value)
