import io
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup
from projects import monosem as command
from small_run import random_feo, write_run
from toys import toy_classifier, toy_cohort, toy_sae

import monosem
from monosem.attribution.games import occlusion
from monosem.attribution.patient import each_patient, fit_reference
from monosem.cohorts.assemble import tasks_of
from monosem.cohorts.study import Study
from monosem.cohorts.tables.study_file import Layout
from monosem.errors import UserError
from monosem.optimizers.queries import ask, fit_lookup
from monosem.predict import explainer
from monosem.predict import explainer as explained
from monosem.run.manifest import Manifest
from monosem.settings import load_settings

COHORT = toy_cohort(classes=("well", "=ill", "<b>worse</b>"))
NEW = COHORT.values[:9].rename_axis("id")
SCORES = {("feo", "sae"): 0.8, ("feo", "position"): 0.7, ("additive", "input"): 0.6}
SCORES |= {("occlusion", "input"): 0.5}
LAYOUT = Layout(fields={field.name: {"kind": field.kind} for field in COHORT.fields})
TASKS = tasks_of({"iid": COHORT}, {"iid": ("well", "not well")}, balanced=False)
STUDY = Study("", False, True, {"iid": COHORT}, TASKS, (), layout=LAYOUT.model_dump())


@pytest.fixture(scope="module")
def models():
    made = {}
    for task in TASKS:
        people = STUDY.cohort(task, "iid", 0).fitting()
        classifier, classes = toy_classifier(people), len(people.classes)
        classifier.head[-1].bias -= classifier.logits(people.records()).mean(0)  # so classes vary
        if task != "binary":
            classifier = classifier.at(1)
        made[task, "classifier", "model"], made[task, "sae", "model"] = classifier, toy_sae()
        made[task, "feo", "model-sae"] = random_feo(4, 32, 64, classes)
        made[task, "feo", "model-position"] = random_feo(4, 32, 32, classes)
        made[task, "feo", "model-lookup"] = fit_lookup(ask(classifier, people, 60, 0.25, 0))
    return made


@pytest.fixture(scope="module")
def run(tmp_path_factory, models):
    return write_run(tmp_path_factory.mktemp("run"), STUDY, models, SCORES)


@pytest.fixture(scope="module")
def loaded(run):
    return monosem.Explainer(run)


def by_person(result):
    return result.attributions.attribution.to_numpy().reshape(-1, 4)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("method", "route"), SCORES)
def test_the_scores_are_those_that_the_book_gives_one_patient_at_a_time(
    models, tmp_path, task, method, route
):
    write_run(tmp_path, STUDY, models, SCORES | {(method, route): 0.9})
    result = monosem.Explainer(tmp_path, task).explain(NEW)

    classifier, cohort = models[task, "classifier", "model"], STUDY.cohort(task, "iid", 0)
    people, settings = cohort.select(NEW.index), load_settings("smoke", ()).attribution
    chance, predicted = classifier.logits(people.records()).softmax(1).max(1)
    reference = fit_reference(classifier, cohort.fitting(), settings, 0)
    patients = each_patient(people, classifier, reference, settings, 0)
    if method == "additive":
        expected = models[task, "feo", "model-lookup"].scores(people, predicted)
    elif method == "occlusion":
        expected = torch.stack([occlusion(patient)[0] for patient in patients])
    else:
        sae = models[task, "sae", "model"] if route == "sae" else None
        feo = models[task, "feo", f"model-{route}"]
        expected = torch.stack([feo.explain(patient, sae)[0] for patient in patients])
    assert len(set(predicted.tolist())) > 1
    assert list(result.predictions.prediction) == [cohort.classes[i] for i in predicted]
    np.testing.assert_allclose(result.predictions.probability, chance, atol=1e-5)
    np.testing.assert_allclose(by_person(result), expected, atol=1e-4)


def test_a_result_does_not_depend_on_who_else_is_in_the_table(loaded, monkeypatch):
    alone = np.vstack([by_person(loaded.explain(NEW[i : i + 1])) for i in range(len(NEW))])
    monkeypatch.setattr(explainer, "AT_ONCE", 4)
    monkeypatch.setattr(explained, "PRINTED", 2)
    together = loaded.explain(NEW)
    np.testing.assert_allclose(by_person(together), alone, atol=1e-5)
    assert "".join(together.csv()) == together.attributions.to_csv(index=False)


def test_a_decimal_that_training_never_had_changes_no_explanation(loaded):
    name = next(field.name for field in COHORT.fields if field.kind == "number")
    nudged = NEW.assign(**{name: NEW[name].astype(float) + 0.001})
    assert loaded.explain(nudged).attributions.equals(loaded.explain(NEW).attributions)


def test_feo_sends_each_person_through_the_encoder_once(loaded):
    seen = []
    with loaded.classifier.encoder.register_forward_hook(lambda *a: seen.append(len(a[2][0]))):
        loaded.explain(NEW)
    assert sum(seen) == len(NEW)


