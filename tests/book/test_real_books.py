"""Real people, from the files as they were published."""

import io

import pandas as pd
from projects import copy_clinical_book, monosem


def test_a_small_real_table_goes_from_its_draft_to_a_book(shared_data, tmp_path):
    draft = monosem("new", shared_data / "ds004504/participants.tsv", "--label", "Group")
    (tmp_path / "study.yml").write_text(draft.stdout)
    options = ["--cohort", tmp_path / "study.yml", "--scale", "smoke", "--out", tmp_path / "run"]
    monosem("book", *options, cwd=copy_clinical_book(tmp_path))
    front = (tmp_path / "run/html/index.html").read_text()
    assert all(count in front for count in ("A: 35", "F: 25", "C: 30"))  # of 36, 23 and 29
    pages = [*(tmp_path / "run/html").rglob("*.html"), tmp_path / "run/html/searchindex.js"]
    assert not [page for page in pages if "sub-0" in page.read_text()]


def test_prepare_prints_the_whole_survey(shared_data):
    printed = monosem("prepare", "--cohort", "nhanes", "--data", shared_data / "nhanes").stdout
    people = pd.read_csv(io.StringIO(printed))
    assert (len(people), (people.label == "Low").sum(), (people.split == "ood").sum()) == (
        2934,
        764,
        346,
    )
