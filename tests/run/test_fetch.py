"""Fetching, from a hub of our own on loopback."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from huggingface_hub import constants
from projects import build, monosem, write_project

from monosem.classifier.encoders import TINY
from monosem.classifier.revisions import BUILT, REVISIONS
from monosem.run.fetch import CONFIG, INDEX, TOKENIZER, WEIGHTS, Hub, Unavailable

PINNED, COMMIT = "google/bert_uncased_L-2_H-128_A-2", "a" * 40
NEEDED = ["config.json", "model.safetensors", "vocab.txt"]
REPOSITORIES = {
    PINNED: [*NEEDED, "pytorch_model.bin", "modeling.py", "onnx/spiece.model"],
    "lab/tokens": NEEDED,
    "lab/pickled": ["config.json", "pytorch_model.bin"],
    "lab/pieces": ["config.json", "model.safetensors", "spm.model"],
}
CHOICES = ["--set", f"classifier.encoder={PINNED}", "--set", "audit.tokenizer=lab/tokens"]
CHOICES += ["--set", "comparison.encoders=[lab/pickled]", "--set", "images.model=lab/unused"]
CODE = f"""
run.settings.classifier, run.settings.comparison, run.settings.audit
from huggingface_hub import hf_hub_download
hf_hub_download('lab/tokens', 'vocab.txt')
hf_hub_download({PINNED!r}, 'model.safetensors', revision={REVISIONS[PINNED]!r});
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path.removeprefix("/api/models")
        self.server.asked.append(path)
        owner, model, verb, revision, *file = [*path.split("/")[1:], "", "", ""]
        name, commit = f"{owner}/{model}", COMMIT if revision == "main" else revision
        files = REPOSITORIES.get(name, [])
        oids = {f: hashlib.sha1(f.encode()).hexdigest() for f in files}
        listing = [{"type": "file", "path": f, "size": len(f), "oid": oids[f]} for f in files]
        answers = {"revision": {"id": name, "sha": commit}, "tree": listing}
        body = (json.dumps(answers[verb]) if verb in answers else file[0]).encode()
        status, code = self.server.refusals.get(verb, (200 if files else 404, None))
        self.send_response(status)
        if code:
            self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", oids.get(file[0], ""))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.refusals = [], {}
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        for name in [name for name in os.environ if name.startswith("HF_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield server
        server.shutdown()


def test_fetch_takes_only_what_is_needed_and_the_book_then_asks_the_hub_nothing(hub, tmp_path):
    project = write_project(tmp_path, {"10_a": CODE})
    monosem("fetch", "--scale", "smoke", *CHOICES, cwd=project, HF_HUB_OFFLINE=None)
    cached = {
        (folder.parts[-3].rpartition("--")[2], folder.name): sorted(
            f.name for f in folder.iterdir()
        )
        for folder in tmp_path.glob("cache/hub/models--*/snapshots/*")
    }
    assert cached == {
        (PINNED.partition("/")[2], REVISIONS[PINNED]): NEEDED,
        ("tokens", COMMIT): ["config.json", "vocab.txt"],
        ("pickled", COMMIT): ["config.json"],
    }
    hub.asked.clear()
    assert build(project, *CHOICES, HF_HUB_OFFLINE=None).ran == ["10_a"]
    assert hub.asked == []
    # Nor does a book that is up to date need its models.
    assert build(project, *CHOICES, HF_HOME=str(tmp_path / "empty")).ran == []


def test_a_wrong_name_and_a_classifier_that_is_only_a_pickle_are_both_named(hub, tmp_path):
    choices = ["--set", "classifier.encoder=lab/pickled", "--set", "audit.tokenizer=lab/typo"]
    said = monosem("fetch", "--scale", "smoke", *choices, status=2, HF_HUB_OFFLINE=None).stderr
    assert "lab/pickled (classifier.encoder): it has no safetensors" in said
    assert "lab/pickled converted" in said
    assert "lab/typo (audit.tokenizer): no such folder, and the hub answers 404" in said


def test_all_that_is_missing_is_named_before_any_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.delenv("MAKELEVEL", raising=False)
    said = monosem("book", "--out", tmp_path / "run", status=2, HF_HUB_CACHE=str(tmp_path)).stderr
    for key in ("classifier.encoder", "comparison.encoders", "audit.tokenizer", "images.model"):
        assert f"({key}): not in the cache" in said
    assert "`make fetch` is `monosem fetch`, SCALE is --scale" in said
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("verb", "refusal", "advice"),
    [
        ("resolve", (401, "GatedRepo"), "it is gated. Accept its terms"),
        ("resolve", (403, "GatedRepo"), "it is gated. Accept its terms"),
        ("resolve", (403, None), "answers 403. Check that your token may read it"),
        ("revision", (401, None), "answers 401. Check the name. A private model"),
        ("revision", (404, "RevisionNotFound"), "no longer has the commit"),
        ("revision", (429, None), "answers 429. That is its limit"),
        ("revision", (503, None), "answers 503. The hub, or a proxy, is failing"),
    ],
)
def test_the_hubs_refusal_gets_the_advice_that_fits_it(hub, verb, refusal, advice):
    hub.refusals[verb] = refusal
    choice = "--set", "classifier.encoder=lab/pieces"
    assert (
        advice
        in monosem("fetch", "--scale", "smoke", *choice, status=2, HF_HUB_OFFLINE=None).stderr
    )


SHARDS = [f"model-0000{i}-of-00002.safetensors" for i in (1, 2)]
WORDS = ["tokenizer_config.json", "tokenizer.json"]


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Offline, writes files as from_pretrained caches them: with no list of the model's files."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def write(files):
        for file in ["config.json", *files]:
            where = ".no_exist" if file.startswith("no ") else "snapshots"
            path = tmp_path / "models--lab--m" / where / COMMIT / file.removeprefix("no ")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps({"weight_map": dict(enumerate(SHARDS))}))
        (tmp_path / "models--lab--m/refs").mkdir()
        (tmp_path / "models--lab--m/refs/main").write_text(COMMIT)
        return tmp_path / "models--lab--m/snapshots" / COMMIT

    return write


