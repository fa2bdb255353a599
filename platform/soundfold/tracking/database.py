"""MLflow's default store: an SQLite database and a folder of artifacts, which can be moved together."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from soundfold import storage
from soundfold.results.folder import RunFolder
from soundfold.tracking.tree import KEY

DATABASE, ARTIFACTS = "mlflow.db", "mlartifacts"
ARTIFACT_SCHEMES = ("s3://", "gs://")
"""The remote stores that MLflow can read and write."""
BUSY_TIMEOUT_S = 30


@dataclass(frozen=True)
class Database:
    path: Path
    artifacts: str
    """A URI, as MLflow would take a # or % in a plain path for part of one."""

    @classmethod
    def of(cls, folder: RunFolder, home: Path | None = None) -> "Database":
        """SQLite needs a local disk, so that of a run at a URL is kept in the cache, or in `home`."""
        if storage.is_local(folder.url):
            return cls((home or Path(folder.url)) / DATABASE, Path(folder.path(ARTIFACTS)).as_uri())
        local = cls.within(home or storage.cache_folder() / folder.id)
        return cls(local.path, folder.path(ARTIFACTS)) if folder.url.startswith(ARTIFACT_SCHEMES) else local

    @classmethod
    def within(cls, home: Path) -> "Database":
        return cls(home.absolute() / DATABASE, (home.absolute() / ARTIFACTS).as_uri())

    @property
    def uri(self) -> str:
        from sqlalchemy import URL

        return URL.create("sqlite", database=str(self.path)).render_as_string()

    def holds(self, key: str) -> bool:
        """Whether a node has been written. MLflow's client would start to set up a database that another process
        is still setting up, and so ruin it."""
        with closing(sqlite3.connect(self.path, timeout=BUSY_TIMEOUT_S)) as connection:
            try:
                return bool(
                    connection.execute(
                        "SELECT 1 FROM tags WHERE key = ? AND value = ?", [KEY, key]
                    ).fetchone()
                )
            except sqlite3.DatabaseError:
                return False

    def snapshot(self) -> bytes:
        """The database's bytes, whole even while it is being written. Empty if there is none."""
        if not self.path.exists():
            return b""
        with closing(sqlite3.connect(self.path, timeout=BUSY_TIMEOUT_S)) as connection:
            return connection.serialize() if self.path.stat().st_size else b""

    def relocate(self) -> None:
        """Points every run at these artifacts. MLflow keeps absolute paths, and has no call that changes them.

        Without this a moved folder would show no artifacts, and a copy would write into the original.
        """
        with closing(sqlite3.connect(self.path, timeout=BUSY_TIMEOUT_S)) as connection, connection:
            if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchone():
                return
            moved = "SELECT experiment_id, artifact_location FROM experiments WHERE artifact_location LIKE ?"
            for experiment, old in connection.execute(moved, [f"%/{ARTIFACTS}"]).fetchall():
                if old != self.artifacts:
                    values = {"experiment": experiment, "new": self.artifacts, "kept": len(old) + 1}
                    for change in (
                        "UPDATE runs SET artifact_uri = :new || substr(artifact_uri, :kept)",
                        "UPDATE experiments SET artifact_location = :new",
                    ):
                        connection.execute(f"{change} WHERE experiment_id = :experiment", values)
