"""Every notebook at `smoke`, on the default cohort."""

import json
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from projects import ROOT, monosem

from monosem.run.project import Project

CHAPTERS = list(Project(ROOT).notebooks())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated") / "run"
    done = monosem("book", "--scale", "smoke", "--out", folder)
    assert "warning" not in done.stderr.lower(), done.stderr
    return folder


@pytest.fixture(scope="module")
def pages(run):
    names = ["index", "coverage", "departures", *(f"notebooks/{name}" for name in CHAPTERS)]
    paths = [run / f"html/{name}.html" for name in names]
    return {path: BeautifulSoup(path.read_text(), "html.parser") for path in paths}


def test_every_page_names_its_cohort_and_scale_and_says_that_the_people_are_simulated(pages):
    for page in pages.values():
        assert re.search(
            "simulated, scale smoke.*people are simulated", page.select_one(".run-banner").text
        )


def test_the_front_page_has_every_chapters_answer(pages, run):
    findings = pages[run / "html/index.html"].select(".finding")
    linked = [Path(finding.a["href"]).stem for finding in findings]
    assert (linked[0], sorted(linked)) == ("75_scorecard", CHAPTERS)
    assert all(finding.select_one(".ms p").text for finding in findings)


def test_no_page_holds_a_bar_a_warning_a_raw_nan_or_a_local_path(pages, run):
    for path, page in pages.items():
        assert not page.select(".stderr, .traceback, .text_plain"), path
        assert not [out for out in page.select(".ms") if re.search(r"\bnan\b", out.text, re.I)], (
            path
        )
        assert not [p for p in (run, ROOT, Path.home()) if f"{p}/" in str(page)], path


def test_no_page_loads_anything_from_outside_and_every_link_arrives(pages):
    for path, page in pages.items():
        for tag in page.select("script[src], link[href], img[src]"):
            assert not urlsplit(tag.get("src") or tag["href"]).netloc, (path, tag)
        for link in page.select("article a[href]"):
            address = urlsplit(link["href"])
            if not address.scheme:
                target = (path.parent / unquote(address.path)).resolve() if address.path else path
                assert target in pages, (path, link)
                assert not address.fragment or pages[target].find(id=address.fragment), (path, link)


@pytest.mark.parametrize(("kind", "last"), [("Eq.", 40), ("Table", 6), ("Fig.", 37)])
def test_the_coverage_page_places_everything_in_the_paper(pages, run, kind, last):
    covered = set()
    for row in pages[run / "html/coverage.html"].select("tbody tr"):
        label, _, numbers = row.td.text.partition(" ")
        if label == kind and row.select("a[href*='notebooks/'][href*='#']"):
            for span in numbers.split(", "):
                ends = list(map(int, span.split("–")))
                covered |= set(range(ends[0], ends[-1] + 1))
    assert covered == set(range(1, last + 1))


def test_the_tables_have_their_documented_columns_and_every_method(run):
    scores, classifier = (pd.read_csv(run / f"tables/{n}.csv") for n in ("scores", "classifier"))
    assert ",".join(classifier) == "task,split,model,metric,value"
    assert ",".join(scores) == "seed,task,split,class,patient,method,route,metric,value"
    assert set(scores.metric) == {"gini", "token_gini", "ris", "ros", "faithfulness"}
    assert not scores.drop(columns="value").duplicated().any()
    parts = scores.groupby(["task", "split"])
    assert parts.ngroups == 4
    for (task, split), part in parts:
        on = part.groupby("route").method.agg(set)
        known = split == "iid"  # BrainLat has other fields
        assert (len(on["position"] - {"feo"}), "feo" in on["position"]) == (12, known)
        assert on["sae"] == on["position"] - {"transmm"} | {"teo_umap", "gated_attention"}
        rivals = {"additive"} if known else set()
        rivals |= {"shapley"} if known and task == "binary" else set()
        assert on["input"] == {"input_gradient", "occlusion", "random", "constant"} | rivals
    assert (scores.query("method == 'constant' and metric == 'ris'").value.dropna() == 0).all()


def test_the_front_page_has_the_scorecard_and_its_verdicts_follow_the_intervals(pages, run):
    claims, card = pd.read_csv(run / "tables/scorecard.csv"), pages[run / "html/index.html"]
    assert [cell.text for cell in card.select(".ms-card b")] == claims.verdict.tolist()
    assert ((claims.low > 0) == (claims.verdict == "supported")).all()
    assert ((claims.high < 0) == (claims.verdict == "contradicted")).all()
    assert "not the paper's ADNI result itself" in card.select_one(".finding").text


def test_the_default_explanation_is_the_most_faithful_on_validation_patients(run):
    scores = pd.read_csv(run / "tables/validation_scores.csv", dtype={"patient": str})
    assert set(pd.read_parquet(run / "records/iid.parquet").part[scores.patient]) == {"validation"}
    means = (
        scores.query("metric == 'faithfulness'").groupby(["task", "method", "route"]).value.mean()
    )
    default = pd.read_csv(run / "tables/default_explanation.csv").set_index(means.index.names)
    assert list(default.index) == means.groupby("task").idxmax().tolist()


def test_the_checks_tell_a_method_that_ignores_the_classifier_from_one_that_does_not(run):
    checks = pd.read_csv(run / "tables/checks.csv")
    mean = checks.groupby(["metric", "method"]).value.mean()
    assert mean["random_model", "additive"] == pytest.approx(1)
    assert max(mean["random_model", "occlusion"], mean["random_model", "random"]) < 0.6
    assert mean["deletion", "occlusion"] < mean["deletion", "random"]
    assert mean["retest", "constant"] == 0 < mean["retest", "occlusion"]
    assert 0 < mean["unrelated_share", "reliance"] < 1


def test_only_test_patients_are_scored(run):
    scores = pd.read_csv(run / "tables/scores.csv", dtype={"patient": str})
    for split, patients in scores.groupby("split").patient:
        assert set(pd.read_parquet(run / f"records/{split}.parquet").part[patients]) == {"test"}


def test_each_file_has_one_writer_and_none_is_a_pickle(run):
    receipts = json.loads((run / "run.json").read_text())["notebooks"]
    written = [name for receipt in receipts.values() for name in receipt["writes"]]
    assert len(written) == len(set(written))
    kinds = {".csv", ".html", ".ipynb", ".json", ".parquet", ".safetensors", ".txt"}
    assert {Path(name).suffix for name in written} <= kinds


def test_a_second_build_runs_nothing(run):
    said = monosem("book", "--scale", "smoke", "--out", run).stderr
    assert said.count("up to date") == len(CHAPTERS)
