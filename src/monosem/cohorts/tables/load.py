"""A user's table as a study."""

import pandas as pd

from monosem.cohorts.assemble import People, assemble, copied_notes, tasks_of
from monosem.cohorts.leakage import is_proxy
from monosem.cohorts.statements import cut
from monosem.cohorts.study import CHECK, UNKNOWN, Cohort, Field, Flow, Study
from monosem.cohorts.tables.cells import as_float, each, header_key, tidy, value_key
from monosem.cohorts.tables.evidence import read_evidence
from monosem.cohorts.tables.guess import guess_kind, identifies, least_count, missing_codes
from monosem.cohorts.tables.roster import form_columns, roster, visit_times
from monosem.cohorts.tables.study_file import Column, Conventions, Layout, StudyFile
from monosem.cohorts.tables.values import Source, cut_notes, values_of
from monosem.errors import UserError

_NO_OOD = "There is no out-of-distribution cohort: the study file names no table or rule for one."


def load_own(study: StudyFile, seed: int) -> Study:
    """The study that a study file describes."""
    flow, other_flow = Flow(study.name), Flow(f"{study.name}, out of distribution")
    source, people = roster(study, study.table, study.sheet, flow)
    people, other = _set_apart(source, people, flow, other_flow)

    columns = _with_zeros(source, _chosen_columns(source, people.index, flow), people.index)
    values, evidence = _read(source, columns, people, flow)
    fields = _informative(study, columns, values, flow)
    forced = [name for name, column in columns.items() if column.use is True]
    iid = assemble(_people(study, fields, values, people, evidence), "iid", flow, seed, forced)
    _point_out(iid, study, flow)
    cohorts, used = {"iid": iid}, {name: columns[name] for name in iid.values}
    if other:
        second, others = other
        shared = {name: used[name] for name in used if name in second.table}
        other_flow.dropped(
            "Not used in distribution", fields=[n for n in study.fields if n not in used]
        )
        other_flow.dropped("Not in this table", fields=[n for n in used if n not in shared])
        values, evidence = _read(second, shared, others, other_flow)
        fields = [field for field in iid.fields if field.name in shared]
        others = _with_own_notes(others, values, iid, other_flow)
        described = _people(study, fields, values.loc[others["id"]], others, evidence)
        cohorts["ood"] = assemble(described, "ood", other_flow, seed, unchecked=used)

    first, *rest = study.classes
    sides = (first, rest[0] if len(rest) == 1 else f"Not {first}")
    tasks = tasks_of(cohorts, dict.fromkeys(cohorts, sides), balanced=False)
    why = "only two classes" if len(rest) == 1 else "more classes, and a multi-class task"
    left_out = [] if len(rest) == 2 else [f"There is no three-class task: the study has {why}."]
    left_out += [] if other else [_NO_OOD]
    steps = (*flow.steps, *other_flow.steps)
    layout = _layout(source, used, people.index).model_dump()
    restricted = not study.public
    return Study(study.about, False, restricted, cohorts, tasks, steps, tuple(left_out), layout)


