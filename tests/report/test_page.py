import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from plotly import graph_objects

import soundfold
from soundfold.commands import concluding
from soundfold.commands.report import report
from soundfold.errors import UserError
from soundfold.report.gallery import KEPT
from soundfold.scoring.effects import component_effects
from tests.report.reading import Page
from tests.report.simulated import copied, simulate, undo, write_tables


@pytest.fixture(scope="module")
def page(finished_run, tmp_path_factory):
    return Page(finished_run, out=tmp_path_factory.mktemp("page") / "report.html")


def test_a_run_writes_its_report(finished_run):
    assert "<h2>Verdict</h2>" in Path(finished_run.path("report.html")).read_text()


def test_the_verdict_comes_first_and_quotes_the_score_of_choosing(page, finished_run):
    choice = finished_run.table("choice").iloc[-1]
    assert page.titles == [
        *("Verdict", "Every fold", "Mean against deviation", "Differences", "Precision and false alarms"),
        *("Cost", "Loss", "Worst mistakes", "Corpus", "Methods"),
    ]
    assert page.text("Verdict").startswith(f"Use {choice['variant']}, the best on validation")
    assert f"earned AP {choice['ap']:.3f}" in page.text("Verdict")
    assert "The data are synthetic" in page.text("Verdict")


def test_every_fold_is_a_dot_in_its_blocks_panel(page, finished_run):
    trials = finished_run.trials.query("level == 'window'")
    panels = [trace for trace in page.figures("Every fold")[0]["data"] if trace["name"] == "one fold"][1:]
    for panel, (_, rows) in zip(panels, trials.groupby("test_block"), strict=True):
        assert panel["x"] == pytest.approx(rows["ap"].tolist(), abs=1e-4)


def test_the_curves_pass_through_the_false_alarms_of_the_table(page, finished_run):
    means = finished_run.summary.query("metric == 'fp_per_hour_r90' and scope == 'site-1'")
    lines = [line for line in page.figures("Precision and false alarms")[1]["data"] if line["xaxis"] == "x"]
    drawn = {line["hovertext"]: line["y"][line["x"].index(0.9)] or 0 for line in lines}
    assert drawn == pytest.approx(dict(zip(means["variant"], means["mean"], strict=True)), rel=1e-3)


def test_plotly_knows_every_key_of_every_figure(page):
    figures = [figure for title in page.titles for figure in page.figures(title)]
    assert len(figures) > 10
    assert all(graph_objects.Figure(figure).data for figure in figures)


def test_the_methods_state_the_settings_that_ran(page):
    for words in (
        "3 of its 3 blocks",
        "2 inner folds",
        "8.192 s every 4.096 s",
        "3 epochs",
        "normalize = floor",
    ):
        assert words in page.text("Methods")


def test_an_unfinished_run_shows_its_folds_but_no_verdict(finished_run, tmp_path):
    folder = copied(finished_run, tmp_path / "run")  # With the verdicts of an earlier attempt still in it.
    undo(folder, "pending", lambda trials: (trials["inner_fold"] == 1) & (trials["test_block"] == "site-3"))
    page = Page(folder)
    assert page.text("Verdict").startswith("No verdict yet: 10 of 12 trials are done.")
    assert "2 of 12 trials are pending" in page.text("Verdict")
    assert "recommended" not in page.source
    assert "Every fold" in page.titles
    assert "Differences" not in page.titles


@pytest.mark.parametrize("has_table", [True, False])
def test_a_run_without_a_finished_trial_shows_its_corpus_and_methods(finished_run, tmp_path, has_table):
    folder = copied(finished_run, tmp_path / "run")
    undo(folder, "pending", lambda trials: trials["status"] == "done")
    for table in () if has_table else Path(folder.url).glob("*.csv"):
        table.unlink()
    page = Page(folder)
    assert page.titles == ["Verdict", "Corpus", "Methods"]
    assert "0 of 12 trials are done" in page.text("Verdict")


def test_a_variant_with_a_failed_trial_is_named_and_not_recommended(finished_run, tmp_path):
    folder = simulate(finished_run, tmp_path)
    undo(folder, "failed", lambda trials: (trials["variant"] == "b") & (trials["inner_fold"] == 0))
    verdict = Page(folder).text("Verdict")
    assert verdict.startswith("Use a,")
    assert "2 of 8 trials failed, in b." in verdict
    assert "MemoryError: <b>out</b> of memory" in verdict


