"""ADNI's tables joined into a row per person."""

from pathlib import Path

import pandas as pd

from monosem.cohorts.adni import diagnosis
from monosem.cohorts.adni.dictionary import Dictionary
from monosem.cohorts.adni.fields import FIELDS, SHORT, table_of
from monosem.cohorts.adni.files import REQUIRED
from monosem.cohorts.adni.values import decoded
from monosem.cohorts.adni.visits import baseline_and_screening, earliest, read_visits
from monosem.cohorts.assemble import People
from monosem.cohorts.flow import Flow
from monosem.cohorts.listed import complete, written
from monosem.cohorts.settings import RecordSettings


def adni_people(
    files: dict[str, Path], dictionary: Dictionary, settings: RecordSettings, flow: Flow
) -> People:
    """Everybody with a class at baseline and a row in each table."""
    tables = {}
    for table in (*REQUIRED, "ADAS"):
        names = [field.name for field in FIELDS if table_of(field.name) == table]
        names += diagnosis.COLUMNS if table == "DXSUM" else []
        if table in files:
            tables[table] = read_visits(files[table], names, flow, coded=table != "PTDEMOG")
    everybody = pd.Index(sorted(set().union(*(rows.index.unique() for rows in tables.values()))))
    flow.read("People in any of the tables", len(everybody), [field.name for field in FIELDS])
    flow.note("Only the listed fields are read, at baseline or else at screening")

    demographics = earliest(tables.pop("PTDEMOG"))
    visits = {table: baseline_and_screening(rows) for table, rows in tables.items()}
    labels = diagnosis.diagnoses(visits["DXSUM"][0], dictionary).reindex(everybody)
    labels = flow.only(labels, labels.notna(), "No diagnosis at a baseline visit")
    if settings.adni_classes == "stages":
        labels = diagnosis.stages(files.get("ADNIMERGE"), labels.index, flow)
        labels = flow.only(labels, labels.notna(), "Dementia, or no stage in ADNIMERGE")
    labels = flow.only(labels, labels.index.isin(demographics.index), "Not in PTDEMOG")
    for table, (baseline, screening) in visits.items():
        seen = labels.index.isin(baseline.index.union(screening.index))
        labels = flow.only(labels, seen, f"No baseline or screening visit in {table}")

    visits.pop("ADAS", None)  # it decides who is in, as in the paper, but supplies no field
    parts = [_merged(*pair, labels.index, dictionary, flow) for pair in visits.values()]
    values = decoded(demographics.loc[labels.index], dictionary, flow).join(parts)
    ages = visits["DXSUM"][0]["date"].dt.year[labels.index] - values["PTDOBYY"]
    fields = complete(values, FIELDS, flow)
    if settings.wording == "short":
        unused = [field.name for field in fields if field.name not in SHORT]
        flow.dropped("Not part of the short record", fields=unused)
        fields = [field for field in fields if field.name in SHORT]
    elif settings.wording == "full":
        fields = dictionary.worded(fields, flow)
    classes = diagnosis.CLASSES[settings.adni_classes]
    return People(fields, classes, written(values, fields, flow), labels, ages=ages)


def _merged(
    baseline: pd.DataFrame,
    screening: pd.DataFrame,
    people: pd.Index,
    dictionary: Dictionary,
    flow: Flow,
) -> pd.DataFrame:
    """Baseline values, with the screening visit's where those are missing."""
    both = pd.concat([baseline, screening])
    both = both[both.index.isin(people)]
    values = decoded(both, dictionary, flow)
    at_baseline = values[(both["visit"] == "baseline").to_numpy()].reindex(people)
    merged = values.groupby(level=0).first().reindex(people)
    flow.changed(
        "Missing at baseline, and taken from screening", merged.notna() & at_baseline.isna()
    )
    return merged
