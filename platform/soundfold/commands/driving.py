"""What a command that trains needs for its whole length: the run folder to itself, and a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from soundfold import storage
from soundfold.commands import display
from soundfold.engine.cluster import Cluster
from soundfold.experiment.cluster_settings import ClusterSettings
from soundfold.results.folder import RunFolder


@contextmanager
def driving(folder: RunFolder, settings: ClusterSettings) -> Iterator[Cluster]:
    """Also gives Ctrl-C, a full disk and a store that is gone a message in place of a traceback."""
    try:
        with storage.explaining(), folder.claimed(), Cluster(settings) as cluster:
            display.say(f"Run folder: {folder.url}")
            yield cluster
    except (KeyboardInterrupt, SystemExit):
        display.say("Stopped. Finished trials and epochs are kept, and the same command carries on.")
        raise
