"""The simulated study: people are drawn, written out as downloads, and read by the real loaders.

Severity is the class's number (0, 1 or 2) plus noise, so the classes overlap, and test scores
depend on the class only through it.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.random import Generator

from monosem.cohorts.adni.download import BRAINLAT, PHASES
from monosem.cohorts.adni.fields import (
    CLOCK_ITEMS,
    CODES,
    FAQ_ITEMS,
    FAQ_SCORES,
    FIELDS,
    TRIALS,
    table_of,
)
from monosem.cohorts.adni.load import load_adni
from monosem.cohorts.simulator.truth import ADNI_SIZES, BRAINLAT_SIZES, INTERACTING
from monosem.cohorts.study import Study
from monosem.core.seeds import generator
from monosem.settings import RecordSettings

_ABOUT = (
    "These people are simulated, and nothing found in them is evidence about a disease. A seeded "
    "generator writes files in the formats of ADNI (in distribution) and BrainLat (out of "
    "distribution), with the paper's class sizes. Test scores follow a hidden severity that "
    "overlaps between the classes. Vital signs and handedness have no link to the class, and "
    "delayed recall means more in a highly educated person."
)
OVERLAP = 0.45  # the spread of severity within a class
# The first year and the share of each phase. DXDEP is absent in ADNI1, and passes the
# completeness rule only while that phase is small.
_PHASES = {
    "ADNI1": (2005, 0.14),
    "ADNIGO": (2009, 0.06),
    "ADNI2": (2011, 0.35),
    "ADNI3": (2017, 0.27),
    "ADNI4": (2022, 0.18),
}
# The means of the three classes, the noise and the highest score.
_SCORES = {
    "AVTOT1": ((5.3, 4.4, 3.4), 1.4, 15),
    "AVTOT2": ((7.7, 6.0, 4.4), 1.6, 15),
    "AVTOT3": ((9.2, 7.0, 4.9), 1.7, 15),
    "AVTOT4": ((10.1, 7.6, 5.1), 1.8, 15),
    "AVTOT5": ((10.7, 8.0, 5.2), 1.8, 15),
    "AVTOT6": ((8.4, 5.0, 1.7), 2.4, 15),
    "AVTOTB": ((5.0, 4.0, 3.0), 1.5, 15),
    "AVDELTOT": ((13.3, 10.6, 7.2), 2.4, 15),
    "CATANIMSC": ((20, 17, 12), 4.5, 60),
    "ANARTERR": ((9.0, 12.8, 16), 8, 50),
}
_TRAILS = {"TRAASCOR": ((36, 42, 64), 150), "TRABSCOR": ((86, 115, 202), 300)}
_ERRORS = {
    **{f"AVERR{trial}": (0.3, 0.45, 0.6) for trial in TRIALS},
    **dict.fromkeys(["TRAAERRCOM", "TRAAERROM", "CATANINTR"], (0.05, 0.1, 0.3)),
    **dict.fromkeys(["TRABERRCOM", "TRABERROM"], (0.4, 0.7, 1.5)),
    **dict.fromkeys(["AVDELERR1", "AVDELERR2", "CATANPERS"], (0.9, 1.4, 2.0)),
}
_CHOICES: dict[str, dict[int | str, float]] = {
    "PTHAND": {1: 0.9, 2: 0.1},
    "PTMARRY": {1: 0.73, 2: 0.12, 3: 0.1, 4: 0.05},
    "PTHOME": {1: 0.75, 2: 0.12, 3: 0.08, 5: 0.05},
    "PTTLANG": {1: 0.98, 2: 0.02},
    "PTPLANG": {1: 0.95, 2: 0.03, 3: 0.02},
    "PTETHCAT": {1: 0.06, 2: 0.94},
    "PTRACCAT": {5: 0.82, 4: 0.11, 2: 0.05, 6: 0.02},
    "PTSOURCE": {1: 0.96, 2: 0.04},
    "VSTMPSRC": {1: 0.75, 2: 0.2, 3: 0.05},
}
_VITALS = {"VSWEIGHT": (77, 14), "VSBPSYS": (134, 16), "VSBPDIA": (75, 9), "VSPULSE": (65, 10)}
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
_CLOCK = (
    "The outline is close to a circle",
    "The numerals are evenly spread",
    "The numerals are the right ones",
    "Both hands are drawn",
    "The hands show the time asked for",
)
_TEXTS = {
    "PTGENDER": "Sex of the participant",
    "PTDOB": "Month and year of birth",
    "PTDOBYY": "Year of birth",
    "PTHAND": "Preferred hand",
    "PTMARRY": "Marital status on entering the study",
    "PTEDUCAT": "Years spent in education",
    "PTNOTRT": "Has the participant retired?",
    "PTHOME": "Kind of home",
    "PTTLANG": "Language of the tests",
    "PTPLANG": "Language spoken most",
    "PTETHCAT": "Ethnic group",
    "PTRACCAT": "Racial group",
    "PTSOURCE": "How these details were gathered",
    "DXDEP": "Are there signs of depression?",
    "VSWEIGHT": "1a. Body weight",
    "VSWTUNIT": "1b. Unit of weight",
    "VSBPSYS": "Systolic pressure in mmHg",
    "VSBPDIA": "Diastolic pressure in mmHg",
    "VSPULSE": "Heartbeats a minute while seated",
    "VSRESP": "Breaths a minute",
    "VSTEMP": "Body temperature",
    "VSTMPSRC": "Where the temperature was taken",
    "VSTMPUNT": "Unit of temperature",
    **{
        test + item: text
        for test in ("CLOCK", "COPY")
        for item, text in zip([*CLOCK_ITEMS, "SCOR"], [*_CLOCK, "Sum of points"], strict=True)
    },
    **{f"AVTOT{trial}": f"Words recalled in the {word} trial" for trial, word in TRIALS.items()},
    **{f"AVERR{trial}": "Intruding words" for trial in TRIALS},
    "CATANIMSC": "Different animals named in a minute",
    "CATANPERS": "Animals named twice",
    "CATANINTR": "Words that are not animals",
    **{f"TRA{part}SCOR": f"Seconds taken for part {part}" for part in "AB"},
    **{f"TRA{part}ERRCOM": "Wrong connections" for part in "AB"},
    **{f"TRA{part}ERROM": "Missed connections" for part in "AB"},
    "AVDEL30MIN": "Words recalled after half an hour",
    "AVDELERR1": "Intruding words",
    "AVDELTOT": "Words recognised in a list",
    "AVDELERR2": "Intruding words",
    "ANARTERR": "Words pronounced wrongly",
    "FAQFINAN": "Handling bills and a bank account",
    "FAQFORM": "Dealing with taxes and official forms",
    "FAQSHOP": "Buying food and clothes without company",
    "FAQGAME": "Keeping up a pastime or a demanding game",
    "FAQBEVG": "Making a hot drink safely",
    "FAQMEAL": "Cooking a full meal",
    "FAQEVENT": "Staying informed about the news",
    "FAQTV": "Following the thread of a programme or a book",
    "FAQREM": "Keeping appointments and medicines in mind",
    "FAQTRAVL": "Getting to distant places by car or by bus",
    "FAQTOTAL": "Sum of the points for all activities",
}
_SIZES = BRAINLAT_SIZES | {"PD": 25, "MS": 15}  # the loader leaves the last two out
# For each diagnosis: mean age, and the severity of the memory and of the frontal deficit.
_PROFILES = {
    "CN": (68, 0, 0),
    "FTD": (67, 0.9, 1.4),
    "AD": (74, 1.6, 1.0),
    "PD": (68, 0.4, 0.5),
    "MS": (45, 0.2, 0.3),
}
# For each total, the highest score of each of its items.
_ITEMS = {
    "moca_total": {
        "visuospatial": 5,
        "naming": 3,
        "attention": 6,
        "language": 3,
        "abstraction": 2,
        "memory": 5,
        "orientation": 6,
    },
    "ifs_total_score": {
        "motor_series": 3,
        "conflict": 3,
        "motor_control": 3,
        "digits": 6,
        "months": 2,
        "visual_memory": 4,
        "proverbs": 3,
        "verbal_control": 6,
    },
}


def write_simulated(folder: Path, seed: int) -> None:
    """Write what looks like a download of both cohorts."""
    random = generator(seed, "simulated ADNI")
    write_adni(folder / "ADNI", adni_values(random), random)
    write_brainlat(folder / "BrainLat", generator(seed, "simulated BrainLat"))


def load_simulated(settings: RecordSettings, seed: int) -> Study:
    """Write the files to a temporary folder, and read them back."""
    with TemporaryDirectory() as folder:
        write_simulated(Path(folder), seed)
        study = load_adni(Path(folder), settings, seed, prefix="Simulated ")
    return replace(study, about=_ABOUT, simulated=True, restricted=False)


def adni_values(random: Generator) -> pd.DataFrame:
    """A row per person, in ADNI's codes, with weight in kilograms and temperature in Celsius."""
    level = random.permutation(np.repeat([0, 1, 2], ADNI_SIZES))
    size = len(level)
    severity = level + random.normal(0, OVERLAP, size)
    first_years, shares = zip(*_PHASES.values(), strict=True)
    phase = random.choice(len(_PHASES), size, p=shares)
    year = np.take(first_years, phase) + random.integers(0, 2, size)
    age = random.normal(np.take([71.0, 72.4, 74.6], level), np.take([7.1, 7.7, 8.0], level))
    education = random.normal(np.take([16.6, 15.95, 15.2], level), 2.6).round().clip(6, 20)
    columns = {
        "PHASE": np.take(list(_PHASES), phase),
        "PTDOBYY": year - age.round().clip(50, 95),
        "PTEDUCAT": education,
        "PTGENDER": 1 + (random.random(size) < np.take([0.60, 0.43, 0.44], level)),
        "PTNOTRT": 1 * (random.normal(64, 7, size) < age),
        "DXDEP": 1 * (random.random(size) < _along(severity, (0.05, 0.12, 0.2))),
        **{name: random.choice(list(p), size, p=list(p.values())) for name, p in _CHOICES.items()},
        **{name: random.normal(*spread, size).round() for name, spread in _VITALS.items()},
        "VSRESP": random.integers(12, 21, size),
        "VSTEMP": random.normal(36.5, 0.35, size).round(1),
        **_test_scores(severity, education, random),
        **_item_scores(severity, random),
    }
    people = pd.DataFrame({"level": level, "severity": severity, "year": year, **columns})
    return people.set_axis(pd.RangeIndex(1, size + 1, name="RID"))


