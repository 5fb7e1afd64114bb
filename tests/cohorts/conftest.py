import numpy as np
import pandas as pd
import pytest

from monosem.cohorts.load import load_study
from monosem.cohorts.tables.draft import draft_study
from monosem.settings import RecordSettings


@pytest.fixture
def table():
    """Sixty people in three classes. No column has anything to do with the class."""
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "Subject ID": [f"P{number:03}" for number in range(60)],
            "Age": random.integers(55, 90, 60),
            "weight_kg": random.normal(70, 9, 60).round(1),
            "creatinine": random.uniform(1, 2, 60).round(3),
            "Town": random.choice(["São Paulo", "Köln", "Lyon"], 60),
            "Seen": pd.date_range("2020-01-01", periods=60, freq="11D").strftime("%Y-%m-%d"),
            "Group": ["Démence", "MCI", "Control"] * 20,
        }
    )


@pytest.fixture
def load_table(tmp_path):
    """Save a table, draft its study file, edit or extend the draft, and load it."""

    def load(frame, more="", edit=("", ""), id=None):
        frame.to_csv(tmp_path / "table.csv", index=False)
        text = draft_study(tmp_path / "table.csv", "Group", id)
        assert edit[0] in text
        (tmp_path / "study.yml").write_text(text.replace(*edit) + more, encoding="utf-8")
        return load_study(str(tmp_path / "study.yml"), None, RecordSettings(), 0)

    return load


@pytest.fixture
def load_file(tmp_path):
    """Draft a study for a file that a test has written, and load it unedited."""

    def load(name, label="Group"):
        text = draft_study(tmp_path / name, label, None)
        (tmp_path / "study.yml").write_text(text, encoding="utf-8")
        return load_study(str(tmp_path / "study.yml"), None, RecordSettings(), 0)

    return load


@pytest.fixture
def steps():
    """The steps of a study whose reason has certain words."""
    return lambda study, words: [step for step in study.flow if words in step.reason]
