"""ADNI and BrainLat as a study."""

from pathlib import Path

from monosem.cohorts.adni.brainlat import brainlat_people
from monosem.cohorts.adni.dictionary import Dictionary, read_dictionary
from monosem.cohorts.adni.fields import FIELDS
from monosem.cohorts.adni.files import BRAINLAT, adni_files
from monosem.cohorts.adni.people import adni_people
from monosem.cohorts.adni.values import MEASURES
from monosem.cohorts.assemble import assemble
from monosem.cohorts.flow import Flow
from monosem.cohorts.listed import MISSING
from monosem.cohorts.own.layout import Layout
from monosem.cohorts.own.study_file import Column
from monosem.cohorts.settings import RecordSettings
from monosem.cohorts.study import Study
from monosem.cohorts.tasks import tasks_of


def load_adni(folder: Path, settings: RecordSettings, seed: int, prefix: str = "") -> Study:
    """ADNI in distribution and, if its files are there, BrainLat out of it."""
    files = adni_files(folder)
    flow, other = Flow(f"{prefix}ADNI"), Flow(f"{prefix}BrainLat")
    dictionary = read_dictionary(files.get("DATADIC"), flow)
    cohorts = {"iid": assemble(adni_people(files, dictionary, settings, flow), "iid", flow, seed)}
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
    steps, layout = (*flow.steps, *other.steps), _layout(dictionary).model_dump()
    return Study(about, False, True, cohorts, tasks, steps, left_out, layout)


def _layout(dictionary: Dictionary) -> Layout:
    """New people's values are in the records' units. A category may be its word or its code."""
    columns = {}
    for field in FIELDS:
        settled = dictionary.settled(field.name) if field.kind == "category" else {}
        codes = {code: word for code, word in settled.items() if code not in MISSING}
        columns[field.name] = Column(kind=field.kind, codes=codes, missing=tuple(sorted(MISSING)))
    return Layout(
        fields=columns,
        id="RID",
        decimals={name: decimals for name, (*_, decimals) in MEASURES.items()},
        units={name: (column, unit) for name, (column, unit, *_) in MEASURES.items()},
    )
