"""BrainLat's tables joined into a row per person."""

from pathlib import Path

import pandas as pd

from monosem.cohorts.adni.files import BRAINLAT
from monosem.cohorts.assemble import People
from monosem.cohorts.cells import header_key
from monosem.cohorts.flow import Flow
from monosem.cohorts.listed import complete, present, with_numbers, written
from monosem.cohorts.table import read_table
from monosem.cohorts.text import Field
from monosem.errors import UserError

CLASSES = ("CN", "FTD", "AD")  # in the order of the model's three classes
_DIAGNOSES = {"hc": "cn", "bvftd": "ftd"}
_SEXES = {"0": "female", "1": "male", "f": "female", "m": "male"}
_DEMOGRAPHICS = (
    Field("sex", "sex", "Demographics", "category"),
    Field("age", "age", "Demographics", "number"),
    Field("years_education", "education years", "Demographics", "number"),
    Field("laterality", "laterality", "Demographics", "category"),
)
_TESTS = {"moca": "Montreal Cognitive Assessment", "ifs": "INECO Frontal Screening"}


def brainlat_people(files: dict[str, Path], flow: Flow) -> People:
    """Controls and people with either dementia who took the cognitive tests."""
    tables = [_rows(files[name], flow) for name in BRAINLAT if name in files]
    rows = pd.concat(tables)
    tests = [
        Field(name, name.replace("_", " "), subgroup, "number")
        for prefix, subgroup in _TESTS.items()
        for name in sorted(rows)
        if name.startswith(f"{prefix}_")
    ]
    if not tests or rows["diagnosis"].isna().all():
        raise UserError(
            f"{files[BRAINLAT[0]]} and {files[BRAINLAT[1]]} need the column 'diagnosis' and "
            "columns that start with moca_ or ifs_. Download them again."
        )
    fields = [*_DEMOGRAPHICS, *tests]
    flow.read("People in any of the tables", rows.index.nunique(), [field.name for field in fields])
    flow.note("Only demographics and the two cognitive screens are read")
    repeated = pd.concat(pd.Series(table.index.duplicated(), table.index) for table in tables)
    flow.changed("Rows with the same id were merged", repeated.to_frame("MRI_ID"))

    grouped = rows.groupby(level=0)
    clashes = grouped.nunique() > 1
    people = grouped.first().mask(clashes)
    for name, table in zip(BRAINLAT[:2], tables, strict=False):
        people = flow.only(people, people.index.isin(table.index), f"Not in {name}")
    clashing = clashes["diagnosis"][people.index]
    people = flow.only(people, ~clashing, "Rows with the same id disagree on the diagnosis")
    people = flow.only(people, people["diagnosis"].isin(CLASSES), "Another diagnosis, or none")
    flow.changed("Rows with the same id disagree: treated as missing", clashes.loc[people.index])
    people = with_numbers(people, [field.name for field in fields if field.kind == "number"], flow)
    tested = people[[field.name for field in tests]].notna().mean(axis=1) >= 0.5
    people = flow.only(people, tested, "Most cognitive scores are missing")
    fields = complete(people, fields, flow)
    return People(fields, CLASSES, written(people, fields, flow), people["diagnosis"])


def _rows(path: Path, flow: Flow) -> pd.DataFrame:
    table = read_table(path, ["MRI_ID"], flow)
    scores = [key for key in map(header_key, table.cells) if key.split(" ")[0] in _TESTS]
    names = ["diagnosis", *(field.name for field in _DEMOGRAPHICS), *scores]
    rows = pd.DataFrame({name.replace(" ", "_"): present(table, name) for name in names})
    rows["diagnosis"] = rows["diagnosis"].replace(_DIAGNOSES).astype(object).str.upper()
    rows["sex"] = rows["sex"].replace(_SEXES)
    named = present(table, "MRI_ID").notna()
    if not named.all():
        flow.note("Rows without an id were skipped")
    return rows.set_index(table.column("MRI_ID"))[named.to_numpy()]
