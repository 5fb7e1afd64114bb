"""A forgotten choice or a mistyped one costs no run."""

import shutil
from dataclasses import replace

import pytest
from PIL import Image
from projects import build, monosem, write_project
from toys import toy_cohort

from monosem.cohorts.tables.draft import draft_study
from monosem.errors import UserError
from monosem.run.manifest import Manifest, Receipt
from monosem.run.start import Choices, start_run

READS = "say(run.settings.classifier.encoder)\nassert run.settings.classifier.epochs != 77"


def study(folder, table="table.csv", people=60, label="group"):
    folder.mkdir(exist_ok=True)
    cohort = toy_cohort()
    cohort.values.assign(**{label: cohort.labels}).head(people).to_csv(folder / table)
    drafted = draft_study(folder / table, label, None)
    (folder / "study.yml").write_text(drafted.replace(f"{folder}/", ""))
    return Choices(str(folder / "study.yml"), out=folder / "run")


def finish(choices):
    with start_run(choices) as manifest:
        manifest.notebooks["10_a"] = Receipt(code="", versions={}, seconds=0)
        manifest.save(choices.folder)
    return choices


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def images(folder, colour):
    folder.mkdir()
    for number in range(12):
        Image.new("RGB", (32, 32), (colour, number, 0)).save(folder / f"{number}.png")
    return folder


LOSSES = {
    "the cohort is forgotten": lambda own, at: replace(own, cohort="simulated"),
    "another study.yml": lambda own, at: replace(study(at / "b", people=50), out=own.out),
    "another label": lambda own, at: replace(study(at / "b", label="dx"), out=own.out),
    "the file is drafted anew": lambda own, at: study(at / "a", "other.csv", people=50),
    "a smaller scale": lambda own, at: replace(own, scale="smoke"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_another_study_gets_into_a_run_only_when_told_to_replace_it(tmp_path, loss):
    own = finish(study(tmp_path / "a"))
    other, before = LOSSES[loss](own, tmp_path), files(own.folder)
    with pytest.raises(UserError, match="would overwrite.*OUT=.*REPLACE=1"):
        finish(other)
    assert files(own.folder) == before
    finish(replace(other, replace=True))
    assert files(own.folder) != before


def test_a_study_may_be_edited_moved_renamed_and_run_at_a_larger_scale(tmp_path):
    finish(study(tmp_path / "a"))
    finish(study(tmp_path / "a", people=55))
    shutil.move(tmp_path / "a", tmp_path / "b")
    moved = finish(study(tmp_path / "b", people=50))
    renamed = str(shutil.move(moved.cohort, tmp_path / "b/clinic.yml"))
    finish(replace(moved, cohort=renamed, scale="paper"))
    assert Manifest.load(moved.folder).cohort_name == "clinic"


def test_a_users_images_replace_the_samples_and_nothing_replaces_them_unasked(tmp_path):
    samples = finish(Choices(out=tmp_path / "run"))
    own = finish(replace(samples, images=images(tmp_path / "own", 1)))
    for other in (samples, replace(own, images=images(tmp_path / "other", 2))):
        with pytest.raises(UserError, match="images in .*own"):
            finish(other)
    (own.images / "0.png").unlink()
    finish(own)


def test_a_folder_that_was_there_and_empty_becomes_private(tmp_path):
    (tmp_path / "run").mkdir(mode=0o755)
    assert finish(Choices(out=tmp_path / "run")).folder.stat().st_mode & 0o777 == 0o700


def test_a_command_that_fails_before_a_notebook_has_run_leaves_every_file_as_it_was(tmp_path):
    project = write_project(tmp_path, {"10_a": "say('a')", "20_b": READS})
    build(project)
    before = files(project / "run")
    build(project, "--set", "classifier.encoder=nobody/tpyo", status=2)
    build(project, "--set", "classifier.encoder=tiny-modrnbert", status=2)
    build(project, "--set", "classifier.epochs=77", status=1)
    own = study(tmp_path / "clinic").cohort
    assert "--replace" in build(project, "--cohort", own, status=2, MAKELEVEL=None).stderr
    monosem("lab", "--cohort", own, "--out", "run", cwd=project, status=2)
    assert files(project / "run") == before
