"""Simulated people written out as a BrainLat download, with its quirks."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator

from monosem.cohorts.adni.files import BRAINLAT
from monosem.cohorts.simulator.people import OVERLAP
from monosem.cohorts.simulator.truth import BRAINLAT_SIZES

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
