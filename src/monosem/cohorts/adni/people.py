"""ADNI's tables joined into a row per person, at baseline."""

import re
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import pandas as pd

from monosem.cohorts.adni.download import (
    REQUIRED,
    Dictionary,
    age_of,
    complete,
    present,
    with_numbers,
    written,
)
from monosem.cohorts.adni.fields import CODES, FAQ_ITEMS, FAQ_SCORES, FIELDS, SHORT, table_of
from monosem.cohorts.assemble import People
from monosem.cohorts.flow import Flow
from monosem.cohorts.tables.cells import each
from monosem.cohorts.tables.table import read_table
from monosem.errors import UserError
from monosem.settings import RecordSettings

_VISITS = {
    **dict.fromkeys(["sc", "v01", "4_sc"], "screening"),
    **dict.fromkeys(["bl", "m0", "m00", "v03", "4_bl"], "baseline"),
}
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
# For each measure: its unit's column, the unit of the text, how the two units' names begin,
# the conversion, and the decimals kept.
MEASURES = {
    "VSWEIGHT": ("VSWTUNIT", "kilograms", "k", "p|lb", lambda pounds: pounds * 0.45359237, 0),
    "VSTEMP": (
        "VSTMPUNT",
        "celsius",
        r"\W*(deg\w* )?c",
        r"\W*(deg\w* )?f",
        lambda f: (f - 32) / 1.8,
        1,
    ),
}


def adni_people(
    files: dict[str, Path], dictionary: Dictionary, settings: RecordSettings, flow: Flow
) -> People:
    """Everybody with a class at baseline and a row in each table."""
    tables = {}
    for table in (*REQUIRED, "ADAS"):
        names = [field.name for field in FIELDS if table_of(field.name) == table]
        names += COLUMNS if table == "DXSUM" else []
        if table in files:
            tables[table] = read_visits(files[table], names, flow, coded=table != "PTDEMOG")
    everybody = pd.Index(sorted(set().union(*(rows.index.unique() for rows in tables.values()))))
    flow.read("People in any of the tables", len(everybody), [field.name for field in FIELDS])
    flow.note("Only the listed fields are read, at baseline or else at screening")

    demographics = earliest(tables.pop("PTDEMOG"))
    visits = {table: baseline_and_screening(rows) for table, rows in tables.items()}
    diagnosed = _diagnosed(visits).reindex(everybody)
    labels = diagnosed["label"]
    labels = flow.only(labels, labels.notna(), "No diagnosis at a baseline visit or its screening")
    screened = (diagnosed["visit"][labels.index] == "screening").to_frame("DIAGNOSIS")
    flow.changed("No diagnosis at baseline, so the one at screening was taken", screened)
    if settings.adni_classes == "stages":
        labels = stages(files.get("ADNIMERGE"), labels.index, flow)
        labels = flow.only(labels, labels.notna(), "Dementia, or no stage in ADNIMERGE")
    labels = flow.only(labels, labels.index.isin(demographics.index), "Not in PTDEMOG")
    for table, (baseline, screening) in visits.items():
        seen = labels.index.isin(baseline.index.union(screening.index))
        labels = flow.only(labels, seen, f"No baseline or screening visit in {table}")

    visits.pop("ADAS", None)  # it decides who is in, as in the paper, but supplies no field
    parts = [_merged(*pair, labels.index, dictionary, flow) for pair in visits.values()]
    values = decoded(demographics.loc[labels.index], dictionary, flow).join(parts)
    ages = diagnosed["date"].dt.year[labels.index] - values["PTDOBYY"]
    fields = complete(values, FIELDS, flow)
    if settings.wording == "short":
        unused = [field.name for field in fields if field.name not in SHORT]
        flow.dropped("Not part of the short record", fields=unused)
        fields = [field for field in fields if field.name in SHORT]
    elif settings.wording == "full":
        fields = dictionary.worded(fields, flow)
    classes = CLASSES[settings.adni_classes]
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