def _along(severity: np.ndarray, means: Sequence[float]) -> np.ndarray:
    """The line through the three classes' means, continued at both ends."""
    ends = (3 * means[0] - 2 * means[1], *means, 3 * means[2] - 2 * means[1])
    return np.interp(severity, (-2, 0, 1, 2, 4), ends)


def _test_scores(
    severity: np.ndarray, education: np.ndarray, random: Generator
) -> dict[str, np.ndarray]:
    scores = {
        name: random.normal(_along(severity, means), noise).round().clip(0, highest)
        for name, (means, noise, highest) in _SCORES.items()
    }
    for name, (means, longest) in _TRAILS.items():
        typical = _along(severity, np.log(means).tolist())
        scores[name] = random.lognormal(typical - 0.08, 0.32).round().clip(12, longest)
    for name, rates in _ERRORS.items():
        scores[name] = random.poisson(_along(severity, rates).clip(0.01))
    gain = (1 + 0.3 * (education - 16)).clip(0.1, 1.9)
    recall = 3.6 + gain * _along(severity, (3.6, 0, -4.6))
    scores[INTERACTING[0]] = random.normal(recall, 1.7).round().clip(0, 15)
    return scores


def _item_scores(severity: np.ndarray, random: Generator) -> dict[str, np.ndarray]:
    size = len(severity)
    scores: dict[str, np.ndarray] = {}
    for test, slips in {"CLOCK": (0.055, 0.13, 0.33), "COPY": (0.012, 0.055, 0.14)}.items():
        items = 1 * (random.random((len(CLOCK_ITEMS), size)) > _along(severity, slips))
        scores |= {test + item: row for item, row in zip(CLOCK_ITEMS, items, strict=True)}
        scores[f"{test}SCOR"] = items.sum(axis=0)
    need = _along(severity, (-3.1, -1.2, 0.75)) + random.normal(0, 0.6, size)
    ease = np.array([0.4, 0.5, 0, -0.2, -0.7, -0.1, -0.1, -0.2, 0.6, 0.1])[:, None]
    points = np.digitize(random.normal(need + ease, 0.8), (0, 1.0, 1.9))
    never_did = random.random(points.shape) < 0.06
    codes = np.where(never_did, np.take([1, 2, 4, 5], points), np.take([0, 3, 4, 5], points))
    total = np.take(FAQ_SCORES, codes).sum(axis=0)
    return scores | dict(zip(FAQ_ITEMS, codes, strict=True)) | {"FAQTOTAL": total}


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


