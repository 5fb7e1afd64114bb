"""The build, on a project of three small notebooks: b reads a's table, and c stands alone."""

import json
import re
import shutil

import pytest
from filelock import FileLock
from projects import ROOT, build, edit, monosem, page, write_notebook, write_project
from toys import toy_cohort

CELLS = {
    "10_a": "run.save_table('parts/a', pd.DataFrame({'value': [41]}));",
    "20_b": "answer(f'The sum is {run.gather(\"parts\").value.sum()}.')",
    "30_c": "import sys\nprint('noise', file=sys.stderr)\nsay(f'k is {run.settings.sae.k}')",
}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    project = tmp_path_factory.mktemp("first")
    write_project(project, CELLS)
    impostor = project / "jupyter/kernels/python3"
    impostor.mkdir(parents=True)
    spec = {"argv": ["false"], "display_name": "another environment", "language": "python"}
    (impostor / "kernel.json").write_text(json.dumps(spec))
    return project, build(project, JUPYTER_PATH=str(project / "jupyter"))


@pytest.fixture
def project(first, tmp_path):
    return shutil.copytree(first[0], tmp_path / "moved")


def test_a_build_uses_its_own_kernel_and_prints_only_the_books_path(first):
    project, done = first
    assert done.ran == list(CELLS)
    assert done.stdout == f"{project / 'run/html/index.html'}\n"
    assert "The sum is 41." in page(project, "index")


def test_what_a_cell_writes_to_standard_error_goes_to_the_terminal_alone(first):
    project, done = first
    assert "noise" in done.stderr
    assert "stderr highlight" not in page(project, "notebooks/30_c")


def test_a_second_build_does_nothing(project):
    done = build(project)
    assert (done.ran, "Rendering" in done.stderr) == ([], False)


def test_a_prose_edit_only_renders(project):
    edit(project / "notebooks/10_a.ipynb", "First wording", "Second wording")
    assert build(project).ran == []
    assert "Second wording" in page(project, "notebooks/10_a")


@pytest.mark.parametrize(("value", "ran"), [("40 + 1", ["10_a"]), ("42", ["10_a", "20_b"])])
def test_a_code_edit_reruns_only_what_its_outputs_change(project, value, ran):
    edit(project / "notebooks/10_a.ipynb", "41", value)
    assert build(project).ran == ran


def test_a_setting_reruns_only_its_readers_and_is_named_on_the_page(project):
    assert build(project, "--set", "sae.k=5").ran == ["30_c"]
    assert "k is 5" in page(project, "notebooks/30_c")
    assert "changes to sae.k" in page(project, "index")


def test_a_module_reruns_only_the_notebooks_that_import_it(project):
    source = shutil.copytree(ROOT / "src", project / "src")
    edit(project / "notebooks/30_c.ipynb", "import sys", "import sys, monosem.stats")
    build(project, PYTHONPATH=str(source))
    with (source / "monosem/stats.py").open("a") as file:
        file.write("# a comment\n")
    assert build(project, PYTHONPATH=str(source)).ran == []
    with (source / "monosem/stats.py").open("a") as file:
        file.write("ALPHA = 0.01\n")
    assert build(project, PYTHONPATH=str(source)).ran == ["30_c"]


def test_a_damaged_output_is_made_again(project):
    (project / "run/tables/parts/a.csv").write_text("value\n7\n")
    assert build(project).ran == ["10_a"]


def test_a_new_chapters_part_is_gathered_and_a_deleted_ones_is_not(project):
    write_notebook(project, "15_new", "run.save_table('parts/new', pd.DataFrame({'value': [9]}));")
    assert build(project).ran == ["15_new", "20_b"]
    assert "The sum is 50." in page(project, "index")
    (project / "notebooks/15_new.ipynb").unlink()
    build(project)
    assert "The sum is 41." in page(project, "index")


def test_only_marks_what_depends_on_it_as_out_of_date(project):
    edit(project / "notebooks/10_a.ipynb", "41", "42")
    assert build(project, "--only", "a").ran == ["10_a"]
    marked = [name for name in CELLS if "Out of date" in page(project, f"notebooks/{name}")]
    assert marked == ["20_b"]
    assert "The sum is" not in page(project, "index")


