"""Decoding one visit's row. Codes and units belong to the row, so this precedes any merging."""

import re
from functools import cache

import pandas as pd

from monosem.cohorts.adni.dictionary import Dictionary
from monosem.cohorts.adni.fields import CODES, FAQ_ITEMS, FAQ_SCORES, FIELDS
from monosem.cohorts.flow import Flow
from monosem.cohorts.listed import with_numbers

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
