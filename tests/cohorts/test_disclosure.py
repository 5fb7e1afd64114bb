"""The rule of disclosure, tested by differencing: what must stay hidden changes no page."""

import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest
from projects import ROOT, monosem
from scipy import stats

from monosem.cohorts.disclosure import count, publishable_scores, rounded, share, stand_in
from monosem.cohorts.load import load_study
from monosem.cohorts.study import Step, Study
from monosem.report.cohorts import field_tests, flow_table, measurements
from monosem.report.scores import tests_table as paired_table
from monosem.report.tables import table
from monosem.settings import RecordSettings
from monosem.stats import Metric, compare

STUDY = """
table: table.csv
id: id
label: group
classes: [Control, MCI, Dementia]
out_of_distribution: {column: site, values: [B]}
fields: {age: {}, sex: {}, ferritin: {}, hiv: {}, attempts: {}, tau: {kind: number, use: true}}
"""


def people(ferritin=9_000, positive=1, attempts=(2, 5), hidden=4, age=91, sex="F", tau=3):
    """Site B has `hidden` people with dementia, of one `age` and `sex`."""
    draws = np.random.default_rng(0)
    groups = ["Control", "MCI", "Dementia"] * 41 + ["Control", "MCI"] * 21 + ["Dementia"] * 7
    n = len(groups)
    frame = pd.DataFrame({"id": [f"p{i:03}" for i in range(n)], "group": groups})
    frame["site"] = ["A"] * 123 + ["B"] * (n - 123)
    frame["age"] = draws.integers(60, 85, n) + 4 * (frame.group != "Control")
    frame["sex"], frame["ferritin"] = draws.choice(["F", "M"], n), draws.integers(80, 200, n)
    frame["hiv"], frame["attempts"], frame["tau"] = "no", 0, np.nan
    frame.loc[1, "ferritin"] = ferritin
    frame.loc[frame.index[3 : 3 + positive], "hiv"] = "yes"
    frame.loc[frame.index[: len(attempts)], "attempts"] = attempts
    frame.loc[frame.index[:tau], "tau"] = 300.5 + np.arange(tau)
    frame.loc[n - 7 :, ["age", "sex"]] = age, sex
    return frame.head(n - 7 + hidden)


def write(folder, frame):
    folder.mkdir(exist_ok=True)
    frame.to_csv(folder / "table.csv", index=False)
    (folder / "study.yml").write_text(STUDY)
    return folder


def described(folder, **secrets):
    file = write(folder, people(**secrets)) / "study.yml"
    study = stand_in(load_study(str(file), None, RecordSettings(), 0))
    return study.flow, [c.values.join([c.labels, c.parts]).to_csv() for c in study.cohorts.values()]


SECRETS = [
    {"ferritin": 90_000},
    {"ferritin": 250},
    *({"positive": n} for n in (2, 4, 7)),
    {"attempts": (1, 9, 30)},
    *({"hidden": n} for n in (5, 7)),
    {"age": 45, "sex": "M"},
    *({"tau": n} for n in (1, 4)),
]


@pytest.mark.parametrize("secret", SECRETS, ids=str)
def test_no_extreme_value_small_count_or_hidden_class_shapes_the_stand_in(tmp_path, secret):
    assert described(tmp_path, **secret) == described(tmp_path)


def test_books_that_differ_in_all_those_secrets_have_the_same_pages_and_downloads(tmp_path):
    def book(name, frame):
        project = write(tmp_path / name, frame)
        shutil.copytree(ROOT / "book", project / "book")
        (project / "notebooks").mkdir()
        for notebook in ROOT.glob("notebooks/1[05]_*"):
            shutil.copy(notebook, project / "notebooks")
        monosem("book", "--cohort", "study.yml", "--scale", "smoke", "--out", "run", cwd=project)
        html = project / "run/html"
        found = [html / "index.html", html / "methods.html", *html.glob("notebooks/*")]
        found += [*html.glob("downloads/1*/*"), *html.glob("downloads/run/methods.*")]
        exact = (project / "run/tables/phenotype_tests.csv").read_text()
        return {path.name: path.read_text() for path in found}, exact

    secrets = {"ferritin": 90_000, "positive": 4, "attempts": (1, 9, 30), "tau": 1}
    first, exact = book("a", people())
    second, other = book("b", people(**secrets, hidden=6, age=45, sex="M"))
    assert exact != other
    assert "ferritin" in first["table_phenotype-tests.csv"]
    assert [name for name in first if first[name] != second[name]] == []


