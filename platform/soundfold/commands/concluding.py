"""What follows a sweep's last trial: timing each variant, the tables that look across trials, and the report."""

from soundfold import storage
from soundfold.commands import display
from soundfold.commands.box_tables import box_tables
from soundfold.commands.preparing import Prepared
from soundfold.commands.sweeping import Sweep
from soundfold.engine.cluster import Cluster
from soundfold.experiment.trials import FoldKey, Planned
from soundfold.report.findings import Findings
from soundfold.report.page import REPORT, write_page
from soundfold.report.tables import paper_tables
from soundfold.results import analysis
from soundfold.results.folder import RunFolder
from soundfold.results.proxies import proxies
from soundfold.training import files
from soundfold.training.timing import time_inference


def conclude(prepared: Prepared, sweep: Sweep, folder: RunFolder, cluster: Cluster) -> None:
    study, book = prepared.study, sweep.book
    planned = [one for one in sweep.places.values() if one]
    tables = analysis.comparisons(study, folder.manifest, book, planned, book.table(sweep.places))
    tables["efficiency"] = analysis.efficiency(study, prepared.recipes, _time(prepared, sweep, cluster))
    tables["ensembles"] = analysis.ensembles(book, planned)
    tables["search"] = analysis.searches(sweep.candidates)
    tables["proxies"] = proxies(planned)
    tables |= box_tables(study, book, planned, tables["choice"])
    if sweep.shuffled:
        tables["random_split"] = analysis.random_split(book, planned, sweep.shuffled)
    for name, table in tables.items():
        if len(table):
            folder.write_table(name, table)
    for name, text in paper_tables(folder.summary, tables["efficiency"]).items():
        storage.write(folder.path("tables", name), text)
    _write_report(folder)


def _write_report(folder: RunFolder) -> None:
    """The results are in the folder by now, and no fault in showing them may make the run seem lost."""
    try:
        write_page(Findings(folder, trust=True))  # Any model of the user's own has just been run anyway.
    except Exception as error:
        storage.remove(folder.path(REPORT))  # That of an earlier attempt would pass for this one's.
        display.say(f"The results are safe, but the report could not be written: {error!r}")


def _time(prepared: Prepared, sweep: Sweep, cluster: Cluster) -> dict[str, Planned]:
    """Times one trial of each variant, one after another, so that each has the device to itself."""
    timed = {}
    for variant in prepared.study.variants:
        fold = prepared.study.timing_fold(variant)
        planned = sweep.places[FoldKey(variant.name, fold.test_block, fold.inner_fold, 0)]
        if planned in sweep.book.rows and planned and planned.trial.test_digest:
            if planned.trial.files.record(files.timing(planned.trial.test_digest)) is None:
                cluster.on_worker(time_inference, planned.trial, planned.stored, fold)
            timed[variant.name] = planned
    return timed
