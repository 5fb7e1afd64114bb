"""The simulated participants written out as an ADNI download, with its quirks."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator

from monosem.cohorts.adni.fields import FIELDS, table_of
from monosem.cohorts.simulator.dictionary import dictionary_rows

_FILES = {
    "DXSUM": "Diagnosis/DXSUM_PDXCONV_ADNIALL.csv",
    "PTDEMOG": "Subjects/All_Subjects_PTDEMOG_01Jan2025.csv",
    "NEUROBAT": "Assessments/NEUROBAT_01Jan2025.csv",
    "FAQ": "Assessments/ADNI_FAQ.csv",
    "ADAS": "Assessments/ADAS_01Jan2025.csv",
    "VITALS": "Medical/VITALS.csv",
}
# VISCODE2, the month, and the phases with a VISCODE of their own.
_VISITS = {
    "sc": ("02", {"ADNI2": "v01", "ADNI4": "4_sc"}),
    "bl": ("03", {"ADNI2": "v03", "ADNI4": "4_bl"}),
    "m48": ("04", {"ADNI2": "v06", "ADNI3": "init", "ADNI4": "4_init"}),
}
_NEXT_PHASE = {"ADNI1": "ADNI2", "ADNIGO": "ADNI2", "ADNI2": "ADNI3", "ADNI3": "ADNI4"}
_SOMETIMES_MISSING = ["ANARTERR", "TRABSCOR", "AVDELTOT", "VSRESP", "VSTEMP", "PTHOME"]


def write_adni(folder: Path, people: pd.DataFrame, random: Generator) -> None:
    """Write the tables, a dictionary, and a table that must not be taken for VITALS."""
    people = _as_recorded(people, random)
    failed = people.head(40).rename(index=lambda rid: rid + len(people))
    rolled = people[people["PHASE"].isin(_NEXT_PHASE)].iloc[::8]
    rolled = rolled.assign(
        PHASE=rolled["PHASE"].map(_NEXT_PHASE),
        year=rolled["year"] + 4,
        level=(rolled["level"] + 1).clip(upper=2),
        PTMARRY=2,
    )
    screening = pd.concat([_visit(people, "sc"), _visit(failed, "sc").assign(VISCODE2="f")])
    baseline, later = _visit(people, "bl"), _visit(rolled, "m48")
    baseline.loc[baseline["PHASE"] == "ADNI4", "VISCODE2"] = ""
    # ADNI1 takes the weight at screening only.
    baseline.loc[baseline["PHASE"] == "ADNI1", ["VSWEIGHT", "VSWTUNIT"]] = -4

    tables = {}
    for table, name in _FILES.items():
        first = {"PTDEMOG": [screening], "VITALS": [screening, baseline]}.get(table, [baseline])
        rows = pd.concat([later, *first, *([screening] if table == "DXSUM" else [])])
        names = [field.name for field in FIELDS if table_of(field.name) == table]
        tables[name] = rows[["PHASE", "VISCODE", "VISCODE2", "VISDATE", *names]]
        if table == "DXSUM":
            old_names = {"PHASE": "Phase", "VISDATE": "EXAMDATE"}
            tables[name] = tables[name].rename(columns=old_names).assign(**_diagnosis(rows))
        elif table == "ADAS":
            tables[name] = tables[name].assign(TOTSCORE=(7 + 5 * rows["severity"]).round().clip(0))
    tables["Medical/AV45VITALS.csv"] = baseline[["PHASE", "VISCODE", "VSPULSE"]].head()
    stage = np.take(["CN", "EMCI", "AD"], people["level"])
    stage[(people["level"] == 1) & (people["severity"] > 1)] = "LMCI"
    tables["ADNIMERGE.csv"] = pd.DataFrame({"VISCODE": "bl", "DX_bl": stage}, people.index)
    for name, rows in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        rows.to_csv(folder / name)
    dictionary_rows().to_csv(folder / "DATADIC_01Jan2025.csv", index=False)


def _as_recorded(people: pd.DataFrame, random: Generator) -> pd.DataFrame:
    """The values in the units, codes and date formats of each site and phase."""
    size, newest = len(people), people["PHASE"] == "ADNI4"
    imperial = random.random(size) < 0.8
    born = people["PTDOBYY"].astype(int).astype(str)
    people = people.assign(
        VSWTUNIT=2 - imperial,
        VSTMPUNT=2 - imperial,
        VSWEIGHT=people["VSWEIGHT"].mask(imperial, people["VSWEIGHT"] / 0.45359237).round(1),
        VSTEMP=people["VSTEMP"].mask(imperial, people["VSTEMP"] * 1.8 + 32).round(1),
        PTDOB=np.char.mod("%02d/", random.integers(1, 13, size)) + born,
        PTDOBYY=born.mask(newest, born + "-01-01"),
        PTRACCAT=people["PTRACCAT"].astype(str).mask(newest & (people["PTRACCAT"] == 6), "4|5"),
        PTHOME=people["PTHOME"].mask(newest & (people["PTHOME"] == 1), 9),
        DXDEP=people["DXDEP"].mask(people["PHASE"] == "ADNI1", -4),
    )
    for name in _SOMETIMES_MISSING:
        marks = random.choice(["-1", "-4", "-4.0", "NA", ""], size)
        people[name] = people[name].astype(object).mask(random.random(size) < 0.015, marks)
    return people


def _visit(people: pd.DataFrame, code: str) -> pd.DataFrame:
    month, own_codes = _VISITS[code]
    return people.assign(
        VISCODE=[own_codes.get(phase, code) for phase in people["PHASE"]],
        VISCODE2=code,
        VISDATE=people["year"].astype(str) + f"-{month}-15",
    )


def _diagnosis(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    code, phase = rows["level"].to_numpy() + 1, rows["PHASE"]
    return {
        "DXCURREN": np.where(phase == "ADNI1", code, -4),
        "DXCHANGE": np.where(phase.isin(["ADNIGO", "ADNI2"]), code, -4),
        "DIAGNOSIS": np.where(phase.isin(["ADNI3", "ADNI4"]), code, -4),
        "DXNORM": np.where(code == 1, 1, -4),
    }