def test_a_run_whose_trials_all_failed_says_so(finished_run, tmp_path):
    folder = simulate(finished_run, tmp_path)
    undo(folder, "failed", lambda trials: trials["status"] == "done")
    assert Page(folder).text("Verdict").startswith("No verdict: every variant has a failed trial.")


def test_a_model_at_chance_is_not_recommended(finished_run, tmp_path):
    folder = simulate(finished_run, tmp_path, variants=["only"])
    folder.write_table("choice", folder.table("choice").assign(ap=folder.trials["chance_ap"].mean()))
    assert Page(folder).text("Verdict").startswith("Nothing here is fit to use")


def test_many_blocks_get_the_hardest_as_panels_and_all_in_a_heatmap(finished_run, tmp_path):
    days = [f"2024-01-{day:02}" for day in range(1, 15)]
    page = Page(simulate(finished_run, tmp_path, variants=["only"], blocks=days, folds=1))
    assert "the 11 hardest of 14 blocks" in page.text("Every fold")
    heatmap = page.figures("Every fold")[1]
    assert heatmap["layout"]["yaxis"]["ticktext"] == days
    assert graph_objects.Figure(heatmap).data


def test_a_grids_effects_and_a_random_split_are_shown(finished_run, tmp_path):
    axes = {
        f"{width},{on}": {"model.width": width, "train.flip": on} for width in (4, 8) for on in (False, True)
    }
    folder = simulate(finished_run, tmp_path, variants=list(axes))
    folder.write_table(
        "effects", component_effects(folder.trials, axes, "4,False", folder.manifest.sites, None)
    )
    split = {"variant": "4,False", "scope": ["north", "macro"], "blocked_ap": 0.5, "random_ap": [0.9, 0.75]}
    folder.write_table("random_split", pd.DataFrame(split))
    page = Page(folder)
    names = page.figures("Differences")[1]["layout"]["yaxis"]["ticktext"]
    assert [name.lower() for name in names] == ["model.width = 8", "train.flip = true"]
    assert "4,False 0.500 0.750 +0.250" in page.text("Random split")


def test_a_run_whose_labels_give_no_ap_still_has_a_report(finished_run, tmp_path):
    folder = simulate(finished_run, tmp_path)
    write_tables(folder, folder.trials.assign(ap=np.nan, val_ap=np.nan, chance_ap=np.nan))
    page = Page(folder)
    assert page.text("Verdict").startswith("No verdict: no block has an AP.")
    assert "Loss" in page.titles


def test_the_gallery_shows_the_worst_false_alarm_with_its_saliency(page, finished_run):
    chosen = finished_run.table("choice")["variant"].iloc[-1]
    trials = finished_run.trials.set_index("variant").loc[chosen, "trial"].unique()
    rows = pd.concat(
        pd.read_parquet(finished_run.path("trials", one, "predictions.parquet")) for one in trials
    )
    scores = rows.query("split == 'test' and label == 0").groupby(["file", "start_s"])["score"].mean()
    file, start_s = scores.idxmax()
    first = page.text("Worst mistakes").partition("False alarms")[2].partition("folds")[0]
    assert f"{file} At {start_s:.1f} s; score {np.max(scores):.2f}" in first
    assert "Saliency" in first


def test_a_folder_away_from_its_audio_keeps_the_gallery_or_says_why_not(finished_run, tmp_path):
    folder = copied(finished_run, tmp_path / "run")
    shutil.rmtree(folder.path("frames"))
    assert 'alt="Saliency"' in Page(folder).section("Worst mistakes")
    Path(folder.path(KEPT)).unlink()
    page = Page(folder)
    assert "The audio is out of reach" in page.text("Worst mistakes")
    assert ".wav" in page.text("Worst mistakes").partition("False alarms")[2]
    assert "<img" not in page.source


def test_a_fault_in_the_report_loses_no_result(finished_run, tmp_path, monkeypatch, capsys):
    folder = copied(finished_run, tmp_path / "run")
    monkeypatch.setattr(concluding, "write_page", lambda run: 1 / 0)
    soundfold.run(folder.url)
    printed = capsys.readouterr()
    assert "the report could not be written" in printed.err
    assert "Report:" not in printed.out
    assert f"soundfold ui {folder.url}" in printed.out
    pd.testing.assert_frame_equal(folder.summary, finished_run.summary)


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    with pytest.raises(UserError, match="is no run folder"):
        report(tmp_path)
