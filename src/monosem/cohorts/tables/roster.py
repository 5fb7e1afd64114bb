"""Who is in a user's table, in which class, and on which row."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from monosem.cohorts.study import Flow, numbers_of
from monosem.cohorts.tables.cells import (
    as_float,
    each,
    header_key,
    is_blank,
    quoted,
    value_key,
    word_key,
)
from monosem.cohorts.tables.guess import PERSON_ID, guess_kind, identifies, missing_codes
from monosem.cohorts.tables.study_file import StudyFile
from monosem.cohorts.tables.table import Table, read_table
from monosem.cohorts.tables.values import C, Source
from monosem.errors import UserError

FEWEST_IDS = 8  # a column with fewer values is a category, whatever its header says
NAMED_VISITS = {
    **dict.fromkeys(["screening", "screen", "sc", "enrollment", "enrolment", "inclusion"], -2),
    **dict.fromkeys(["baseline", "base", "basal", "bl", "pre"], -1),
    **dict.fromkeys(["post", "followup", "follow-up", "follow up", "follow_up"], 10**9),
}
_ARM = re.compile(r"(_arm_\d+| \(arm \d+.*\))$")  # REDCap ends every event's name so
_TIE = (
    ", and both rows are the earliest visit. Remove one, or name a column that tells them apart "
    "under `visit` in the study file."
)


class Forms(NamedTuple):
    """The columns by which REDCap tells a person's rows apart. An absent one has no name."""

    event: str
    instrument: str
    instance: str


def form_columns(table: Table) -> Forms:
    """As a raw export heads them or, next to the id, as an export with labels does."""
    keys = {header_key(name): name for name in table.cells}
    early = {key: keys[key] for key in list(keys)[1:4]}
    words = ("event name", "repeat instrument", "repeat instance")
    return Forms(*(keys.get(f"redcap {word}") or early.get(word, "") for word in words))


def roster(
    study: StudyFile, path: Path, sheet: str, flow: Flow
) -> tuple[Source[StudyFile], pd.DataFrame]:
    """The table with each person on one line, and the `id` and `label` on those lines."""
    required = [name for name in (study.label, study.id, *study.visit) if name]
    verbatim = [*study.notes, *study.evidence]
    table = read_table(path, required, flow, sheet, study.encoding, study.label, verbatim=verbatim)
    source = Source(table, study)
    flow.read("Rows of the table", len(table.cells), study.fields)
    labels = each(table.column(study.label), value_key)
    classes = {value_key(value): name for name, values in study.classes.items() for value in values}
    labelled = ~labels.isin({"", *map(value_key, study.missing)} - classes.keys())
    if study.id:
        ids = each(table.column(study.id), lambda cell: cell.removesuffix(".0"))
        ids = flow.only(ids, ~each(ids, is_blank).astype(bool), "No id")
        if ids.empty:
            raise UserError(f"{table.path} has nothing in the column {study.id!r}. Change `id`.")
    else:
        flow.note("The table has no id column, so each row is taken to be another person")
        ids = row_numbers(table)
    if study.id and study.merge_forms and any(form_columns(table)):
        ids = flow.only(ids, labelled[ids.index].groupby(ids).transform("any"), "No label")
        source, rows = merged_forms(_with_form_dates(source), ids, ~labelled[ids.index])
        if rows["undated"].any():
            flow.note("A repeating form has no date to compare, so its first instance counts")
        ids = flow.only(ids, ~rows["later"], "Rows dated after their person's label")
        ids = flow.only(ids, rows["used"], "Rows of visits after the first that has a label")
        ids = flow.only(ids, rows["own"], "Rows merged into their person's record")
    else:
        # Before a visit is chosen, since a screening visit may have no label.
        ids = _earliest(source, flow.only(ids, labelled, "No label"), flow)
    people = pd.DataFrame({"id": ids, "label": labels[ids.index]})

    unwanted = people["label"].isin(set(map(value_key, study.leave_out)))
    people = flow.only(people, ~unwanted, "A label that the study file leaves out")
    leave_out = ", ".join([*map(quoted, study.leave_out), "{cell}"])
    problem = (
        "is not one of the classes. Mend the cell, list it under `classes` in the study file, or "
        f"drop its people with `leave_out: [{leave_out}]`."
    )
    table.refuse(study.label, ~people["label"].isin(classes), problem)
    # With a sample's or a row's number as the id, one person could land in two parts.
    for name, column in study.fields.items():
        personal = column.use == "auto" and PERSON_ID.fullmatch(word_key(name)) and name in table
        if personal and (cells := source.known(name, people.index)).nunique() >= FEWEST_IDS:
            fix = f"Set `id: {quoted(name)}` in the study file, or give the field `use: false`."
            table.refuse_repeats(name, cells, f", and looks like a person's id. {fix}")
    return source, people.assign(label=people["label"].map(classes))


