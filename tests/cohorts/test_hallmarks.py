import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from monosem.cohorts import hallmarks
from monosem.cohorts.load import load_study, source_files
from monosem.core.files import value_hash
from monosem.errors import UserError
from monosem.run.start import Choices, start_run
from monosem.settings import RecordSettings

DYING = "Cells died at 37 °C ."


def load(data):
    return load_study("hallmarks", data, RecordSettings(), 0)


@pytest.fixture
def corpus(tmp_path):
    """Forty invented abstracts. Every other one has the hallmark, in its second sentence."""
    folder = tmp_path / "parent" / "Hallmarks-of-Cancer-abc"
    for name in ("text", "labels"):
        (folder / name).mkdir(parents=True)
    for n in range(40):
        text = f"We grew línea {n} .\n{DYING}\nMore is to come .\n"
        (folder / "text" / f"{1000 + n}.txt").write_text(text, encoding="utf-8")
        label = "Cellular energetics--" + " ANDResisting cell death--Apoptosis" * (n % 2)
        (folder / "labels" / f"{1000 + n}.txt").write_text(f"< <{label}< ")
    return folder


def packed(corpus, folder, form="gztar"):
    return shutil.make_archive(folder / "hallmarks", form, corpus.parent)


def test_a_folder_its_parent_and_an_archive_give_the_same_abstracts(corpus, tmp_path):
    archives = [tmp_path / packed(corpus, tmp_path / form, form) for form in ("gztar", "zip")]
    for data in (corpus, corpus.parent, *archives, archives[0].parent):
        study = load(data)
        people = study.cohorts["iid"]
        assert people.values.abstract["1001"] == f"We grew línea 1 .\n{DYING}\nMore is to come ."
        assert people.evidence["1001"] == ((18, 18 + len(DYING)),) and people.evidence["1000"] == ()
        assert people.labels[["1000", "1001"]].tolist() == ["Other", "Resisting cell death"]
        assert any("differ from the published corpus" in step.reason for step in study.flow)


def test_a_folder_is_two_inputs_of_a_run_and_an_edit_changes_them(corpus, tmp_path):
    def inputs():
        with start_run(Choices("hallmarks", corpus, "smoke", out=tmp_path / "run")) as manifest:
            return manifest.inputs

    before = inputs()
    (corpus / "labels" / "1001.txt").write_text("< < < ")
    assert len(before) == 2 and inputs() != before


def test_what_is_not_the_corpus_is_refused(corpus, tmp_path):
    archive = tmp_path / packed(corpus, tmp_path / "packed")
    archive.write_bytes(archive.read_bytes()[:-300])
    with pytest.raises(UserError, match="is damaged"):
        load(archive)
    with pytest.raises(UserError, match="has neither the folders"):
        load(corpus / "text")
    (corpus / "labels" / "1003.txt").unlink()
    with pytest.raises(UserError, match="1003.txt has 3 sentences, .* labels for 0"):
        load(corpus)


@pytest.fixture
def served(corpus, tmp_path, monkeypatch):
    """The archive on a stand-in for GitHub, on the loopback address."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr(hallmarks, "URL", f"http://127.0.0.1:{server.server_port}/hallmarks.tar.gz")
    content = value_hash(hallmarks._corpus([corpus / "text", corpus / "labels"]))
    monkeypatch.setattr(hallmarks, "CONTENT", content)
    yield tmp_path / packed(corpus, tmp_path)
    server.shutdown()
    server.server_close()


def test_a_download_is_judged_by_its_content_and_cached(served, corpus, tmp_path):
    label = corpus / "labels" / "1001.txt"
    right = label.read_text()
    label.write_text("< < < ")
    packed(corpus, tmp_path)
    with pytest.raises(UserError, match="does not hold the corpus"):
        source_files("hallmarks", None)
    label.write_text(right)
    (corpus / "README.md").write_text("Packed otherwise.")
    packed(corpus, tmp_path)
    source_files("hallmarks", None)
    served.unlink()
    assert len(load(None).cohorts["iid"]) == 40


def test_the_real_corpus_has_its_known_counts_and_passes_the_leakage_check(shared_data):
    study = load(shared_data / "hallmarks")
    people = study.cohorts["iid"]
    assert (len(people), sum(people.targets()), study.restricted) == (1852, 429, False)
    assert [step.action for step in study.flow] == ["read", "kept"]
    for text, spans in zip(people.values.abstract, people.evidence, strict=True):
        assert {text[start:end] for start, end in spans} <= set(text.split("\n"))
