import numpy as np
import pandas as pd
import pytest
import timm
import torch
from torch import distributed, multiprocessing

from soundfold.errors import UserError
from soundfold.experiment.loading import load
from soundfold.features.boxes import END, HIGH, LABEL, LOW, START, WINDOW
from soundfold.features.gathering import Gatherer
from soundfold.training import files
from soundfold.training.augment import augment
from soundfold.training.drills import BoxDrill
from soundfold.training.hardware import Worker
from soundfold.training.settings import TrainSettings
from soundfold.training.trial import run_trial
from tests.boxes import TINY_BOXES
from tests.models.darknet_cfg import yolov4_tiny
from tests.support import write_corpus
from tests.training.in_process import Bench, same


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture
def bench(tmp_path_factory, store):
    def make(*overrides):
        folder = tmp_path_factory.mktemp("bench")
        return Bench(folder, *overrides, source="demo-boxes", store=store, tiny=TINY_BOXES)

    return make


@pytest.mark.parametrize(("optimizer", "lr"), [("adam", 0.01), ("sgd", 0.01), ("rmsprop", 0.003)])
def test_each_optimizer_learns_and_resumes_to_the_same_weights(bench, optimizer, lr):
    overrides = f"train={{optimizer: {optimizer}, lr: {lr}}}"
    result, weights, _ = bench(overrides).run()
    assert result["history"][-1]["train_loss"] < 0.7 * result["history"][0]["train_loss"]

    def stop(history):
        if len(history) == 2:
            raise KeyboardInterrupt

    stopped = bench(overrides)
    with pytest.raises(KeyboardInterrupt):
        stopped.run(on_epoch=stop)
    assert same(stopped.run()[1], weights)


def test_anchors_come_from_the_training_boxes_alone_and_are_saved_with_the_weights(bench):
    plain, changed = bench("train.epochs=1"), bench("train.epochs=1")
    result, weights, _ = plain.run()
    assert np.allclose(weights["anchors"], np.array(result["anchors"]) * [64, 32])
    assert len(result["anchor_mean_iou"]) == 15

    planned = changed.plan()
    windows = planned.stored.windows
    calls = windows.timeline.calls
    trained = np.isin(windows.timeline.recording_at(calls.start), windows.recording[planned.fold.train])
    calls.high_hz[~trained] = 120
    assert changed.run(planned)[0]["anchors"] == result["anchors"]
    assert plain.run(plain.plan(fold=1))[0]["anchors"] != result["anchors"]


def test_shifts_and_flips_move_boxes_with_the_sound(bench):
    planned = bench("synthetic={decoys_per_hour: 0, z_calls_per_hour: 0}").plan()
    rows = planned.fold.train
    source = BoxDrill().source(Gatherer(planned.stored, rows, torch.device("cpu")), rows)
    steps = np.resize(np.arange(len(rows)), (2, 32))
    loud = []
    for batch in source.batches(steps, np.random.default_rng(0)):
        batch = augment(batch, TrainSettings(flip=True))
        _, _, bins, frames = batch.inputs.shape
        outside = batch.inputs[:, 0] > 0.55
        loud.append(outside.sum())
        for row in batch.calls:
            x, y = row[[START, END]] * frames, row[[LOW, HIGH]] * bins
            outside[
                int(row[WINDOW]), max(int(y[0]) - 2, 0) : int(y[1]) + 3, max(int(x[0]), 0) : int(x[1]) + 1
            ] = False
        assert (batch.calls[:, LABEL] == 1).any()
        assert not outside.any()
    assert min(loud) > 50


def test_another_matching_rule_rescores_without_training(bench):
    sweep = "sweep.variants={strict: {scoring.iou: 0.7}, loose: {scoring.rule: biodcase}}"
    both = bench(sweep)
    twins = [both.plan(variant=0), both.plan(variant=1)]
    assert twins[0].id == twins[1].id
    both.run(twins[0])
    both.book.enter(twins)
    strict, loose = (both.book.rows[planned][0] for planned in twins)
    assert strict["ap"] < loose["ap"]
    found = pd.read_parquet(twins[0].trial.files.path("predictions.parquet")).query("split == 'test'")
    true = found.groupby("variant")["label"].sum()
    assert 0 < true["strict"] < true["loose"]
    assert (found["low_hz"] < found["high_hz"]).all()


def test_a_trial_starts_from_darknet_weights_and_its_id_follows_their_contents(bench, tmp_path):
    net = yolov4_tiny()
    for name, data in {"a": net.weights(), "b": net.weights(), "c": net.weights(n_layers=29)}.items():
        (tmp_path / name).write_bytes(data)
    benches = [
        bench(f"model={{width: 32, darknet: {tmp_path / name}}}", "train={epochs: 1, lr: 1e-9}")
        for name in "abc"
    ]
    ids = [one.plan().id for one in benches]
    assert ids[0] == ids[1] != ids[2]
    assert np.allclose(benches[0].run()[1]["body.stem.0.bn.bias"], net.numbers[0][1], atol=1e-6)
    with pytest.raises(UserError, match="there is no file"):
        bench(f"model={{width: 32, darknet: {tmp_path}}}").plan()


