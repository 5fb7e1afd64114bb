"""Every notebook at `smoke`, on the default cohort."""

import json
import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup
from judge.conftest import serve  # noqa: F401
from projects import ROOT, build, edit, monosem, write_project
from reviewer import DESK, PHONE, Reviewer, chromium

from monosem import Explainer
from monosem.attribution.explanations import Explanations
from monosem.core.storage import unpack
from monosem.report.names import name
from monosem.run.project import Project, code_cells
from monosem.settings import load_settings

CHAPTERS = list(Project(ROOT).notebooks())
OWN_PAGES = ["index", "coverage", "departures", "methods", "provenance"]
PAGES = [f"{name}.html" for name in [*OWN_PAGES, *(f"notebooks/{name}" for name in CHAPTERS)]]
PAPERS = {"activation", "conductance", "feature_ablation", "gradient_shap", "deeplift_shap"}
PAPERS |= {"gradient_x_activation", "integrated_gradients", "average", "teo", "teo_umap", "deo"}
SCREENS = pytest.mark.parametrize("screen", [DESK, PHONE], ids=["light desk", "dark phone"])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated") / "run"
    done = monosem("book", "--scale", "smoke", "--out", folder)
    assert "warning" not in done.stderr.lower(), done.stderr
    return folder


@pytest.fixture(scope="module")
def pages(run):
    paths = [run / "html" / name for name in PAGES]
    return {path: BeautifulSoup(path.read_text(), "html.parser") for path in paths}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_every_page_names_its_scale_and_the_data_that_it_uses(pages):
    for path, page in pages.items():
        said = page.select_one(".run-banner").text
        people = not path.name.startswith(("8", "28"))
        assert "smoke" in said
        assert ("people are simulated" in said) == people, path
        assert ("sample photographs" in said) == path.name.startswith("8"), path


def test_the_front_page_leads_with_a_minute_of_findings_and_folds_every_chapters_answer(pages, run):
    front = pages[run / "html/index.html"]
    lead = front.select_one(".findings > .ms")
    assert len(lead.select(".ms-findings a[href*='#']")) == 6
    assert len(lead.get_text(" ").split()) - len(lead.details.get_text(" ").split()) < 260
    assert "not the paper's ADNI result itself" in lead.text
    supported = (pd.read_csv(run / "tables/scorecard.csv").verdict == "supported").sum()
    assert f"supports {supported}." in lead.text
    findings = front.select("details:not([open]) .finding")
    assert [Path(finding.a["href"]).stem for finding in findings] == CHAPTERS
    assert all(finding.select_one(".ms p").text for finding in findings)


def test_every_table_and_figure_has_its_files(pages):
    for path, page in pages.items():
        for drawn in page.select(".ms table, .ms svg"):
            links = drawn.find_parent("figure").select(".ms-files a")
            kinds = [".csv", ".tex"] if drawn.name == "table" else [".svg"]
            assert [Path(link["href"]).suffix for link in links] == kinds, path


def test_the_methods_paragraph_and_the_provenance_page_describe_this_run(pages, run):
    manifest = json.loads((run / "run.json").read_text())
    text = (run / "html/downloads/run/methods.txt").read_text().strip()
    assert text in pages[run / "html/methods.html"].text
    steps = [
        "simulated",
        "fine-tuned",
        "(SAE)",
        "Conductance",
        "(TEO)",
        "(FEO)",
        "Wilcoxon",
        "patch",
    ]
    scores = pd.read_csv(run / "tables/scores.csv")
    steps += [
        name(key)
        for column in ("method", "route", "task", "metric")
        for key in scores[column].unique()
    ]
    assert [step for step in steps if step not in text] == []
    chapters = pd.read_csv(run / "html/downloads/run/table_chapters.csv", index_col="chapter")
    seconds = {chapter: receipt["seconds"] for chapter, receipt in manifest["notebooks"].items()}
    assert chapters.seconds.to_dict() == pytest.approx(seconds, rel=0.01)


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
                assert target.is_file(), (path, link)
                assert not address.fragment or pages[target].find(id=address.fragment), (path, link)


