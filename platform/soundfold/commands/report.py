"""`soundfold report`: one page that says what a run found."""

import os

from soundfold import storage
from soundfold.report.findings import Findings
from soundfold.report.page import write_page
from soundfold.results.folder import RunFolder


def report(
    run: str | os.PathLike[str] | RunFolder, *, out: str | os.PathLike[str] | None = None, trust: bool = False
) -> str:
    """Writes `report.html` in a run folder, finished or not, or the file `out`, and gives its path or URL.

    Saliency for a model of somebody's own runs its code, and so needs `trust`.
    """
    folder = run if isinstance(run, RunFolder) else RunFolder.open(run)
    return write_page(Findings(folder, trust), None if out is None else storage.absolute(out))