def test_no_small_count_follows_from_the_others_even_if_the_exact_total_is_known():
    for others in [*product(range(8, 18), repeat=1), *product(range(8, 18), repeat=2)]:
        alike = [[m for m in range(8, 20) if rounded(m) == rounded(n)] for n in others]
        for hidden in range(1, 7):
            possible = {hidden + sum(others) - sum(guess) for guess in product(*alike)}
            assert len({n for n in possible if n >= 0 and not rounded(n)}) > 1


@pytest.mark.usefixtures("restricted")
def test_the_flow_counts_neither_a_few_people_nor_all_but_a_few(tmp_path):
    file = write(tmp_path, people()) / "study.yml"
    cohort = load_study(str(file), None, RecordSettings(), 0).cohorts["iid"]

    def flow(dropped, changed):
        counts = {"read": 123 + dropped, "dropped": dropped, "changed": changed, "kept": 123}
        steps = tuple(Step(cohort.name, action, "", n) for action, n in counts.items())
        return flow_table(stand_in(Study("", False, True, {"iid": cohort}, {}, steps))).people

    pages = {tuple(map(str, flow(n, 123 - n))) for n in range(1, 8)}
    assert pages == {("120", "hidden", "120", "120")}


def test_the_stand_in_still_describes_the_classes(tmp_path):
    study = load_study(str(write(tmp_path, people()) / "study.yml"), None, RecordSettings(), 0)
    found = []
    for cohort in (s.cohort("binary", "iid", 0) for s in (study, stand_in(study))):
        sides = [measurements(cohort)[cohort.labels == label] for label in cohort.classes]
        effects = field_tests(*sides, 0, by_rank=True).set_index("field").effect
        found.append([*(side.age.median() for side in sides), *effects[["age", "ferritin"]]])
    assert found[1][:2] == pytest.approx(found[0][:2], abs=1.5)
    assert found[1][2:] == pytest.approx(found[0][2:], abs=0.1)  # one standard error


def test_public_counts_and_shares_are_exact():
    assert (count(4), count(1234), share(51 / 52, 52)) == ("4", "1,234", 51 / 52)


@pytest.mark.usefixtures("restricted")
def test_restricted_counts_are_hidden_or_rounded_in_any_table():
    assert [count(n) for n in (0, 1, 7, 8, 12, 13)] == ["< 8"] * 3 + ["10", "10", "15"]
    markup = table(pd.DataFrame({"who": ["few", "many"], "n": [4, 23]}), "").markup
    assert [text in markup for text in ("few", "<td>23<", "<td>25<")] == [False, False, True]


@pytest.mark.usefixtures("restricted")
def test_an_accuracy_does_not_count_the_errors():
    scores = pd.DataFrame({"metric": "accuracy", "value": [1, 51 / 52, 50 / 52, 47 / 52], "n": 52})
    assert publishable_scores(scores).value.tolist() == [1, 1, 1, 0.9]


@pytest.mark.usefixtures("restricted")
def test_a_table_of_paired_tests_does_not_give_its_n():
    def page(n):
        gains = stats.zscore(np.arange(n), ddof=1) * n**0.5 / stats.t.isf(0.025, n - 1) + 9
        sides = {"new": gains, "old": np.zeros(n)}
        rows = [(m, "sae", "gini", i, v) for m, own in sides.items() for i, v in enumerate(own)]
        scores = pd.DataFrame(rows, columns=["method", "route", "metric", "patient", "value"])
        metrics = {"gini": Metric()}
        tests = compare(scores, [(("new", "sae"), ("old", "sae"))], metrics, by=[])
        return paired_table(tests, metrics).markup

    assert "9.00 [8.00" in page(9)
    assert page(9) == page(12)


def test_a_total_that_lacks_a_class_says_so(tmp_path):
    study = load_study(str(write(tmp_path, people()) / "study.yml"), None, RecordSettings(), 0)
    (said,) = set(stand_in(study).left_out) - set(study.left_out)
    assert "out of distribution leave out each class of under 8" in said
