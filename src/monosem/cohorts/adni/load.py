"""ADNI and BrainLat as a study: their tables joined into a row per person, at baseline."""

import re
from collections.abc import Collection, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from monosem.cohorts.adni.download import (
    BRAINLAT,
    MISSING,
    REQUIRED,
    Dictionary,
    adni_files,
    age_of,
    present,
    read_dictionary,
)
from monosem.cohorts.adni.fields import CODES, FAQ_ITEMS, FAQ_SCORES, FIELDS, SHORT, table_of
from monosem.cohorts.assemble import People, assemble, tasks_of
from monosem.cohorts.study import Field, Flow, Study
from monosem.cohorts.tables.cells import each, header_key
from monosem.cohorts.tables.study_file import Column, Layout
from monosem.cohorts.tables.table import read_table
from monosem.errors import UserError
from monosem.settings import RecordSettings

_OTHERS = ("CN", "FTD", "AD")  # BrainLat's classes, in the order of the model's three classes
_DIAGNOSES = {"hc": "cn", "bvftd": "ftd"}
_SEXES = {"0": "female", "1": "male", "f": "female", "m": "male"}
_DEMOGRAPHICS = (
    Field("sex", "sex", "Demographics", "category"),
    Field("age", "age", "Demographics", "number"),
    Field("years_education", "education years", "Demographics", "number"),
    Field("laterality", "laterality", "Demographics", "category"),
)
_TESTS = {"moca": "Montreal Cognitive Assessment", "ifs": "INECO Frontal Screening"}
_VISITS = {
    **dict.fromkeys(["sc", "v01", "4_sc"], "screening"),
    **dict.fromkeys(["bl", "m0", "m00", "v03", "4_bl"], "baseline"),
}
COMPLETE = 0.8
_GAPS = "Missing, and written as unknown"
_ROLLOVER = ["init", "v06", "4_init"]
CLASSES = {"diagnosis": ("CN", "MCI", "Dementia"), "stages": ("CN", "EMCI", "LMCI")}
_CURRENT = {"1": "CN", "2": "MCI", "3": "Dementia"}
COLUMNS = {
    "DIAGNOSIS": _CURRENT,
    "DXCURREN": _CURRENT,
    "DXCHANGE": {
        **dict.fromkeys("179", "CN"),
        **dict.fromkeys("248", "MCI"),
        **dict.fromkeys("356", "Dementia"),
    },
}
_WORDS = {  # exports from R hold words in place of the codes
    "MCI": r"\bmci\b|mild cognitive",
    "CN": r"\b(cn|nl|normal)\b",
    "Dementia": r"\b(ad|dementia|alzheimer)",
}
_DEGREES = r"\W*(deg\w* )?"
# For each measure: its unit's column, the unit of the text, how the two units' names begin,
# the conversion, and the decimals kept.
MEASURES = {
    "VSWEIGHT": ("VSWTUNIT", "kilograms", "k", "p|lb", lambda pounds: pounds * 0.45359237, 0),
    "VSTEMP": ("VSTMPUNT", "celsius", f"{_DEGREES}c", f"{_DEGREES}f", lambda f: (f - 32) / 1.8, 1),
}


def load_adni(folder: Path, settings: RecordSettings, seed: int, prefix: str = "") -> Study:
    """ADNI in distribution and, if its files are there, BrainLat out of it."""
    files = adni_files(folder)
    flow, other = Flow(f"{prefix}ADNI"), Flow(f"{prefix}BrainLat")
    dictionary = read_dictionary(files.get("DATADIC"), flow)
    cohorts = {"iid": assemble(_adni_people(files, dictionary, settings, flow), "iid", flow, seed)}
    about = (
        "Participants in the Alzheimer's Disease Neuroimaging Initiative (ADNI), described and "
        "labelled at their baseline visit."
    )
    left_out: tuple[str, ...] = ()
    if BRAINLAT[0] in files:
        cohorts["ood"] = assemble(_brainlat_people(files, other), "ood", other, seed)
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


