"""Who is in a user's table, and in which class."""

import pandas as pd

from monosem.cohorts.cells import each, header_key, value_key
from monosem.cohorts.flow import Flow
from monosem.cohorts.own.identifiers import PERSON_ID
from monosem.cohorts.own.source import Source, is_blank
from monosem.cohorts.own.study_file import Column, StudyFile
from monosem.cohorts.own.visits import one_row_each
from monosem.errors import UserError

FEWEST_IDS = 8  # a column with fewer values is a category, whatever its header says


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
