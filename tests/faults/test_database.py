import sqlite3
import uuid
from contextlib import closing

import pytest

from soundfold import storage
from soundfold.results.folder import RunFolder
from soundfold.tracking.database import Database
from soundfold.tracking.recovery import discard_unused_database


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize(
    ("script", "stays"),
    [
        ("CREATE TABLE experiments (id)", False),
        ("CREATE TABLE runs (id); CREATE TABLE _alembic_tmp_metrics (id)", False),
        ("CREATE TABLE runs (id); INSERT INTO runs VALUES (1)", True),
    ],
)
def test_a_database_that_was_killed_while_being_set_up_is_discarded_and_one_with_runs_is_not(
    tmp_path, remote, script, stays
):
    folder = RunFolder(f"memory://{uuid.uuid4().hex}" if remote else str(tmp_path))
    with folder.claimed(), closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(script)
        storage.write(folder.path("mlflow.db"), connection.serialize())
        discard_unused_database(folder)
    assert storage.exists(folder.path("mlflow.db")) is stays
    assert Database.of(folder).path.exists() is stays
