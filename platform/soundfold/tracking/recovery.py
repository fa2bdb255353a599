"""MLflow sets a database up in many steps, and can never again open one whose setting up was cut short."""

import sqlite3
from contextlib import closing

from soundfold import storage
from soundfold.results.folder import RunFolder
from soundfold.tracking.database import DATABASE, Database


def discard_unused_database(folder: RunFolder) -> None:
    """Removes the run's own database if it holds no run, and so nothing to lose. Only its driver may call this."""
    path, kept = Database.of(folder).path, folder.path(DATABASE)
    if not path.exists() and (data := storage.read(kept)):
        storage.write(str(path), data)
    if path.exists():
        with closing(sqlite3.connect(path)) as connection:
            used = _holds_a_run(connection)
        if not used:
            storage.remove(kept)
            path.unlink(missing_ok=True)


def _holds_a_run(connection: sqlite3.Connection) -> bool:
    try:
        has_table = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchone()
        return bool(has_table and connection.execute("SELECT 1 FROM runs").fetchone())
    except sqlite3.DatabaseError:
        return True  # It cannot be told, so it stays, and MLflow will say what is wrong.