def _adni_people(
    files: dict[str, Path], dictionary: Dictionary, settings: RecordSettings, flow: Flow
) -> People:
    """Everybody with a class at baseline and a row in each table."""
    tables = {}
    for table in (*REQUIRED, "ADAS"):
        names = [field.name for field in FIELDS if table_of(field.name) == table]
        names += COLUMNS if table == "DXSUM" else []
        if table in files:
            tables[table] = _read_visits(files[table], names, flow, coded=table != "PTDEMOG")
    everybody = pd.Index(sorted(set().union(*(rows.index.unique() for rows in tables.values()))))
    flow.read("People in any of the tables", len(everybody), [field.name for field in FIELDS])
    flow.note("Only the listed fields are read, at baseline or else at screening")

    demographics = _earliest(tables.pop("PTDEMOG"))
    visits = {table: _at_entry(rows) for table, rows in tables.items()}
    diagnosed = _diagnosed(visits).reindex(everybody)
    labels = diagnosed["label"]
    labels = flow.only(labels, labels.notna(), "No diagnosis at a baseline visit or its screening")
    screened = (diagnosed["visit"][labels.index] == "screening").to_frame("DIAGNOSIS")
    flow.changed("No diagnosis at baseline, so the one at screening was taken", screened)
    if settings.adni_classes == "stages":
        labels = _stages(files.get("ADNIMERGE"), labels.index, flow)
        labels = flow.only(labels, labels.notna(), "Dementia, or no stage in ADNIMERGE")
    labels = flow.only(labels, demographics.index, "Not in PTDEMOG")
    for table, rows in visits.items():
        labels = flow.only(labels, rows.index, f"No baseline or screening visit in {table}")

    visits.pop("ADAS", None)  # it decides who is in, as in the paper, but supplies no field
    parts = [_merged(rows.loc[labels.index], dictionary, flow) for rows in visits.values()]
    values = _decoded(demographics.loc[labels.index], dictionary, flow).join(parts)
    ages = diagnosed["date"].dt.year[labels.index] - values["PTDOBYY"]
    fields = _complete(values, FIELDS, flow)
    if settings.wording == "short":
        unused = [field.name for field in fields if field.name not in SHORT]
        flow.dropped("Not part of the short record", fields=unused)
        fields = [field for field in fields if field.name in SHORT]
    elif settings.wording == "full":
        fields = dictionary.worded(fields, flow)
    flow.changed(_GAPS, values[[field.name for field in fields]].isna())
    return People(fields, CLASSES[settings.adni_classes], values, labels, ages=ages)


def _merged(rows: pd.DataFrame, dictionary: Dictionary, flow: Flow) -> pd.DataFrame:
    """Baseline values, with the screening visit's where those are missing."""
    values = _decoded(rows, dictionary, flow)
    merged = values.groupby(level=0).first()
    at_baseline = values[(rows["visit"] == "baseline").to_numpy()].reindex(merged.index)
    taken = merged.notna() & at_baseline.isna()
    flow.changed("Missing at baseline, and taken from screening", taken)
    return merged


