"""Which of a user's columns become fields."""

import pandas as pd

from monosem.cohorts.cells import header_key, tidy
from monosem.cohorts.flow import Flow
from monosem.cohorts.own.guess import guess_kind
from monosem.cohorts.own.identifiers import is_identifier
from monosem.cohorts.own.source import Source
from monosem.cohorts.own.study_file import Column, StudyFile
from monosem.cohorts.text import UNKNOWN, Field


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
