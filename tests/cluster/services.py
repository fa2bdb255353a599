"""Real servers on loopback for tests and benchmarks: S3, MLflow and Ray. Each is ended by its process ids."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.support import REPOSITORY

BIN = Path(sys.executable).parent
WEED = shutil.which("weed") or shutil.which("weed", path=REPOSITORY / ".tools" / "bin")
NO_REPORTING = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def wait_for(condition, what, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Waited {timeout_s} s in vain for {what}."
        time.sleep(0.05)
    return value


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def title(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


class Program:
    """A process with its output in a file, which is killed with all its descendants at the end of a block."""

    def __init__(self, arguments, log, **options):
        self.log, self._cpu_s = Path(log), {}
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("w") as file:
            self.process = psutil.Popen(
                list(map(str, arguments)), stdout=file, stderr=file, start_new_session=True, **options
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def family(self):
        with suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def cpu_s(self):
        """Of all its processes so far, as last seen by a call to this. Other work on the machine adds little."""
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                self._cpu_s[process.pid] = sum(process.cpu_times()[:2])
        return sum(self._cpu_s.values())

    def wait(self, timeout_s=300):
        wait_for(lambda: self.process.poll() is not None, f"the end of {self.log}", timeout_s)
        return self.process.returncode

    def until(self, condition, what, timeout_s=180):
        def met():
            running = self.process.poll() is None
            value = condition()
            assert value or running, f"It ended before {what}:\n{self.output[-3000:]}"
            return value

        return wait_for(met, what, timeout_s)

    def kill(self):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.wait(30)


class Link:
    """A relay to a port, which can be cut and mended, and which notes the first line of each HTTP request."""

    def __init__(self, port):
        self._target, (self.port,) = port, free_ports(1)
        self.url, self.requests, self._sockets = f"http://127.0.0.1:{self.port}", [], set()
        self.mend()

    def mend(self):
        self._sockets.add(listener := socket.create_server(("127.0.0.1", self.port)))
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def cut(self):
        while self._sockets:
            with suppress(OSError, KeyError), self._sockets.pop() as one:
                one.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", self._target))
                self._sockets.update(ends)
                for source, sink in (ends, ends[::-1]):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=(source, sink), daemon=True).start()

    def _pass_on(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if data.startswith((b"GET /", b"HEAD /", b"PUT /", b"POST /")):
                    self.requests.append(data.partition(b"\r\n")[0].decode())
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
        self._sockets.discard(source)


class S3(Program):
    """SeaweedFS with one bucket, `whales`, and one pair of keys."""

    def __init__(self, folder):
        import boto3

        key, self.secret = f"AKIA{secrets.token_hex(8).upper()}", secrets.token_hex(20)
        identity = {"name": "test", "credentials": [{"accessKey": key, "secretKey": self.secret}]}
        config = folder / "identities.json"
        config.write_text(
            json.dumps({"identities": [identity | {"actions": ["Admin", "Read", "Write", "List"]}]})
        )
        names = [
            f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
        ]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        options = ports | {"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.config": config}
        options |= {"master.telemetry": "false", "s3.port.iceberg": 0, "master.volumeSizeLimitMB": 4096}
        options |= {"volume.max": 100}
        flags = [f"-{name}={value}" for name, value in options.items()]
        super().__init__([WEED, "server", "-s3", *flags], folder / "weed.log", cwd=folder)
        self.port = ports["s3.port"]
        self.until(lambda: listens(self.port), "S3")
        self.link = Link(self.port)
        self.variables = NO_REPORTING | {
            "AWS_ENDPOINT_URL": self.link.url,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": "us-east-1",
        }
        keys = {"aws_access_key_id": key, "aws_secret_access_key": self.secret}
        client = boto3.client("s3", "us-east-1", endpoint_url=self.link.url, **keys)
        client.create_bucket(Bucket="whales")

        def takes_a_file():
            with suppress(client.exceptions.ClientError):
                return client.put_object(Bucket="whales", Key="ready", Body=secrets.token_bytes(100_000))

        # It takes a first file at once. Then it elects a master, and writes stall or fail for some seconds.
        for _ in range(3):
            self.until(takes_a_file, "S3 took a file")
            time.sleep(1)


class Mlflow(Program):
    def __init__(self, folder, variables=None):
        """With the variables of an S3 server, it keeps artifacts there."""
        folder.mkdir(parents=True, exist_ok=True)
        (self.port,) = free_ports(1)
        arguments = [BIN / "mlflow", "server", "--port", self.port, "--workers", 1]
        arguments += ["--backend-store-uri", f"sqlite:///{folder}/server.db"]
        arguments += ["--artifacts-destination", "s3://whales/mlflow" if variables else folder / "artifacts"]
        env = os.environ | NO_REPORTING | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | (variables or {})
        super().__init__(arguments, folder / "mlflow.log", cwd=folder, env=env)
        self.until(lambda: listens(self.port), "MLflow")
        self.url = f"http://127.0.0.1:{self.port}"


class RayCluster(ExitStack):
    """A head from `ray start`, and further nodes. Each has its own home, working folder and cache."""

    def __init__(self, folder, *flags, variables=None, cwd=None, port=None):
        super().__init__()
        self.folder, self._variables, self._token = folder, variables or {}, secrets.token_hex(32)
        free, dashboard, client = free_ports(3)
        port = port or free
        self.address, self.dashboard = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"
        self.temp = Path(self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        flags = [
            "--head",
            f"--port={port}",
            f"--dashboard-port={dashboard}",
            f"--temp-dir={self.temp}",
            *flags,
        ]
        try:
            self.head = self._start("head", [*flags, f"--ray-client-server-port={client}"], cwd=cwd)
        except BaseException:
            self.close()
            raise

    def add_node(self, name, *flags, variables=None):
        return self._start(
            name, [f"--address={self.address}", f"--temp-dir={self.temp / name[0]}", *flags], variables
        )

    def environment(self, name):
        home = self.folder / name
        (home / "tmp").mkdir(parents=True, exist_ok=True)
        (home / "ray_bootstrap_config.yaml").write_text(
            "{}"
        )  # Keeps Ray from the clouds' metadata addresses.
        kept = {key: value for key, value in os.environ.items() if not key.startswith("SOUNDFOLD_")}
        own = {"HOME": str(home), "TMPDIR": str(home / "tmp"), "RAY_AUTH_TOKEN": self._token}
        own |= {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "GLOO_SOCKET_IFNAME": "lo"}
        return kept | NO_REPORTING | self._variables | own

    def submit(self, *arguments, cwd=REPOSITORY):
        """`ray job submit`, from a machine that is no node."""
        env = self.environment("laptop") | {"RAY_API_SERVER_ADDRESS": self.dashboard}
        log = self.folder / f"job-{secrets.token_hex(4)}.log"
        return self.enter_context(Program([BIN / "ray", "job", "submit", *arguments], log, cwd=cwd, env=env))

    def run(self, *arguments):
        """`soundfold run` on the head."""
        env = self.environment("head") | {"RAY_ADDRESS": self.address}
        log = self.folder / f"run-{secrets.token_hex(4)}.log"
        command = [sys.executable, "-m", "soundfold", "run", *arguments]
        return self.enter_context(Program(command, log, cwd=self.folder / "head", env=env))

    def _start(self, name, flags, variables=None, cwd=None):
        env = self.environment(name) | (variables or {}) | {"PYTHONUNBUFFERED": "1"}
        own = ["--node-ip-address=127.0.0.1", "--min-worker-port=0", "--max-worker-port=0"]
        own += [f"--dashboard-agent-listen-port={free_ports(1)[0]}", "--object-store-memory=200000000"]
        arguments = [BIN / "ray", "start", "--block", *own, *flags]
        options = {"cwd": cwd or self.folder / name, "env": env, "stdin": subprocess.DEVNULL}
        node = self.enter_context(Program(arguments, self.folder / f"{name}.log", **options))
        node.until(lambda: "Ray runtime started" in node.output, f"the node {name}")
        return node
