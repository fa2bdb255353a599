"""`task: boxes` from end to end: run, report, MLflow, train, predict, score and export."""

import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import soundfile
from plotly.graph_objects import Figure

import soundfold
from soundfold.commands.explain import explain
from soundfold.commands.export import export
from soundfold.commands.predict import predict
from soundfold.commands.score import score
from soundfold.commands.train import train
from soundfold.corpus.synthetic import SyntheticSettings, generate
from soundfold.report.findings import Findings
from soundfold.report.parts import Menu, Plot
from soundfold.report.sections import SECTIONS
from soundfold.tracking.reading import Reader
from tests.boxes import TINY_BOXES

EDGES = ["start_s", "end_s", "low_hz", "high_hz"]


@pytest.fixture(scope="module")
def run(ray_running, tmp_path_factory):
    settings = *TINY_BOXES, "train={epochs: 25, precision: float32}", "sweep.grid={model.anchors: [4, 8]}"
    return soundfold.run("demo-boxes", *settings, "folds.random=true", out=tmp_path_factory.mktemp("boxes"))


@pytest.fixture(scope="module")
def corpus(run):
    return run.manifest.corpus.root


@pytest.fixture(scope="module")
def model(run, tmp_path_factory):
    train(run.url, out=(folder := tmp_path_factory.mktemp("model")), ensemble=True)
    return folder


def test_a_run_scores_boxes_and_compares_variants_by_them(run):
    boxes = run.trials.query("level == 'box'")
    assert set(run.trials["level"]) == {"box", "hour", "day"}
    assert len(boxes) == 2 * 2 * 2 * 2
    assert boxes[["ap", "map", "precision", "recall", "f1", "fp_per_hour", "val_ap"]].notna().all(axis=None)
    assert boxes["ap"].mean() > 0.1
    means = boxes.groupby("variant")["ap"].mean()
    assert run.table("comparison")["difference"][0] == pytest.approx(means["anchors=8"] - means["anchors=4"])
    assert run.table("comparison")["low"].notna().any()
    assert run.table("random_split")["random_ap"].notna().all()
    assert run.table("anchors").query("used").groupby("variant")["anchors"].max().tolist() == [4, 8]


def test_a_model_that_finds_nothing_gets_a_report_of_its_misses(ray_running, tmp_path):
    barely = "train={epochs: 1, lr: 1e-9}", "folds={scheme: fixed, test: [site-1]}"
    run = soundfold.run("demo-boxes", *TINY_BOXES, *barely, out=tmp_path)
    scored = pd.read_parquet(run.path("trials", run.trials["trial"].iloc[0], "predictions.parquet"))
    assert scored.query("split == 'test'").empty
    assert "Missed calls" in (tmp_path / "report.html").read_text()


def test_the_confusion_matrix_agrees_with_recall(run):
    boxes = run.trials.query("level == 'box'")
    keys, confusion = ["variant", "test_block", "class"], run.table("confusion")
    found = boxes.assign(n=boxes["recall"] * boxes["calls"]).groupby(keys)["n"].mean()
    right = confusion[confusion["class"] == confusion["detected"]].set_index(keys)["count"]
    assert np.allclose(right.reindex(found.index, fill_value=0), found)
    assert np.allclose(confusion.groupby(keys)["count"].sum(), boxes.groupby(keys)["calls"].mean())


def test_predict_finds_what_cross_validation_did_and_score_agrees(run, corpus, tmp_path):
    rows = run.trials.query(
        "level == 'box' and test_block == 'site-1' and inner_fold == 0 and variant == 'anchors=8'"
    )
    trial = run.path("trials", rows["trial"].iloc[0])
    found = predict(trial, f"{corpus}/site-1", "threshold=0", out=tmp_path / "found").detections
    tested = pd.read_parquet(f"{trial}/predictions.parquet").query("split == 'test'")
    assert np.allclose(found[[*EDGES, "score"]], tested[[*EDGES, "score"]], atol=0.01)

    calls = run.table("calls").query("test_block == 'site-1'").drop(columns="test_block")
    calls.assign(file=calls["file"].str.removeprefix("site-1/")).to_csv(tmp_path / "calls.csv", index=False)
    scored = (
        score(tmp_path / "calls.csv", tmp_path / "found" / "detections.csv")
        .table.query("scope == 'all'")
        .set_index("class")
    )
    assert np.allclose(scored.loc[rows["class"], ["ap", "map"]], rows[["ap", "map"]], atol=0.005)