def test_a_failing_cell_is_named_and_finished_work_and_the_last_book_are_kept(project):
    edit(project / "notebooks/10_a.ipynb", "41", "42")
    edit(project / "notebooks/20_b.ipynb", "answer(", "1 / 0\nanswer(")
    message = build(project, status=1).stderr
    assert re.search(r"20_b.ipynb, cell 3 failed.*ZeroDivisionError", message, re.DOTALL)
    assert "The sum is 41." in page(project, "index")
    edit(project / "notebooks/20_b.ipynb", "1 / 0\n", "")
    assert build(project).ran == ["20_b"]


def test_a_missing_input_says_which_step_comes_first(project):
    shutil.rmtree(project / "run")
    assert "Run the earlier notebooks" in build(project, "--only", "20", status=2).stderr


def test_a_second_build_on_one_run_is_refused(project):
    with FileLock(project / "run/.lock"):
        assert "Another build" in build(project, status=2).stderr


def test_a_public_book_is_withdrawn_when_its_study_turns_restricted_and_the_build_fails(project):
    toy_cohort().values.assign(group=toy_cohort().labels).to_csv(project / "table.csv")
    study = monosem("new", "table.csv", "--label", "group", cwd=project).stdout
    code = "from monosem.cohorts.load import load_study\n"
    code += "study = load_study(*run.source(), run.settings.records, 0)\n"
    code += "run.save_study(study)\nassert not study.restricted"
    write_notebook(project, "05_people", code)
    (project / "study.yml").write_text(study.replace("public: false", "public: true"))
    build(project, "--cohort", "study.yml", "--replace")
    assert (project / "run/html").exists()
    (project / "study.yml").write_text(study)
    build(project, "--cohort", "study.yml", status=1)
    assert not (project / "run/html").exists()


def test_a_notebook_of_an_earlier_monosem_gets_the_upgrade_step_and_costs_nothing(project):
    write_notebook(project, "40_old", "from monosem.report.describe import field_tests")
    said = build(project, status=2).stderr
    assert re.search("40_old.ipynb imports monosem.report.describe.*`monosem init`", said)
    assert len(said.splitlines()) == 1


def test_a_chapter_written_from_the_manual_of_the_first_release_runs(project):
    code = """
from functools import partial
from monosem.attribution.site import Site
from monosem.classifier.activations import activations
from monosem.classifier.model import Classifier
from monosem.cohorts.simulator.truth import UNRELATED
from monosem.errors import UserError
from monosem.report.figures import figure
from monosem.report.tables import table
from monosem.run.records import read_study
from monosem.run.shards import joined, shards
from monosem.sae.export import saelens_files
from monosem.sae.train import train_sae

def sizes(few, checkpoint):
    return [len(few)]

frame = pd.DataFrame({"a": range(11)})
found = dict(joined(run.jobs(("all", partial(sizes, few)) for few in shards(frame))))
run.save("mine.txt", str(found))
answer(f"Shards of {found['all']}.")
"""
    write_notebook(project, "40_mine", code)
    build(project)
    assert "Shards of [8, 3]." in page(project, "index")


def test_an_edit_to_a_readers_own_module_reruns_its_chapter_and_its_jobs(project):
    write_notebook(project, "40_mine", "import mine\nanswer(f'Mine is {run.call(mine.value)}.')")
    for value in (1, 22):
        (project / "notebooks/mine.py").write_text(f"def value():\n    return {value}\n")
        assert build(project).ran == ["40_mine"]
        assert f"Mine is {value}." in page(project, "index")
    assert build(project).ran == []


def test_any_kind_of_mistake_in_a_notebook_exits_with_two_and_no_code(project):
    code = "from monosem.run.manifest import Manifest\nManifest.parse(b'', run.folder)"
    write_notebook(project, "40_mine", code)
    assert "import" not in build(project, status=2).stderr
