"""Which table a study file reads, wherever the two are."""

import re
import shutil
import time

import pytest

from monosem.cohorts.load import source_files
from monosem.cohorts.tables.draft import draft_study
from monosem.errors import UserError


@pytest.fixture
def project(table, tmp_path):
    """A folder with data/t.csv and its draft."""
    (tmp_path / "first" / "data").mkdir(parents=True)
    table.to_csv(tmp_path / "first/data/t.csv", index=False)
    draft = draft_study(tmp_path / "first/data/t.csv", "Group", None)
    (tmp_path / "first/study.yml").write_text(draft, encoding="utf-8")
    time.sleep(0.02)  # files are dated by a coarse clock
    return tmp_path / "first"


def table_of(study):
    return source_files(str(study), None)[1]


def test_a_study_copied_with_its_table_reads_the_copy(project, table, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    table[:30].to_csv(copy / "data/t.csv", index=False)
    assert table_of(copy / "study.yml") == copy / "data/t.csv"
    assert table_of(project / "study.yml") == project / "data/t.csv"
    shutil.rmtree(project)
    assert table_of(copy / "study.yml") == copy / "data/t.csv"


def test_a_draft_saved_beside_an_older_namesake_reads_its_own_table(project, table, tmp_path):
    (tmp_path / "other").mkdir()
    table[:30].to_csv(tmp_path / "other/t.csv", index=False)
    draft = draft_study(project / "data/t.csv", "Group", None)
    (tmp_path / "other/study.yml").write_text(draft, encoding="utf-8")
    assert table_of(tmp_path / "other/study.yml") == project / "data/t.csv"


def test_an_undated_file_reads_an_equal_copy_and_asks_about_another(project, table, tmp_path):
    study = project / "study.yml"
    study.write_text(re.sub("drafted: .*", "", study.read_text("utf-8")), encoding="utf-8")
    copy = shutil.copytree(project, tmp_path / "copy")
    assert table_of(copy / "study.yml") == copy / "data/t.csv"
    table[:30].to_csv(copy / "data/t.csv", index=False)
    with pytest.raises(UserError, match='`table: "data/t.csv"`.*`table: "../first/data/t.csv"`'):
        table_of(copy / "study.yml")
    assert table_of(study) == project / "data/t.csv"