def test_a_box_detector_is_fine_tuned_with_other_anchors(bench):
    first = bench("train.epochs=1")
    weights, folder = first.run()[1], first.plan().trial.files.url
    tuned = bench(f"train={{start: {folder}, epochs: 1, lr: 1e-9}}", "model.anchors=4").run()[1]
    assert len(tuned["anchors"]) == 4
    assert torch.allclose(tuned["body.last.conv.weight"], weights["body.last.conv.weight"], atol=1e-6)
    assert first.plan().trial.files.scores(files.VAL_SCORES).shape[2] <= 32


def test_the_deepacoustics_preset_holds_back_its_share_and_learns(tmp_path, store):
    small = "synthetic={sites: 2, recordings: 6, duration_s: 120, calls_per_hour: 150}", "folds.test=site-2"
    small += "features={window_s: 16.384}", "model={width: 4, size: [64, 64]}", "train.epochs=6"
    bench = Bench(tmp_path, source="deepacoustics", store=store, tiny=small)
    fold, result = bench.plan().fold, bench.run()[0]
    assert bench.study.most_trials == 3
    assert len(fold.val) / len(fold.seen) == pytest.approx(0.18, abs=0.015)
    losses = [epoch["val_loss"] for epoch in result["history"]]
    assert losses[result["best_epoch"] - 1] == min(losses) < losses[0]


def test_boxes_bring_their_own_model_and_loss():
    experiment = load("biodcase", ["model=null", "model.width=8"])
    assert (experiment.model.name, experiment.model.width, experiment.loss.name) == ("yolo-tiny", 8, "yolo")


@pytest.mark.parametrize(
    ("preset", "override", "message"),
    [
        ("demo", "task=boxes", "set model.name=yolo-tiny"),
        ("demo", "model.name=yolo-tiny", "set task=boxes"),
        ("demo", "loss.name=yolo", "loss of task=boxes"),
        ("demo", "scoring.iou=0.3", "scoring.iou has no part"),
        ("deepacoustics", "loss.name=bce", "loss of task=boxes"),
        ("deepacoustics", "labels.regime=geo", "weak-label regime has no part"),
        ("deepacoustics", "model.name=yolo-small", "yolo-tiny"),
    ],
)
def test_settings_of_the_other_task_are_refused(preset, override, message):
    with pytest.raises(UserError, match=message):
        load(preset, [override])


def test_more_calls_in_a_window_than_it_can_give_boxes_are_refused(bench):
    with pytest.raises(UserError, match=r"One window holds \d calls"):
        bench("model.most_boxes=1")


def test_labels_without_times_are_refused(tmp_path):
    write_corpus(
        tmp_path, {f"{site}/a.wav": np.ones(2500) / 9 for site in "ab"}, [("a/a.wav", "call", "", "")]
    )
    with pytest.raises(UserError, match="none has a box"):
        Bench(tmp_path / "run", "task=boxes", source=str(tmp_path), tiny=())


def work(rank, planned, folder):
    distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    run_trial(planned.trial, planned.stored, planned.fold, Worker(torch.device("cpu"), rank, 2), len)
    distributed.destroy_process_group()


@pytest.mark.slow
def test_two_workers_train_a_box_detector_and_score_as_one_would(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    planned = bench("train.optimizer=sgd").plan()
    multiprocessing.spawn(work, (planned, tmp_path), nprocs=2)
    folder, test = planned.trial.files, files.test_scores(planned.trial.test_digest)
    together, history = folder.scores(test), folder.record(files.TRAINING)["history"]
    assert history[-1]["val_loss"] < history[0]["val_loss"]
    run_trial(planned.trial, planned.stored, planned.fold, Worker(torch.device("cpu")), len)
    assert together.any()
    assert np.allclose(folder.scores(test), together, atol=1e-4)


@pytest.mark.slow
def test_a_compiled_box_detector_trains_as_a_plain_one_does(bench):
    plain, compiled = (
        bench(f"train={{epochs: 1, compile: {how}}}").run()[0]["history"][0] for how in ("false", "true")
    )
    assert compiled["train_loss"] == pytest.approx(plain["train_loss"], rel=0.02)


@pytest.mark.slow
def test_resnet_starts_from_timms_weights(bench):
    overrides = "model={name: yolo-resnet50, pretrained: true}", "train={epochs: 1, lr: 1e-9}"
    weights = bench(*overrides).run()[1]
    theirs = timm.create_model("resnet50", pretrained=True).layer4[2].conv3.weight
    assert torch.allclose(weights["body.backbone.layer4.2.conv3.weight"], theirs, atol=1e-6)
