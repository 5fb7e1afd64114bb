"""The simulated study, which goes through the real loaders."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from monosem.cohorts.adni.load import load_adni
from monosem.cohorts.simulator.files import write_adni, write_brainlat
from monosem.cohorts.simulator.people import adni_values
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
