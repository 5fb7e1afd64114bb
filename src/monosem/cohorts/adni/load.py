"""ADNI and BrainLat as a study."""

from pathlib import Path

from monosem.cohorts.adni.brainlat import brainlat_people
from monosem.cohorts.adni.files import BRAINLAT, adni_files
from monosem.cohorts.adni.people import adni_people
from monosem.cohorts.assemble import assemble
from monosem.cohorts.flow import Flow
from monosem.cohorts.settings import RecordSettings
from monosem.cohorts.study import Study
from monosem.cohorts.tasks import tasks_of


def load_adni(folder: Path, settings: RecordSettings, seed: int, prefix: str = "") -> Study:
    """ADNI in distribution and, if its files are there, BrainLat out of it."""
    files = adni_files(folder)
    flow, other = Flow(f"{prefix}ADNI"), Flow(f"{prefix}BrainLat")
    cohorts = {"iid": assemble(adni_people(files, settings, flow), "iid", flow, seed)}
    about = (
        "Participants in the Alzheimer's Disease Neuroimaging Initiative (ADNI), described and "
        "labelled at their baseline visit."
    )
    left_out: tuple[str, ...] = ()
    if BRAINLAT[0] in files:
        cohorts["ood"] = assemble(brainlat_people(files, other), "ood", other, seed)
        about += (
            " Out of distribution are participants in the Latin American Brain Health Institute's "
            "BrainLat data set, which shares almost no fields with ADNI."
        )
    else:
        left_out = ("There is no out-of-distribution cohort: BrainLat's files are not in DATA.",)
    tasks = tasks_of(cohorts, dict.fromkeys(cohorts, ("CN", "Impaired")), balanced=True)
    return Study(about, False, True, cohorts, tasks, (*flow.steps, *other.steps), left_out)