def dictionary_rows() -> pd.DataFrame:
    """A row for each field in each phase."""
    return pd.DataFrame(
        {
            "PHASE": phase.upper(),
            "TBLNAME": table_of(field.name),
            "FLDNAME": field.name,
            "TEXT": _TEXTS[field.name],
            "CODE": CODES.get(field.name, "0..15" if "AVTOT" in field.name else "-4").title(),
            "UNITS": "-4",
        }
        for phase in PHASES
        for field in FIELDS
        if (phase, field.name) != ("adni1", "DXDEP")
    )


def write_brainlat(folder: Path, random: Generator) -> None:
    """Write the three tables."""
    diagnosis = random.permutation(np.repeat(list(_SIZES), list(_SIZES.values())))
    size = len(diagnosis)
    ids = pd.Index([f"sub-{number:04d}" for number in range(1, size + 1)], name="MRI_ID")
    age, *deficits = np.array([_PROFILES[name] for name in diagnosis]).T
    spelled = pd.Series(diagnosis, ids)
    spelled = spelled.mask(random.random(size) < 0.3, spelled.replace({"CN": "HC", "FTD": "bvFTD"}))
    demographics = pd.DataFrame(
        {
            "diagnosis": spelled,
            "sex": random.integers(0, 2, size),
            "Age": random.normal(age, 8, size).round(),
            "years_education": random.normal(13, 4, size).round().clip(2, 22),
            "laterality": 1 + (random.random(size) < 0.08),
        }
    )
    demographics["years_education"] = demographics["years_education"].mask(
        random.random(size) < 0.03
    )

    cognition, shared = pd.DataFrame({"diagnosis": spelled}), random.normal(0, OVERLAP, size)
    for (total, items), deficit in zip(_ITEMS.items(), deficits, strict=True):
        success = 1 / (1 + np.exp(1.2 * random.normal(deficit + shared, 0.25) - 1.8))
        test = total.split("_")[0]
        scores = {f"{test}_{item}": random.binomial(top, success) for item, top in items.items()}
        cognition = cognition.assign(**scores, **{total: sum(scores.values())})

    folder.mkdir(parents=True)
    paths = [folder / f"{name}.csv" for name in BRAINLAT]
    pd.concat([demographics, demographics.head(6)]).to_csv(paths[0], encoding="utf-8-sig")
    cognition.to_csv(paths[1], sep=";")
    pd.DataFrame({"diagnosis": spelled, "T1": 1}).to_csv(paths[2])
