"""The files of a download, their cells, and its DATADIC."""

import html
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from monosem.cohorts.adni.fields import CODES, table_of
from monosem.cohorts.study import Field, Flow
from monosem.cohorts.tables.cells import each, plain, tidy, value_key
from monosem.cohorts.tables.files import files_under, only_match
from monosem.cohorts.tables.table import Table, read_table
from monosem.errors import UserError

REQUIRED = ("DXSUM", "PTDEMOG", "NEUROBAT", "FAQ", "VITALS")
BRAINLAT = ("BrainLat_Demographic_MRI", "BrainLat_Cognition_MRI", "BrainLat_records_MRI")
_REMOTE = re.compile("(^|_)(rmt|remote)_", re.IGNORECASE)  # another study, with tables of its own
_OLD_NAMES = {"DXSUM": "DXSUM(_PDXCONV(_ADNIALL)?)?"}
MISSING = {"", "-1", "-4", "na", "nan", "n/a"}
PHASES = ("adni1", "adnigo", "adni2", "adni3", "adni4")
_UNITS = {"VSWEIGHT": " in kg", "VSTEMP": " in Celsius"}


def adni_files(folder: Path) -> dict[str, Path]:
    """The file of each ADNI and BrainLat table that is there."""
    files = [path for path in files_under(folder) if not _REMOTE.search(path.name)]
    found = {}
    for table in (*REQUIRED, "ADAS", "DATADIC", "ADNIMERGE", *BRAINLAT):
        # The last group is what a browser adds to a second download.
        name = rf"(.*_)?{_OLD_NAMES.get(table, table)}(_\d\d?[a-z]{{3}}\d{{4}})?( ?\(\d+\))?\.csv"
        if path := only_match(files, rf"{name}(\.gz)?", table):
            found[table] = path
    needed = REQUIRED + (BRAINLAT[:2] if found.keys() & BRAINLAT else ())
    if absent := [table for table in needed if table not in found]:
        raise UserError(
            f"{folder} has no file for {', '.join(absent)}. Download and unzip each into that "
            f"folder or a subfolder, under a name such as {absent[0]}.csv."
        )
    return found


def present(table: Table, name: str) -> pd.Series:
    """A column in lower case, with None for a missing value. An absent column is all missing."""
    if name not in table:
        return pd.Series([None] * len(table.cells), table.cells.index, object, name)
    cells = each(table.column(name), lambda cell: plain(cell).lower())
    return cells.where(~cells.isin(MISSING), None)


@dataclass(frozen=True)
class Dictionary:
    """By column. Phases are in their order in time."""

    texts: dict[str, str]
    codes: dict[str, dict[str | None, dict[str, str]]]  # column, phase, code: meaning

    def meaning(self, name: str, phase: str | None, code: str) -> str | None:
        """By the row's own phase, else by the latest that has the code, else as built in."""
        phases = self.codes.get(name, {})
        sources = (phases.get(phase, {}), *reversed(phases.values()), _parse(CODES.get(name, "")))
        return next((codes[code] for codes in sources if code in codes), None)

    def settled(self, name: str) -> dict[str, str]:
        """The codes that mean one thing in every phase."""
        phases = self.codes.get(name, {})
        codes = sorted(set(_parse(CODES.get(name, ""))).union(*phases.values()))
        meanings = {c: {self.meaning(name, phase, c) for phase in (None, *phases)} for c in codes}
        return {code: str(*words) for code, words in meanings.items() if len(words) == 1}

    def worded(self, fields: Sequence[Field], flow: Flow) -> list[Field]:
        """The fields in the dictionary's words, with more said where those are ambiguous."""
        if absent := [field.name for field in fields if field.name not in self.texts]:
            flow.note("Not in DATADIC, so worded briefly", absent)
        texts = [self.texts.get(field.name, field.wording) for field in fields]
        uses = Counter(text.lower() for text in texts)
        worded: list[Field] = []
        for field, text in zip(fields, texts, strict=True):
            repeated = uses[text.lower()] > 1
            opens = not worded or worded[-1].subgroup != field.subgroup
            if field.name in self.texts:
                text += _UNITS.get(field.name, "")
            if repeated:
                text = f"{text} ({field.wording})"
            if opens and table_of(field.name) in {"NEUROBAT", "FAQ"}:
                text = f"{field.subgroup}, {text}"
            worded.append(replace(field, wording=text if text.endswith("?") else f"{text}:"))
        return worded


def read_dictionary(path: Path | None, flow: Flow) -> Dictionary:
    """The entries that concern the tables read here."""
    dictionary = Dictionary({}, {})
    if path is None:
        flow.note("There is no DATADIC, so the built-in codes were used")
        return dictionary
    table = read_table(path, ["FLDNAME", "TBLNAME"], flow)
    columns = [present(table, name) for name in ("PHASE", "TBLNAME", "FLDNAME", "CODE")]
    rows = zip(*columns, table.column("TEXT"), present(table, "TEXT"), strict=True)
    for phase, home, name, code, text, has_text in sorted(rows, key=lambda row: age_of(row[0])):
        name = (name or "").upper()
        if (home or "").upper().split("_")[0] != table_of(name):
            continue
        dictionary.codes.setdefault(name, {}).setdefault(phase, {}).update(_parse(code or ""))
        if has_text:
            dictionary.texts[name] = re.sub(r"^\d+[a-z]?\.\s+|[.:]+$", "", _without_markup(text))
    return dictionary


def age_of(phase: str | None) -> int:
    """A phase's place in time. An unknown one comes last."""
    return PHASES.index(phase) if phase in PHASES else len(PHASES)


def _parse(code: str) -> dict[str, str]:
    """`1=Male; 2=Female` as a mapping. A range such as `0..15` holds no codes."""
    pieces = re.split(r"(?:^|;)\s*(-?\d+)\s*=", _without_markup(code))
    pairs = zip(pieces[1::2], pieces[2::2], strict=True)
    return {value_key(number): words for number, raw in pairs if (words := raw.strip(" ;"))}


def _without_markup(text: str) -> str:
    return tidy(html.unescape(re.sub(r"<!--.*?-->|</?[a-zA-Z][^>]*>", " ", text)))
