"""A clinic's own notes, beside two ordinary fields, through every notebook."""

import re

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from notes import invented_notes
from projects import copy_clinical_book, monosem

from monosem import Explainer
from monosem.attribution.explanations import Explanations

SURNAME = re.compile(rb"zq[a-z]{4}x|P0\d{3}\b", re.IGNORECASE)
PEOPLE = invented_notes(160)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = copy_clinical_book(tmp_path_factory.mktemp("notes"))
    PEOPLE.to_csv(project / "table.csv", index=False)
    draft = monosem("new", "table.csv", "--label", "label", cwd=project).stdout
    (project / "study.yml").write_text(draft)
    choices = "--cohort", "study.yml", "--scale", "smoke", "--out", "run"
    monosem("book", *choices, "--set", "classifier.min_steps=150", cwd=project)
    return project / "run"


def readable(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "_static" not in path.parts)
    # Embedded images are base64, in which any few letters may turn up by chance.
    texts = (re.sub(rb"base64,[^\"]+|</?(span|b)\b[^>]*>", b"", p.read_bytes()) for p in files)
    return b" ".join(texts)


def answer(run, chapter):
    (path,) = (run / "html/notebooks").glob(f"{chapter}_*.html")
    return BeautifulSoup(path.read_text(), "html.parser").select_one(".admonition.tip").text


def test_the_book_shows_no_note_and_no_rare_word_though_the_private_pages_do(run):
    shared, private = readable(run / "html"), readable(run / "private/patients")
    assert SURNAME.findall(private) and not SURNAME.findall(shared)
    bodies = [note.partition("\n")[2].encode() for note in PEOPLE.note]
    assert any(body in private for body in bodies)
    assert not any(body[:80] in shared for body in bodies)


def test_only_what_needs_fixed_fields_is_left_out_and_it_says_so(run):
    chapters = [path.name[:2] for path in (run / "html/notebooks").glob("*.html")]
    assert {c for c in chapters if "needs fixed fields" in answer(run, c)} == {"52", "65"}
    claims = pd.read_csv(run / "tables/scorecard.csv", index_col="claim")
    assert claims.measure["The UMAP constraint makes TEO sparser"].startswith("Not tested")
    assert "TF-IDF" in answer(run, "20")
    for path in (run / "html").glob("**/*.html"):
        outputs = BeautifulSoup(path.read_text(), "html.parser").select(".ms")
        assert not [out.text for out in outputs if re.search(r"\bnan\b", out.text, re.I)], path


def test_words_and_sentences_are_scored_against_both_games_and_the_planted_evidence(run):
    auc = pd.read_csv(run / "tables/classifier.csv").query("metric == 'roc_auc'")
    assert auc.query("model != 'chance'").value.min() > 0.8
    checks = pd.read_csv(run / "tables/note_checks.csv").dropna()
    mean = checks.groupby(["unit", "metric", "method"]).value.mean()
    for unit in ("word", "sentence"):
        assert mean[unit, "faithfulness", "presence"] > 0.5 > mean[unit, "faithfulness", "random"]
        assert mean[unit, "masking", "presence"] != mean[unit, "faithfulness", "presence"]
    assert set(checks.query("metric == 'experts'")["class"]) == {"Dementia"}


@pytest.mark.parametrize("method", ["feo", "presence"])
def test_the_run_explains_a_note_as_the_book_did(run, method):
    booked = Explanations.load(run / "feo/binary-0-iid.safetensors")
    person = PEOPLE[PEOPLE.id == booked.patients[0]].drop(columns=["label", "evidence"])
    rows = Explainer(run, method=method).explain(person).attributions
    (phi,) = booked.only([method]).field_scores().values()
    assert list(rows.attribution) == pytest.approx(phi[0, : len(rows)].tolist(), abs=1e-3)
    note, words = person.note.item(), rows.query("field == 'note'")
    assert [note[int(w.start) : int(w.end)] for w in words.itertuples()] == list(words.value)
