from pathlib import Path

import numpy as np

from soundfold.experiment.loading import dump, load
from soundfold.experiment.study import Study
from soundfold.report.findings import Findings
from soundfold.report.protocol import weak_points
from soundfold.results.inventory import take_inventory
from tests.report.reading import Page
from tests.report.simulated import simulate
from tests.support import write_corpus


def relabelled(finished_run, tmp_path, files, experiment):
    """A simulated run, described as if it were of these recordings and settings."""
    rng = np.random.default_rng(0)
    audio = {file: rng.normal(0, 0.1, 250 * 600).astype(np.float32) for file in files}
    calls = [(file, "BmD", start, start + 3) for file in files for start in range(50, 600, 150)]
    corpus = write_corpus(tmp_path / "corpus", audio, calls, block_by=experiment.data.block_by)
    folder = simulate(finished_run, tmp_path / "run")
    manifest = folder.manifest.model_copy(update={"corpus": take_inventory(Study.of(experiment, corpus))})
    Path(folder.path("manifest.json")).write_text(manifest.model_dump_json())
    Path(folder.path("experiment.yaml")).write_text(dump(experiment))
    return Page(folder)


def test_the_papers_protocol_has_its_weak_points_named(finished_run, tmp_path):
    blocks = [
        "Kerguelen2005",
        "Kerguelen2014",
        "Kerguelen2015",
        "Casey2014",
        "Casey2017",
        "BallenyIslands2015",
    ]
    files = [f"{block}/{block[-4:]}0301_000000.wav" for block in blocks]
    page = relabelled(finished_run, tmp_path, files, load("getnetupam", ["data.root=corpus"]))
    verdict = page.text("Verdict")
    assert "Kerguelen2015 has 2 years (2005, 2014) and Casey2017 has 1 year (2014)" in verdict
    assert "validation shares audio" in verdict
    assert "thresholds read off the test block" in verdict
    assert "synthetic" not in verdict
    assert "BallenyIslands2015 BallenyIslands 2015 1 0.2 4 yes none" in page.text("Corpus")


def test_the_days_of_one_site_are_not_called_cross_site(finished_run, tmp_path):
    files = [f"pond/2024030{day}_0{hour}0000.wav" for day in (1, 2, 3) for hour in (1, 2)]
    settings = ["data.root=corpus", "features={sample_rate: 250, window_s: 8}", "folds.inner=2"]
    verdict = relabelled(finished_run, tmp_path, files, load("demo", settings)).text("Verdict")
    assert "No score here is cross-site" in verdict


def test_the_default_protocol_is_not_blamed_for_the_papers(finished_run):
    said = " ".join(weak_points(Findings(finished_run)))
    assert not any(words in said for words in ("shares audio", "Other years", "one site", "accuracy"))
