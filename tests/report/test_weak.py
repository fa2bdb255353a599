"""Runs on weak labels, from the command to the tables and the report's sections."""

import numpy as np
import plotly.graph_objects as go
import pytest
from sklearn.metrics import average_precision_score

import soundfold
from soundfold.report import weak
from soundfold.report.findings import Findings
from tests.corpus.made_up_l48 import write_l48
from tests.corpus.test_l48 import SHRUNKEN

pytestmark = pytest.mark.usefixtures("ray_running")

VARIANTS = (
    "sweep.variants={full: {}, an: {loss.name: an, labels.regime: target-only}, "
    "geo: {loss.name: ls, labels.regime: geo}, "
    "rp: {loss.name: an, labels.regime: target-only, train.consistency.predictions: 0.1}}"
)


def test_a_run_on_images_gives_the_table_of_method_by_regime_and_each_variants_figures(tmp_path):
    root = write_l48(tmp_path / "l48")
    run = Findings(soundfold.run("l48", f"data.root={root}", *SHRUNKEN, VARIANTS, out=tmp_path / "run"))
    _, table, _, menu = weak.weak_labels(run)
    assert table.header == ["Method", "full", "target-only", "geo", "target-only + R_P"]
    assert [[cell != weak.DASH for cell in row[1:]] for row in table.rows] == [
        [True, False, False, False],
        [False, True, False, True],
        [False, False, True, False],
    ]
    (trial,) = run.done.loc[run.done["variant"] == "an", "trial"]
    known = weak.tested(run, trial, "an", run.manifest.classes, ["class", "label", "score"]).to_pandas()
    aps = [average_precision_score(rows["label"], rows["score"]) for _, rows in known.groupby("class")]
    assert known["class"].value_counts().nunique() == 1  # Only fully labelled clips.
    assert table.rows[1][2].startswith(f"{np.mean(aps):.3f}")
    by_class, _, histograms = (go.Figure(plot.figure) for plot in menu.options["an"])
    assert by_class.data[1].y == pytest.approx(aps, abs=1e-4)
    assert sum(filter(None, histograms.data[1].y)) == 2 * known["label"].sum()  # Two points a step.
    assert "Weak labels" in (tmp_path / "run/report.html").read_text("utf-8")
    assert not weak.ranking(run)


def test_a_corpus_with_weak_labels_only_runs_to_a_ranking_by_validation(tmp_path, capsys):
    corpus = "synthetic={species: 4, recordings: 80, singers: 1.5, annotate: target}", "data.unlisted=unknown"
    grid = "sweep=null", "loss.name=ls", "train.epochs=8", "sweep.grid={train.lr: [1.0e-7, 0.003]}"
    run = Findings(soundfold.run("chorus", *corpus, *grid, out=tmp_path))
    _, table = weak.ranking(run)
    assert table.header[:3] == ["variant", "validation proxy MRR", "proxy MRR"]
    assert [row[0] for row in table.rows] == ["lr=0.003", "lr=1e-07"]
    assert float(table.rows[0][2]) > float(table.rows[1][2]) + 0.15
    assert "proxy top-1" in "".join(capsys.readouterr())
    assert not weak.weak_labels(run)


def test_other_runs_have_neither_section(finished_run):
    assert not weak.weak_labels(Findings(finished_run))
    assert not weak.ranking(Findings(finished_run))