@SCREENS
def test_chromium_finds_no_fault_on_any_page_with_the_network_off(browser, run, screen):
    with Reviewer(browser, run / "html", screen) as reviewer:
        assert reviewer.read([*PAGES, "search.html"]) == []


@SCREENS
def test_the_theme_menu_maths_search_tabs_and_feature_browser_work(browser, run, screen):
    with Reviewer(browser, run / "html", screen) as reviewer:
        page = reviewer.open("index.html")
        assert page.get_attribute("html", "data-theme") == screen["color_scheme"]
        page.locator(".theme-switch-button:visible").click()
        assert page.get_attribute("html", "data-mode") != "auto"
        if screen is PHONE:
            page.locator(".primary-toggle:visible").click()
        page.locator(".bd-docs-nav").get_by_text("Statistics", exact=True).click()
        page.locator("#paired-tests div.math mjx-mfrac").first.wait_for()

        tabs = page.locator(".ms-tabs").first
        assert tabs.locator("figcaption:visible").inner_text().startswith("Gini")
        tabs.locator("label", has_text="RIS").click()
        assert tabs.locator("figcaption:visible").inner_text().startswith("RIS")

        page.locator(".search-button__button:visible").first.click()
        page.keyboard.type("Wilcoxon")
        page.keyboard.press("Enter")
        page.wait_for_url("**/search.html?*")
        page.locator("#search-results a[href*='60_statistics']").first.wait_for()

        features = reviewer.open("notebooks/45_feature_browser.html").locator(".ms-browser")
        cards = features.locator("ol > li > p:first-child")
        before = cards.all_inner_texts()
        features.get_by_text("Show more").click()
        assert len(before) < cards.count()
        features.locator("select").select_option("weight")
        assert cards.all_inner_texts() != before
        features.locator("input").fill(before[0].replace("· feature", ""))
        assert before[0] in cards.all_inner_texts()
        features.locator("input").fill("nothing is called so")
        assert cards.count() == 0
        assert reviewer.faults == []


def test_chromium_finds_each_fault_that_is_planted(browser, run, tmp_path):
    html = tmp_path / "html"
    shutil.copytree(run / "html", html)
    (tmp_path / "beside.js").write_text("")
    planted = {
        "console planted": "<script>throw Error('planted')</script>",
        "outside request": '<script src="../beside.js"></script>',
        "missing image": '<img src="gone.png">',
        "gone.html": '<a href="gone.html">page</a>',
        "#gone": '<a href="#gone">section</a>',
        "maths not drawn": r'<span class="math">\(\frac{1\)</span>',
        "too wide": '<p style="width: 900px">wide</p>',
    }
    front = html / "index.html"
    front.write_text(front.read_text().replace("</h1>", "</h1>" + "".join(planted.values())))
    with Reviewer(browser, html, PHONE) as reviewer:
        found = "\n".join(reviewer.read(["index.html"]))
    assert [fault for fault in planted if fault not in found] == []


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
    assert set(scores.metric) >= {"gini", "token_gini", "ris", "ros", "faithfulness"}
    assert not scores.drop(columns="value").duplicated().any()
    known = pd.concat(map(pd.read_csv, run.glob("tables/methods/*.csv")))
    assert set(scores.method) == set(known.method)
    assert set(known.method[known.whose == "paper"]) == PAPERS
    parts = scores[~scores.method.isin(known.method[known.whose == "reader"])]
    parts = parts.groupby(["task", "split"])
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


def test_the_scorecards_verdicts_follow_the_intervals(pages, run):
    claims = pd.read_csv(run / "tables/scorecard.csv")
    card = pages[run / "html/notebooks/75_scorecard.html"].select_one(".ms-card")
    assert [cell.text for cell in card.select("b")] == claims.verdict.tolist()
    values = claims[["low", "effect", "high"]]
    assert (values > 0).all(axis=1).equals(claims.verdict == "supported")
    assert (values < 0).all(axis=1).equals(claims.verdict == "contradicted")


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
    # Shuffled blocks still pass the embeddings on, so occlusion keeps some of its ranking.
    assert mean["random_model", "occlusion"] < 0.8
    assert mean["random_model", "random"] < 0.6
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


