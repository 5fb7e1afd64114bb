"""The survey as a study of low cognitive performance."""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from monosem.cohorts.assemble import People, assemble
from monosem.cohorts.cells import each, number_text
from monosem.cohorts.flow import Flow
from monosem.cohorts.nhanes.fields import CODES, DECIMALS, FIELDS, NO_READING, REFUSED
from monosem.cohorts.nhanes.files import nhanes_files
from monosem.cohorts.own.layout import Layout
from monosem.cohorts.own.study_file import Column
from monosem.cohorts.study import Study, Task
from monosem.cohorts.tasks import tasks_of
from monosem.cohorts.text import UNKNOWN
from monosem.errors import UserError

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


def load_nhanes(folder: Path | None, seed: int) -> Study:
    """Those tested in English in distribution, and the others out of it."""
    people = _joined(nhanes_files(folder))
    flows = {"iid": Flow("NHANES, English"), "ood": Flow("NHANES, other languages")}
    flow = flows["iid"]
    flow.read("People eligible for the cognitive tests", len(people), _NAMES)
    people = flow.only(people, people[_TESTS].notna().all(axis=1), "Did not finish every test")
    english = people["CFALANG"] == 1
    groups = {
        "iid": flow.only(people, english, "Tested in another language: out of distribution"),
        "ood": people[~english],
    }
    flows["ood"].read("Finished every test, in another language", len(groups["ood"]), _NAMES)
    cohorts = {
        split: assemble(_described(group, flows[split]), split, flows[split], seed)
        for split, group in groups.items()
    }
    tasks = tasks_of(cohorts, dict.fromkeys(cohorts, ("Not low", "Low")), balanced=True)
    # Unlike a diagnosis, the cut lies between the last class and the rest.
    tasks["binary"] = Task(dict.fromkeys(cohorts, {"Not low": CLASSES[:2], "Low": CLASSES[2:]}))
    steps = (*flow.steps, *flows["ood"].steps)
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
    return Layout(fields=columns, id="SEQN", decimals=dict.fromkeys(_NAMES, _EXACT) | DECIMALS)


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
    numbers = numbers.round(DECIMALS)

    values = pd.DataFrame({name: _words(numbers[name]) for name in _NAMES})
    level = np.digitize(people["CFDDS"], [HIGH_OVER + 1, LOW_UNDER])
    return People(FIELDS, CLASSES, values, pd.Series(np.array(CLASSES)[level], people.index))


def _words(column: pd.Series) -> pd.Series:
    codes = CODES.get(column.name, {})
    return each(column, lambda x: UNKNOWN if np.isnan(x) else codes.get(x) or number_text(x))