@pytest.mark.parametrize("revision", ["main", COMMIT])
@pytest.mark.parametrize(
    "files",
    [
        ["model.safetensors", *WORDS],
        [INDEX, *SHARDS, "tokenizer_config.json", "spm.model"],
        ["model.safetensors", "no tokenizer_config.json", "vocab.json", "merges.txt"],
    ],
)
def test_a_model_that_from_pretrained_cached_is_used_offline(cached, revision, files):
    assert cached(files) == Hub().snapshot("lab/m", revision, [CONFIG, TOKENIZER, WEIGHTS])


@pytest.mark.parametrize(
    "files",
    [
        WORDS,
        [INDEX, SHARDS[0], *WORDS],
        ["model.safetensors", "tokenizer_config.json"],
        ["model.safetensors", "vocab.txt"],
        ["model.safetensors", "tokenizer_config.json", "vocab.json"],
    ],
)
def test_half_a_download_does_not_pass_for_whole(cached, files):
    cached(files)
    with pytest.raises(Unavailable, match="only in part"):
        Hub().snapshot("lab/m", "main", [CONFIG, TOKENIZER, WEIGHTS])


def test_another_commit_than_the_pinned_one_is_offered_and_not_taken(cached):
    folder = cached(["model.safetensors"])
    with pytest.raises(Unavailable, match=f"To use it, name {folder}"):
        Hub().snapshot("lab/m", "b" * 40, [CONFIG, WEIGHTS])


def test_no_model_that_is_built_on_the_spot_is_fetched():
    assert set(BUILT) == {*TINY, "tiny-vit"}
