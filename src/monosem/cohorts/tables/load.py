"""A user's table as a study."""

from pathlib import Path

import pandas as pd

from monosem.cohorts.assemble import People, assemble, tasks_of
from monosem.cohorts.flow import CHECK, Flow
from monosem.cohorts.leakage import is_proxy
from monosem.cohorts.study import UNKNOWN, Cohort, Field, Study
from monosem.cohorts.tables.cells import as_float, each, header_key, tidy, value_key
from monosem.cohorts.tables.guess import guess_kind, identifies, least_count, missing_codes
from monosem.cohorts.tables.roster import form_columns, roster, visit_times
from monosem.cohorts.tables.study_file import Column, Conventions, Layout, StudyFile
from monosem.cohorts.tables.table import read_table
from monosem.cohorts.tables.values import Source, values_of
from monosem.errors import UserError

_NO_THREE = {
    "two": "There is no three-class task: the study has only two classes.",
    "many": "There is no three-class task: the study has more classes, and a multi-class task.",
}
_NO_OOD = "There is no out-of-distribution cohort: the study file names no table or rule for one."


def load_own(study: StudyFile, seed: int) -> Study:
    """The study that a study file describes."""
    flow, other_flow = Flow(study.name), Flow(f"{study.name}, out of distribution")
    source, people = _roster(study, study.table, study.sheet, flow)
    people, other = _set_apart(source, people, flow, other_flow)

    columns = _with_zeros(source, chosen_columns(source, people.index, flow), people.index)
    values = values_of(source, columns, people.index, flow).set_axis(people["id"])
    fields = informative(study, columns, values, flow)
    forced = [name for name, column in columns.items() if column.use is True]
    cohorts = {"iid": assemble(_people(study, fields, values, people), "iid", flow, seed, forced)}
    _point_out(cohorts["iid"], source, flow)
    if other:
        cohorts["ood"] = _other_cohort(*other, columns, cohorts["iid"], other_flow, seed)

    first, *rest = study.classes
    sides = (first, rest[0] if len(rest) == 1 else f"Not {first}")
    tasks = tasks_of(cohorts, dict.fromkeys(cohorts, sides), balanced=False)
    left_out = [] if len(rest) == 2 else [_NO_THREE["two" if len(rest) == 1 else "many"]]
    left_out += [] if other else [_NO_OOD]
    steps = (*flow.steps, *other_flow.steps)
    used = {field.name: columns[field.name] for field in cohorts["iid"].fields}
    layout = _layout(source, used, people.index).model_dump()
    restricted = not study.public
    return Study(study.about, False, restricted, cohorts, tasks, steps, tuple(left_out), layout)


def _roster(
    study: StudyFile, path: Path, sheet: str, flow: Flow
) -> tuple[Source[StudyFile], pd.DataFrame]:
    required = [name for name in (study.label, study.id, *study.visit) if name]
    table = read_table(path, required, flow, sheet, study.encoding, study.label)
    return roster(Source(table, study), flow)


def _point_out(cohort: Cohort, source: Source[StudyFile], flow: Flow) -> None:
    """Name the fields that stay although they deserve a look."""
    seen, label = (cohort.parts != "test").to_numpy(), source.study.label
    proxies, coded = [], []
    for field in cohort.fields:
        values, column = cohort.values[field.name], source.study.fields[field.name]
        if is_proxy(field, values[seen], cohort.labels[seen], label):
            proxies.append(field.name)
        if field.kind == "number" and "missing" not in column.model_fields_set:
            coded += [field.name] * bool(missing_codes(field.name, values.value_counts()))
    kept = flow.steps.pop()
    if coded:
        flow.note(f"{CHECK}a number in it looks like a missing-value code", coded)
    if proxies:
        flow.note(f"{CHECK}it looks like a proxy of the label", proxies)
    flow.steps.append(kept)