def _read_visits(path: Path, names: Sequence[str], flow: Flow, coded: bool = True) -> pd.DataFrame:
    """The named columns and each row's phase, date and visit, indexed by RID, earliest first.

    With `coded`, the table must say which visit each row is.
    """
    table = read_table(path, ["RID"], flow)
    if coded and "VISCODE" not in table and "VISCODE2" not in table:
        raise UserError(f"{path} has no column VISCODE or VISCODE2. Download it with all columns.")
    code, code2 = present(table, "VISCODE"), present(table, "VISCODE2")
    visit = code2.map(_VISITS).astype(object).fillna(code.map(_VISITS))
    # A phase may call its own first visit a baseline, while VISCODE2 counts months since the first.
    later = code.isin(_ROLLOVER) | code2.isin(_ROLLOVER) | code2.astype(str).str.match("m0*[1-9]")
    dates = present(table, "EXAMDATE").fillna(present(table, "VISDATE"))

    rows = pd.DataFrame({name: present(table, name) for name in names}, table.cells.index)
    rows = rows.assign(
        blanks=rows.isna().sum(axis=1),
        rid=present(table, "RID").str.replace(r"^0+(?=.)", "", regex=True),
        phase=present(table, "PHASE"),
        visit=visit.mask(later),
        date=pd.to_datetime(dates.str[:10], format="mixed", errors="coerce"),
    )
    if rows["rid"].isna().any():
        flow.note("Rows without a RID were skipped")
    rows = rows.assign(age=rows["phase"].map(age_of), later=rows["visit"] != "screening")
    # The values break the last ties, so that the order of the file's rows decides nothing.
    order = ["age", "date", "later", "blanks", *names]
    return rows.dropna(subset="rid").sort_values(order).set_index("rid")


def _earliest(rows: pd.DataFrame) -> pd.DataFrame:
    """Each person's first row."""
    return rows[~rows.index.duplicated()]


def _at_entry(rows: pd.DataFrame) -> pd.DataFrame:
    """Each person's first baseline, and the last screening that does not come after it."""
    baseline = _earliest(rows[rows["visit"] == "baseline"])
    screening = rows[rows["visit"] == "screening"]
    own = baseline[["date", "age"]].reindex(screening.index)
    after = (screening[["date", "age"]] > own).any(axis=1)
    order = ["age", "date", "blanks"]
    latest = _earliest(screening[~after].sort_values(order, ascending=[False, False, True]))
    return pd.concat([baseline, latest])


