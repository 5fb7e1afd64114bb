"""Builds that are killed, run out of room, or find their files damaged."""

import errno
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from projects import build, page, write_project

from monosem.errors import UserError
from monosem.run.start import Choices, earlier_manifest, is_run, start_run

# Given a file `hang`, it starts a child, leaves half a file and a checkpoint, and then keeps the
# interpreter's lock, so that no thread of the kernel's own could end it.
HANGS = """
import os, pathlib, subprocess
kept = run.folder / 'checkpoints/step'
kept.parent.mkdir(exist_ok=True)
def hang(draft):
    draft.write_text('half')
    kept.write_text('saved')
    pids = f"{os.getpid()} {subprocess.Popen(['sleep', '120']).pid}"
    pathlib.Path('hang').write_text(pids)
    pathlib.Path('hang').rename('pids')
    sum(range(10**10))
if pathlib.Path('hang').exists():
    run.write('tables/half.csv', hang)
import sys; print('resumed' if kept.exists() else 'afresh', file=sys.stderr)
run.save('tables/b.csv', run.table('a').to_csv() * 200_000)
"""
CELLS = {"10_a": "run.save_table('a', pd.DataFrame({'value': [41]}));", "20_b": HANGS}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    project = write_project(tmp_path_factory.mktemp("first"), CELLS)
    build(project)
    return project


@pytest.fixture
def project(first, tmp_path):
    return shutil.copytree(first, tmp_path / "moved")


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def soon(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def started(project, **options):
    command = [sys.executable, "-m", "monosem", "book", "--scale", "smoke", "--out", "run"]
    with subprocess.Popen(
        command, cwd=project, stderr=subprocess.PIPE, text=True, **options
    ) as job:
        try:
            yield job
        finally:
            job.kill()


def interrupt(project, number):
    """What a build says when the signal finds it in the second notebook."""
    (project / "run/tables/b.csv").unlink()
    (project / "notebooks/hang").touch()
    with started(project) as job:
        assert soon((project / "notebooks/pids").exists, 120)
        with pytest.raises(UserError, match="Another build"), opened(project / "run"):
            pass
        job.send_signal(number)
        assert job.wait(30) == -number
        pids = list(map(int, (project / "notebooks/pids").read_text().split()))
        assert soon(lambda: all(map(gone, pids)), 10)
        return job.stderr.read()


def opened(folder):
    return start_run(Choices(scale="smoke", out=folder))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_build_says_so_and_leaves_no_process(project, number):
    said = interrupt(project, number)
    assert "Stopped" in said
    assert "Traceback" not in said


def test_a_killed_build_leaves_no_process_and_the_next_goes_on_from_its_checkpoint(first, project):
    interrupt(project, signal.SIGKILL)
    assert files(project / "run/html") == files(first / "run/html")
    done = build(project)
    assert (done.ran, "resumed" in done.stderr) == (["20_b"], True)
    assert files(project / "run/tables") == files(first / "run/tables")
    assert not files(project / "run/checkpoints")


def test_a_full_disk_is_named_and_loses_nothing(first, project):
    (project / "run/tables/b.csv").unlink()
    with started(
        project, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
    ) as job:
        said = job.stderr.read()
        assert job.wait() == 2
    assert f"({os.strerror(errno.EFBIG)}). Make room" in said
    assert "Traceback" not in said
    assert files(project / "run/html") == files(first / "run/html")
    assert list(files(project / "run/tables")) == ["a.csv"]


def test_damaged_files_of_every_kind_cost_only_their_own_notebook(first, project):
    for name in ("run.json", "notebooks/10_a.ipynb", "html/index.html", ".gitignore", ".lock"):
        (project / "run" / name).write_bytes(b"\0\xff" * 9)
    assert build(project).ran == ["10_a"]
    assert files(project / "run/tables") == files(first / "run/tables")
    assert "Front" in page(project, "index")
    assert list(json.loads((project / "run/run.json").read_text())["notebooks"]) == list(CELLS)


DAMAGE = {
    "emptied": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "changed": lambda content: content[:99] + bytes([content[99] ^ 1]) + content[100:],
    "still valid": lambda content: content.replace(b'"reads"', b'"reeds"'),
}


@pytest.mark.parametrize("name", ["run.json", ".monosem/run.json.gz"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_the_manifest_and_its_copy_each_stand_in_for_the_other(first, project, name, damage):
    path = project / "run" / name
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert earlier_manifest(project / "run") == earlier_manifest(first / "run")


def test_with_both_lost_the_run_starts_again_and_trusts_neither_tables_nor_book(project):
    for name in ("run.json", ".monosem/run.json.gz"):
        (project / "run" / name).write_text("?")
    with opened(project / "run") as manifest:
        assert (manifest.notebooks, manifest.book_is_public) == ({}, True)
    assert not (project / "run/tables").exists()


def test_a_new_folder_is_a_run_before_any_file_is_written_into_it(tmp_path, monkeypatch):
    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", die)
        patch.setattr(Path, "unlink", lambda *_, **__: None)  # a kill cleans nothing up
        with pytest.raises(SystemExit), opened(tmp_path):
            pass
    assert list(tmp_path.glob("*.partial"))
    assert is_run(tmp_path)
    with opened(tmp_path):
        assert not list(tmp_path.glob("*.partial"))


def test_a_newer_monosems_run_is_left_alone(project):
    shutil.rmtree(project / "run/.monosem")
    (project / "run/run.json").write_text('{"format_version": 99}')
    before = files(project / "run")
    with pytest.raises(UserError, match="newer"), opened(project / "run"):
        pass
    assert files(project / "run") == before
