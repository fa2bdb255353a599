"""From a corpus to its stored frames, for every command that reads them."""

from collections.abc import Callable

import pandas as pd

from soundfold import storage
from soundfold.commands import display
from soundfold.corpus.records import Corpus
from soundfold.engine.cluster import Cluster
from soundfold.errors import UserError
from soundfold.experiment.settings import Experiment
from soundfold.features.filling import fill_in_threads, threads_suffice
from soundfold.features.frames import mel_filters
from soundfold.features.store import Entry, FrameStore, sources

MOST_LISTED = 10


def stored_frames(
    corpus: Corpus, store: FrameStore, cluster: Cluster, meanwhile: Callable[[], object] | None = None
) -> list[Entry]:
    """Each recording's place in the store, after computing those that it lacks.

    `meanwhile` is work that the caller needs later. It may be called while threads compute the frames.
    """
    wanted, found = sources(corpus.recordings, store.spec), store.entries()
    if missing := [source for source in wanted if source.key not in found]:
        if store.spec.n_mels:
            mel_filters(store.spec)
        if cluster.is_this_machine and threads_suffice(missing):
            # Ray starts with another HOME, in which a remote store's client would find no credentials.
            local = storage.is_local(store.root) and storage.is_local(corpus.root)
            counts = fill_in_threads(store, missing, meanwhile if local else None)
        else:
            from soundfold.engine.frames import fill_store  # Ray Data takes seconds to import.

            cluster.require_reach(writable=[store.root], readable=[missing[0].url])
            counts = fill_store(cluster, store, missing)
        with storage.patient(cluster.settings.storage_wait_s), display.bar("Frames", len(missing)) as bar:
            done = 0
            for count in counts:
                done += count
                bar.show(done, f"{done:,} of {len(missing):,} recordings")
            found = store.entries()
        if any(source.key not in found for source in missing):
            raise UserError(
                f"The nodes do not share {store.root}. Give --out or `store` a shared disk or a URL."
            )
    return [found[source.key] for source in wanted]


def unusable(corpus: Corpus, entries: list[Entry], experiment: Experiment) -> list[str]:
    """Why each recording is skipped, or empty text. These faults show only once all the audio is decoded."""
    errors = [entry.error for entry in entries]
    if any(errors) and not experiment.data.skip_unreadable:
        title = "Mend or remove these files, or set data.skip_unreadable=true:"
        raise UserError(listed(title, [error for error in errors if error]))
    audio = pd.Series([entry.audio if not entry.silent else "" for entry in entries])
    copies = corpus.recordings[(audio != "") & audio.duplicated(keep=False)].groupby(audio)
    if twins := [" = ".join(same["file"]) for _, same in copies if same["group"].nunique() > 1]:
        raise UserError(
            listed("The same audio is filed twice, so a split could share it. Keep one of:", twins)
        )
    return errors


def listed(title: str, lines: list[str]) -> str:
    rest = [f"... and {len(lines) - MOST_LISTED:,} more"] if len(lines) > MOST_LISTED else []
    return "\n  ".join([title, *lines[:MOST_LISTED], *rest])
