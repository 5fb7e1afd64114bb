"""A user's own table, with marker values and awkward names, through every notebook."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup
from projects import copy_clinical_book, edit, monosem

from monosem.attribution.explanations import Explanations
from monosem.run.manifest import Manifest

CLASSES = ["Control", "<blink>../../up</blink>", "=1+1 {{ a }}", "{doc}`x` $y_$ 病"]
HEADER = "<marquee>[SEP]</marquee>"
PEOPLE = 160
MARKERS = re.compile(rb"zq\w+|\b7319\d{3}|private remark", re.IGNORECASE)


def table():
    draws, level = np.random.default_rng(0), np.arange(PEOPLE) % 4
    letters = ["".join(word) for word in draws.choice(list("bcdfghjklm"), (PEOPLE, 6))]
    return pd.DataFrame(
        {
            "participant_id": [f"zqid{i:04}" for i in range(PEOPLE)],
            "group": np.array(CLASSES)[level],
            "age": draws.integers(60, 90, PEOPLE),
            "sex": draws.choice(["female", "male"], PEOPLE),
            "memory": 28 - 3 * level + draws.integers(-5, 5, PEOPLE),
            "volume": 7319000 + draws.choice(999, PEOPLE, replace=False) + 1.5,
            "town": [f"zqtown{letters[i % 53]}" for i in range(PEOPLE)],
            "note": [f"private remark on zq{word}" for word in letters],
            HEADER: draws.choice(["yes", "no"], PEOPLE),
            "diagnosis_code": level,
        }
    )


def build(project):
    return monosem("book", "--cohort", "study.yml", "--scale", "smoke", "--out", "run", cwd=project)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = copy_clinical_book(tmp_path_factory.mktemp("restricted"))
    careless = "print(study.cohorts['iid'].values.head())\nsay(study.about"
    edit(project / "notebooks/10_preprocessing.ipynb", "say(study.about", careless)
    table().to_csv(project / "table.csv", index=False)
    draft = monosem("new", "table.csv", "--label", "group", cwd=project).stdout
    (project / "study.yml").write_text(draft.replace(str(project / "table.csv"), "table.csv"))
    build(project)
    return project


@pytest.fixture(scope="module")
def changed(project, tmp_path_factory):
    """The same project with the test patients' values shuffled, and a method and a metric added."""
    changed = shutil.copytree(project, tmp_path_factory.mktemp("changed") / "project")
    people, parts = table(), pd.read_parquet(project / "run/records/iid.parquet").part
    tested = people.participant_id.map(parts) == "test"
    for column in ("age", "memory", "sex", HEADER):
        people.loc[tested, column] = np.roll(people.loc[tested, column], 1)
    people.to_csv(changed / "table.csv", index=False)
    added = 'methods = {\n    "squared": lambda site: site.value.square(),'
    edit(changed / "notebooks/40_attribution.ipynb", "methods = {", added)
    largest = 'Metric(lambda e: e.phi.abs().amax(1), better="lower")'
    edit(
        changed / "notebooks/60_statistics.ipynb", "**METRICS,", f'**METRICS, "largest": {largest},'
    )
    build(changed)
    return changed


def markers(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "_static" not in path.parts)
    # Embedded images are base64, in which any few letters may turn up by chance.
    texts = (re.sub(rb"base64,[^\"]+", b"", path.read_bytes()) for path in files)
    return {
        found for text in texts for found in MARKERS.findall(re.sub(rb"</?span[^>]*>", b"", text))
    }


def test_no_marker_reaches_the_shareable_book_though_the_private_pages_have_them(project):
    assert markers(project / "run/html") == set()
    private = b" ".join(markers(project / "run/private/patients"))
    assert all(kind in private for kind in (b"zqid", b"zqtown", b"7319", b"private remark"))
    assert not (project / "run/html/_sources").exists() or not any(
        (project / "run/html/_sources").iterdir()
    )


def test_a_careless_print_stays_in_the_executed_notebook(project):
    assert "zqid" in (project / "run/notebooks/10_preprocessing.ipynb").read_text()
    assert (
        "output is left out" in (project / "run/html/notebooks/10_preprocessing.html").read_text()
    )


def test_names_stay_text_on_the_pages_and_out_of_paths(project):
    pages = [
        BeautifulSoup(p.read_text(), "html.parser") for p in (project / "run/html").rglob("*.html")
    ]
    assert not [tag for page in pages for tag in page.select("blink, marquee")]
    text = "".join(page.text for page in pages)
    assert all(name in text for name in [*CLASSES, HEADER])
    assert not [path for path in project.parent.rglob("*") if "blink" in path.name]


