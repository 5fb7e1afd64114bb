"""NHANES 2011 to 2014: its files, its fields and its people."""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from monosem.cohorts.assemble import People, assemble, tasks_of
from monosem.cohorts.download import download
from monosem.cohorts.study import Field, Flow, Study, Task
from monosem.cohorts.tables.cells import number_text
from monosem.cohorts.tables.files import files_under, only_match
from monosem.cohorts.tables.study_file import Column, Layout
from monosem.errors import UserError

_DIFFICULTY = {1: "easy", 2: "harder", 3: "hard", 4: "unable", 5: "never"}
_ACTIVITIES = {
    "PFQ061A": "managing money",
    "PFQ061F": "housework",
    "PFQ061G": "cooking",
    "PFQ061Q": "going out",
    "PFQ061R": "social events",
    "PFQ061S": "leisure",
}
_WORDINGS = {
    "Demographics": {
        "RIAGENDR": "sex",
        "RIDAGEYR": "age",
        "DMDEDUC2": "education",
        "RIDRETH3": "ethnicity",
        "DMDMARTL": "marital status",
    },
    "Vital signs": {
        "BMXWT": "weight kg",
        "BPXSY1": "systolic",
        "BPXDI1": "diastolic",
        "BPXPLS": "pulse",
    },
    "Mood": {"DPQ020": "depressed"},
    "Word learning": {
        "CFDCST1": "first recall",
        "CFDCST2": "second recall",
        "CFDCST3": "third recall",
        "CFDCIT1": "first intrusion",
        "CFDCIT2": "second intrusion",
        "CFDCIT3": "third intrusion",
    },
    "Delayed recall": {"CFDCSR": "delayed recall", "CFDCIR": "delayed intrusion"},
    "Animal fluency": {"CFDAST": "animals named"},
    "Daily activities": _ACTIVITIES,
}
CODES = {
    "RIAGENDR": {1: "male", 2: "female"},
    "DMDEDUC2": {1: "primary", 2: "some secondary", 3: "secondary", 4: "some college", 5: "degree"},
    "RIDRETH3": {1: "mexican", 2: "hispanic", 3: "white", 4: "black", 6: "asian", 7: "other"},
    "DMDMARTL": {
        1: "married",
        2: "widowed",
        3: "divorced",
        4: "separated",
        5: "single",
        6: "partnered",
    },
    "DPQ020": {0: "no", 1: "sometimes", 2: "often", 3: "daily"},
    **dict.fromkeys(_ACTIVITIES, _DIFFICULTY),
}
# Elsewhere these are real values: 7 is an ethnicity and a recall score, and 77 an age.
REFUSED = {
    "DMDMARTL": [77, 99],
    **{name: [7, 9] for name in ("DMDEDUC2", "DPQ020", *_ACTIVITIES)},
}
NO_READING = {"BPXDI1": [0]}
FIELDS = tuple(
    Field(name, wording, subgroup, "category" if name in CODES else "number")
    for subgroup, wordings in _WORDINGS.items()
    for name, wording in wordings.items()
)


CLASSES = ("High", "Middle", "Low")
LOW_UNDER, HIGH_OVER = 34, 46
_TESTS = ["CFDDS", "CFDCST1", "CFDCST2", "CFDCST3", "CFDCSR", "CFDAST"]
_NAMES = [field.name for field in FIELDS]
_EXACT = 6  # decimals. Rounding restores the zeros, which pandas reads from SAS files as 5.4e-79
_ABOUT = (
    "People aged 60 and over in the US National Health and Nutrition Examination Survey "
    "(NHANES), 2011 to 2014. The survey has no diagnosis, so the label is performance on the "
    f"digit-symbol test: Low is under {LOW_UNDER}, High is over {HIGH_OVER}, and Middle lies "
    "between. That test never enters the text. People tested in a language other than English "
    "are out of distribution. Ages over 80 are recorded as 80. Source: CDC, National Center for "
    "Health Statistics, which does not endorse this analysis."
)
URL = "https://wwwn.cdc.gov/Nchs/Data/Nhanes/Public/{year}/DataFiles/{name}.xpt"
YEARS = {"G": 2011, "H": 2013}
SHA256 = {
    "BMX_G": "4814bfc3047ed400b9d43d285f8c3ea7c940ac6489404a9b699579715d158ec3",
    "BMX_H": "fd5e9fc6e6aab0a4aee6e699f51497bbc9b62101f7f43aee924c473e38fd9442",
    "BPX_G": "1dd66110f41465d601cd54f1e3c6010baafb9375f09fbcaa3aef2536876146fd",
    "BPX_H": "b6641efc30ac9b9de328dfbf4110d0d120439aadca2c2bc89f2e77310d1a0c8e",
    "CFQ_G": "086c0c5a1bcfe965671ec0ff1cd607d6924ce4ddee82610d21eea69bfbf353e7",
    "CFQ_H": "f1120a0fb956bfb327dbd02a8a2ad2a37054fac38acd2a23ab5b4aca1eb3dabd",
    "DEMO_G": "eaf0525d1952626885af3e935415a1f66ad62c18698080e7354789c125af252d",
    "DEMO_H": "f8f0cbb3085a323d4cde22349b164878fea1e64dbc404e65b5815c7816b547d7",
    "DPQ_G": "38c3e2cb303c6f635330bcbbb0534df90e20ccedee23cf7622ca1ccbc6811844",
    "DPQ_H": "b07c49c34a1a91b986f5ca0a1b577eba08ac8ee307010be5a66fc1ef80d8788c",
    "PFQ_G": "453ef39e77298921ff9d192cb03d40412e79100edd970e2bda13cf8e95937a10",
    "PFQ_H": "f0f396ecc38899933d447ca7b3060cdcb6d8f88c44adfc0a4fcf303d84d2bb9a",
}