def _layout(source: Source[StudyFile], used: dict[str, Column], lines: pd.Index) -> Layout:
    """The study file's conventions, and how far REDCap's rows are read where there is no label."""
    study, forms = source.study, form_columns(source.table)
    layout = {key: getattr(study, key) for key in Conventions.model_fields}
    if forms.instrument:
        layout["label_forms"] = sorted(set(each(source.known(forms.instrument, lines), value_key)))
    if forms.event and source.table.origins is not None:
        ids = source.known(study.id)
        events = source.known(forms.event, ids.index[ids.duplicated(keep=False)])
        times = visit_times(source, study.visit or [forms.event], events.index)
        times, usual = times.groupby(events).median(), events[events.index.isin(lines)].mode()
        layout["early_events"] = tuple(times.index[times < times[usual].min()])
    return Layout(**layout | {"fields": used, "label": study.label})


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

    other_source, others = _roster(study, rule.table, rule.sheet, other_flow)
    if not study.id:
        others["id"] = "other " + others["id"]
    both = each(others["id"], value_key).isin(each(people["id"], value_key))
    problem = (
        f"is also in {study.table}. If that is one person, keep them in one table. If not, give "
        "the tables different ids."
    )
    other_source.table.refuse(study.id, both, problem)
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
    reserved = set(map(header_key, filter(None, (study.id, study.label, rule))))
    visits = [name for name in study.visit if header_key(name) not in map(header_key, study.fields)]
    roles = [name for name in (study.id, study.label, *visits, rule) if name]
    flow.dropped("The id, the label, or a column that selects rows", fields=roles)
    named = {source.table.header(name) for name in (*roles, *study.fields) if name in source.table}
    unlisted = [name for name in source.table.cells if name not in named]
    flow.dropped("Not listed in the study file", fields=unlisted)
    refused = [name for name, column in study.fields.items() if column.use is False]
    flow.dropped("Left out by the study file", fields=refused)

    columns = {}
    for name, column in study.fields.items():
        if name in refused or header_key(name) in reserved:
            continue
        kind = column.kind or ("category" if column.codes else None)
        if kind is None:
            kind, words = guess_kind(source.known(name, lines).value_counts())
            if words:  # the draft shows its guesses at what they mean. Here they would go unseen
                flow.note(f"{CHECK}words among its numbers or dates make it text", [name])
                kind = "text"
        columns[name] = column.model_copy(update={"kind": kind})
    return columns


def _with_zeros(source: Source, columns: dict[str, Column], lines: pd.Index) -> dict[str, Column]:
    """The columns, with `none` as the code for 0 among counts. Far from 0, it marks a gap."""
    counts, unclear, marks_gaps = {}, {}, False
    for name, column in columns.items():
        listed = map(value_key, [*column.codes, *column.missing, *source.study.missing])
        if column.kind != "number" or "none" in listed:
            continue
        cells = source.known(name, lines)
        distinct = cells.unique().tolist()
        nones = [cell for cell in distinct if cell.lower() == "none"]
        numbers = pd.Series(map(as_float, distinct), dtype=float)
        if nones and numbers.min() > numbers.max() / 4:
            marks_gaps = True
        elif nones:
            unclear[name] = cells.isin(nones)
        if (least := least_count(numbers)) is not None and numbers.max() > 2:
            counts[name] = least
    fix = 'In the study file, give the field `codes: {"none": 0}` or `missing: ["none"]`.'
    for name, wrong in unclear.items():
        if counts.get(name) != 1 or marks_gaps:
            source.table.refuse(name, wrong, f"may mean zero or unknown. {fix}")
    if marks_gaps:
        return columns
    zero = {name: {"codes": columns[name].codes | {"none": "0"}} for name in counts}
    return {name: column.model_copy(update=zero.get(name)) for name, column in columns.items()}


def informative(
    study: StudyFile, columns: dict[str, Column], values: pd.DataFrame, flow: Flow
) -> list[Field]:
    """The fields that are neither empty nor identifiers. `values` is indexed by id."""
    checked = [name for name, column in columns.items() if column.use == "auto"]
    if forced := [name for name in columns if name not in checked]:
        flow.note("Exempted from the leakage check by the study file", forced)
    empty = [name for name in checked if (values[name] == UNKNOWN).all()]
    flow.dropped("Empty for everybody", fields=empty)
    visits = [name for name in checked if header_key(name) in map(header_key, study.visit)]
    alike = [name for name in visits if name not in empty and values[name].nunique() == 1]
    flow.dropped("The same visit for everybody", fields=alike)
    verdicts = {
        name: identifies([name, column.wording], values[name], column.kind, column.names)
        for name, column in columns.items()
        if name in checked
    }
    # Words that the study file spells out under `codes` have been seen, and taken for categories.
    if unclear := [
        name for name in checked if verdicts[name] == "maybe" and not columns[name].codes
    ]:
        raise UserError(
            f"The words under {', '.join(map(repr, unclear))} may be people's names. In the study "
            "file, give each such field `use: false` if they are, and `names: false` if not."
        )
    identifiers = [name for name in checked if verdicts[name] == "yes"]
    flow.dropped("Identifies a person or a row", fields=identifiers)
    gone = empty + alike + identifiers
    return [_field(name, columns[name]) for name in columns if name not in gone]


def _field(name: str, column: Column) -> Field:
    wording = tidy(column.wording) or header_key(name)
    kind = "text" if column.kind == "date" or column.kind is None else column.kind
    return Field(name, tidy(f"{wording} {column.unit}"), tidy(column.subgroup) or wording, kind)
