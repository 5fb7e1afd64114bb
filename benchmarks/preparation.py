"""How the time of `monosem prepare` grows with a table's people."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from monosem.cohorts.draft import draft_study
from monosem.cohorts.load import load_study
from monosem.cohorts.settings import RecordSettings


def seconds(people, folder):
    draws = np.random.default_rng(0)
    columns = {"id": [f"p{i}" for i in range(people)], "group": draws.choice(list("abc"), people)}
    columns |= {f"score {i}": draws.normal(50, 10, people).round(1) for i in range(15)}
    columns |= {f"habit {i}": draws.choice(["yes", "no", ""], people) for i in range(10)}
    pd.DataFrame(columns).to_csv(folder / "table.csv", index=False)
    (folder / "study.yml").write_text(draft_study(folder / "table.csv", "group", "id"))
    started = time.perf_counter()
    load_study(str(folder / "study.yml"), None, RecordSettings(), 0).cohorts["iid"].records()
    return time.perf_counter() - started


with tempfile.TemporaryDirectory() as scratch:
    small, large = (seconds(people, Path(scratch)) for people in (3_000, 30_000))
print(f"Preparing 30,000 people takes {large / small:.1f}x as long as 3,000 (imports left out)")
