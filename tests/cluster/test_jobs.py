"""`ray job submit` against a head that `ray start` made."""

import pytest
from pandas.testing import assert_frame_equal

from soundfold.results.folder import RunFolder
from tests.cluster.services import RayCluster, title
from tests.support import REPOSITORY, TINY

pytestmark = pytest.mark.slow


def test_the_job_runs_as_typed_where_the_head_was_started_in_the_checkout(tmp_path):
    with RayCluster(tmp_path, cwd=REPOSITORY) as cluster:
        job = cluster.submit("jobs/nested_cv.py")
        assert job.wait(900) == 0, job.output
    trials = RunFolder.open(tmp_path / "head" / "soundfold-runs" / "demo").trials
    assert trials["trial"].nunique() >= 12
    assert set(trials["status"]) == {"done"}


def test_an_uploaded_job_trains_in_torchtrainer_and_its_results_outlive_it_and_match_the_actors(tmp_path):
    script = ["--working-dir", ".", "--", "python", "jobs/nested_cv.py", "demo", *TINY, "folds.test=[site-1]"]
    with RayCluster(tmp_path) as cluster:
        titles = set()
        job = cluster.submit(*script, "cluster.launcher=train")

        def has_ended():
            titles.update(map(title, cluster.head.family()))
            return job.process.poll() is not None

        job.until(has_ended, "its end", 400)
        assert job.wait() == 0, job.output
        assert any("RayTrainWorker" in one for one in titles)
        other = cluster.submit(*script, "cluster.launcher=actor", "--out", tmp_path / "actor")
        assert other.wait() == 0, other.output
    assert not cluster.temp.exists()
    trained, acted = map(RunFolder.open, [tmp_path / "head" / "soundfold-runs" / "demo", tmp_path / "actor"])
    assert set(trained.trials["status"]) == {"done"}
    assert_frame_equal(trained.trials, acted.trials, check_exact=True)
