"""Two Ray nodes with homes, working folders and caches of their own, and only S3 in common."""

import time
from types import SimpleNamespace

import pytest
from pandas.testing import assert_frame_equal

from soundfold import storage
from soundfold.corpus.synthetic import SyntheticSettings, generate
from soundfold.results.folder import RunFolder
from tests.cluster.services import Link, Mlflow, RayCluster
from tests.faults.runs import check_mlflow, diary, experiment, scores

pytestmark = pytest.mark.slow

LIBRARY = "s3://whales/library"
GRID = "sweep.grid={train.lr: [0.01, 0.003]}"


@pytest.fixture(scope="module")
def site(s3, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    generate(SyntheticSettings(recordings=6, duration_s=120, calls_per_hour=150, snr_db=(18, 24)), LIBRARY)
    with (
        Mlflow(folder / "mlflow", s3.variables) as mlflow,
        RayCluster(folder, "--num-cpus=1", variables=s3.variables) as cluster,
    ):
        link = Link(mlflow.port)

        def submit(name):
            arguments = [*experiment(folder / name, ("site-1", "site-2"), pause_s=0.4), GRID]
            arguments += [f"data.root={LIBRARY}", f"tracking={{uri: '{link.url}', experiment: {name}}}"]
            script = ["python", "jobs/nested_cv.py", *arguments, "--out", f"s3://whales/{name}"]
            return cluster.submit("--working-dir", ".", "--", *script)

        worker = cluster.add_node("worker", "--num-cpus=1")
        calm = submit("calm")
        assert calm.wait() == 0, calm.output
        yield SimpleNamespace(
            folder=folder, mlflow=mlflow, link=link, cluster=cluster, worker=worker, submit=submit
        )
        link.cut()


def test_a_grid_runs_on_both_nodes_and_each_caches_its_own_frames(site):
    run = RunFolder.open("s3://whales/calm")
    assert (run.trials["variant"].nunique(), run.trials["trial"].nunique()) == (2, 8)
    assert scores(run).query("level == 'window'")["ap"].max() > 0.8
    homes = {site.folder / name for name in ("head", "worker")}
    assert set(diary(site.folder / "calm")["home"]) == set(map(str, homes))
    assert all(list(home.glob(".cache/soundfold/shards/*.shard")) for home in homes)


def test_the_mlflow_server_shows_all_of_it_with_artifacts_on_s3(site):
    client, folds = check_mlflow(site.mlflow.url, RunFolder.open("s3://whales/calm"))
    for fold in folds:
        assert [one.path for one in client.list_artifacts(fold.info.run_id)] == ["weights.safetensors"]
    fs, path = storage.filesystem("s3://whales/mlflow")
    assert sum(name.endswith("weights.safetensors") for name in fs.find(path)) == len(folds)


def test_no_log_setting_or_mlflow_record_holds_the_secret_key(site, s3):
    fs, path = storage.filesystem("s3://whales")
    stored = fs.cat(fs.find(path))
    local = [*site.folder.rglob("*"), *site.cluster.temp.glob("**/logs/**/*")]
    stored |= {str(file): file.read_bytes() for file in local if file.is_file()}
    assert all(any(name.endswith(kind) for name in stored) for kind in ("server.db", "raylet.out", ".yaml"))
    assert [name for name, data in stored.items() if s3.secret.encode() in data] == []


def test_a_second_run_reads_no_audio_and_trains_nothing(site, s3):
    assert any(".wav" in line for line in s3.link.requests)
    s3.link.requests.clear()
    epochs, job = len(diary(site.folder / "calm")), site.submit("calm")
    assert job.wait() == 0, job.output
    assert [line for line in s3.link.requests if ".wav" in line] == []
    assert len(diary(site.folder / "calm")) == epochs


def test_a_run_outlasts_a_killed_node_and_outages_of_s3_and_mlflow(site, s3):
    folder = site.folder / "stormy"
    folder.mkdir()
    for epoch in (2, 3):
        (folder / f"hold-{epoch}").touch()
    job = site.submit("stormy")
    job.until(lambda: diary(folder).query("epoch == 2")["home"].nunique() == 2, "both nodes were training")

    site.link.cut()
    s3.link.cut()
    (folder / "hold-2").unlink()  # Both trials now come to write a checkpoint.
    job.until(lambda: "Waiting up to 900 s" in job.output, "the outage was noticed")
    time.sleep(3)
    assert diary(folder)["epoch"].max() == 2
    s3.link.mend()
    job.until(lambda: (diary(folder)["epoch"] == 3).sum() == 2, "both trials went on")

    site.worker.kill()
    (folder / "hold-3").unlink()
    assert job.wait() == 0, job.output
    assert "lost its worker" in job.output
    assert "MLflow is not up to date" in job.output
    assert len(diary(folder)) == 8 * 3 + 1  # Only the epoch that died with the node is repeated.

    site.link.mend()
    assert site.submit("stormy").wait() == 0
    stormy = RunFolder.open("s3://whales/stormy")
    assert_frame_equal(scores(stormy), scores(RunFolder.open("s3://whales/calm")), check_exact=True)
    check_mlflow(site.mlflow.url, stormy)


def test_a_node_that_cannot_use_the_storage_stops_the_run_before_any_audio_is_read(site):
    with site.cluster.add_node("stranger", "--num-cpus=1", variables={"AWS_SECRET_ACCESS_KEY": "wrong"}):
        job = site.submit("refused")
        assert job.wait() != 0
    assert "1 of the cluster's nodes cannot use the run's storage" in job.output
    assert "Traceback" not in job.output
    assert not [name for name in storage.names("s3://whales/refused/frames") if not name.endswith(".json")]