def test_a_default_that_cannot_be_offered_gives_way_to_the_next_best(models, tmp_path):
    write_run(tmp_path, STUDY, models, SCORES | {("teo", "sae"): 0.9})
    assert re.search("by FEO .* 0.800 .*default, TEO", monosem.Explainer(tmp_path).choice.about)
    assert monosem.Explainer(tmp_path, method="additive").choice.method == "additive"
    for wrong in ({"method": "teo"}, {"task": "multi_class"}):
        with pytest.raises(UserError, match="Choose"):
            monosem.Explainer(tmp_path, **wrong)


@pytest.mark.parametrize("method", ["feo", "occlusion"])
def test_the_waterfall_leads_from_the_mean_to_the_persons_log_odds(run, method, monkeypatch):
    monkeypatch.setattr("monosem.predict.reports.BARS", 2)
    result = monosem.Explainer(run, method=method).explain(NEW[1:2])
    page = BeautifulSoup(result._repr_html_()[0], "html.parser")
    cells = page.select(".ms-waterfall td:last-child")
    *steps, end = (float(cell.text.replace("−", "-")) for cell in cells)
    p = result.predictions.probability.item()
    assert end == pytest.approx(np.log(p / (1 - p)), abs=0.006)
    assert sum(steps) == pytest.approx(end, abs=0.03)
    assert "2 other fields" in page.text
    assert ("Left unexplained" in page.text) == (method != "feo")
    assert page.select_one(".ms-record").text == COHORT.records()[1].text
    assert "<name " in page.text and "no diagnosis" in page.text


def test_the_command_prints_csv_names_odd_values_and_keeps_text_as_text(run, loaded, tmp_path):
    ids = ["=1+1", "../<script>", "007"]
    table = NEW[:3].set_axis(pd.Index(ids, name="id")).assign(age=[70, 120, 70])
    table.loc["007", "home"] = "<img src=x>"
    table.to_csv(tmp_path / "new.csv")
    done = command("explain", run, tmp_path / "new.csv", "--html", tmp_path / "reports")
    printed = pd.read_csv(io.StringIO(done.stdout), dtype={"id": str})
    assert ",".join(printed) == "id,prediction,probability,field,value,attribution"
    assert list(printed.id.unique()) == ["'=1+1", *ids[1:]]
    np.testing.assert_allclose(printed.attribution, by_person(loaded.explain(table)).ravel(), 1e-4)
    assert "age '120' is above the training range (6" in done.stderr
    assert "'<img src=x>' is a category that" in done.stderr and "no diagnosis" in done.stderr

    folder = tmp_path / "reports"
    pages = {p.name: BeautifulSoup(p.read_text(), "html.parser") for p in folder.glob("*.html")}
    assert {a["href"]: a.text for a in pages["index.html"]("a")} == {
        f"{i + 1}.html": id for i, id in enumerate(ids)
    }
    assert not [tag for page in pages.values() for tag in page(["script", "img", "link"])]
    assert folder.stat().st_mode & 0o077 == 0
    # The cohort is restricted, so the range's ends stay off the page.
    assert pages["2.html"].select_one(".ms-notice li").text == "age 120: above the training range"


def test_reports_go_neither_over_other_files_nor_into_the_book(run, loaded, tmp_path):
    (tmp_path / "1.html").write_text("mine")
    result = loaded.explain(NEW[:1])
    for folder, why in [(tmp_path, "already holds"), (run / "html/people", "meant to be shared")]:
        with pytest.raises(UserError, match=why):
            result.save_reports(folder)
    assert (tmp_path / "1.html").read_text() == "mine" and not (run / "html").exists()


def test_a_record_that_the_encoder_cannot_read_whole_is_refused_by_name(loaded):
    table = NEW.copy()
    table.loc["p004", "home"] = "a, " * 5000
    with pytest.raises(UserError, match=r"'p004' has [\d,]+ tokens"):
        loaded.explain(table)


def flip_a_bit(folder, manifest):
    path = folder / "feo/binary-0-model-sae.safetensors"
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def redo_only_the_records(folder, manifest):
    manifest.notebooks["models"].reads["records/iid.parquet"] = "an earlier hash"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (flip_a_bit, "model-sae.safetensors is missing, damaged"),
        (lambda folder, _: (folder / "records/iid.parquet").unlink(), "iid.parquet is missing"),
        (lambda _, manifest: manifest.notebooks.pop("tables"), "not finished"),
        (lambda _, manifest: manifest.inputs.update({"t.csv": "new"}), "cohort changed"),
        (
            lambda _, manifest: manifest.settings["classifier"].update(epochs=9),
            "classifier changed",
        ),
        (redo_only_the_records, "iid.parquet changed after models ran"),
    ],
)
def test_a_damaged_unfinished_or_stale_run_is_refused(run, tmp_path, fault, message):
    folder = shutil.copytree(run, tmp_path / "run")
    manifest = Manifest.load(folder)
    fault(folder, manifest)
    manifest.save(folder)
    with pytest.raises(UserError, match=message):
        monosem.Explainer(folder)


def test_a_model_of_simulated_people_says_so(models, tmp_path):
    write_run(tmp_path, replace(STUDY, simulated=True), models, SCORES)
    loaded = monosem.Explainer(tmp_path)
    shown = loaded.explain(loaded.example())._repr_html_()[0]
    assert "made-up 3" in shown and "learnt from simulated people" in shown


def test_importing_the_package_and_the_command_loads_no_heavy_library():
    code = "import sys, monosem.cli; assert not {'torch', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
