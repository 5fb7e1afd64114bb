"""A user's table as a study."""

from pathlib import Path

import pandas as pd

from monosem.cohorts.assemble import People, assemble
from monosem.cohorts.cells import each, value_key
from monosem.cohorts.flow import Flow
from monosem.cohorts.own.columns import chosen_columns, informative
from monosem.cohorts.own.layout import layout_of
from monosem.cohorts.own.roster import roster
from monosem.cohorts.own.source import Source
from monosem.cohorts.own.study_file import Column, StudyFile, read_study_file
from monosem.cohorts.own.values import values_of
from monosem.cohorts.study import Cohort, Study
from monosem.cohorts.table import read_table
from monosem.cohorts.tasks import tasks_of
from monosem.cohorts.text import Field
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
