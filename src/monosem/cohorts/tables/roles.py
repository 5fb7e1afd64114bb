"""Guesses, for the draft, at the id, the visit and the order of the classes."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from monosem.cohorts.tables.cells import each, header_key, value_key
from monosem.cohorts.tables.guess import ANY_ID, PERSON_ID, guess_kind, is_code, is_identifier
from monosem.cohorts.tables.roster import FEWEST_IDS

_VISIT = re.compile(
    r"\b(visit|viscode2?|session|wave|time ?point|follow[ -]?up|event|month|week)|^time$"
)
_RECORD_ID = re.compile(r"((record|case|study) ?)?id")
_MOST_VISITS = 20
_TIES_BY_CHANCE = 15  # where chance would give this many, having none is by design
_DATE = re.compile(r"^(?!.*(birth|death|onset)).*date")
_CONTROL = re.compile(
    r".*\b(controls?|healthy)|c|cn|cu|hc|nc|nl|ctr?l|con|(cognitively )?(normal|unimpaired)"
    r"|0+|no?|false|neg(ative)?|none|absent|benign|no[nt]?[ -].*|nondemented"
)


def guess_id(columns: dict[str, pd.Series]) -> str | None:
    """A person's id even if it repeats, since a unique row number would hide repeated visits."""
    many = {name: cells for name, cells in columns.items() if cells.nunique() >= FEWEST_IDS}
    full = {name: cells for name, cells in many.items() if (cells != "").mean() > 0.9}
    coded = [name for name, cells in full.items() if all(map(is_code, filter(None, cells)))]
    words = [name for name in coded if guess_kind(full[name])[0] in {"text", "category"}]
    headed = [name for name in full if ANY_ID.fullmatch(header_key(name))]
    for candidates in (
        (name for name in headed if PERSON_ID.fullmatch(header_key(name))),
        (name for name in headed + words if _visit_among(columns, name, _VISIT)),
        _repeated_by_design(columns, coded),
        (name for name in headed if _RECORD_ID.fullmatch(header_key(name))),
        (name for name in headed if _nearly_unique(full[name])),
        (name for name in words if _nearly_unique(full[name])),
        (name for name in coded if name not in words and _is_serial(name, full[name])),
    ):
        if name := next(candidates, None):
            return name
    return None


def guess_visit(columns: dict[str, pd.Series], id: str) -> str | None:
    """Where ids repeat, a column named like a visit or a date that tells their rows apart."""
    return _visit_among(columns, id, _VISIT) or _visit_among(columns, id, _DATE)


def controls_first(classes: Iterable[str]) -> tuple[list[str], bool]:
    """The classes in natural order after the control class, and whether one was recognised."""
    ordered = sorted(classes, key=lambda name: re.sub(r"\d+", _padded, value_key(name)))
    controls = [name for name in ordered if _CONTROL.fullmatch(value_key(name))]
    ordered.sort(key=lambda name: name not in controls[:1])
    return ordered, bool(controls)


def _padded(digits: re.Match[str]) -> str:
    return digits[0].zfill(12)


def _nearly_unique(cells: pd.Series) -> bool:
    return cells.nunique() >= 0.9 * len(cells)


def _is_serial(name: str, cells: pd.Series) -> bool:
    return is_identifier(name, cells, is_number=True)


def _repeated_by_design(columns: dict[str, pd.Series], names: list[str]) -> Iterator[str]:
    """Columns whose values never repeat within those of another, as ids within a visit."""
    if not names:
        return
    codes = {name: pd.factorize(cells)[0] for name, cells in columns.items()}
    pairs = {name: np.bincount(own) @ (np.bincount(own) - 1) / 2 for name, own in codes.items()}
    visits = {name: own for name, own in codes.items() if own.max() < _MOST_VISITS}
    for name in sorted(names, key=pairs.__getitem__):
        own, rows = codes[name], len(codes[name])
        if own.max() * _MOST_VISITS < rows:
            continue
        for other, theirs in visits.items():
            ties = pairs[name] * pairs[other] / (rows * (rows - 1) / 2)
            if ties >= _TIES_BY_CHANCE and len(pd.unique(own * rows + theirs)) == rows:
                yield name


def _visit_among(columns: dict[str, pd.Series], id: str, header: re.Pattern[str]) -> str | None:
    people = each(columns[id][columns[id] != ""], value_key)
    if not people.duplicated().any():
        return None
    for name, cells in columns.items():
        named = name != id and header.search(header_key(name))
        if named and not pd.concat([people, cells[people.index]], axis=1).duplicated().any():
            return name
    return None