def row_numbers(table: Table) -> pd.Series:
    """Ids for a table that has none."""
    width = len(str(len(table.cells)))
    return pd.Series([f"row {n + 1:0{width}}" for n in range(len(table.cells))], table.cells.index)


def _earliest(source: Source[StudyFile], ids: pd.Series, flow: Flow) -> pd.Series:
    """The ids on the lines that stay: each person's only row, or earliest visit."""
    table, study = source.table, source.study
    people = each(ids, value_key)
    repeated = people[people.duplicated(keep=False)]
    if repeated.empty:
        return ids
    if not study.visit:
        fix = (
            ". If the rows are visits, add `visit: COLUMN` to the study file, with the column that "
            "puts them in order. If they are different people, remove `id` there. Otherwise remove "
            "the duplicate rows."
        )
        table.refuse_repeats(study.id, repeated, fix)
    times = visit_times(source, study.visit, repeated.index)
    if times.isna().any():
        flow.note("A row that names no visit counts as later than those that do", study.visit)
    times = times.fillna(np.inf)
    earliest = repeated[times == times.groupby(repeated).transform("min")]
    table.refuse_repeats(study.id, earliest, _TIE)
    stay = ids.index.drop(repeated.index).union(earliest.index)
    return flow.only(ids, stay, "Rows of later visits: each person's earliest is kept")


def _with_form_dates(source: Source[StudyFile]) -> Source[StudyFile]:
    """Settled in training, since a few new people would not show which dates are birthdays."""
    if source.study.form_dates is not None:
        return source
    columns = {name: source.known(name) for name in source.table.cells}
    dates = [name for name in columns if guess_kind(columns[name].value_counts())[0] == "date"]
    dates = [name for name in dates if identifies([name], columns[name], "date") == "no"]
    return Source(source.table, source.study.model_copy(update={"form_dates": tuple(dates)}))