def _read(
    source: Source[StudyFile], columns: dict[str, Column], people: pd.DataFrame, flow: Flow
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The values as records show them, and the experts' spans if there are any, both by id."""
    study, whole = source.study, values_of(source, columns, people.index, flow)
    values = cut_notes(whole, columns)
    flow.changed("Sentences were cut from the note, as the study file asks", values != whole)
    # A second table need not have the evidence.
    absent = source.table.path != study.table and not all(n in source.table for n in study.evidence)
    if not study.evidence or absent or (note := study.notes[0]) not in values:
        return values.set_axis(people["id"]), None
    spans = read_evidence(source, study.evidence, whole[note]).tolist()
    if phrases := columns[note].cut:
        spans = [
            cut(text, phrases).spans(own) for text, own in zip(whole[note], spans, strict=True)
        ]
    return values.set_axis(people["id"]), pd.Series(spans, people["id"], object)


def _with_own_notes(
    others: pd.DataFrame, values: pd.DataFrame, iid: Cohort, flow: Flow
) -> pd.DataFrame:
    """The people out of distribution, without those whose note the model may have learnt from."""
    notes = [field.name for field in iid.fields if field.kind == "note"]
    copied = copied_notes(values.filter(notes), iid.values[notes]).set_axis(others.index)
    return flow.only(others, ~copied, "The same note as somebody in distribution")


def _point_out(cohort: Cohort, study: StudyFile, flow: Flow) -> None:
    """Name the fields that stay although they deserve a look."""
    seen = cohort.select(cohort.parts.index[cohort.parts != "test"])
    kept = flow.steps.pop()
    numbers = [field.name for field in cohort.fields if field.kind == "number"]
    unsettled = [name for name in numbers if "missing" not in study.fields[name].model_fields_set]
    if coded := [n for n in unsettled if missing_codes(n, cohort.values[n].value_counts())]:
        flow.note(f"{CHECK}a number in it looks like a missing-value code", coded)
    if proxies := [field.name for field in cohort.fields if is_proxy(field, seen, study.label)]:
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

    other_source, others = roster(study, rule.table, rule.sheet, other_flow)
    if not study.id:
        others["id"] = "other " + others["id"]
    both = each(others["id"], value_key).isin(each(people["id"], value_key))
    problem = (
        f"is also in {study.table}. If that is one person, keep them in one table. If not, give "
        "the tables different ids."
    )
    other_source.table.refuse(study.id, both, problem)
    return people, (other_source, others)


def _people(
    study: StudyFile,
    fields: list[Field],
    values: pd.DataFrame,
    people: pd.DataFrame,
    evidence: pd.Series | None,
) -> People:
    labels = people.set_index("id")["label"]
    keys = None
    if not study.id:  # a row's number changes with the order of the rows, and its content does not
        rows = values[sorted(field.name for field in fields)].to_numpy().tolist()
        keys = pd.Series(list(map(repr, rows)), values.index)
    if evidence is not None and study.notes[0] not in [field.name for field in fields]:
        evidence = None
    names = {cell: name for name, cells in study.classes.items() for cell in cells}
    described = fields, tuple(study.classes), values, labels, keys
    return People(*described, evidence=evidence, label=study.label, names=names)


def _chosen_columns(source: Source[StudyFile], lines: pd.Index, flow: Flow) -> dict[str, Column]:
    """The columns that the study file asks for, each with its kind."""
    study = source.study
    rule = study.out_of_distribution.column if study.out_of_distribution else ""
    reserved = [name for name in (study.id, study.label, rule) if name]
    listed = {source.table.header(name) for name in study.fields if name in source.table}
    roles = [*reserved, *(name for name in study.visit if source.table.header(name) not in listed)]
    flow.dropped("The id, the label, or a column that selects rows", fields=roles)
    flow.dropped("The experts' evidence, which the model never reads", fields=study.evidence)
    reserved, roles = [*reserved, *study.evidence], [*roles, *study.evidence]
    unlisted = source.table.cells.columns.drop([*listed, *map(source.table.header, roles)])
    flow.dropped("Not listed in the study file", fields=unlisted)
    refused = [name for name, column in study.fields.items() if column.use is False]
    flow.dropped("Left out by the study file", fields=refused)

    columns = {}
    for name, column in study.fields.items():
        if name in refused or header_key(name) in map(header_key, reserved):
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
    least, nones, far = {}, {}, set()
    for name, column in columns.items():
        listed = map(value_key, [*column.codes, *column.missing, *source.study.missing])
        if column.kind == "number" and "none" not in listed:
            cells = source.known(name, lines)
            numbers = pd.Series(map(as_float, cells.unique()), dtype=float)
            nones[name] = each(cells, str.lower) == "none"
            far |= {name} if nones[name].any() and numbers.min() > numbers.max() / 4 else set()
            least[name] = least_count(numbers) if numbers.max() > 2 else None
    fix = 'In the study file, give the field `codes: {"none": 0}` or `missing: ["none"]`.'
    for name in nones:
        if name not in far and (far or least[name] != 1):
            source.table.refuse(name, nones[name], f"may mean zero or unknown. {fix}")
    counts = [name for name in least if least[name] is not None and not far]
    zero = {name: {"codes": columns[name].codes | {"none": "0"}} for name in counts}
    return {name: column.model_copy(update=zero.get(name)) for name, column in columns.items()}


def _informative(
    study: StudyFile, columns: dict[str, Column], values: pd.DataFrame, flow: Flow
) -> list[Field]:
    """The fields that are neither empty nor identifiers. `values` is indexed by id."""
    fields, unclear = [], []
    if forced := [name for name, column in columns.items() if column.use is True]:
        flow.note("Exempted from the leakage check by the study file", forced)
    for name, column in columns.items():
        cells, wording = values[name], tidy(column.wording) or header_key(name)
        verdict = identifies([name, wording], cells, column.kind, column.names)
        is_visit = header_key(name) in map(header_key, study.visit)
        reasons = {
            "Empty for everybody": (cells == UNKNOWN).all(),
            "The same visit for everybody": is_visit and cells.nunique() == 1,
            "Identifies a person or a row": verdict == "yes",
        }
        if name not in forced and any(reasons.values()):
            flow.dropped(next(filter(reasons.get, reasons)), fields=[name])
            continue
        # Words that the study file spells out under `codes` were seen, and taken for categories.
        unclear += [name] * (verdict == "maybe" and not column.codes and name not in forced)
        kind = "text" if column.kind == "date" or column.kind is None else column.kind
        subgroup = tidy(column.subgroup) or wording
        fields.append(Field(name, tidy(f"{wording} {column.unit}"), subgroup, kind))
    if unclear:
        raise UserError(
            f"The words under {', '.join(map(repr, unclear))} may be people's names. In the study "
            "file, give each such field `use: false` if they are, and `names: false` if not."
        )
    return fields
