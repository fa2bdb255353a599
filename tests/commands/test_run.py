import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import soundfold
from soundfold.results.folder import RunFolder
from tests.support import TINY, command


@pytest.fixture
def copy(finished_run, tmp_path):
    """The finished run in another folder, on a copy of its corpus."""
    shutil.copytree(finished_run.url, tmp_path / "run")
    (corpus,) = (tmp_path / "run/frames").glob("synthetic-*")
    return RunFolder(str(tmp_path / "run")), Path(shutil.copytree(corpus, tmp_path / "corpus"))


def written(folder, name="weights.safetensors"):
    return {path.parent.name: path.stat().st_mtime_ns for path in Path(folder.url).glob(f"trials/*/{name}")}


def windows_rows(folder):
    return folder.trials.query("level == 'window'")


def test_each_fold_of_each_variant_is_a_row_with_the_promised_columns(finished_run):
    trials = windows_rows(finished_run)
    assert list(trials.columns[:14]) == [
        *(
            "variant",
            "test_block",
            "inner_fold",
            "repeat",
            "class",
            "level",
            "ap",
            "precision",
            "recall",
            "f1",
        ),
        *(f"fp_per_hour_r{recall}" for recall in (75, 80, 85, 90)),
    ]
    assert len(trials) == trials["trial"].nunique() == len(written(finished_run, "result.json")) == 12
    assert set(finished_run.summary["scope"]) == {"site-1", "site-2", "site-3", "micro", "macro"}


def test_the_tables_follow_from_the_saved_predictions(finished_run):
    aps = {}
    for trial in windows_rows(finished_run).itertuples():
        rows = pd.read_parquet(finished_run.path("trials", trial.trial, "predictions.parquet"))
        assert (rows["file"].str.startswith(trial.test_block) == (rows["split"] == "test")).all()
        assert set(rows["variant"]) == {trial.variant}
        test = rows[(rows["split"] == "test") & rows["label"].notna()]
        assert trial.ap == pytest.approx(average_precision_score(test["label"], test["score"]))
        assert trial.recall == pytest.approx(
            (test.loc[test["label"] == 1, "score"] >= trial.threshold).mean()
        )
        aps.setdefault(trial.variant, []).append(trial.ap)
    macro = finished_run.summary.query("level == 'window' and metric == 'ap' and scope == 'macro'")
    assert dict(zip(macro["variant"], macro["mean"], strict=True)) == pytest.approx(
        {k: np.mean(v) for k, v in aps.items()}
    )


def test_the_variants_are_compared_timed_and_ensembled(finished_run):
    assert finished_run.table("comparison")["verdict"].iloc[0] == "better"
    assert finished_run.table("choice")["variant"].iloc[-1] == "noise-floor"
    efficiency = finished_run.table("efficiency")
    assert (efficiency[["parameters", "gflops", "inference_s", "peak_memory_mb"]] > 0).all(axis=None)
    assert efficiency["block"].tolist() == ["site-1", "site-1"]
    ensembles = finished_run.table("ensembles").query("level == 'window' and test_block == 'site-2'")
    members = windows_rows(finished_run).query("variant == 'noise-floor' and test_block == 'site-2'")["trial"]
    tests = [
        pd.read_parquet(finished_run.path("trials", one, "predictions.parquet"))
        .query("split == 'test'")
        .dropna()
        for one in members
    ]
    expected = average_precision_score(tests[0]["label"], np.mean([test["score"] for test in tests], axis=0))
    assert ensembles["ap"].iloc[1] == pytest.approx(expected)


def test_running_the_saved_experiment_again_does_nothing_and_prints_the_results(copy):
    folder, _ = copy
    before, tables = written(folder, "result.json"), Path(folder.path("trials.csv")).read_text()
    done = command("run", folder.path("experiment.yaml"), "--out", folder.url)
    assert done.returncode == 0, done.stderr
    assert "12 are done already" in done.stderr
    assert "noise-floor" in done.stdout
    assert (written(folder, "result.json"), Path(folder.path("trials.csv")).read_text()) == (before, tables)
    assert not Path(folder.path("history")).exists()


def test_adding_a_variant_trains_that_variant_alone_and_keeps_the_old_tables(copy, finished_run):
    folder, _ = copy
    before = written(folder)
    soundfold.run("demo", *TINY, "sweep.variants={wide: {model.width: 5}, twin: {}}", out=folder.url)
    trials = windows_rows(folder).groupby("variant")["trial"].agg(set)
    assert before.items() < written(folder).items()
    assert written(folder).keys() - before.keys() == trials["wide"]
    assert trials["twin"] == trials["noise-floor"]
    assert pd.read_csv(folder.path("history/001/trials.csv")).shape == finished_run.trials.shape


def test_corrected_test_labels_are_scored_without_training(copy, finished_run):
    folder, corpus = copy
    calls, before = pd.read_csv(corpus / "annotations.csv"), written(folder)
    calls[~calls["file"].str.startswith("site-1") | (calls["start_s"] > 40)].to_csv(
        corpus / "annotations.csv", index=False
    )
    soundfold.run("demo", *TINY, f"data.root={corpus}", "folds.test=site-1", out=folder.url)
    new, old = (
        windows_rows(run).query("test_block == 'site-1' and variant == 'noise-floor'")
        for run in (folder, finished_run)
    )
    assert written(folder) == before
    assert new["threshold"].tolist() == old["threshold"].tolist()
    assert new["ap"].max() < old["ap"].min() - 0.1
    rows = pd.read_parquet(folder.path("trials", new["trial"].iloc[0], "predictions.parquet"))
    assert rows.query("split == 'test' and end_s < 40")["label"].max() == 0


