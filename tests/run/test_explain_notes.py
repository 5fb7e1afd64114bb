import io

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from notes import invented_notes, write_notes
from small_run import write_run
from toys import toy_classifier, toy_sae

import monosem
from monosem.attribution.presence import presence_gradient
from monosem.cohorts.study import UNITS
from monosem.cohorts.tables.draft import draft_study
from monosem.cohorts.tables.load import load_own
from monosem.cohorts.tables.study_file import read_study_file
from monosem.errors import UserError
from monosem.optimizers.feo_words import fit_word_feo
from monosem.run.manifest import Manifest
from monosem.run.records import trial_file

ODD = ' <b>Zoë</b> forgets  keys.\r\nDx: gout.\n"=1+1" [SEP] 痴呆 \u200d'
NEW = pd.DataFrame(
    {
        "id": ["odd", "empty", "long"],
        "age": [70, 71, 72],
        "sex": ["male", "female", "male"],
        "note": [ODD, "", invented_notes(1, sentences=40).note[0]],
    }
)
SCORES = {("presence", "input"): 0.8, ("feo", "position"): 0.7}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notes")
    draft = draft_study(write_notes(folder / "notes.csv", 40, fields=True), "label", None)
    draft = draft.replace("    kind: note", "    kind: note\n    cut: dx")
    study = load_own(read_study_file(folder / "study.yml", draft), 0)
    people = study.cohort("binary", "iid", 0).fitting()
    classifier = toy_classifier(people)
    classifier.context = 128  # so that the long note needs windows
    models = {"classifier": classifier, "sae": toy_sae()}
    for unit in UNITS:
        models[f"feo-{unit}"] = fit_word_feo(classifier, people.by(unit).records(), 0, queries=24)
    files = {("binary", kind, "model"): model for kind, model in models.items()}
    return write_run(folder / "run", study, files, SCORES), models


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("method", ["feo", "presence"])
def test_each_unit_has_its_place_in_the_cell_and_the_score_it_has_alone(made, method, unit):
    run, models = made
    explained = monosem.Explainer(run, method=method, unit=unit).explain(NEW)
    rows = explained.attributions
    assert list(rows)[3:] == ["field", "value", "attribution", "start", "end"]
    placed = rows.dropna().merge(NEW[["id", "note"]])
    assert [r.note[r.start : r.end] for r in placed.itertuples()] == placed.value.tolist()
    assert rows.value[rows.start.isna()].tolist() == (
        ["70", "male", "71", "female", "unknown", "72", "male"]
    )
    scorer, classifier = models.get(f"{method}-{unit}", presence_gradient), models["classifier"]
    for id, record in zip(NEW.id, explained.people.records(), strict=True):
        (alone,), _ = scorer(classifier, classifier.tokenize([record]))
        np.testing.assert_allclose(rows.attribution[rows.id == id], alone, atol=1e-4)
    assert explained.unusual[["id", "value"]].to_numpy().tolist() == [["empty", "unknown"]]


def test_a_file_keeps_its_line_ends_and_a_cut_sentence_has_no_row(made, tmp_path):
    NEW.to_csv(tmp_path / "new.csv", index=False)
    explained = monosem.Explainer(made[0], method="presence", unit="sentence").explain(
        tmp_path / "new.csv"
    )
    printed = pd.read_csv(io.StringIO("".join(explained.csv())), dtype=str)
    own = printed.query("id == 'odd' and field == 'note'")
    assert own[["start", "end"]].to_numpy().tolist() == [["1", "26"], ["38", "55"]]


def test_the_report_shows_the_note_as_text(made):
    explained = monosem.Explainer(made[0], method="presence").explain(NEW)
    page = BeautifulSoup(explained.report("odd").markup, "html.parser")
    record = page.select_one(".ms-record")
    assert record.text == explained.people.records()[0].text and not record.select("b")
    assert "The strongest words" in page.text and "<name " in page.text
    assert "Report on long" in explained.report("long").markup


def test_presence_needs_only_the_classifier_and_feo_is_the_default(made, tmp_path):
    run, models = made
    files = {("binary", kind, "model"): models[kind] for kind in ("classifier", "sae")}
    early = write_run(tmp_path, monosem.Explainer(run, method="presence").run.study, files, SCORES)
    with pytest.raises(UserError, match="has no feo-word"):
        monosem.Explainer(early)
    with pytest.raises(UserError, match="for notes. Choose from feo, presence"):
        monosem.Explainer(early, method="additive")
    manifest = Manifest.load(early)
    del (
        manifest.notebooks["tables"],
        manifest.notebooks["models"].writes[trial_file(0, "binary", "sae")],
    )
    manifest.save(early)
    explainer = monosem.Explainer(early, method="presence")
    example = explainer.example()
    assert "no sparse autoencoder" in explainer.explain(example).report("made-up 1").markup
    assert "zq" not in example.to_csv().lower()
