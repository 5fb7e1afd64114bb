"""html/ under kills and a full disk, and the pages that describe a run."""

import os
import resource
import shutil
from dataclasses import replace
from itertools import count

import pytest
from projects import ROOT
from toys import toy_cohort

from monosem.classifier.revisions import REVISIONS
from monosem.cohorts.study import Study, Task
from monosem.errors import UserError
from monosem.report.page import Downloads
from monosem.run import site
from monosem.run.manifest import MARK, Manifest, Receipt
from monosem.run.pages import banner
from monosem.run.provenance import methods, provenance
from monosem.run.records import describe, people_frame
from monosem.run.site import STAGE
from monosem.run.start import LIBRARIES
from monosem.settings import load_settings

MODEL, COMMIT = next(iter(REVISIONS.items()))


def manifest(*changes, **fields):
    known = {"cohort": "simulated", "data_folder": None, "inputs": {}}
    settings = load_settings("smoke", changes).model_dump(mode="json")
    versions = dict.fromkeys(LIBRARIES, "1.2.3")
    return Manifest(
        **known | fields, scale="smoke", settings=settings, seeds=[7], versions=versions
    )


def receipt(**trace):
    return Receipt(code="", versions={}, seconds=90, **trace)


def book(folder):
    return {path.name: path.read_bytes() for path in (folder / "html").glob("*")}


def copy_as_book(sources, folder):
    built = folder / STAGE / "html"
    built.mkdir(parents=True)
    for name, content in sources.items():
        (built / name).write_bytes(content)
    return built


@pytest.fixture
def moments(tmp_path, monkeypatch):
    """The folders that a kill would leave, before each step from a restricted to a public book."""
    run, state, copies, numbers = tmp_path / "run", manifest(), [], count()
    monkeypatch.setattr(site, "render", copy_as_book)
    site.build_site({"a": b"old", "b": b"old"}, state, run)

    def after_a_copy(step):
        def stepped(*arguments, **options):
            copies.append(shutil.copytree(run, tmp_path / str(next(numbers))))
            return step(*arguments, **options)

        return stepped

    with monkeypatch.context() as patched:
        patched.setattr(site, "_restricted", lambda *_: False)
        for step in ("rename", "replace", "unlink", "rmdir"):
            patched.setattr(os, step, after_a_copy(getattr(os, step)))
        site.build_site({"a": b"new", "b": b"new"}, state, run)
    assert any(not (copy / "html").exists() for copy in copies)
    return copies


def test_a_kill_at_any_moment_leaves_a_whole_book_to_the_next_build(moments, monkeypatch):
    monkeypatch.setattr(site, "_restricted", lambda *_: False)
    for folder in moments:
        site.withdraw_public_book(Manifest.load(folder), folder)
        assert book(folder) in [dict.fromkeys("ab", age) for age in (b"old", b"new")]
        assert {path.name for path in folder.iterdir() if path.is_dir()} == {"html", MARK}


def test_a_kill_at_any_moment_cannot_keep_a_public_book_from_being_withdrawn(moments):
    for folder in moments:
        site.withdraw_public_book(Manifest.load(folder), folder)
        assert not [path for path in folder.rglob("a") if path.read_bytes() == b"new"]


def test_a_page_that_does_not_fit_on_the_disk_leaves_the_last_book(tmp_path):
    (tmp_path / "html").mkdir()
    (tmp_path / "html/index.html").write_text("old")
    sources = {
        "_config.yml": (ROOT / "book/_config.yml").read_bytes(),
        "_toc.yml": b"format: jb-book\nroot: index",
        "index.md": b"# Front\n\n```none\n" + b"&" * 2**20 + b"\n```",  # five times as long as HTML
    }
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5 * 2**20, limits[1]))
    try:
        with pytest.raises(UserError, match="too large"):
            site.build_site(sources, manifest(), tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (book(tmp_path), list(tmp_path.iterdir())) == (
        {"index.html": b"old"},
        [tmp_path / "html"],
    )


@pytest.mark.parametrize(
    ("trace", "start"),
    [
        ({"settings": {"cohort": ""}}, "Cohort"),
        ({"reads": {"records/study.json": ""}}, "Cohort"),
        ({"settings": {"image_source": {}}, "reads": {"images/sae": ""}}, "Images"),
        ({"settings": {"seed": 0}}, "Scale"),
    ],
)
def test_a_banner_names_only_the_data_that_its_chapter_read(trace, start):
    text = banner(manifest(), False, receipt(**trace)).partition(">")[2]
    assert (text.startswith(start), "simulated" in text) == (True, start == "Cohort")


@pytest.mark.parametrize("restricted", [False, True])
def test_provenance_has_no_path_or_address_and_of_restricted_data_no_name_or_hash(restricted):
    changes = ["classifier.encoder=/home/ann/bert", f"comparison.encoders=[../ann/other,{MODEL}]"]
    changes += ["judge.url=http://localhost:1/ann", "judge.model=~/ann/judge"]
    state = manifest(*changes, cohort="/home/ann/s.yml", inputs={"/home/ann/ward.csv": "abcdef"})
    state.notebooks["10_a"] = receipt(writes={"tables/a.csv": "0"})
    downloads = Downloads("run")
    page = provenance(state, restricted, {}, downloads)
    everything = page + "".join(downloads.files.values())
    assert "ann" not in everything
    assert all(fact in page for fact in ("1.2.3", "Seed 7", "1.5 minutes", "<td>bert</td>", COMMIT))
    assert ["ward.csv" in everything, "abcdef" in everything] == [not restricted] * 2
    assert ("withheld" in downloads.files["downloads/run/table_chapters.csv"]) == restricted


def test_the_methods_paragraph_follows_the_settings_and_the_saved_facts(tmp_path):
    (tmp_path / "records").mkdir()
    (tmp_path / "tables").mkdir()
    ward = replace(toy_cohort(22), name="Ward_7")
    tasks = {"binary": Task({"iid": {name: (name,) for name in ward.classes}})}
    (tmp_path / "records/study.json").write_text(
        describe(Study("", False, True, {"iid": ward}, tasks, ()))
    )
    people_frame(ward).to_parquet(tmp_path / "records/iid.parquet")
    model = "task,encoder,fine_tuned,layer,layers,pooling\nbinary,bert,True,5,6,first\n"
    (tmp_path / "tables/model.csv").write_text(model)
    state, downloads = manifest("sae.k=3", "classifier.encoder=/home/ann/bert"), Downloads("run")
    tables = [f"tables/{name}.csv" for name in ("model", "sae_quality")]
    state.notebooks["a"] = receipt(writes=dict.fromkeys(["records/study.json", *tables]))

    assert "Out of date" in methods(state, tmp_path, {"a": "changed"}, downloads)
    assert downloads.files == {}
    methods(state, tmp_path, {}, downloads)
    text, tex = (downloads.files[f"downloads/run/methods.{kind}"] for kind in ("txt", "tex"))
    facts = ["train 10", "test hidden", "encoder bert had been", "layer 5 of 6", "k = 3 ", "seed 7"]
    assert [fact for fact in facts if fact not in text] == []
    assert ("TEO" in text, r"Ward\_7" in tex) == (False, True)
