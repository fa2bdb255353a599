import os
from pathlib import Path

import pytest

import soundfold
from tests.support import TINY, TRACER


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    """Keeps the tests out of the user's runs and cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOUNDFOLD_RUNS", str(tmp_path_factory.mktemp("runs")))
        patch.setenv("SOUNDFOLD_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


@pytest.fixture(scope="session")
def test_data():
    """The folder of real recordings and annotation files, which is not part of the repository."""
    folder = os.environ.get("SOUNDFOLD_TEST_DATA")
    if not folder:
        pytest.skip("SOUNDFOLD_TEST_DATA does not name a folder of real recordings")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def ray_running(_own_folders):
    """One private Ray for all the tests that run commands in this process."""
    from soundfold.engine.cluster import Cluster
    from soundfold.experiment.settings import ClusterSettings

    with Cluster(ClusterSettings()) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture(scope="session")
def finished_run(ray_running, tmp_path_factory):
    """The `RunFolder` of a shrunken demo: two variants, three sites, two inner folds. Copy it to change it."""
    return soundfold.run("demo", *TINY, out=tmp_path_factory.mktemp("finished"))


@pytest.fixture(scope="session")
def traced_run(ray_running, tmp_path_factory):
    """The same with the default model, as one variant, and only site-1 held out."""
    return soundfold.run("demo", *TRACER, "folds.test=[site-1]", out=tmp_path_factory.mktemp("traced"))
