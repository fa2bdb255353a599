"""Two drivers on one run folder. Each has a cache of its own, as on two machines."""

import json
import socket
import time
import uuid
from contextlib import ExitStack

import pandas as pd
import pytest

from soundfold import storage
from soundfold.errors import UserError
from soundfold.results import lease
from soundfold.results.folder import RunFolder
from tests.cluster.services import wait_for


@pytest.fixture
def claim(s3, tmp_path, monkeypatch):
    for name, seconds in {"RENEW_S": 0.1, "LAPSE_S": 3, "SETTLE_S": 0.05}.items():
        monkeypatch.setattr(lease, name, seconds)

    def claim(machine):
        monkeypatch.setenv("SOUNDFOLD_CACHE", str(tmp_path / machine))
        folder = RunFolder(claim.url)
        claim.stack.enter_context(folder.claimed())
        return folder

    claim.url = f"s3://whales/{uuid.uuid4().hex}"
    claim.lease = storage.join(claim.url, lease.LEASE)
    with ExitStack() as claim.stack:
        yield claim


@pytest.mark.parametrize("second", ["first", "other"])
def test_a_second_driver_is_refused_until_the_first_ends(claim, second):
    run_id = claim("first").id
    with pytest.raises(UserError, match=rf"Another run \(process \d+ on {socket.gethostname()}\) is writing"):
        claim(second)
    claim.stack.close()
    assert claim(second).id == run_id


@pytest.mark.parametrize(("second", "waits"), [("first", False), ("other", True)])
def test_a_dead_drivers_lease_passes_on_at_once_on_its_machine_and_elsewhere_when_it_lapses(
    claim, caplog, second, waits
):
    claim("first")
    left_behind = storage.read(claim.lease)
    claim.stack.close()
    storage.write(claim.lease, left_behind)
    started = time.monotonic()
    claim(second)
    assert ("Waiting up to" in caplog.text) is waits
    assert time.monotonic() - started >= lease.LAPSE_S * waits


def test_a_driver_that_was_replaced_writes_no_more_tables(claim):
    folder = claim("first")

    def is_stopped():
        storage.write(claim.lease, json.dumps({"id": "rival", "host": "node-7", "pid": 12}))
        try:
            folder.write_table("trials", pd.DataFrame({"ap": [1]}))
        except UserError as error:
            return str(error)

    assert "(process 12 on node-7) has taken over" in wait_for(is_stopped, "the driver to notice", 20)
    claim.stack.close()
    assert storage.read_json(claim.lease)["id"] == "rival"
