import io
import socket
import subprocess

import nbformat
import pandas as pd
import pytest
from projects import ROOT, monosem

from monosem.errors import UserError
from monosem.run.build import build_book
from monosem.run.execute import strip_outputs
from monosem.run.project import Project
from monosem.run.start import Choices
from monosem.settings import SCALES, flatten, load_settings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--cohort", "adnii"], "simulated"),
        (["--cohort", "nhanes", "--data", "nowhere"], "nowhere"),
        (["--scale", "huge"], "smoke, laptop, paper"),
        (["--set", "sae.expansoin=4"], "Did you mean sae.expansion"),
        (["--set", "sae.k=-1"], "sae.k: Input should be greater than 0"),
        (["--set", "sae.k"], "key=value"),
        (["--scheduler", "tpc://127.0.0.1:8786"], "like tcp://HOST:8786"),
        (["--only", "nothing"], "40_attribution"),
    ],
)
def test_a_mistake_gets_a_short_message_and_leaves_nothing_behind(arguments, message, tmp_path):
    done = monosem("book", "--out", tmp_path / "run", *arguments, status=2)
    assert message in done.stderr
    assert len(done.stderr.splitlines()) <= 2
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["thesis.tex", "run.json", ".lock"])
def test_a_folder_that_is_not_a_run_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("{}")
    monosem("book", "--scale", "smoke", "--out", tmp_path, status=2)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_a_cluster_is_checked_before_the_first_notebook(tmp_path, monkeypatch):
    monkeypatch.setattr("monosem.run.cluster.PATIENCE", 0.2)
    with socket.socket() as deaf, pytest.raises(UserError, match="No Dask scheduler"):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        build_book(Choices(scale="smoke", out=tmp_path / "run", scheduler=address))
    assert not (tmp_path / "run").exists()


def test_help_imports_no_heavy_library():
    imported = monosem("--help", PYTHONPROFILEIMPORTTIME="1").stderr.split()
    assert "typer" in imported
    assert not {"numpy", "nbformat", "pandas", "torch"} & set(imported)


def test_prepare_prints_everybody_with_the_finest_class():
    people = pd.read_csv(io.StringIO(monosem("prepare", "--cohort", "simulated").stdout))
    assert list(people) == ["id", "split", "label", "text"]
    assert people.id.is_unique
    assert set(people.split) == {"train", "validation", "test", "ood"}
    assert sorted(people[people.split != "ood"].label.value_counts()) == [441, 1143, 1207]


def test_new_and_prepare_end_with_the_same_account_of_the_table(tmp_path):
    people = {"id": range(40), "dx": ["", *["well", "ill", "well"] * 13], "dx_date": [1, 2] * 20}
    pd.DataFrame(people).to_csv(tmp_path / "t.csv", index=False)
    drafted = monosem("new", tmp_path / "t.csv", "--label", "dx")
    assert "40 rows read, 39 people kept" in drafted.stderr
    assert "Dropped 1. No label." in drafted.stderr
    assert drafted.stderr.endswith("a proxy of the label: dx_date.\n")
    (tmp_path / "study.yml").write_text(drafted.stdout)
    assert monosem("prepare", "--cohort", tmp_path / "study.yml").stderr.endswith(drafted.stderr)


def test_new_prints_a_draft_that_needs_an_answer_and_fails_with_the_question(tmp_path):
    people = {"id": range(40), "dx": ["well", "ill"] * 20, "x": [-1, *range(39)]}
    pd.DataFrame(people).to_csv(tmp_path / "t.csv", index=False)
    drafted = monosem("new", tmp_path / "t.csv", "--label", "dx", status=2)
    (tmp_path / "study.yml").write_text(drafted.stdout)
    refused = monosem("prepare", "--cohort", tmp_path / "study.yml", status=2)
    assert '`missing: ["-1"]`' in drafted.stderr and '`missing: ["-1"]`' in refused.stderr


@pytest.mark.parametrize("scale", SCALES)
def test_a_change_touches_one_setting_and_keeps_the_scales_others(scale):
    usual = flatten(load_settings(scale).model_dump())
    changed = flatten(load_settings(scale, ["patients.binary.iid=77"]).model_dump())
    assert changed == usual | {"patients.binary.iid": 77}


def test_the_manual_lists_every_setting():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [key for key in flatten(load_settings("laptop").model_dump()) if key not in manual] == []


def test_a_notebook_is_found_by_number_title_or_file():
    names = ["20", "fine-tuning", "20_fine_tuning", "notebooks/20_fine_tuning.ipynb"]
    assert set(map(Project(ROOT).notebook, names)) == {"20_fine_tuning"}
    with pytest.raises(UserError):
        Project(ROOT).notebook("fine")


def test_saving_in_the_lab_strips_outputs():
    cell = nbformat.v4.new_code_cell("record", execution_count=1)
    cell.outputs = [nbformat.v4.new_output("stream", text="age 71; sex female;")]
    model = {"type": "notebook", "content": nbformat.v4.new_notebook(cells=[cell])}
    strip_outputs(model=model, path="a.ipynb", contents_manager=None)
    assert "female" not in nbformat.writes(model["content"])


def test_the_notebooks_are_committed_without_outputs():
    paths = Project(ROOT).notebooks().values()
    assert [path.name for path in paths if "output_type" in path.read_text()] == []


def test_make_hands_each_choice_over_as_it_was_typed(monkeypatch):
    monkeypatch.setenv("OUT", "not a choice")
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    choices = ["COHORT=it's $mine.yml", "SET=sae.k=4 seed=1", "IMAGES=my photos"]
    choices += ["PY=printf '%s\\n'", "ENVIRONMENT="]
    said = subprocess.check_output(["make", "-s", "book", *choices], cwd=ROOT, text=True)
    expected = ["--cohort", "it's $mine.yml", "--images", "my photos"]
    expected += ["--set", "sae.k=4", "--set", "seed=1"]
    assert said.splitlines()[3:] == expected
