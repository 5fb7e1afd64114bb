"""The image chapters at `smoke`, on a user's folder, beside one chapter that reads no image."""

import re
import shutil

import nbformat
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from pictures import write_images
from PIL import Image
from projects import ROOT, monosem

from monosem.images.classifier import ImageClassifier
from monosem.run.manifest import Manifest
from monosem.run.project import Project, read_notebook, stale_notebooks
from monosem.run.start import Choices, start_run

CLASSES = ["red <b>&", "=blue"]
NAMES = [f"{label}/secret-{i}.png" for label in CLASSES for i in range(12)]
CHAPTERS = sorted(path.stem for path in ROOT.glob("notebooks/8*.ipynb"))


def build(project, *options, **expected):
    choices = "--scale", "smoke", "--out", "run", "--images", "set"
    return monosem("book", *choices, *options, cwd=project, **expected)


def published(project):
    return "".join(page.read_text() for page in (project / "run/html").rglob("*.html"))


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    project = tmp_path_factory.mktemp("images")
    shutil.copytree(ROOT / "book", project / "book", ignore=shutil.ignore_patterns("*.md"))
    shutil.copytree(
        ROOT / "notebooks", project / "notebooks", ignore=shutil.ignore_patterns("[!8]*")
    )
    (project / "book/index.md").write_text("# Front\n\n<!-- findings -->\n")
    (project / "book/_toc.yml").write_text(
        "format: jb-book\nroot: index\nchapters:\n- glob: notebooks/*"
    )
    cell = nbformat.v4.new_code_cell("from monosem.run.current import Run\nRun().settings.sae;")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), project / "notebooks/10_text.ipynb")
    write_images(project / "set", NAMES)
    credits = pd.DataFrame({"file": NAMES, "author": "Ann <i>Author"})
    credits.to_csv(project / "set/credits.csv", index=False)
    build(project)
    return project


@pytest.fixture
def project(first, tmp_path):
    return shutil.copytree(first, tmp_path / "moved")


def stale(project):
    choices = Choices(scale="smoke", out=project / "run", images=project / "set")
    notebooks = {name: read_notebook(p) for name, p in Project(project).notebooks().items()}
    with start_run(choices) as manifest:
        return stale_notebooks(notebooks, manifest, choices.folder)


def test_a_folder_of_new_classes_is_learnt_and_every_method_is_scored_on_test_images(first):
    tables = {path.stem: pd.read_csv(path) for path in (first / "run/tables/images").iterdir()}
    assert tables["classifier"].value.tolist() == [1, 0.5]
    assert tables["scores"].groupby(["method", "metric"]).size().tolist() == [6] * 33
    assert not set(tables["scores"].image) & set(tables["search"].image)
    assert "fine-tuned" in published(first)


def test_restricted_images_reach_the_private_pages_alone(first):
    assert not re.search("data:image/(jpeg|png)|secret-|Ann ", published(first))
    assert not (first / "run/html/_images").exists()
    assert "data:image/jpeg" in (first / "run/private/images/features.html").read_text()
    manifest = Manifest.load(first / "run")
    assert [name for name, r in manifest.notebooks.items() if manifest.withholds(r)] == CHAPTERS


def test_a_changed_image_outdates_the_image_chapters_alone(project):
    assert stale(project) == {}
    shutil.copy(project / "set" / NAMES[0], project / "set" / NAMES[1])
    assert stale(project) == dict.fromkeys(CHAPTERS, "the images changed")


def test_a_broken_file_is_named_before_any_chapter_runs(project):
    (project / "set" / NAMES[3]).write_text("broken")
    said = build(project, status=2).stderr
    assert "secret-3.png is not a readable image" in said
    assert "10_text" not in said


def test_a_question_comes_before_any_chapter_and_its_answer_reaches_them(project):
    shutil.rmtree(project / "set")
    names = [f"{c}/{c}{p}_{i}.png" for c in "ab" for p in range(6) for i in range(2)]
    for path in write_images(project / "set", names):
        Image.fromarray(np.arange(4096, dtype=np.uint16).reshape(64, 64)).save(path)
    said = build(project, status=2).stderr
    assert "images.layout=CLASS/PATIENT_*" in said
    assert "10_text" not in said
    build(project, "--set", "images.layout=CLASS/PATIENT_*", "--only", "80")
    assert "each patient in one part" in published(project)
    saved = ImageClassifier.load(project / "run/images/classifier.safetensors")
    assert saved.framing.window == [0, 4095]


def test_public_images_are_shown_with_credit_until_that_is_taken_back(project):
    build(project, "--set", "images.public=true", "--only", "84")
    page = (project / f"run/html/notebooks/{CHAPTERS[-1]}.html").read_text()
    figures = [f for f in BeautifulSoup(page, "html.parser").select("figure") if f.find("image")]
    assert len(figures) == 3
    assert all("Ann <i>Author" in figure.text for figure in figures)
    assert "red &lt;b&gt;&amp;" in page

    shutil.copytree(project / "run/html", project / "before")
    build(project, "--only", "10")
    assert "data:image/jpeg" not in published(project)

    shutil.copytree(project / "before", project / "run/html", dirs_exist_ok=True)
    failing = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1 / 0")])
    nbformat.write(failing, project / "notebooks/10_text.ipynb")
    build(project, status=1)
    assert not (project / "run/html").exists()
