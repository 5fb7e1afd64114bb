"""The way in: a cohort's name becomes a study."""

import math
from dataclasses import replace
from pathlib import Path

from monosem.cohorts.adni.download import adni_files
from monosem.cohorts.adni.load import load_adni
from monosem.cohorts.hallmarks import hallmarks_files, load_hallmarks
from monosem.cohorts.nhanes import load_nhanes, nhanes_files
from monosem.cohorts.simulator.load import load_simulated
from monosem.cohorts.study import Cohort, Step, Study
from monosem.cohorts.tables.load import load_own
from monosem.cohorts.tables.study_file import read_study_file
from monosem.errors import UserError
from monosem.settings import RecordSettings

DOWNLOADED = {"nhanes": "NHANES", "hallmarks": "Hallmarks of Cancer"}  # unless DATA is given


def load_study(cohort: str, data: Path | None, settings: RecordSettings, seed: int) -> Study:
    """The study that `cohort` names: simulated, nhanes, hallmarks, adni, or a study file."""
    _check(cohort, data)
    if cohort == "simulated":
        study = load_simulated(settings, seed)
    elif cohort == "nhanes":
        study = load_nhanes(data, seed)
    elif cohort == "hallmarks":
        study = load_hallmarks(data, seed)
    elif data is not None:
        study = load_adni(data, settings, seed)
    else:
        study = load_own(read_study_file(Path(cohort)), seed)
    if settings.tasks == "binary" and len(study.tasks) > 1:
        reason = "The task with more classes is left out by the setting records.tasks."
        only = {"binary": study.tasks["binary"]}
        study = replace(study, tasks=only, left_out=(*study.left_out, reason))
    return thinned(study, settings.per_class, seed) if settings.per_class else study


def source_files(cohort: str, data: Path | None) -> list[Path]:
    """Every file or folder whose content decides the study. Open data is downloaded if need be."""
    _check(cohort, data)
    if cohort == "simulated":
        return []
    if cohort == "nhanes":
        return list(nhanes_files(data).values())
    if cohort == "hallmarks":
        return hallmarks_files(data)
    if data is not None:
        return list(adni_files(data).values())
    return [Path(cohort), *read_study_file(Path(cohort)).tables()]


def _check(cohort: str, data: Path | None) -> None:
    is_study_file = Path(cohort).suffix.lower() in {".yml", ".yaml"}
    if not is_study_file and cohort not in {"simulated", "adni", *DOWNLOADED}:
        raise UserError(
            f"There is no cohort {cohort!r}. Choose simulated, nhanes, hallmarks, adni or a study "
            "file (.yml). `monosem new TABLE --label COLUMN` drafts a study file from a table."
        )
    if cohort == "adni" and data is None:
        raise UserError(
            "ADNI cannot be downloaded for you. Set DATA to the folder of your download."
        )
    if cohort not in {"adni", *DOWNLOADED} and data is not None:
        raise UserError(
            f"The cohort {cohort} does not use DATA. Leave DATA out, or choose nhanes, hallmarks "
            "or adni."
        )


_REASON = "Outside the random sample that the setting records.per_class asks for"


def thinned(study: Study, per_class: int, seed: int) -> Study:
    """About `per_class` people of each class. All keep their part, and no part loses a class."""
    cohorts = {split: _sample(cohort, per_class, seed) for split, cohort in study.cohorts.items()}
    left = {cohort.name: len(cohort) for cohort in cohorts.values()}
    flow = []
    for step in study.flow:
        if step.action == "kept" and (lost := step.people - left[step.cohort]):
            flow.append(Step(step.cohort, "dropped", _REASON, lost))
            step = replace(step, people=left[step.cohort])
        flow.append(step)
    return replace(study, cohorts=cohorts, flow=tuple(flow))


def _sample(cohort: Cohort, per_class: int, seed: int) -> Cohort:
    shares = cohort.parts.value_counts(normalize=True)
    parts = (cohort.part(name).sample(math.ceil(per_class * s), seed) for name, s in shares.items())
    return cohort.select(sorted(person for part in parts for person in part.labels.index))
