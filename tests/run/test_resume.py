import nbformat
import pytest

from monosem.run.execute import kernel_environment
from monosem.run.files import file_hash
from monosem.run.manifest import Receipt
from monosem.run.resume import open_checkpoints
from monosem.run.start import Choices, start_run


def checkpoints(folder, code="1", changes=(), table="x", executed="x", later="x", alone=False):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    writes = {"10_a": {"a.csv": table, "notebooks/10_a.ipynb": executed}, "30_c": {"c.csv": later}}
    with start_run(Choices(scale="smoke", changes=changes, out=folder)) as manifest:
        for name, files in writes.items():
            manifest.notebooks[name] = Receipt(code="", versions={}, seconds=0, writes=files)
        return open_checkpoints("20_b", notebook, manifest, folder, alone)


@pytest.mark.parametrize("change", [{"code": "2"}, {"changes": ["seed=1"]}, {"table": "y"}])
def test_checkpoints_are_deleted_when_the_code_a_setting_or_an_input_changes(tmp_path, change):
    old = checkpoints(tmp_path)
    assert checkpoints(tmp_path, **change) != old
    assert not old.exists()


def test_checkpoints_outlive_later_notebooks_and_an_earlier_one_with_the_same_results(tmp_path):
    (checkpoints(tmp_path) / "step").touch()
    assert (checkpoints(tmp_path, executed="y", later="y") / "step").exists()


def test_a_notebook_that_ran_alone_on_a_damaged_input_is_not_resumed_on_the_mended_one(tmp_path):
    folder = tmp_path / "run"
    (tmp_path / "a.csv").write_text("whole")
    digest = file_hash(tmp_path / "a.csv")
    usual = checkpoints(folder, table=digest)
    (folder / "a.csv").write_text("whole")
    assert checkpoints(folder, table=digest, alone=True) == usual
    (folder / "a.csv").write_text("damaged")
    assert checkpoints(folder, table=digest, alone=True) != usual


def test_notebooks_get_a_scheduler_only_from_the_command_line(monkeypatch, tmp_path):
    monkeypatch.setenv("MONOSEM_SCHEDULER", "left over")
    with start_run(Choices(out=tmp_path)) as manifest:
        unnamed, named = (
            kernel_environment(Choices(scheduler=s), manifest) for s in (None, "given")
        )
    assert "MONOSEM_SCHEDULER" not in unnamed
    assert named["MONOSEM_SCHEDULER"] == "given"
