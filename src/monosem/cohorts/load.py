"""The way in: a cohort's name becomes a study."""

from pathlib import Path

from monosem.cohorts.nhanes.files import nhanes_files
from monosem.cohorts.nhanes.load import load_nhanes
from monosem.cohorts.settings import RecordSettings
from monosem.cohorts.study import Study


def load_study(cohort: str, data: Path | None, settings: RecordSettings, seed: int) -> Study:
    """The study that `cohort` names."""
    return load_nhanes(data, seed)


def source_files(cohort: str, data: Path | None) -> list[Path]:
    """Every file of the user's whose content decides the study."""
    return list(nhanes_files(data).values())
