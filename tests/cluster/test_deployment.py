"""The files under cluster/: checked against schemas, or run."""

import getpass
import os
import re
import secrets
import shlex
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests
from ruamel.yaml import YAML

from soundfold.experiment.loading import load
from soundfold.results.folder import RunFolder
from tests.cluster.services import BIN, NO_REPORTING, Program, free_ports, listens, wait_for
from tests.faults.runs import check_mlflow, diary, experiment, scores, start
from tests.support import REPOSITORY

CLUSTER = REPOSITORY / "cluster"
KUBERNETES = "1.33"
POSTGRES = next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="The servers' users can be taken on by root alone")


def manifest(name):
    return YAML(typ="safe", pure=True).load(CLUSTER / name)


def test_the_pods_and_the_policy_meet_the_kubernetes_schema():
    validate = pytest.importorskip("kubernetes_validate").validate
    spec, policy = manifest("kuberay/raycluster.yaml")["spec"], manifest("kuberay/network-policy.yaml")
    validate(policy, KUBERNETES, strict=True)
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "ray"}}
        validate(pod | {"template": group["template"]}, KUBERNETES, strict=True)
        assert policy["spec"]["podSelector"]["matchLabels"] == group["template"]["metadata"]["labels"]


def test_the_job_has_the_same_private_cluster_and_a_command_that_soundfold_takes():
    spec, job = manifest("kuberay/raycluster.yaml")["spec"], manifest("kuberay/rayjob.yaml")["spec"]
    assert job["rayClusterSpec"] == spec
    assert (spec["authOptions"]["mode"], spec["headGroupSpec"]["serviceType"]) == ("token", "ClusterIP")
    assert f"ray=={spec['rayVersion']}" in (CLUSTER / "Dockerfile").read_text()
    _, _, preset, *overrides, flag, _ = shlex.split(job["entrypoint"])
    assert (load(preset, overrides).cluster.gpus_per_trial, flag) == (0.5, "--out")


def test_compose_publishes_only_on_loopback_and_gives_the_server_all_that_it_needs():
    services = manifest("mlflow/compose.yaml")["services"]
    assert [port for one in services.values() for port in one.get("ports", [])] == ["127.0.0.1:5000:5000"]
    needed = set(re.findall(r"\$\{(\w+):\?", (CLUSTER / "mlflow" / "serve.sh").read_text()))
    assert {"PGPASSWORD"} < needed <= services["mlflow"]["environment"].keys()


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
def test_the_scripts_pass_shellcheck():
    subprocess.run(["shellcheck", CLUSTER / "slurm.sbatch", CLUSTER / "mlflow" / "serve.sh"], check=True)


