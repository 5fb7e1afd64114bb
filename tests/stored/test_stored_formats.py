"""What a release stored still opens. Each archive was made by that release, and never changes.

version-1.tar.xz is of f1cbaae: an invented table, the study file that `new` drafted from it, what
`prepare` printed, its `smoke` run without the pages, and what `explain` printed for `new.csv`.
"""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
from projects import monosem

from monosem import Explainer
from monosem.attribution.explanations import Explanations
from monosem.metrics.faithfulness import Swaps
from monosem.run.start import Choices, start_run
from monosem.sae.naming import Names

ARCHIVES = sorted(Path(__file__).parent.glob("version-*.tar.xz"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(request.param, folder, filter="data")
    return folder


def test_a_study_file_gives_the_same_people_split_and_text(stored):
    printed = monosem("prepare", "--cohort", "study.yml", cwd=stored).stdout
    assert printed == (stored / "prepared.csv").read_text()


@pytest.mark.parametrize("choice", ["feo", "additive", "occlusion", "three_class"])
def test_a_run_gives_the_same_explanations(stored, choice):
    option = "--task" if choice == "three_class" else "--method"
    printed = monosem("explain", "run", "new.csv", option, choice, cwd=stored).stdout
    then = pd.read_csv(stored / f"explained-{choice}.csv")
    now = pd.read_csv(io.StringIO(printed))[then.columns]
    pd.testing.assert_frame_equal(now, then, atol=1e-4, rtol=1e-4)


def test_a_decimal_that_training_never_had_changes_no_prediction_of_an_old_run(stored):
    explainer, people = Explainer(stored / "run"), pd.read_csv(stored / "new.csv")
    moved = people.assign(age=people.age + 0.1, weight=people.weight + 0.01)
    whole, finer = (explainer.explain(table) for table in (people, moved))
    pd.testing.assert_frame_equal(finer.attributions, whole.attributions)
    assert whole.predictions.id[0] in whole.report(whole.predictions.id[0]).markup


def test_the_other_results_of_a_run_load(stored):
    kinds = {
        "attribution/*": Explanations,
        "optimizer/*": Explanations,
        "feo/*-iid.*": Explanations,
    }
    for pattern, kind in (kinds | {"swaps/*": Swaps, "names/*": Names}).items():
        loaded = [kind.load(path) for path in (stored / "run").glob(pattern)]
        assert {type(result) for result in loaded} == {kind}


def test_a_run_goes_on_with_its_own_study_wherever_it_lies_now(stored):
    choices = Choices(str(stored / "study.yml"), scale="smoke", out=stored / "run")
    with start_run(choices) as manifest:
        assert "52_feo" in manifest.notebooks
