import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest

from monosem.cohorts import nhanes
from monosem.cohorts.load import load_study, source_files
from monosem.errors import UserError
from monosem.settings import RecordSettings


@pytest.fixture(scope="module")
def study(shared_data):
    return load_study("nhanes", shared_data / "nhanes", RecordSettings(), 0)


def test_the_survey_has_its_known_counts_and_keeps_every_field(study):
    binary = [study.cohort("binary", split, 0) for split in ("iid", "ood")]
    assert [len(cohort) for cohort in binary] == [2934 - 346, 346]
    assert sum(sum(cohort.targets()) for cohort in binary) == 764
    assert [len(cohort.fields) for cohort in binary] == [25, 25]
    assert not study.restricted


def test_zeros_and_refusal_codes_are_read_by_column(study):
    values = pd.concat(cohort.values for cohort in study.cohorts.values())
    assert "0" in set(values["CFDCIT1"]) and "0" not in set(values["BPXDI1"])
    assert {"7", "9"} <= set(values["CFDCSR"]) and "77" in set(values["RIDAGEYR"])
    assert "other" in set(values["RIDRETH3"])
    for name in ("DMDEDUC2", "DMDMARTL", "DPQ020", "PFQ061A"):
        assert not values[name].str.contains(r"\d").any()


def test_unzipped_files_in_lower_case_give_the_same_people(study, shared_data, tmp_path):
    for path in (shared_data / "nhanes").glob("*.gz"):
        (tmp_path / path.stem.lower()).write_bytes(gzip.decompress(path.read_bytes()))
    again = load_study("nhanes", tmp_path, RecordSettings(), 0)
    assert again.cohorts["iid"].values.equals(study.cohorts["iid"].values)


def test_a_web_page_saved_as_a_table_is_refused(tmp_path):
    for name in nhanes.SHA256:
        (tmp_path / f"{name}.xpt").write_text("<html>Not found</html>")
    with pytest.raises(UserError, match="BMX_G.xpt is not an NHANES"):
        load_study("nhanes", tmp_path, RecordSettings(), 0)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The one file of a stand-in for the CDC, on the loopback address."""
    path = tmp_path / "2013" / "CFQ_H.xpt"
    path.parent.mkdir()
    path.write_bytes(b"survey")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr(
        nhanes, "URL", f"http://127.0.0.1:{server.server_port}/{{year}}/{{name}}.xpt"
    )
    monkeypatch.setattr(nhanes, "SHA256", {"CFQ_H": hashlib.sha256(b"survey").hexdigest()})
    yield path
    server.shutdown()
    server.server_close()


def test_a_download_is_cached(served):
    [path] = source_files("nhanes", None)
    served.unlink()
    assert source_files("nhanes", None) == [path]
    assert path.read_bytes() == b"survey"


def test_a_download_with_the_wrong_checksum_is_refused(served):
    served.write_bytes(b"changed")
    with pytest.raises(UserError, match="wrong checksum"):
        source_files("nhanes", None)


def test_a_failed_download_names_the_way_round(served):
    served.unlink()
    with pytest.raises(UserError, match="Could not download .* set DATA"):
        source_files("nhanes", None)
