import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("MONOSEM_TEST_DATA")
    if not folder:
        pytest.skip("MONOSEM_TEST_DATA does not name a folder of real data")
    return Path(folder).resolve()
