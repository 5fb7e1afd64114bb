from pathlib import Path

import pytest

from monosem.cohorts.load import source_files
from monosem.errors import UserError


@pytest.mark.parametrize(
    ("cohort", "data", "message"),
    [
        ("nhans", None, "no cohort 'nhans'"),
        ("adni", None, "Set DATA"),
        ("adni", "absent", "not a folder"),
        ("adni", ".", "no file for DXSUM"),
        ("nhanes", ".", "lacks BMX_G.xpt"),
        ("simulated", ".", "does not use DATA"),
        ("study.yml", ".", "does not use DATA"),
        ("study.yml", None, "no file study.yml"),
    ],
)
def test_a_wrong_choice_is_refused_before_anything_is_read(
    cohort, data, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        source_files(cohort, data and Path(data))


def test_the_simulated_cohort_depends_on_no_file():
    assert source_files("simulated", None) == []


def test_a_study_depends_on_its_file_and_on_the_tables_beside_it(tmp_path):
    paths = [tmp_path / name for name in ("study.yml", "a.csv", "b.csv")]
    paths[0].write_text(
        "{table: a.csv, label: y, classes: [a, b], fields: {x: }, "
        "out_of_distribution: {table: b.csv}}"
    )
    paths[1].touch()
    with pytest.raises(UserError, match="no file .*b.csv"):
        source_files(str(paths[0]), None)
    paths[2].touch()
    assert source_files(str(paths[0]), None) == paths
