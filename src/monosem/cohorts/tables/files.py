"""Finding files, and reading each as sheets of strings."""

import csv
import gzip
import io
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from monosem.cohorts.study import LIMITS, check_limit
from monosem.cohorts.tables.cells import each, header_key, number_text, tidy, value_key
from monosem.errors import UserError

TOP_ROWS = 50  # how far down a header may lie
SEPARATORS = ",;\t|"
Rows = list[tuple[int, list[str]]]  # each with the line that it starts on
_READERS = {  # pyreadstat's
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


class Labels(NamedTuple):
    """What a file says about one of its columns."""

    wording: str = ""
    codes: Mapping[str, str] = {}
    missing: tuple[str, ...] = ()


class Sheet(NamedTuple):
    """A worksheet has a name, a delimited file a separator, and a statistics file labels."""

    name: str
    separator: str
    rows: Rows
    encoding: str = ""
    labels: Mapping[str, Labels] = {}


def files_under(folder: Path) -> list[Path]:
    """Every file in a folder and its subfolders, apart from hidden ones."""
    if not folder.is_dir():
        raise UserError(
            f"{folder} is not a folder. Set DATA to the folder with the cohort's files."
        )
    return sorted(
        path
        for path in folder.rglob("*")
        if not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        and path.is_file()
    )


def only_match(files: list[Path], pattern: str, table: str) -> Path | None:
    """The one file whose name fits, in any letter case."""
    found = [path for path in files if re.fullmatch(pattern, path.name, re.IGNORECASE)]
    if len(found) > 1:
        raise UserError(
            f"There is more than one download of {table}: {' and '.join(map(str, found))}. "
            "Keep the one that you want, and move the rest out of the folder."
        )
    return found[0] if found else None


def read_text(path: Path, encoding: str | None = None) -> tuple[str, str]:
    """The text and its encoding: the one given, the byte-order mark's, UTF-8 or Windows-1252."""
    from bs4.dammit import UnicodeDammit

    content = _content(path)
    if not content:
        raise UserError(f"{path} is empty. Write it again.")
    definite = [encoding] if encoding else []
    decoded = UnicodeDammit(content, definite, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text or decoded.contains_replacement_characters:
        raise UserError(f"{path} is not plain text. Save it as CSV in UTF-8, or as xlsx.")
    return text, decoded.original_encoding or ""


def read_sheets(path: Path, encoding: str | None = None, notes: Sequence[str] = ()) -> list[Sheet]:
    """Every sheet of a workbook, or the one that another file amounts to.

    A file whose first line is one of the `notes` has that column alone.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in {".xlsx", ".xlsm"}:
        sheets = _workbook(path)
    elif suffix in {".parquet", *_READERS}:
        sheets = [_typed(path, suffix)]
    else:
        sheets = [_delimited(path, encoding, notes)]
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


def _content(path: Path) -> bytes:
    if checked_file(path).suffix.lower() != ".gz":
        return path.read_bytes()
    try:
        with gzip.open(path) as file:
            content = file.read((LIMITS["megabytes"] + 1) * 10**6)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a whole gzip file. Copy or compress it again.") from error
    check_limit("megabytes", len(content) // 10**6, path, "Use fewer rows or columns.")
    return content


def _delimited(path: Path, encoding: str | None, notes: Sequence[str]) -> Sheet:
    text, encoding = read_text(path, encoding)
    csv.field_size_limit(LIMITS["megabytes"] * 10**6)  # a long note meets its own limit
    if re.match(r'"(""|[^"\n])*[,;]""(""|[^"\n])*"\r?\n', text):  # each line was saved as one cell
        text = re.sub(r'(?m)^"(.*)"\r?$', lambda line: line[1].replace('""', '"'), text)
    elif re.match(r'""\w*""[,;]""', text):  # some ADNI downloads double every quote
        text = text.replace('""', '"')
    sample = "".join(islice(io.StringIO(text[:40_000], newline=None), TOP_ROWS))[:20_000]
    spaced = re.match(r'"[^"\n]*"( "[^"\n]*")+\n', sample)  # as R's write.table has it
    alone = header_key(sample.partition("\n")[0].strip('"')) in map(header_key, notes)
    separator = " " if spaced else "," if alone else _separator(text, sample)
    # A note keeps its line ends and its first blanks, since offsets into it count them.
    lines = io.StringIO(text, newline="")
    padded = bool(
        spaced or re.search(rf'(?m)(^|{re.escape(separator)}) +"(?!"[^{separator}\r\n])', text)
    )
    # Strict, because an unclosed quote would otherwise swallow the people below it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)
    rows, line = [], 1
    try:
        for row in islice(reader, LIMITS["rows"] + 1):
            rows.append((line, row))
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line}: a cell is badly quoted ({error}). "
            "Mend that row, or save the table as xlsx."
        ) from error
    if _has_row_names([row for _, row in rows if row], text.startswith('"'), separator):
        rows[0][1].insert(0, "")
    return Sheet("", separator, rows, encoding)


def _separator(text: str, sample: str) -> str:
    """The only one that gives rows of one width, or else the likeliest. Notes mislead a sniffer."""
    import clevercsv

    def is_even(separator: str) -> bool:
        rows = csv.reader(io.StringIO(text[: 10**7], newline=""), delimiter=separator)
        widths = {len(row) for row in islice(filter(None, rows), TOP_ROWS)}
        return len(widths) == 1 < min(widths)

    if len(even := list(filter(is_even, SEPARATORS))) == 1:
        return even[0]
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(SEPARATORS))
    return (dialect and dialect.delimiter) or ","


def _has_row_names(rows: list[list[str]], quoted: bool, separator: str) -> bool:
    """R gives them no header. A separator in a cell makes rows longer too, and must not pass."""
    if len(rows) < 2 or any(len(row) != len(rows[0]) + 1 for row in rows[1:]):
        return False
    names = {row[0] for row in rows[1:]}
    like_r = quoted or separator != "," and all(map(str.isdigit, names))
    return like_r and len(names) == len(rows) - 1 and any(row[-1] for row in rows[1:])


def _workbook(path: Path) -> list[Sheet]:
    import openpyxl

    sheets, file = [], io.BytesIO(_content(path))
    try:
        # openpyxl warns of styles and validation rules that it ignores, which do not matter here.
        with warnings.catch_warnings(action="ignore"):
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some writers state too small a range
                cells = islice(sheet.iter_rows(values_only=True), LIMITS["rows"] + 1)
                texts = ([cell_text(c).replace("_x000D_", "\r") for c in row] for row in cells)
                rows = list(enumerate(texts, 1))  # Excel escapes a carriage return so
                sheets.append(Sheet(sheet.title, "", rows))
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise UserError(f"{path} is not a readable workbook. Save it again as xlsx.") from error
    return sheets


def _typed(path: Path, suffix: str) -> Sheet:
    """A file of Parquet, SPSS, Stata or SAS."""
    import pyreadstat

    file = io.BytesIO(_content(path))
    options: dict[str, Any] = {"row_limit": LIMITS["rows"] + 1}
    if suffix in {".sav", ".zsav"}:
        options["user_missing"] = True  # the draft lists them, for new people in other formats
    catalogues = [*path.parent.glob("*.sas7bcat")] if suffix == ".sas7bdat" else []
    try:
        if suffix == ".parquet":
            return frame_sheet(pd.read_parquet(file, dtype_backend="numpy_nullable"))
        frame, about = getattr(pyreadstat, _READERS[suffix])(file, **options)
        words = dict(about.value_labels)
        for catalogue in sorted(catalogues, key=lambda other: other.stem == path.stem):
            words |= pyreadstat.read_sas7bcat(catalogue)[1].value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OSError) as error:
        raise UserError(
            f"{path} cannot be read as a {suffix} file ({error}). Export it again, or as CSV."
        ) from error
    labels = {}
    for name, column in frame.items():
        codes = words.get(about.variable_to_label.get(name), {})
        declared = about.missing_ranges.get(name, [])
        missing = {end for span in declared for end in span.values() if span["lo"] == span["hi"]}
        missing.update(*(column[column.between(span["lo"], span["hi"])] for span in declared))
        labels[name] = Labels(
            tidy(about.column_names_to_labels.get(name) or ""),
            {cell_text(code): tidy(word) for code, word in codes.items() if tidy(word)},
            tuple(value_key(cell_text(code)) for code in sorted(missing)),
        )
    single = [name for name, kind in about.readstat_variable_types.items() if kind == "float"]
    return frame_sheet(frame.astype(dict.fromkeys(single, "float32")))._replace(labels=labels)


def frame_sheet(frame: pd.DataFrame) -> Sheet:
    """Lines count the rows from 1. An index of names, or one with a name, is a column too."""
    if any(frame.index.names):
        frame = frame.reset_index([n for n in frame.index.names if n and n not in frame])
    elif pd.api.types.is_string_dtype(frame.index) and "id" not in frame:
        frame = frame.reset_index(names="id")
    frame = frame.set_axis(range(1, len(frame) + 1))
    levels = (name if isinstance(name, tuple) else [name] for name in frame)
    header = [" ".join(str(n) for n in names if "Unnamed: " not in str(n)) for names in levels]
    columns = [_cells(column) for _, column in frame.items()]
    return Sheet("", "", list(enumerate([header, *map(list, zip(*columns, strict=True))])))


def _cells(column: pd.Series) -> list[str]:
    known = column.dropna()
    if str(known.dtype).lower() == "float32":  # or 70.1 would become 70.0999984741211
        known = known.astype("float32").astype(str).astype(float)
    # Lists have no hash.
    cells = known.map(cell_text) if known.dtype == object else each(known, cell_text)
    return cells.reindex(column.index, fill_value="").tolist()


def cell_text(value: object) -> str:
    """A stored value, as a delimited file would hold it."""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, float):
        text = number_text(value)
        # A stored number is not ambiguous, so it must not look like 1.234 for a thousand.
        return f"{text}0" if text[-4:-3] == "." else text
    return "" if value is None else str(value)