def load_nhanes(folder: Path | None, seed: int) -> Study:
    """Those tested in English in distribution, and the others out of it."""
    people = _joined(nhanes_files(folder))
    flow, other = Flow("NHANES, English"), Flow("NHANES, other languages")
    flow.read("People eligible for the cognitive tests", len(people), _NAMES)
    people = flow.only(people, people[_TESTS].notna().all(axis=1), "Did not finish every test")
    english = people["CFALANG"] == 1
    flow.dropped("Tested in another language: out of distribution", (~english).sum())
    other.read("Finished every test, in another language", len(people[~english]), _NAMES)
    cohorts = {
        "iid": assemble(_described(people[english], flow), "iid", flow, seed),
        "ood": assemble(_described(people[~english], other), "ood", other, seed),
    }
    tasks = tasks_of(cohorts, dict.fromkeys(cohorts, ("Not low", "Low")), balanced=True)
    # Unlike a diagnosis, the cut lies between the last class and the rest.
    tasks["binary"] = Task(dict.fromkeys(cohorts, {"Not low": CLASSES[:2], "Low": CLASSES[2:]}))
    steps = (*flow.steps, *other.steps)
    return Study(_ABOUT, False, False, cohorts, tasks, steps, layout=_layout().model_dump())


def _layout() -> Layout:
    """New people's values may be the survey's codes, or the words that records use."""
    columns = {
        field.name: Column(
            kind=field.kind,
            codes={str(code): word for code, word in CODES.get(field.name, {}).items()},
            missing=tuple(map(str, (REFUSED | NO_READING).get(field.name, ()))),
        )
        for field in FIELDS
    }
    return Layout(fields=columns, id="SEQN")


def _joined(files: dict[str, Path]) -> pd.DataFrame:
    """A row for each person in the cognitive tables."""
    cycles: dict[str, list[pd.DataFrame]] = {}
    for name, path in files.items():
        cycles.setdefault(name.split("_")[0], []).append(_read(path))
    tables = {name: pd.concat(frames) for name, frames in cycles.items()}
    people = tables.pop("CFQ").join(list(tables.values()))
    if absent := sorted({*_NAMES, *_TESTS, "CFALANG"} - set(people)):
        raise UserError(f"The NHANES files lack {', '.join(absent)}. Download them again.")
    return people.round(_EXACT).rename(index=number_text)


def _read(path: Path) -> pd.DataFrame:
    compression = "gzip" if path.suffix.lower() == ".gz" else None
    try:
        table = pd.read_sas(path, format="xport", compression=compression).set_index("SEQN")
    except (ValueError, OSError, EOFError, KeyError, zlib.error) as error:
        raise UserError(f"{path} is not an NHANES transport file. Download it again.") from error
    return table.filter([*_NAMES, "CFDDS", "CFALANG"])


def _described(people: pd.DataFrame, flow: Flow) -> People:
    numbers = people[_NAMES]
    flow.changed("Not recorded, and written as unknown", numbers.isna())
    refused = numbers.isin(REFUSED)
    flow.changed("Refused or did not know, and written as unknown", refused)
    silent = numbers.isin(NO_READING)
    flow.changed("A diastolic pressure of zero is no reading, and is written as unknown", silent)
    numbers = numbers.mask(refused | silent)
    flow.changed("Weight rounded to whole kilograms", numbers[["BMXWT"]] % 1 > 0)
    values = numbers.round({"BMXWT": 0}).replace(CODES)
    level = np.digitize(people["CFDDS"], [HIGH_OVER + 1, LOW_UNDER])
    return People(FIELDS, CLASSES, values, pd.Series(np.array(CLASSES)[level], people.index))


def nhanes_files(folder: Path | None) -> dict[str, Path]:
    """Each table's file. With no folder they come from the cache, or are downloaded into it."""
    if folder is None:
        return {name: _download(name) for name in SHA256}
    files = files_under(folder)
    found = {name: only_match(files, rf"{name}\.xpt(\.gz)?", name) for name in SHA256}
    if absent := [f"{name}.xpt" for name, path in found.items() if path is None]:
        raise UserError(
            f"{folder} lacks {', '.join(absent)}. Add them, as .xpt or .xpt.gz, "
            "or leave DATA out to download them."
        )
    return {name: path for name, path in found.items() if path}


def _download(name: str) -> Path:
    url = URL.format(year=YEARS[name[-1]], name=name)
    fix = "Try again, or download the NHANES files yourself and set DATA to their folder."
    return download(url, "nhanes", f"{name}.xpt", SHA256[name], fix)