def test_a_searchs_choices_do_not_change_with_the_test_blocks_labels(copy, tmp_path):
    _, corpus = copy
    overrides = (
        *TINY,
        f"data.root={corpus}",
        "folds.test=site-1",
        "train.epochs=2",
        f"store={tmp_path / 'store'}",
    )
    overrides += (
        "sweep.variants=null",
        "sweep={search: {train.lr: {log: [1e-5, 1e-1]}}, candidates: 3, wave: 3}",
    )
    first = soundfold.run("demo", *overrides, "sweep.grid.model.width=[2, 3]", out=tmp_path / "first")
    calls = pd.read_csv(corpus / "annotations.csv")
    calls[~calls["file"].str.startswith("site-1") | (calls.index % 2 == 0)].to_csv(
        corpus / "annotations.csv", index=False
    )
    second = soundfold.run("demo", *overrides, "sweep.grid.model.width=[2, 3]", out=tmp_path / "second")
    pd.testing.assert_frame_equal(first.table("search"), second.table("search"))
    assert windows_rows(first)["ap"].tolist() != windows_rows(second)["ap"].tolist()
    assert len(written(first)) == 12
    assert (
        set(written(first, "test-*"))
        == set(written(first, "predictions.parquet"))
        == set(first.trials["trial"])
    )
    winner = first.table("search").query("state == 'winner'").iloc[0]
    result = json.loads(Path(first.path("trials", first.trials["trial"].iloc[0], "result.json")).read_text())
    assert result["settings"]["train"]["lr"] == winner["train.lr"]
    assert first.table("effects")["axis"].iloc[0] == "model.width"


def test_repeats_and_a_random_split_run_beside_the_blocked_folds(copy):
    folder, _ = copy
    overrides = "sweep.variants.min-max=null", "sweep.repeats=2", "folds={test: site-1, random: true}"
    soundfold.run("demo", *TINY, *overrides, out=folder.url)
    trials, split = windows_rows(folder), folder.table("random_split")
    assert (trials["repeat"].tolist(), trials["trial"].nunique()) == ([0, 1, 0, 1], 4)
    assert split["scope"].tolist() == ["site-1", "macro"]
    assert split[["blocked_ap", "random_ap"]].min(axis=None) > 0.6


def test_the_same_audio_in_two_blocks_is_refused(copy, tmp_path):
    _, corpus = copy
    shutil.copy(corpus / "site-1/recording-001.wav", corpus / "site-2/copy.wav")
    with pytest.raises(soundfold.UserError, match=r"site-2/copy\.wav"):
        soundfold.run("demo", *TINY, f"data.root={corpus}", out=tmp_path / "refused")


def test_a_mistake_gives_status_2_and_one_message(tmp_path):
    done = command("run", "demo", "train.epoch=3", "--out", tmp_path / "run")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "Error: demo: train: unknown key 'epoch'. Did you mean 'epochs'?\n"
    assert not (tmp_path / "run").exists()


def test_windows_are_a_ray_dataset_of_what_the_model_sees(finished_run):
    rows = soundfold.windows(finished_run.url).take_all()
    trial = windows_rows(finished_run).query("variant == 'noise-floor'")["trial"].iloc[0]
    test = pd.read_parquet(finished_run.path("trials", trial, "predictions.parquet")).query("split == 'test'")
    ours = sorted((row["file"], row["start_s"], row["labels"][0]) for row in rows if row["block"] == "site-1")
    assert ours == list(test[["file", "start_s", "label"]].fillna(-1).itertuples(index=False, name=None))
    assert len(rows) == 3 * len(test)
    assert rows[0]["inputs"].shape == (32, 32)
    peaks = (
        pd.Series([row["inputs"].max() for row in rows]).groupby([row["labels"][0] for row in rows]).mean()
    )
    assert peaks[1] > peaks[0] + 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "n_variants"), [("getnetupam-ablation", 17), ("getnetupam-baselines", 12)]
)
def test_every_variant_of_the_papers_presets_trains_and_is_scored(preset, n_variants, tmp_path):
    overrides = (
        "synthetic={sites: 2, recordings: 2, duration_s: 300, calls_per_hour: 30}",
        *("data.classes=null", "data.exclude=[]", "data.block_by=site", "scoring.timing_block=null"),
        *(
            "folds={test: site-1, inner: 2}",
            "model.width=4",
            "train={epochs: 1, batch_size: 8, negatives: 0.2}",
        ),
    )
    done = command("run", preset, *overrides, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert (
        windows_rows(RunFolder(str(tmp_path))).groupby("variant")["ap"].count().tolist() == [2] * n_variants
    )


@pytest.mark.slow
def test_real_bobwhite_calls_are_found_at_held_out_sites_with_no_settings(test_data, tmp_path):
    done = command("run", test_data / "bobwhite-3sites", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    summary = RunFolder(str(tmp_path)).summary
    assert summary.query("level == 'window' and metric == 'ap' and scope == 'macro'")["mean"].item() >= 0.95