def test_the_report_draws_the_box_figures(run):
    findings = Findings(run)
    for title in ("Precision by score", "Confusion", "Anchors"):
        (last,) = SECTIONS[title](findings)[1:]
        plots = (
            [part for parts in last.options.values() for part in parts] if isinstance(last, Menu) else [last]
        )
        assert all(isinstance(plot, Plot) and Figure(plot.figure).data for plot in plots)
    groups = SECTIONS["Boxes on spectrograms"](findings)[1:]
    assert [group.title for group in groups] == ["Found", "False alarms", "Missed calls"]
    assert all(card.images for group in groups for card in group.cards)
    with open(run.path("report.html")) as page:  # noqa: PTH123
        text = page.read()
    assert "box AP" in text
    assert "Boxes on spectrograms" in text


def test_mlflow_holds_each_folds_box_ap(run):
    reader = Reader(f"sqlite:///{run.path('mlflow.db')}")
    (tracked,) = reader.runs()
    assert tracked.task == "boxes"
    expected = run.trials.query("level == 'box'")["ap"].mean()
    assert reader.snapshot(tracked).places["box_ap"].mean() == pytest.approx(expected)


def test_an_ensemble_predicts_the_same_for_a_file_alone_and_in_its_folder(model, corpus, tmp_path):
    together = predict(model, f"{corpus}/site-2", out=tmp_path / "all").detections
    file = together["file"].iloc[-1]
    alone = predict(model, f"{corpus}/site-2/{file}", out=tmp_path / "one").detections
    pd.testing.assert_frame_equal(alone, together[together["file"] == file].reset_index(drop=True))
    assert together["high_hz"].max() < 125
    assert "mAP" in (model / "README.md").read_text()


@pytest.mark.slow
def test_the_exported_boxes_are_those_that_predict_merges(run, corpus, tmp_path):
    trial = run.path("trials", run.trials["trial"].iloc[-1])
    assert export(trial, out=tmp_path / "boxes.onnx") < 1e-3
    file = f"{corpus}/site-1/recording-001.wav"
    samples = soundfile.read(file, dtype="float32")[0][:4096]
    soundfile.write(tmp_path / "one.wav", samples, 250, "FLOAT")  # One window, so that nothing is merged.
    expected = predict(trial, tmp_path / "one.wav", "threshold=0", out=tmp_path / "found").detections
    session = onnxruntime.InferenceSession(tmp_path / "boxes.onnx")
    boxes = session.run(["boxes"], {"waveform": samples})[0][0, 0]
    expected = expected.sort_values("score", ascending=False)[[*EDGES, "score"]]
    assert len(expected)
    assert np.allclose(boxes[boxes[:, 5] > 0][:, [0, 1, 2, 3, 5]], expected, atol=0.03)


@pytest.mark.slow
def test_a_box_run_is_explained(run, tmp_path):
    explain(run.url, out=tmp_path)
    assert (tmp_path / "hits.png").exists()


