"""The simulated ADNI participants' values, in ADNI's codes.

Severity is the class's number (0, 1 or 2) plus noise, so the classes overlap, and test scores
depend on the class only through it.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.random import Generator

from monosem.cohorts.adni.fields import CLOCK_ITEMS, FAQ_ITEMS, FAQ_SCORES, TRIALS
from monosem.cohorts.simulator.truth import ADNI_SIZES, INTERACTING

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


def adni_values(random: Generator) -> pd.DataFrame:
    """A row per person, with weight in kilograms and temperature in Celsius."""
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