def merged_forms(
    source: Source[C], ids: pd.Series, unfit: pd.Series
) -> tuple[Source[C], pd.DataFrame]:
    """The table in which each person's `own` row has its gaps filled from the `used` rows.

    The own row is the earliest that is not `unfit`, or else the last. Nothing later is used.
    """
    table, forms = source.table, form_columns(source.table)
    rows = pd.DataFrame({"person": each(ids, value_key), "unfit": unfit})
    for role, name in forms._asdict().items():
        rows[role] = each(table.column(name), value_key) if name else ""
    rows["instance"] = each(rows["instance"], as_float).astype(float).fillna(0)
    order = [name for name in source.study.visit if header_key(name) != header_key(forms.instance)]
    order = [name for name in order if name in table] or [forms.event] * bool(forms.event)
    repeated = rows.index[rows["person"].duplicated(keep=False)]
    rows["time"] = visit_times(source, order, repeated) if order else 0
    undated = rows.groupby(["person", "event"])["time"].transform("min")
    rows["time"] = rows["time"].fillna(undated).fillna(np.inf)

    dates = [name for name in source.study.form_dates or () if name in table]
    days = pd.DataFrame({name: _days(source, name, ids.index) for name in dates}, ids.index)
    rows["first"], rows["last"] = days.min(axis=1), days.max(axis=1)

    by_fit = rows.assign(time=rows["time"].mask(rows["unfit"], -rows["time"]))
    rows["own"] = ~by_fit.sort_values(["unfit", "time", "instance"])["person"].duplicated()
    own = rows[rows["own"]].set_index("person").loc[rows["person"]].set_axis(rows.index)
    place = ["time", "instrument", "instance"]
    rivals = (rows[place] == own[place]).all(axis=1) & ~rows["unfit"]
    table.refuse_repeats(ids.name, rows["person"][rivals], _TIE)
    # Each form counts its own instances, so without dates only another form's first can be in time.
    last = own["instance"].where(rows["instrument"] == own["instrument"], 1).clip(lower=1)
    in_time = rows["own"] | (rows["last"] <= own["first"])
    same_visit = (rows["time"] == own["time"]) & (in_time | (rows["instance"] <= last))
    rows["later"] = ~rows["own"] & (rows["first"] > own["last"])
    rows["used"] = ((rows["time"] < own["time"]) | same_visit) & ~rows["later"]
    unproven, dated = rows["used"] & ~in_time, rows["first"].notna() & own["first"].notna()
    rows["undated"] = unproven & ~dated & same_visit & (rows["instrument"] != "")
    table.refuse(ids.name, unproven & dated, source.study.DATES.replace("[...]", quoted(dates)))

    used = rows[rows["used"]].sort_values(["own", "time", "last", "instance"], na_position="first")
    people, cells, origins = rows["person"][rows["own"]], table.cells.copy(), {}
    for name in table.cells.columns.difference(forms):
        filled = used.index.isin(source.known(name).index)
        latest = used["person"][filled].drop_duplicates(keep="last")
        origins[name] = people.map(pd.Series(latest.index, latest)).fillna(people.index.to_series())
        cells.loc[people.index, name] = table.cells[name][origins[name].astype(int)].to_numpy()
    table = replace(table, cells=cells, origins=pd.DataFrame(origins).astype(int))
    return Source(table, source.study), rows


def visit_times(source: Source, names: Sequence[str], lines: pd.Index) -> pd.Series:
    """Numbers that put the lines in order, by the first column and then by the next."""
    times = pd.DataFrame({name: _times(source, name, lines) for name in names}, lines, dtype=float)
    if len(names) == 1:
        return times[names[0]]
    return times.groupby(list(names), dropna=False).ngroup().where(times[names[0]].notna())


def _times(source: Source, name: str, lines: pd.Index) -> pd.Series:
    cells, order = source.known(name, lines), source.study.visit_order
    counts = cells.value_counts()
    kind, words = guess_kind(counts)
    if not order and not words and kind == "number":
        codes = missing_codes(name, counts).items()
        if not any(float(code) < -1 and verdict == "missing" for code, verdict in codes):
            return numbers_of(source.numbers(cells))
    if not order and not words and kind == "date":
        return _days(source, name, lines)

    keys = each(cells, value_key if order else visit_key)
    places = {value_key(visit): place for place, visit in enumerate(order)} or _places(keys)
    times = keys.map(places).astype(float)
    fix = source.study.ORDER.replace("[...]", quoted(cells.unique()[:40].tolist()))
    source.table.refuse(name, times.isna(), f"is a visit whose place is not clear. {fix}")
    return times


def _days(source: Source, name: str, lines: pd.Index) -> pd.Series:
    cells = source.known(name, lines)
    dates = source.dates(cells[cells.str.contains(r"\d").astype(bool)])
    return each(dates, lambda day: day.replace("-", "")).astype(float)


def visit_key(cell: str) -> str:
    """A visit's name, whichever arm of the study it is in."""
    return _ARM.sub("", value_key(cell))


def _places(visits: pd.Series) -> dict[str, int]:
    """The order of names such as bl, m06 and m12, whose numbers count one and the same thing."""
    numbered = {visit: re.fullmatch(r"(\D*)(\d+)(\D*)", visit) for visit in visits.unique()}
    matches = {visit: match for visit, match in numbered.items() if match}
    if len({(match[1], match[3].rstrip("s")) for match in matches.values()}) > 1:
        return NAMED_VISITS
    return NAMED_VISITS | {visit: int(match[2]) for visit, match in matches.items()}