@pytest.mark.parametrize("method", ["feo", "additive", "occlusion"])
def test_explaining_the_books_patients_again_gives_the_books_scores(run, method):
    explainer = Explainer(run, method=method)
    book = Explanations.load(run / "feo/binary-0-iid.safetensors")
    values = explainer.run.study.cohorts["iid"].values.loc[list(book.patients)]
    route = explainer.choice.feo_route if method == "feo" else "input"
    expected = book.by_field(book.scores[method, route])[:, 0]
    torch.testing.assert_close(explainer.explain(values).scores, expected, atol=1e-4, rtol=0)


def test_the_published_costs_are_those_that_the_methods_equations_need(run):
    sizes, fields = load_settings("smoke").attribution, 24
    line, shap = sizes.steps + 1, 1 + sizes.samples + sizes.baselines
    layer = {"activation": 1, "gradient_x_activation": 1, "feature_ablation": 2}
    layer |= {"integrated_gradients": 2, "conductance": line, "gradient_shap": shap}
    expected = {(m, r): n + (r == "sae") for m, n in layer.items() for r in ("position", "sae")}
    expected |= {("teo", "position"): line + shap - 1, ("quadratic", "sae"): line + shap + 5}
    expected |= {("feo", "sae"): 1, ("occlusion", "input"): fields + 1, ("transmm", "position"): 2}
    costs = pd.read_csv(run / "tables/costs.csv").groupby(["method", "route"]).passes.max()
    assert costs[list(expected)].to_dict() == expected


def test_a_second_build_runs_nothing(run):
    said = monosem("book", "--scale", "smoke", "--out", run).stderr
    assert said.count("up to date") == len(CHAPTERS)


def new_work(project, *options, **variables):
    """The results of the jobs that a build had to run."""
    before = {path: path.stat().st_mtime_ns for path in project.glob("run/checkpoints/*")}
    build(project, *options, **variables)
    after = project.glob("run/checkpoints/*")
    return [unpack(p.read_bytes())[0] for p in after if p.stat().st_mtime_ns != before.get(p)]


@pytest.fixture
def project(run, tmp_path):
    shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("html"))
    write_project(tmp_path, {})
    for chapter in ROOT.glob("notebooks/[1-5]0_*"):
        shutil.copy(chapter, tmp_path / "notebooks")
    return tmp_path


def test_an_added_method_is_computed_alone_and_a_cell_that_runs_twice_computes_nothing_more(
    project,
):
    path = project / "notebooks/40_attribution.ipynb"
    edit(path, "methods = {", 'methods = {\n    "my own": lambda site: site.value.square(),')
    notebook = nbformat.read(path, 4)
    notebook.cells += [nbformat.v4.new_code_cell(c.source) for c in code_cells(notebook)]
    nbformat.write(notebook, path)
    done = new_work(project, "--only", "40")
    assert sum(isinstance(result, pd.DataFrame) for result in done) == 1  # the count of passes
    explained = [result for result in done if not isinstance(result, pd.DataFrame)]
    assert {method for result in explained for method, _ in result.scores} == {"my own"}
    assert new_work(project, "--only", "50") == []


def test_an_edit_to_a_drawing_function_redraws_and_retrains_nothing(project):
    source = shutil.copytree(ROOT / "src", project / "src")
    tables = source / "monosem/report/tables.py"
    tables.write_text(tables.read_text().replace("<thead>", "<thead data-edited>"))
    assert new_work(project, "--only", "20", PYTHONPATH=str(source)) == []
    assert "data-edited" in (project / "run/notebooks/20_fine_tuning.ipynb").read_text()


def test_the_judges_chapter_asks_a_server_and_scores_its_replies(project, serve):  # noqa: F811
    shutil.copy(ROOT / "notebooks/70_gpt_evaluation.ipynb", project / "notebooks")
    server = serve()
    judge = "--set", f"judge.url={server.settings.url}", "--set", "judge.model=m"
    build(project, "--only", "70", *judge)
    assert server.seen
    assert pd.read_csv(project / "run/tables/judge.csv").right.any()
    assert "Its right answers were" in (project / "run/html/index.html").read_text()
