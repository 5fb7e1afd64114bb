"""Real people, from the files as they were published."""

import io

import nbformat
import pandas as pd
from projects import copy_clinical_book, monosem


def test_a_small_real_table_goes_from_its_draft_to_a_book_though_every_cell_runs_twice(
    shared_data, tmp_path
):
    draft = monosem("new", shared_data / "ds004504/participants.tsv", "--label", "Group")
    (tmp_path / "study.yml").write_text(draft.stdout)
    options = ["--cohort", tmp_path / "study.yml", "--scale", "smoke", "--out", tmp_path / "run"]
    for path in copy_clinical_book(tmp_path).glob("notebooks/*"):  # as in JupyterLab
        notebook = nbformat.read(path, 4)
        twice = ([cell, nbformat.v4.new_code_cell(cell.source)] for cell in notebook.cells)
        notebook.cells = [c for pair in twice for c in pair[: 1 + (pair[0].cell_type == "code")]]
        nbformat.write(notebook, path)
    monosem("book", *options, cwd=tmp_path)
    for table in ("scores", "checks", "summary", "scorecard", "encoders", "sae_quality"):
        assert not pd.read_csv(tmp_path / f"run/tables/{table}.csv").duplicated().any()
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
