"""A user's table as a study."""

from pathlib import Path

import pandas as pd

from monosem.cohorts.assemble import People, assemble
from monosem.cohorts.flow import Flow
from monosem.cohorts.study import Cohort, Study
from monosem.cohorts.tables.cells import each, header_key, tidy, value_key
from monosem.cohorts.tables.guess import guess_kind, is_identifier
from monosem.cohorts.tables.roster import roster
from monosem.cohorts.tables.study_file import Column, StudyFile, layout_of, read_study_file
from monosem.cohorts.tables.table import read_table
from monosem.cohorts.tables.values import Source, values_of
from monosem.cohorts.tasks import tasks_of
from monosem.cohorts.text import UNKNOWN, Field
from monosem.errors import UserError

_NO_THREE = {
    "two": "There is no three-class task: the study has only two classes.",
    "many": "There is no three-class task: the study has more classes, and a multi-class task.",
}
_NO_OOD = "There is no out-of-distribution cohort: the study file names no table or rule for one."


def load_own(path: Path, seed: int) -> Study:
    """The study that a study file describes."""
    study = read_study_file(path)
    flow, other_flow = Flow(study.name), Flow(f"{study.name}, out of distribution")
    source = _source(study, study.table, study.sheet, flow)
    people, other = _set_apart(source, roster(source, flow), flow, other_flow)

    columns = chosen_columns(source, people.index, flow)
    values = values_of(source, columns, people.index, flow).set_axis(people["id"])
    fields = informative(columns, values, flow)
    forced = [name for name, column in columns.items() if column.use is True]
    cohorts = {"iid": assemble(_people(study, fields, values, people), "iid", flow, seed, forced)}
    if other:
        cohorts["ood"] = _other_cohort(*other, columns, cohorts["iid"], other_flow, seed)

    first, *rest = study.classes
    sides = (first, rest[0] if len(rest) == 1 else f"Not {first}")
    tasks = tasks_of(cohorts, dict.fromkeys(cohorts, sides), balanced=False)
    left_out = [] if len(rest) == 2 else [_NO_THREE["two" if len(rest) == 1 else "many"]]
    left_out += [] if other else [_NO_OOD]
    steps = (*flow.steps, *other_flow.steps)
    layout = layout_of(study, {field.name: columns[field.name] for field in cohorts["iid"].fields})
    restricted = not study.public
    return Study(study.about, False, restricted, cohorts, tasks, steps, tuple(left_out), layout)


def _source(study: StudyFile, path: Path, sheet: str, flow: Flow) -> Source[StudyFile]:
    required = [name for name in (study.label, study.id, study.visit) if name]
    return Source(read_table(path, required, flow, sheet, study.encoding), study)


def _set_apart(
    source: Source[StudyFile], people: pd.DataFrame, flow: Flow, other_flow: Flow
) -> tuple[pd.DataFrame, tuple[Source[StudyFile], pd.DataFrame] | None]:
    """The people in distribution, and the others with their table."""
    study, rule = source.study, source.study.out_of_distribution
    if rule is None:
        return people, None
    if rule.table is None:
        keys = each(source.table.column(rule.column), value_key)
        if absent := [value for value in rule.values if not (keys == value_key(value)).any()]:
            raise UserError(
                f"{study.table} has no {absent[0]!r} in the column {rule.column!r}. "
                "Mend `out_of_distribution.values` in the study file."
            )
        apart = keys[people.index].isin(set(map(value_key, rule.values)))
        other_flow.read("People whom the study file's rule sets apart", int(apart.sum()))
        return flow.only(people, ~apart, "Out of distribution"), (source, people[apart])

    other_source = _source(study, rule.table, rule.sheet, other_flow)
    others = roster(other_source, other_flow)
    if not study.id:
        others["id"] = "other " + others["id"]
    both = each(others["id"], value_key).isin(each(people["id"], value_key))
    if both.any():
        raise other_source.table.error(
            study.id,
            both.idxmax(),
            f"the id {others['id'][both.idxmax()]!r} is also in {study.table}. If that is one "
            "person, keep them in one table. If not, give the tables different ids.",
        )
    return people, (other_source, others)