@pytest.mark.slow
@as_root
@pytest.mark.skipif(POSTGRES is None, reason="PostgreSQL is not installed")
def test_mlflow_on_postgresql_takes_a_run_from_a_user_who_logs_in_and_nothing_from_others(
    s3, tmp_path, monkeypatch
):
    database_port, port = free_ports(2)
    password, login = secrets.token_hex(12), secrets.token_hex(12)
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shutil.chown(home, "postgres")
        (home / "password").write_text(password)
        owner = {"user": "postgres", "cwd": home}
        made = [
            POSTGRES,
            "-D",
            "data",
            "-U",
            "mlflow",
            "--auth=scram-sha-256",
            "--pwfile=password",
            "--no-sync",
        ]
        subprocess.run(made, check=True, capture_output=True, **owner)
        arguments = [
            POSTGRES.with_name("postgres"),
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            database_port,
            "-k",
            home,
        ]
        database = stack.enter_context(Program(arguments, tmp_path / "postgres.log", **owner))
        database.until(lambda: "ready to accept" in database.output, "PostgreSQL was up")

        env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "ARTIFACTS": "s3://whales/served"}
        env |= {"PGHOST": "127.0.0.1", "PGPORT": str(database_port), "PGDATABASE": "postgres"}
        env |= {"PGUSER": "mlflow", "PGPASSWORD": password, "MLFLOW_AUTH_ADMIN_PASSWORD": login}
        env |= {"MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex(16)}
        arguments = [CLUSTER / "mlflow" / "serve.sh", "--port", port, "--workers", 1]
        server = stack.enter_context(Program(arguments, tmp_path / "mlflow.log", env=env, cwd=tmp_path))
        server.until(lambda: listens(port), "MLflow was up")

        url = f"http://127.0.0.1:{port}"
        assert (
            requests.get(f"{url}/api/2.0/mlflow/experiments/get?experiment_id=0", timeout=60).status_code
            == 401
        )
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", login)
        with start(tmp_path, *experiment(tmp_path), f"tracking.uri={url}", "--out", tmp_path / "out") as run:
            assert run.wait() == 0, run.output
        client, folds = check_mlflow(url, RunFolder.open(tmp_path / "out"))
        assert client.list_artifacts(folds[0].info.run_id)
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not [secret for secret in (password, login, s3.secret) if secret.encode() in written]


@pytest.fixture
def slurm(tmp_path):
    """A controller and two nodes, all on this machine. Gives the environment that reaches them."""
    ports, host, key = free_ports(3), socket.gethostname().partition(".")[0], tmp_path / "munge.key"
    key.write_bytes(secrets.token_bytes(128))
    key.chmod(0o600)
    with ExitStack() as stack:
        munge = Path(stack.enter_context(tempfile.TemporaryDirectory()), "munge")
        settings = f"""
            ClusterName=test
            SlurmctldHost={host}(127.0.0.1)
            SlurmctldPort={ports[0]}
            SlurmUser={getpass.getuser()}
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny,EnableIPv6
            AuthInfo=socket={munge},cred_expire=10
            StateSaveLocation={tmp_path}/state
            SlurmctldPidFile={tmp_path}/controller.pid
            SlurmdSpoolDir={tmp_path}/spool-%n
            SlurmdPidFile={tmp_path}/%n.pid
            SlurmdParameters=config_overrides
            ProctrackType=proctrack/linuxproc
            MpiDefault=none
            KillWait=3
            NodeName=one NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=1 RealMemory=8000
            NodeName=two NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs=1 RealMemory=8000
            PartitionName=all Nodes=ALL Default=YES State=UP
        """
        (tmp_path / "slurm.conf").write_text("\n".join(map(str.strip, settings.splitlines())))
        (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
        env = os.environ | NO_REPORTING | {"SLURM_CONF": str(tmp_path / "slurm.conf"), "HOME": str(tmp_path)}
        env["PATH"] = f"{BIN}:{env['PATH']}"
        files = [f"--{name}-file={tmp_path}/munge.{name}" for name in ("key", "pid", "seed")]
        stack.enter_context(
            Program(["munged", "-F", "-f", f"--socket={munge}", *files], tmp_path / "munge.log")
        )
        wait_for(munge.exists, "munged")
        stack.enter_context(Program(["slurmctld", "-D"], tmp_path / "controller.log", env=env))
        for node in ("one", "two"):
            stack.enter_context(Program(["slurmd", "-D", "-N", node], tmp_path / f"{node}.log", env=env))

        def ask(*arguments):
            options = {"env": env, "cwd": REPOSITORY, "capture_output": True, "text": True, "check": True}
            return subprocess.run(list(map(str, arguments)), **options).stdout.strip()

        wait_for(lambda: listens(ports[0]) and ask("sinfo", "-h", "-o", "%D %T") == "2 idle", "the nodes", 60)
        yield ask
        ask("scancel", "--user", getpass.getuser())
        wait_for(lambda: not ask("squeue", "-h"), "Slurm to end its jobs", 60)


@pytest.mark.slow
@as_root
@pytest.mark.skipif(not shutil.which("slurmd"), reason="Slurm is not installed")
def test_the_slurm_script_requeues_before_its_time_limit_and_the_sweep_carries_on(slurm, tmp_path):
    log = tmp_path / "job.log"
    options = ["--parsable", "--nodes=2", "--cpus-per-task=1", "--mem=4G", f"--output={log}"]
    (tmp_path / "hold-2").touch()
    job = slurm("sbatch", *options, "cluster/slurm.sbatch", *experiment(tmp_path), "--out", tmp_path / "out")

    def state():
        return re.search(r"JobState=(\w+)", slurm("scontrol", "show", "job", job))[1]

    wait_for(
        lambda: (diary(tmp_path)["epoch"] == 2).sum() == 2 or state() == "FAILED", "a trial on each node"
    )
    assert state() == "RUNNING", log.read_text()
    slurm("scancel", "--batch", "--signal=USR1", job)  # What Slurm sends three minutes before the limit.
    wait_for(lambda: state() == "PENDING", "the requeue", 60)
    (tmp_path / "hold-2").unlink()
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now")
    wait_for(lambda: state() in ("COMPLETED", "FAILED"), "the second attempt", 300)
    assert state() == "COMPLETED", log.read_text()
    assert diary(tmp_path).groupby("trial")["epoch"].agg(list).tolist() == [[1, 2, 2, 3]] * 2
    assert len(scores(RunFolder.open(tmp_path / "out")))
