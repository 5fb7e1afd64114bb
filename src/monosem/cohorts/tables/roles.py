"""Guesses, for the draft, at the id and at the order of visits."""

import re
from collections.abc import Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from monosem.cohorts.tables.cells import as_float, each, quoted, read_date, value_key, word_key
from monosem.cohorts.tables.guess import ANY_ID, CODE, PERSON_ID, are_serial
from monosem.cohorts.tables.roster import (
    FEWEST_IDS,
    NAMED_VISITS,
    form_columns,
    visit_key,
    visit_times,
)
from monosem.cohorts.tables.study_file import Conventions
from monosem.cohorts.tables.table import Table
from monosem.cohorts.tables.values import Source
from monosem.errors import UserError

Columns = dict[str, pd.Series]
_Shared = Literal["one person", "several", "unclear", "no sign"]
_VISITS = (
    "visit[ae]?|viscode2?|vnum|session|wave|period|time ?point|follow[ -]?up|event|besuch|welle"
    "|zeitpunkt|assessment|consulta(tion)?"
)
_SPANS = "(day|week|month|year|jour|dia)s?|tage?|wochen?|semanas?|semaines?|monate?|mois|meses"
_ABOUT_VISITS = re.compile(
    r"^(?!.*\b(per|pro|p[ao]r|last|next|until|left|remaining|to(?! visit))\b)"
    rf"(.*({_VISITS}|\b({_SPANS})\b)|time$)"
)
_VISIT_NUMBER = re.compile(
    rf"(study |nacc|no |n° )?({_VISITS})[ .]?(no\.?|nr|num(ber)?)?"
    r"|(day|week|month|year)s?( to visit| (from|since) (baseline|bl|entry|enrol\w+))"
)
_YEAR, _MONTH, _DAY = "y(ea)?r|jahr|annee|ano", "monat|mo(nth|is)?|mes", "day|tag|jour|dia"
AGE = re.compile(
    r"(nacc|visit |patient )?(age|alter|edad|eta|idade|leeftijd|年龄|年齢)( at \w+| \W?years\W?)?"
)
_SEX = re.compile(
    r"(pt|patient )?(sex[eo]?|gen(der|ero|re)|geschlecht|sesso|geslacht|пол|性[别別])"
)
_SEXES = {"m", "f", "w", "male", "female", "man", "woman"}
RECORD_ID = re.compile(r"((record|case|study) ?)?id")
_MOST_VISITS = 20
_PAIRS = 2_000  # of rows, which is plenty to measure their agreement
_NEARLY_ALL = 0.9
# What speaks for a column as the id, strongest first. The last is a number or the first column.
_PERSON, _RECORD, _HEADER, _SHAPE, _POSSIBLE, _NOTHING = range(6)


class _Agreement(NamedTuple):
    kappa: float  # Cohen's: 0 by chance, and 1 if all pairs agree
    spread: float  # of kappa, by chance

    @property
    def constant(self) -> bool:
        return bool(self.kappa > max(0.85, 3 * self.spread))


_UNKNOWN = _Agreement(np.nan, np.nan)


def guess_id(columns: Columns, labels: pd.Series) -> tuple[str, str]:
    """The id's column, if there is one, or else a question.

    A person's id is taken even if it repeats, since a row's number would hide repeated visits.
    """
    filled = {name: cells[cells != ""] for name, cells in columns.items()}
    full = [name for name in filled if len(filled[name]) > _NEARLY_ALL * len(labels)]
    signs = {name: _sign(name, filled[name], name == full[0]) for name in full}
    names = sorted((name for name in full if signs[name] != _NOTHING), key=signs.__getitem__)
    rows_each = {name: len(filled[name]) / filled[name].nunique() for name in names}
    like_ids = [name for name in names if signs[name] != _POSSIBLE]
    unique = next((name for name in like_ids if rows_each[name] == 1), "")
    # A row's own id outranks any header but a person's.
    named = [name for name in names[:1] if signs[name] <= (_PERSON if unique else _RECORD)]
    if named == [unique]:
        return unique, ""

    plausible = [name for name in names if rows_each[name] <= _MOST_VISITS]
    repeating = named or [n for n in names if n in plausible or signs[n] <= _HEADER]
    shared = {
        n: _who_shares(n, columns, labels, n in like_ids) for n in repeating if rows_each[n] > 1
    }
    if proven := [name for name in shared if shared[name] == "one person"]:
        # A measure that never changes is as constant as the id.
        return min(proven, key=lambda name: (name not in like_ids, rows_each[name])), ""
    if named and shared[named[0]] != "several":
        return named[0], ""
    doubts = named + [name for name in plausible if shared.get(name) == "unclear"]
    if not unique:  # a few repeats prove nothing either way
        doubts += [
            n for n in like_ids if shared.get(n) == "no sign" and 1 / rows_each[n] > _NEARLY_ALL
        ]
    if not doubts:
        return unique, ""
    return "", (
        f"Several rows share a value of {doubts[0]!r}, and the rest of the table does not show "
        f"that they are one person's. If they are, add `id: {quoted(doubts[0])}` to the study "
        f"file. If each row is another person, add `id: {quoted(unique)}`."
    )