def read_visits(path: Path, names: Sequence[str], flow: Flow, coded: bool = True) -> pd.DataFrame:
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


def earliest(rows: pd.DataFrame) -> pd.DataFrame:
    """Each person's first row."""
    return rows[~rows.index.duplicated()]


def baseline_and_screening(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each person's first baseline, and the last screening that does not come after it."""
    baseline = earliest(rows[rows["visit"] == "baseline"])
    screening = rows[rows["visit"] == "screening"]
    own = baseline[["date", "age"]].reindex(screening.index)
    after = (screening[["date", "age"]] > own).any(axis=1)
    order = ["age", "date", "blanks"]
    return baseline, earliest(screening[~after].sort_values(order, ascending=[False, False, True]))


def _diagnosed(visits: dict[str, tuple[pd.DataFrame, pd.DataFrame]]) -> pd.DataFrame:
    """Each person's row of DXSUM with its `label`: the baseline's or else, as in ADNI's R package,
    the screening's. DATADIC plays no part, since one in circulation calls dementia late MCI."""
    baseline, screening = visits["DXSUM"]
    enrolled = pd.concat(rows[[]] for rows, _ in visits.values()).index  # others failed screening
    rows = pd.concat([baseline, screening[screening.index.isin(enrolled)]]).assign(label=None)
    for column, codes in COLUMNS.items():
        cells = each(rows[column].fillna(""), partial(_class, codes))
        rows["label"] = rows["label"].fillna(cells)
    return earliest(rows.dropna(subset="label"))


def _class(codes: dict[str, str], cell: str) -> str | None:
    state = cell.split(" to ")[-1]  # a change reads "NL to MCI"
    named = (name for name, words in _WORDS.items() if re.search(words, state))
    return next(named, codes.get(cell))


def stages(path: Path | None, people: pd.Index, flow: Flow) -> pd.Series:
    """CN, EMCI or LMCI, from ADNIMERGE."""
    rows = read_visits(path, ["DX_bl"], flow, coded=False).dropna(subset="DX_bl") if path else None
    if rows is None or rows.empty:
        raise UserError(
            "adni_classes=stages needs an ADNIMERGE table with the column DX_bl. "
            "Add ADNIMERGE.csv to the DATA folder, or leave the setting out."
        )
    stage = earliest(rows)["DX_bl"].str.upper().reindex(people)
    concerned = (stage == "SMC").to_frame("DX_bl")
    flow.changed("A memory concern with normal cognition counts as a control", concerned)
    stage = stage.replace("SMC", "CN")
    return stage.where(stage.isin(CLASSES["stages"]))


def decoded(rows: pd.DataFrame, dictionary: Dictionary, flow: Flow) -> pd.DataFrame:
    """The rows' fields: numbers as floats in metric units, and codes as words."""
    fields = [field for field in FIELDS if field.name in rows]
    values = rows[[field.name for field in fields]]
    if "PTDOBYY" in values:
        years = values["PTDOBYY"].astype("string").str.extract(r"\b(\d{4})\b", expand=False)
        values["PTDOBYY"] = years.astype(object).fillna(values["PTDOBYY"])
    values = with_numbers(values, [field.name for field in fields if field.kind == "number"], flow)
    if "FAQTOTAL" in values:
        values["FAQTOTAL"] = _faq_total(values, flow)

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


def _faq_total(values: pd.DataFrame, flow: Flow) -> pd.Series:
    scores = {str(code): float(score) for code, score in enumerate(FAQ_SCORES)}
    summed = sum(values[item].map(scores).astype(float) for item in FAQ_ITEMS)
    total = values["FAQTOTAL"].fillna(summed)
    added = total.notna() & values["FAQTOTAL"].isna()
    flow.changed("A missing total was summed from its items' scores", added.to_frame())
    return total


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
