"""Each person's class at baseline."""

import re
from pathlib import Path

import pandas as pd

from monosem.cohorts.adni.dictionary import Dictionary
from monosem.cohorts.adni.visits import earliest, read_visits
from monosem.cohorts.flow import Flow
from monosem.errors import UserError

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
_WORDS = {
    "MCI": r"\bmci\b|mild cognitive",
    "CN": r"\b(cn|nl|normal)\b",
    "Dementia": r"\b(ad|dementia|alzheimer)",
}


def diagnoses(baseline: pd.DataFrame, dictionary: Dictionary) -> pd.Series:
    """From the first of the three columns that a row has filled."""
    labels = pd.Series(None, baseline.index, object)
    for column in COLUMNS:
        cells = list(zip(baseline["phase"], baseline[column].fillna(""), strict=True))
        classes = {cell: _class(column, *cell, dictionary) for cell in set(cells)}
        labels = labels.fillna(pd.Series([classes[cell] for cell in cells], labels.index, object))
    return labels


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


def _class(column: str, phase: str | None, code: str, dictionary: Dictionary) -> str | None:
    # A change reads "NL to MCI", and the state that counts is the last.
    state = (dictionary.meaning(column, phase, code) or code).split(" to ")[-1]
    named = (name for name, words in _WORDS.items() if re.search(words, state))
    return next(named, COLUMNS[column].get(code))
