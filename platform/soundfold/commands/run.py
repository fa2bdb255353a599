"""`soundfold run`: nested cross-validation of every variant."""

import os
from contextlib import suppress

from soundfold import storage
from soundfold.commands import display
from soundfold.commands.concluding import conclude
from soundfold.commands.driving import driving
from soundfold.commands.preparing import prepare
from soundfold.commands.results_text import show_results
from soundfold.commands.sweeping import Sweep
from soundfold.errors import TrialsFailed
from soundfold.experiment.loading import Source, load
from soundfold.experiment.variants import expand
from soundfold.results.folder import RunFolder
from soundfold.results.manifest import describe
from soundfold.results.scorebook import ERROR
from soundfold.tracking.recovery import discard_unused_database
from soundfold.tracking.tracker import Tracker


def run(experiment: Source = None, *overrides: str, out: str | os.PathLike[str] | None = None) -> RunFolder:
    """Trains and scores what the run folder lacks, and gives the folder, whose tables are the results.

    Raises `UserError` for bad settings or data, before any training, and `TrialsFailed` after all the other
    trials and the tables are done.
    """
    with storage.explaining():
        settings = load(experiment, overrides)
    expand(settings)  # A mistake in the sweep should leave no folder behind.
    folder = RunFolder.choose(settings, experiment, out)
    with driving(folder, settings.cluster) as cluster:
        prepared = prepare(settings, folder, cluster)
        manifest = describe(prepared.study, prepared.recipes, prepared.stored, prepared.notes)
        folder.begin(prepared.study.resolved(), manifest)
        discard_unused_database(folder)
        tracker = Tracker(folder, settings.tracking)
        try:
            with storage.patient(settings.cluster.storage_wait_s):
                sweep = Sweep(prepared, folder, cluster, tracker)
                sweep.run()
                conclude(prepared, sweep, folder, cluster)
                tracker.conclude()
        except BaseException:
            with suppress(storage.StorageError):
                tracker.close(interrupted=True)
            raise
        if error := tracker.close():
            reason = storage.redacted(str(error))
            display.say(f"MLflow is not up to date: {reason}\nThe results are safe. Run again to send them.")
    show_results(folder, tracker.command)
    if sweep.failures:
        planned, reason = sweep.failures[0]
        raise TrialsFailed(
            f"{len(sweep.failures)} of the trials failed. Running again retries them. The first ended with:\n"
            f"  {reason.strip().splitlines()[-1]}\n  (in full in {planned.trial.files.path(ERROR)})"
        )
    if None in sweep.places.values():
        raise TrialsFailed("Every candidate of a search diverged; see search.csv. Narrow sweep.search.")
    return folder
