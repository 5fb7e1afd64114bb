"""Who is in a user's table, in which class, and on which row."""

import re

import pandas as pd

from monosem.cohorts.flow import Flow
from monosem.cohorts.tables.cells import each, header_key, is_blank, value_key
from monosem.cohorts.tables.guess import PERSON_ID, guess_kind
from monosem.cohorts.tables.study_file import Column, StudyFile
from monosem.cohorts.tables.values import Source
from monosem.errors import UserError

FEWEST_IDS = 8  # a column with fewer values is a category, whatever its header says
_NAMED = {
    **dict.fromkeys(["screening", "screen", "sc", "enrollment", "enrolment"], -2),
    **dict.fromkeys(["baseline", "base", "bl", "pre"], -1),
    **dict.fromkeys(["post", "followup", "follow-up", "follow up", "follow_up"], 10**9),
}
_ARM = re.compile(r"_arm_\d+$")  # REDCap ends every event's name so


def roster(source: Source[StudyFile], flow: Flow) -> pd.DataFrame:
    """The `id` and `label` of each person, indexed by line."""
    table, study = source.table, source.study
    flow.read("Rows of the table", len(table.cells), study.fields)
    labels = each(table.column(study.label), value_key)
    classes = {value_key(value): name for name, values in study.classes.items() for value in values}
    missing = {"", *map(value_key, study.missing)} - classes.keys()
    if study.id:
        ids = each(table.column(study.id), lambda cell: cell.removesuffix(".0"))
        ids = flow.only(ids, ~each(ids, is_blank).astype(bool), "No id")
        if ids.empty:
            raise UserError(f"{table.path} has nothing in the column {study.id!r}. Change `id`.")
    else:
        flow.note("The table has no id column, so each row is taken to be another person")
        width = len(str(len(table.cells)))
        rows = [f"row {number + 1:0{width}}" for number in range(len(table.cells))]
        ids = pd.Series(rows, table.cells.index)
    # Before a visit is chosen, since a screening visit or a repeating form may have no label.
    ids = flow.only(ids, ~labels[ids.index].isin(missing), "No label")
    ids = one_row_each(source, ids, flow)
    people = pd.DataFrame({"id": ids, "label": labels[ids.index]})

    unwanted = people["label"].isin(set(map(value_key, study.leave_out)))
    people = flow.only(people, ~unwanted, "A label that the study file leaves out")
    if (strange := ~people["label"].isin(classes)).any():
        line = strange.idxmax()
        raise table.error(
            study.label,
            line,
            f"{table.column(study.label)[line]!r} is not one of the classes. Mend the cell, or "
            "list it under `classes`, `leave_out` or `missing` in the study file.",
        )
    _refuse_hidden_repeats(source, people.index)
    return people.assign(label=people["label"].map(classes))


def _refuse_hidden_repeats(source: Source[StudyFile], lines: pd.Index) -> None:
    """With a sample's or a row's number as the id, one person could land in two parts."""
    for name, column in source.study.fields.items():
        if column.use == "auto" and PERSON_ID.fullmatch(header_key(name)) and name in source.table:
            cells = source.known(name, Column())
            cells = cells[cells.index.isin(lines)]
            if cells.nunique() >= FEWEST_IDS and cells.duplicated().any():
                raise source.table.error(
                    name,
                    cells.duplicated().idxmax(),
                    "this looks like a person's id, and it repeats. In the study file, make it "
                    "the `id` and name a `visit` column. If it is no id, give it `use: false`.",
                )


def one_row_each(source: Source[StudyFile], ids: pd.Series, flow: Flow) -> pd.Series:
    """The ids on the lines that stay: each person's only row, or earliest visit."""
    table, study = source.table, source.study
    people = each(ids, value_key)
    repeated = people[people.duplicated(keep=False)]
    if repeated.empty:
        return ids
    if not study.visit:
        first, second = repeated.index[repeated == repeated.iloc[0]][:2]
        raise table.error(
            study.id,
            second,
            f"the id {ids[second]!r} is also on line {first}. If the rows are visits, name their "
            "column under `visit` in the study file. If they are different people, remove `id` "
            "there. Otherwise remove the duplicate rows.",
        )
    times = _times(source, repeated.index).reindex(repeated.index)
    if times.isna().any():
        flow.note("A row that names no visit counts as later than those that do", [study.visit])
    times = times.fillna(float("inf"))
    earliest = repeated[times == times.groupby(repeated).transform("min")]
    if (ties := earliest.duplicated()).any():
        raise table.error(
            study.visit,
            ties.idxmax(),
            f"the id {ids[ties.idxmax()]!r} has two rows for its earliest visit. Remove one, or "
            "name a column that tells them apart under `visit` in the study file.",
        )
    stay = ~ids.index.isin(repeated.index.difference(earliest.index))
    return flow.only(ids, stay, "Rows of later visits: each person's earliest is kept")


def _times(source: Source[StudyFile], lines: pd.Index) -> pd.Series:
    """Numbers that put the visits in order."""
    name, order = source.study.visit, source.study.visit_order
    cells = source.known(name, Column())
    cells = cells[cells.index.isin(lines)]
    kind, odd = guess_kind(cells)
    if not order and not odd and kind == "number":
        return source.numbers(name, cells).astype(float)
    if not order and not odd and kind == "date":
        return each(source.dates(name, cells), lambda day: day.replace("-", "")).astype(float)

    keys = each(cells, value_key if order else lambda cell: _ARM.sub("", value_key(cell)))
    places = {value_key(visit): place for place, visit in enumerate(order)} or _places(keys)
    times = keys.map(places).astype(float)
    if times.isna().any():
        line = times.isna().idxmax()
        raise source.table.error(
            name,
            line,
            f"it is not clear when the visit {cells[line]!r} comes. List all visits, earliest "
            "first, under `visit_order` in the study file.",
        )
    return times


def _places(visits: pd.Series) -> dict[str, int]:
    """The order of names such as bl, m06 and m12, whose numbers count one and the same thing."""
    numbered = {visit: re.fullmatch(r"(\D*)(\d+)(\D*)", visit) for visit in visits.unique()}
    matches = {visit: match for visit, match in numbered.items() if match}
    if len({(match[1], match[3].rstrip("s")) for match in matches.values()}) > 1:
        return _NAMED
    return _NAMED | {visit: int(match[2]) for visit, match in matches.items()}