@pytest.mark.slow
def test_the_biodcase_preset_writes_a_submission_that_scores_as_the_run_did(ray_running, tmp_path):
    made = SyntheticSettings(
        sites=2, recordings=6, duration_s=120, calls_per_hour=150, z_calls_per_hour=150, snr_db=(24, 30)
    )
    generate(made, str(tmp_path / "made"))
    calls, root = pd.read_csv(tmp_path / "made" / "annotations.csv"), tmp_path / "task2" / "train"
    (root / "annotations").mkdir(parents=True)
    site, number = (calls["file"].str.extract(r"site-(\d)/recording-00(\d)")[at] for at in (0, 1))
    rows = pd.DataFrame({"dataset": "place" + site.map({"1": "a", "2": "b"}) + "2015"})
    rows["filename"] = "2015-01-01T0" + number + "-00-00_000.wav"
    rows["annotation"] = calls["label"].map({"downsweep": "bmd", "z-call": "bmz"})
    rows[["low_frequency", "high_frequency"]] = calls[["low_hz", "high_hz"]]
    for edge in ("start", "end"):
        times = pd.Timestamp("2015-01-01") + pd.to_timedelta(
            3600 * number.astype(int) + calls[f"{edge}_s"], "s"
        )
        rows[f"{edge}_datetime"] = times.dt.strftime("%Y-%m-%dT%H:%M:%S.%f+00:00")
    for (dataset, name), own in rows.groupby(["dataset", "filename"]):
        (root / "audio" / dataset).mkdir(parents=True, exist_ok=True)
        shutil.copy(tmp_path / "made" / calls["file"][own.index[0]], root / "audio" / dataset / name)
    for dataset, own in rows.groupby("dataset"):
        own.to_csv(root / "annotations" / f"{dataset}.csv", index=False)

    small = "features={window_s: 16.384, n_fft: 64, stft_hop: 64}", *TINY_BOXES[3:], "train.epochs=25"
    run = soundfold.run(
        "biodcase", f"data.root={root.parent}", "data.classes.bp=null", *small, out=tmp_path / "run"
    )
    submitted = pd.read_csv(run.path("biodcase.csv"))
    assert list(submitted) == ["dataset", "filename", "annotation", "start_datetime", "end_datetime"]
    scored = (
        score(root / "annotations", run.path("biodcase.csv"), rule="biodcase")
        .table.query("scope == 'all'")
        .set_index("class")
    )
    ensembles = run.table("ensembles").query("level == 'box'")
    found = (ensembles["recall"] * ensembles["calls"]).groupby(ensembles["class"]).sum()
    assert found.sum() > 5
    assert np.allclose(scored.loc[found.index, "tp"], found)


@pytest.mark.slow
def test_a_narrow_yolo_tiny_finds_overlapping_calls_at_sites_that_it_never_heard(ray_running, tmp_path):
    summary = soundfold.run("demo-boxes", out=tmp_path).summary
    macro = summary.query("level == 'box' and metric == 'ap' and scope == 'macro'")
    assert len(macro) == 2
    assert macro["mean"].min() >= 0.85


@pytest.mark.slow
def test_the_spinetails_boxes_are_learned_by_heart(ray_running, test_data, tmp_path):
    (tmp_path / "corpus" / "site").mkdir(parents=True)
    for suffix in ("wav", "txt"):
        shutil.copy(
            test_data / "annotation-formats" / "audacity" / f"spinetail.{suffix}",
            tmp_path / "corpus" / "site",
        )
    settings = "task=boxes", "model.width=8", "features={window_s: 4, hop_s: 0.5}", "folds.inner_by=windows"
    by_heart = "train={epochs: 300, batch_size: 16, checkpoint: last, threshold: 0.5}"
    train(tmp_path / "corpus", *settings, by_heart, out=tmp_path / "model", work=tmp_path / "work")
    found = predict(
        tmp_path / "model", tmp_path / "corpus" / "site" / "spinetail.wav", out=tmp_path / "found"
    ).detections
    lines = [
        line.split("\t") for line in (tmp_path / "corpus" / "site" / "spinetail.txt").read_text().splitlines()
    ]
    assert found["label"].tolist() == [line[2] for line in lines[::2]]
    assert np.allclose(found[EDGES[:2]], np.array([line[:2] for line in lines[::2]], float), atol=0.06)
    assert np.allclose(found[EDGES[2:]], np.array([line[1:] for line in lines[1::2]], float), rtol=0.06)