def _other_cohort(
    source: Source[StudyFile],
    people: pd.DataFrame,
    columns: dict[str, Column],
    first: Cohort,
    flow: Flow,
    seed: int,
) -> Cohort:
    """The out-of-distribution cohort, with the fields that passed the checks in distribution."""
    used = [field.name for field in first.fields]
    unused = [name for name in source.study.fields if name not in used]
    flow.dropped("Not used in distribution", fields=unused)
    flow.dropped("Not in this table", fields=[name for name in used if name not in source.table])
    fields = [field for field in first.fields if field.name in source.table]
    values = values_of(source, {f.name: columns[f.name] for f in fields}, people.index, flow)
    described = _people(source.study, fields, values.set_axis(people["id"]), people)
    return assemble(described, "ood", flow, seed, unchecked=used)


def _people(
    study: StudyFile, fields: list[Field], values: pd.DataFrame, people: pd.DataFrame
) -> People:
    labels = people.set_index("id")["label"]
    keys = None
    if not study.id:  # a row's number changes with the order of the rows, and its content does not
        rows = values[sorted(field.name for field in fields)].to_numpy().tolist()
        keys = pd.Series(list(map(repr, rows)), values.index)
    return People(fields, tuple(study.classes), values, labels, keys)


def chosen_columns(source: Source[StudyFile], lines: pd.Index, flow: Flow) -> dict[str, Column]:
    """The columns that the study file asks for, each with its kind."""
    study = source.study
    rule = study.out_of_distribution.column if study.out_of_distribution else ""
    roles = [name for name in (study.id, study.label, study.visit, rule) if name]
    reserved = set(map(header_key, roles))
    flow.dropped("The id, the label, or a column that selects rows", fields=roles)
    named = reserved | set(map(header_key, study.fields))
    unlisted = [name for name in source.table.cells if header_key(name) not in named]
    flow.dropped("Not listed in the study file", fields=unlisted)
    refused = [name for name, column in study.fields.items() if column.use is False]
    flow.dropped("Left out by the study file", fields=refused)

    columns = {}
    for name, column in study.fields.items():
        if name in refused or header_key(name) in reserved:
            continue
        cells = source.known(name, column)
        kind = column.kind or ("category" if column.codes else None)
        if kind is None:
            kind, odd = guess_kind(cells[cells.index.isin(lines)])
            # The draft shows its guesses at missing-value codes. Here they would go unseen.
            kind = "text" if not all(any(map(str.isdigit, cell)) for cell in odd) else kind
        columns[name] = column.model_copy(update={"kind": kind})
    return columns


def informative(columns: dict[str, Column], values: pd.DataFrame, flow: Flow) -> list[Field]:
    """The fields that are neither empty nor identifiers. `values` is indexed by id."""
    checked = [name for name, column in columns.items() if column.use == "auto"]
    if forced := [name for name in columns if name not in checked]:
        flow.note("Exempted from the leakage check by the study file", forced)
    empty = [name for name in checked if (values[name] == UNKNOWN).all()]
    flow.dropped("Empty for everybody", fields=empty)
    identifiers = [
        name
        for name in checked
        if columns[name].kind != "date"
        and is_identifier(name, values[name], columns[name].kind == "number")
    ]
    flow.dropped("Identifies a person or a row", fields=identifiers)
    return [_field(name, columns[name]) for name in columns if name not in empty + identifiers]


def _field(name: str, column: Column) -> Field:
    wording = tidy(column.wording) or header_key(name)
    kind = "text" if column.kind == "date" or column.kind is None else column.kind
    return Field(name, tidy(f"{wording} {column.unit}"), tidy(column.subgroup) or wording, kind)
