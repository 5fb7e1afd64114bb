import os
from pathlib import Path

import pytest

from monosem.cohorts.disclosure import RULE


@pytest.fixture(autouse=True)
def _a_new_kernel():
    with RULE.set_to(False):
        yield


@pytest.fixture
def restricted():
    with RULE.set_to(True):
        yield


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("MONOSEM_TEST_DATA")
    if not folder:
        pytest.skip("MONOSEM_TEST_DATA does not name a folder of real data")
    return Path(folder).resolve()