def test_no_exported_cell_is_a_formula(project):
    for path in (project / "run").rglob("*.csv"):
        cells = pd.read_csv(path, dtype=str, header=None, keep_default_na=False).stack()
        assert not cells.str.startswith("=").any(), path
    assert "'=1+1" in (project / "run/tables/scores.csv").read_text()


def test_the_downloads_keep_names_as_text_and_provenance_keeps_the_datas_files_back(project):
    html = project / "run/html"
    latex = "".join(path.read_text() for path in html.glob("downloads/*/*.tex"))
    assert r"=1+1 \{\{ a \}\}" in latex
    assert CLASSES[3] not in latex
    assert "'=1+1" in "".join(path.read_text() for path in html.glob("downloads/*/*.csv"))
    page, inputs = (html / "provenance.html").read_text(), Manifest.load(project / "run").inputs
    assert inputs
    assert not [fact for path, h in inputs.items() for fact in (path, h[:12]) if fact in page]
    assert "table.csv" not in page


def test_the_page_names_the_field_that_restates_the_label_and_what_is_left_out(project):
    page = BeautifulSoup(
        (project / "run/html/notebooks/10_preprocessing.html").read_text(), "html.parser"
    )
    (row,) = [row for row in page.select("tr") if "Restates the label" in row.text]
    assert "diagnosis_code" in row.text
    assert "no out-of-distribution cohort" in page.text


def test_no_test_patient_reaches_any_fitting_step(project, changed):
    before, after = project / "run", changed / "run"
    fitted = ["classifier/*", "sae/*", "tables/*_curves.csv", "tables/*_weights.csv"]
    fitted += ["feo/*-model-*", "names/*"]
    for pattern in [*fitted, "tables/variant_*.csv", "tables/sweep*.csv"]:
        paths = list(before.glob(pattern))
        assert paths, pattern
        for path in paths:
            assert path.read_bytes() == (after / path.relative_to(before)).read_bytes(), path
    # These depend on the reference and the baselines, and are all that the optimizers learn from.
    for name in ("binary-0-train", "binary-0-validation"):
        old, new = (
            Explanations.load(run / f"attribution/{name}.safetensors") for run in (before, after)
        )
        assert all(torch.equal(scores, new.scores[key]) for key, scores in old.scores.items())
    results = [(run / "tables/classifier.csv").read_text() for run in (before, after)]
    assert results[0] != results[1]


def test_a_method_added_in_the_attribution_notebook_shows_in_the_statistics(project, changed):
    assert "squared" in set(pd.read_csv(changed / "run/tables/tests_sae.csv").method)
    pages = [(p / "run/html/notebooks/60_statistics.html").read_text() for p in (project, changed)]
    assert ["<td>squared</td>" in page for page in pages] == [False, True]
    tables = {path.stem: pd.read_csv(path) for path in (changed / "run/tables").glob("*.csv")}
    assert tables["costs"].query("method == 'squared'").passes.tolist() == [1, 2]
    assert all("squared" in set(tables[name].against) for name in ("tests_feo", "tests_checks"))
    for page in ("notebooks/52_feo.html", "methods.html"):
        assert "squared" in (changed / "run/html" / page).read_text()


def test_a_metric_added_in_the_statistics_notebook_is_scored_and_tested_for_every_method(changed):
    tables = {path.stem: pd.read_csv(path) for path in (changed / "run/tables").glob("*.csv")}
    each = tables["scores"].groupby("metric").size()
    assert each["largest"] == each["gini"]
    for name in ("sae", "sae_by_class", "optimizers", "quadratic", "feo", "gate", "pullback"):
        each = tables[f"tests_{name}"].groupby("metric").size()
        assert each["largest"] == each["gini"]
    decided = tables["tests_feo"].query("metric == 'largest' and verdict != 'undecided'")
    assert len(decided)
    assert (decided.difference < 0).equals(decided.verdict == "better")
    for page in ("60_statistics", "62_patients", "72_audit"):
        assert "(lower is better)" in (
            text := (changed / f"run/html/notebooks/{page}.html").read_text()
        )
        assert "largest" in text


def test_results_from_other_data_are_not_shown_after_only(project, tmp_path):
    other = shutil.copytree(project, tmp_path / "other")
    table().head(120).to_csv(other / "table.csv", index=False)
    monosem(
        "book",
        "--cohort",
        "study.yml",
        "--scale",
        "smoke",
        "--out",
        "run",
        "--only",
        "15",
        cwd=other,
    )
    for path in (other / "run/html/notebooks").glob("*.html"):
        if "superposition" in path.name:  # it uses no cohort
            continue
        page = BeautifulSoup(path.read_text(), "html.parser")
        assert "Out of date" in page.text
        assert not page.select(".cell_output"), path
