"""The wheel, unpacked as pip would and used far from the checkout."""

import email
import subprocess
import sys
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from projects import ROOT, monosem


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", folder]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(*folder.glob("*.whl")) as wheel:
        wheel.extractall(folder)
    return folder


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    named = {path.relative_to(folder).as_posix(): path for path in found}
    litter = ("__pycache__", ".ipynb_checkpoints")
    return {n: p.read_bytes() for n, p in named.items() if not set(p.parts).intersection(litter)}


def test_the_wheel_holds_the_package_the_notebooks_and_the_pages(site):
    expected = files(ROOT / "src/monosem")
    for folder in ("book", "notebooks"):
        expected |= {f"template/{folder}/{n}": c for n, c in files(ROOT / folder).items()}
    assert files(site / "monosem") == expected


def test_the_pinned_extra_fixes_every_dependency_at_its_constraint(site):
    (metadata,) = site.glob("*.dist-info/METADATA")
    needs = list(
        map(Requirement, email.message_from_bytes(metadata.read_bytes()).get_all("Requires-Dist"))
    )
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if "==" in line]
    constraints = {canonicalize_name(pin.name): pin.specifier for pin in pins}
    pinned = {r.name: r.specifier for r in needs if "pinned" in str(r.marker)}
    assert {r.name for r in needs} <= constraints.keys()
    assert {r.name for r in needs if not r.marker} <= pinned.keys()
    assert pinned.items() <= constraints.items()


def test_init_copies_the_project_out_and_overwrites_nothing(site, tmp_path):
    (tmp_path / "book").mkdir()
    (tmp_path / "book/index.md").write_text("mine")
    assert "kept 1 " in monosem("init", cwd=tmp_path, PYTHONPATH=str(site)).stderr
    assert files(tmp_path) == files(site / "monosem/template") | {"book/index.md": b"mine"}


def test_the_lab_does_not_open_the_installed_notebooks(site, tmp_path):
    assert "monosem init" in monosem("lab", cwd=tmp_path, status=2, PYTHONPATH=str(site)).stderr
    assert files(tmp_path) == {}