def _sign(name: str, cells: pd.Series, is_first: bool) -> int:
    key, distinct = word_key(name), cells.unique()
    if len(distinct) < FEWEST_IDS:
        return _NOTHING
    for sign, header in (_PERSON, PERSON_ID), (_RECORD, RECORD_ID), (_HEADER, ANY_ID):
        if header.fullmatch(key):
            return sign
    if _ABOUT_VISITS.search(key) or any(read_date(distinct[0])):
        return _NOTHING
    if not all(map(CODE.fullmatch, distinct)):
        return _POSSIBLE if is_first else _NOTHING
    return _SHAPE if np.isnan(as_float(distinct[0])) or are_serial(cells) else _POSSIBLE


def _who_shares(name: str, columns: Columns, labels: pd.Series, like_id: bool) -> _Shared:
    """Who is on the rows that share a value, by how the rest of those rows agree."""
    places = pd.factorize(columns[name].mask(columns[name] == ""))[0]
    rows = np.random.default_rng(0).permutation(len(places))  # neighbours are alike anyway
    rows = rows[np.argsort(places[rows], stable=True)]
    same = (places[rows[1:]] == places[rows[:-1]]) & (places[rows[1:]] >= 0)
    pairs = np.column_stack([rows[:-1], rows[1:]])[same]
    pairs = pairs[:: 1 + len(pairs) // _PAIRS]
    others = {other: cells for other, cells in columns.items() if other != name}
    sexes = (cells for other, cells in others.items() if _is_sex(other, cells))
    ages = (cells for other, cells in others.items() if AGE.fullmatch(word_key(other)))
    sex, age = (next((_agreement(c, pairs) for c in found), _UNKNOWN) for found in (sexes, ages))
    if sex.kappa < 0.6:
        return "several"
    visits = [other for other in columns if _ABOUT_VISITS.search(word_key(other))]
    # One person's rows are different visits, far more often than chance would have it.
    likeliest = sorted(visits, key=lambda other: not _VISIT_NUMBER.fullmatch(word_key(other)))
    visit = _agreement(columns[likeliest[0]], pairs) if visits else _UNKNOWN
    apart = visit.kappa < -4 * visit.spread
    if not (like_id or apart or sex.constant or age.constant):
        return "no sign"
    rest = [_agreement(columns[other], pairs) for other in others if other not in visits]
    kappas, spreads = pd.DataFrame([*rest, _UNKNOWN]).dropna().T.to_numpy()
    mostly = len(kappas) and np.median(kappas) > 0.3 and not age.kappa < 0.3
    mostly = mostly and kappas.sum() > 3 * np.linalg.norm(spreads)
    # A plain number may be computed from age and sex, so it needs the rest to agree as well.
    signs = (sex.constant or age.constant, mostly, like_id and apart)
    if any(signs) if like_id or apart else sex.constant and mostly:
        # A case and their matched control agree on all but the label.
        return "unclear" if _agreement(labels, pairs).kappa < -0.6 and not apart else "one person"
    if apart or like_id and (kappas > np.maximum(0.3, 3 * spreads)).any():
        return "unclear"
    return "unclear" if age.constant and (sex.constant or mostly) else "no sign"


def _is_sex(name: str, cells: pd.Series) -> bool:
    spellings = {cell.lower() for cell in cells.head(50)} - {""}
    return bool(_SEX.fullmatch(word_key(name))) or len(spellings) == 2 and spellings <= _SEXES


def _agreement(cells: pd.Series, pairs: np.ndarray) -> _Agreement:
    """How alike the cells are in each pair of rows. Numbers need only be close."""
    anybody = np.random.default_rng(0).integers(len(cells), size=(_PAIRS, 2))
    distances = []
    for rows in (pairs, anybody):
        both = cells.to_numpy()[rows]
        both = both[(both != "").all(axis=1)]
        numbers = np.reshape([as_float(cell) for cell in both.flat], (-1, 2))
        apart = np.nan_to_num(abs(numbers[:, 0] - numbers[:, 1]), nan=1e300)
        distances.append(apart * (both[:, 0] != both[:, 1]))
    if not all(map(len, distances)):
        return _UNKNOWN
    close = np.quantile(distances[1], 0.25, method="lower") % 1e300  # words must be equal
    found, chance = ((apart <= close).mean() for apart in distances)
    if chance > 0.8:
        return _UNKNOWN
    variance = max(chance, 0.05) / (1 - chance) / len(distances[0])
    return _Agreement((found - chance) / (1 - chance), variance**0.5)


def guess_visit(table: Table, columns: Columns, id: str) -> tuple[list[str], str]:
    """Where ids repeat, the columns that put a person's rows in order, or else a question."""
    people = each(columns[id][columns[id] != ""], value_key)
    people = people[people.duplicated(keep=False)]
    if people.empty:
        return [], ""
    plain, weak, counters, unordered = {}, {}, {}, []
    for name in [name for name in columns if name != id]:
        key, cells, names = word_key(name), columns[name][people.index], _calendar(name, columns)
        about_visits = bool(_ABOUT_VISITS.search(key))
        times = _order(table, names, people.index)
        if times is None:
            if about_visits and cells.nunique() <= 2 * _MOST_VISITS:
                unordered += [name] * (not pd.concat([people, cells], axis=1).duplicated().any())
            continue
        starts = times.groupby(people).transform("min")
        firsts = people[times == starts]
        firsts = firsts[~firsts.duplicated(keep=False)].index
        if len(firsts) < _NEARLY_ALL * people.nunique():
            continue
        is_date = times.min() > 10**7 and np.isnan(as_float(cells[firsts[0]])) or len(names) > 1
        is_year = re.search(_YEAR, key) and times.min() > 1900 and times.max() < 2100
        counts = starts[firsts].value_counts(normalize=True).max() >= _NEARLY_ALL
        named = about_visits or visit_key(cells[firsts[0]]) in NAMED_VISITS
        if is_date or counts and named or _VISIT_NUMBER.fullmatch(key) or is_year:
            plain[names] = firsts
        elif AGE.fullmatch(key):
            weak[names] = firsts
        elif counts:
            counters[names] = firsts

    # The column that orders most people comes first, and a visit's number before a date.
    ranks = {n: (-len(plain[n]), len(n), columns[n[0]].nunique()) for n in plain}
    found = {names: plain[names] for names in sorted(plain, key=ranks.__getitem__)}
    if not found and unordered:
        return unordered[:1], ""
    found = found or weak
    for names, firsts in found.items():
        rivals = [firsts.isin(theirs).mean() for other, theirs in found.items() if other != names]
        numbered = bool(_VISIT_NUMBER.fullmatch(word_key(names[0])))
        backed = max(rivals, default=1) >= _NEARLY_ALL or numbered and min(rivals) > 0.1
        if backed and all(firsts.isin(youngest).mean() > 0.1 for youngest in weak.values()):
            return list(names), ""
    lines = [f"`visit: {quoted(n[0] if len(n) == 1 else n)}`" for n in found | weak | counters]
    return [], bool(lines) * (
        f"Several rows share a value of {id!r}, and the table does not show which is the earliest. "
        f"Add {' or '.join(lines)} to the study file, with the column that puts them in order."
    )


def _calendar(name: str, columns: Columns) -> tuple[str, ...]:
    """The column and, if it is a date's year, those of the month and the day."""
    stem, found = re.subn(_YEAR, "", word_key(name))
    parts = [
        other
        for part in (_MONTH, _DAY) * found
        for other in columns
        if re.subn(part, "", word_key(other)) == (stem, 1)
    ]
    return (name, *parts) if parts and as_float(columns[name].max()) > 1900 else (name,)


def _order(table: Table, names: Sequence[str], lines: pd.Index) -> pd.Series | None:
    # Dates that could be read both ways are still dates. The study file is asked for their order.
    for conventions in Conventions(fields={}), Conventions(fields={}, date_order="day_first"):
        with suppress(UserError):
            return visit_times(Source(table, conventions), names, lines)
    return None


def event_order(table: Table, id: str) -> list[str]:
    """REDCap's events in the order of the export, which is the study's, where names do not tell."""
    event = form_columns(table).event
    rows = pd.DataFrame({"id": table.column(id), "event": table.column(event)}).drop_duplicates()
    rows = rows[rows["event"] != ""]
    times = _order(table, [event], rows.index)
    if times is not None and not rows.assign(event=times).duplicated().any():
        return []
    sorter = TopologicalSorter[str]({name: [] for name in rows["event"].unique()})
    steps = rows.assign(id=rows.groupby("id")["event"].shift()).dropna().drop_duplicates()
    for before, name in steps.to_numpy():
        sorter.add(name, before)
    with suppress(CycleError):
        order = list(sorter.static_order())
        opening = [NAMED_VISITS.get(visit_key(name), 0) < 0 for name in order]
        # Otherwise somebody has sorted the rows, and their order says nothing.
        rising = not as_float(rows["id"].iloc[0]) > as_float(rows["id"].iloc[-1])
        if opening[0] or not any(opening) and rising and order != sorted(order):
            return order
    return []
