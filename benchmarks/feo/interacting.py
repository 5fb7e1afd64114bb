"""A simulated cohort in which one field decides what two others mean."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml

PEOPLE = 3_000


def write_study(folder: Path) -> Path:
    """Two tests are scored as items right on one form, and as errors on the other."""
    draws = np.random.default_rng(0)
    severity, errors = draws.normal(size=PEOPLE), draws.random(PEOPLE) < 0.4

    def score(noise: float) -> np.ndarray:
        return np.clip(np.round(5 - 2 * (severity + noise * draws.normal(size=PEOPLE))), 0, 10)

    fields = {
        "age": np.round(72 + 2 * severity + 6 * draws.normal(size=PEOPLE)),
        "sex": draws.choice(["female", "male"], PEOPLE),
        "education": draws.integers(8, 20, PEOPLE),
        "scored as": np.where(errors, "errors", "correct"),
        "recall": np.abs(10 * errors - score(0.5)),
        "naming": np.abs(10 * errors - score(0.7)),
        "fluency": score(1.5),
        "clock": score(2.0),
        "pulse": draws.integers(55, 95, PEOPLE),
        "weight": draws.integers(50, 100, PEOPLE),
        "hand": draws.choice(["right", "left"], PEOPLE),
        "home": draws.choice(["house", "flat"], PEOPLE),
    }
    group = np.where(severity + 0.3 * draws.normal(size=PEOPLE) > 0, "Impaired", "Control")
    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(fields | {"group": group}).to_csv(folder / "interacting.csv", index=False)
    study = {"table": "interacting.csv", "label": "group", "classes": ["Control", "Impaired"]}
    study |= {"fields": {name: {} for name in fields}, "public": True, "name": "interacting"}
    path = folder / "interacting.yml"
    path.write_text(yaml.safe_dump(study, sort_keys=False))
    return path
