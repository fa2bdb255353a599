import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def test_data():
    """The folder of real recordings and annotation files, which is not part of the repository."""
    folder = os.environ.get("SOUNDFOLD_TEST_DATA")
    if not folder:
        pytest.skip("SOUNDFOLD_TEST_DATA does not name a folder of real recordings")
    return Path(folder).resolve()
