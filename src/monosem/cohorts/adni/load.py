"""ADNI and BrainLat as a study."""

from pathlib import Path

import pandas as pd

from monosem.cohorts.adni.download import (
    BRAINLAT,
    MISSING,
    Dictionary,
    adni_files,
    complete,
    present,
    read_dictionary,
    with_numbers,
    written,
)
from monosem.cohorts.adni.fields import FIELDS
from monosem.cohorts.adni.people import MEASURES, adni_people
from monosem.cohorts.assemble import People, assemble, tasks_of
from monosem.cohorts.flow import Flow
from monosem.cohorts.study import Field, Study
from monosem.cohorts.tables.cells import header_key
from monosem.cohorts.tables.study_file import Column, Layout
from monosem.cohorts.tables.table import read_table
from monosem.errors import UserError
from monosem.settings import RecordSettings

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


def load_adni(folder: Path, settings: RecordSettings, seed: int, prefix: str = "") -> Study:
    """ADNI in distribution and, if its files are there, BrainLat out of it."""
    files = adni_files(folder)
    flow, other = Flow(f"{prefix}ADNI"), Flow(f"{prefix}BrainLat")
    dictionary = read_dictionary(files.get("DATADIC"), flow)
    cohorts = {"iid": assemble(adni_people(files, dictionary, settings, flow), "iid", flow, seed)}
    about = (
        "Participants in the Alzheimer's Disease Neuroimaging Initiative (ADNI), described and "
        "labelled at their baseline visit."
    )
    left_out: tuple[str, ...] = ()
    if BRAINLAT[0] in files:
        cohorts["ood"] = assemble(brainlat_people(files, other), "ood", other, seed)
        about += (
            " Out of distribution are participants in the Latin American Brain Health Institute's "
            "BrainLat data set, which shares almost no fields with ADNI."
        )
    else:
        left_out = ("There is no out-of-distribution cohort: BrainLat's files are not in DATA.",)
    tasks = tasks_of(cohorts, dict.fromkeys(cohorts, ("CN", "Impaired")), balanced=True)
    steps, layout = (*flow.steps, *other.steps), _layout(dictionary).model_dump()
    return Study(about, False, True, cohorts, tasks, steps, left_out, layout)


def _layout(dictionary: Dictionary) -> Layout:
    """New people's values are in the records' units. A category may be its word or its code."""
    columns = {}
    for field in FIELDS:
        settled = dictionary.settled(field.name) if field.kind == "category" else {}
        codes = {code: word for code, word in settled.items() if code not in MISSING}
        columns[field.name] = Column(kind=field.kind, codes=codes, missing=tuple(sorted(MISSING)))
    units = {name: (column, unit) for name, (column, unit, *_) in MEASURES.items()}
    return Layout(fields=columns, id="RID", units=units)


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