def _diagnosed(visits: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Each person's row of DXSUM with its `label`: the baseline's or else, as in ADNI's R package,
    the screening's. DATADIC plays no part, since one in circulation calls dementia late MCI."""
    everything, rows = pd.concat(rows["visit"] for rows in visits.values()), visits["DXSUM"]
    enrolled = everything.index[everything == "baseline"]  # the others failed screening
    rows = rows[rows.index.isin(enrolled)].assign(label=None)
    for column, codes in COLUMNS.items():
        cells = each(rows[column].fillna(""), partial(_class, codes))
        rows["label"] = rows["label"].fillna(cells)
    return _earliest(rows.dropna(subset="label"))


def _class(codes: dict[str, str], cell: str) -> str | None:
    state = cell.split(" to ")[-1]  # a change reads "NL to MCI"
    named = (name for name, words in _WORDS.items() if re.search(words, state))
    return next(named, codes.get(cell))


def _stages(path: Path | None, people: pd.Index, flow: Flow) -> pd.Series:
    """CN, EMCI or LMCI, from ADNIMERGE."""
    rows = _read_visits(path, ["DX_bl"], flow, coded=False).dropna(subset="DX_bl") if path else None
    if rows is None or rows.empty:
        raise UserError(
            "adni_classes=stages needs an ADNIMERGE table with the column DX_bl. "
            "Add ADNIMERGE.csv to the DATA folder, or leave the setting out."
        )
    stage = _earliest(rows)["DX_bl"].str.upper().reindex(people)
    concerned = (stage == "SMC").to_frame("DX_bl")
    flow.changed("A memory concern with normal cognition counts as a control", concerned)
    stage = stage.replace("SMC", "CN")
    return stage.where(stage.isin(CLASSES["stages"]))


def _decoded(rows: pd.DataFrame, dictionary: Dictionary, flow: Flow) -> pd.DataFrame:
    """The rows' fields: numbers as floats in metric units, and codes as words."""
    fields = [field for field in FIELDS if field.name in rows]
    values = rows[[field.name for field in fields]]
    if "PTDOBYY" in values:
        years = values["PTDOBYY"].astype("string").str.extract(r"\b(\d{4})\b", expand=False)
        values["PTDOBYY"] = years.astype(object).fillna(values["PTDOBYY"])
    values = _with_numbers(values, [field.name for field in fields if field.kind == "number"], flow)
    if "FAQTOTAL" in values:
        scores = {str(code): float(score) for code, score in enumerate(FAQ_SCORES)}
        summed = values[list(FAQ_ITEMS)].map(scores.get).astype(float).sum(axis=1, skipna=False)
        added = values[["FAQTOTAL"]].isna().mul(summed.notna(), axis=0)
        flow.changed("A missing total was summed from its items' scores", added)
        values["FAQTOTAL"] = values["FAQTOTAL"].fillna(summed)

    coded = [name for name in values if name in CODES]
    for name in coded:
        values[name] = _words(rows[name], rows["phase"], dictionary)
    unlisted = values[coded].map(lambda words: "code " in str(words) and str(words)[-1].isdigit())
    flow.changed("A code that no dictionary lists, written as its number", unlisted)
    return _metric(values, flow) if "VSWEIGHT" in values else values


def _words(codes: pd.Series, phases: pd.Series, dictionary: Dictionary) -> pd.Series:
    @cache
    def words(cell: str | None, phase: str | None) -> str | None:
        if not isinstance(cell, str):
            return None
        meanings = [
            dictionary.meaning(str(codes.name), phase, code)
            or (f"code {code}" if code.isdigit() else code)
            for code in re.split(r"\s*[|:;]\s*", cell)
            if code not in {"", "-1", "-4"}
        ]
        return " and ".join(sorted(meanings)) or None

    return pd.Series(list(map(words, codes, phases)), codes.index, object)


def _metric(values: pd.DataFrame, flow: Flow) -> pd.DataFrame:
    for name, (column, unit, metric, imperial, convert, decimals) in MEASURES.items():
        given, units = values[name], values[column].fillna("").astype(str)
        converted = given.where(units.str.match(metric))
        converted = converted.mask(units.str.match(imperial), convert(given)).round(decimals)
        lost = given.notna() & converted.isna()
        flow.changed("A measure without a unit, treated as missing", lost.to_frame())
        altered = converted.notna() & (converted != given)
        flow.changed(f"Converted to {unit} and rounded", altered.to_frame())
        values[name] = converted
        values[column] = pd.Series(unit, values.index, object).where(converted.notna())
    return values


def _with_numbers(people: pd.DataFrame, names: Collection[str], flow: Flow) -> pd.DataFrame:
    """The frame with those columns as floats."""
    cells = people[list(names)]
    numbers = cells.apply(pd.to_numeric, errors="coerce").astype(float)
    numbers = numbers.where(np.isfinite(numbers))
    flow.changed("Not a number, and treated as missing", cells.notna() & numbers.isna())
    return people.assign(**numbers)


def _complete(people: pd.DataFrame, fields: Sequence[Field], flow: Flow) -> list[Field]:
    """The fields that enough people have."""
    sparse = [field.name for field in fields if people[field.name].notna().mean() < COMPLETE]
    flow.dropped("Too often missing to pass the completeness rule", fields=sparse)
    return [field for field in fields if field.name not in sparse]


def _brainlat_people(files: dict[str, Path], flow: Flow) -> People:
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
        people = flow.only(people, table.index, f"Not in {name}")
    agreed = ~clashes["diagnosis"]
    people = flow.only(people, agreed, "Rows with the same id disagree on the diagnosis")
    people = flow.only(people, people["diagnosis"].isin(_OTHERS), "Another diagnosis, or none")
    flow.changed("Rows with the same id disagree: treated as missing", clashes.loc[people.index])
    people = _with_numbers(people, [field.name for field in fields if field.kind == "number"], flow)
    tested = people[[field.name for field in tests]].notna().mean(axis=1) >= 0.5
    people = flow.only(people, tested, "Most cognitive scores are missing")
    fields = _complete(people, fields, flow)
    flow.changed(_GAPS, people[[field.name for field in fields]].isna())
    return People(fields, _OTHERS, people, people["diagnosis"])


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
