"""A default local run neither reaches nor listens on anything but loopback."""

import ipaddress
import os
import re
import shutil

import pytest

from tests.cluster.services import Program
from tests.support import COMMAND, TINY

pytestmark = pytest.mark.slow

SWITCHES = ("RAY_", "MLFLOW_", "GLOO_", "AWS_", "HF_", "DO_NOT_TRACK")
ADDRESS = re.compile(r'port=htons\((\d+)\).*?inet_(?:addr|pton)\((?:AF_INET6, )?"([^"]+)"')


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_a_local_run_keeps_to_loopback_with_no_variable_set(tmp_path):
    with open("/proc/net/route") as routes:  # noqa: PTH123
        if len(routes.readlines()) > 1:
            pytest.skip(
                "Were the run to fail this test, it would call out. Run it where only loopback exists."
            )
    env = {name: value for name, value in os.environ.items() if not name.startswith(SWITCHES)}
    (home := tmp_path / "home").mkdir()
    trace = ["strace", "-f", "--seccomp-bpf", "-o", tmp_path / "trace", "-e", "signal=none"]
    trace += ["-e", "trace=bind,connect,sendto,sendmsg,sendmmsg"]
    arguments = [*trace, *COMMAND, "run", "demo", *TINY, "--out", tmp_path / "out"]
    with Program(arguments, tmp_path / "log", env=env | {"HOME": str(home)}) as run:
        assert run.wait() == 0, run.output
    lines = (tmp_path / "trace").read_text(errors="replace").splitlines()
    calls = [(line, int(found[1]), found[2]) for line in lines if (found := ADDRESS.search(line))]
    assert all(any(f" {name}(" in line for line, *_ in calls) for name in ("bind", "connect"))
    # A resolver on loopback would pass a question on, so looking a name up counts as reaching out.
    assert [line for line, port, host in calls if port == 53 or not is_loopback(host)] == []
    assert not (home / "ray_bootstrap_config.yaml").exists()
