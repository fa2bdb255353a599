import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from soundfold.errors import UserError
from soundfold.features.gathering import Gatherer
from soundfold.losses.settings import LOSSES
from soundfold.scoring.proxies import recording_metrics
from soundfold.training.bags import Bags
from soundfold.training.schedule import Schedule
from soundfold.training.settings import TrainSettings
from soundfold.training.source import FrameSource
from tests.training.in_process import Bench, same
from tests.training.test_trial import Stop, one_thread, relabel  # noqa: F401 (a fixture)

pytestmark = pytest.mark.usefixtures("one_thread")

SMALL = (
    "sweep=null",
    "synthetic={species: 4, recordings: 30, singers: 1.5, snr_db: [3, 9]}",
    "labels={regime: target-only, geo_share: 0.3, checklist_share: 0.5}",
    "loss.name=an",
    "model.width=4",
    "train={epochs: 3, batch_size: 16}",
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture
def bench(store, tmp_path):
    def make(*overrides, folder="bench"):
        return Bench(tmp_path / folder, *overrides, source="chorus", store=store, tiny=SMALL)

    return make


@pytest.fixture
def root(bench, tmp_path):
    return Path(shutil.copytree(bench().corpus.root, tmp_path / "corpus"))


@pytest.mark.parametrize(
    "overrides",
    [
        *([f"loss.name={name}"] for name in LOSSES if name not in ("bce", "ll-cp")),
        ["loss.name=bce", "labels.regime=checklist", "loss.b=0.5"],
        ["loss={name: ll-cp, delta_percent: 5}", "train.head_lr_factor=10"],
        [
            "loss.name=role",
            "train.consistency={predictions: 0.1, embeddings: 0.1}",
            "train.precision=bfloat16",
        ],
        ["labels.timed=false", "features.hop_s=0.512", "train.bag_windows=2"],
    ],
    ids=" ".join,
)
def test_a_trial_that_resumes_ends_with_the_same_numbers(bench, overrides):
    whole, weights, _ = bench(*overrides, folder="unbroken").run()
    broken = bench(*overrides)

    def stop_after_two(history):
        if len(history) == 2:
            raise Stop

    with pytest.raises(Stop):
        broken.run(on_epoch=stop_after_two)
    resumed, new_weights, _ = broken.run()
    assert same(new_weights, weights)
    for key in ("train_loss", "val_loss"):
        assert [epoch[key] for epoch in resumed["history"]] == [epoch[key] for epoch in whole["history"]]


def test_the_id_follows_the_labels_that_train_and_not_where_their_table_is(bench, root):
    def trial_id(*overrides):
        return bench(f"data.root={root}", "labels.regime=geo", *overrides).plan().id

    original, context = trial_id(), pd.read_csv(root / "context.csv")
    tested = context["file"].str.startswith("site-3")
    context.assign(height=context["height"].mask(tested, 9)).to_csv(root / "moved.csv", index=False)
    assert trial_id("labels.context=moved.csv") == original
    settings = ("labels.regime=checklist", "labels.geo_share=0.2", "labels.timed=false", "loss.b=0.5")
    others = [*map(trial_id, (*settings, "train.consistency.predictions=0.1", "train.head_lr_factor=2"))]
    context.assign(height=context["height"].to_numpy()[::-1]).to_csv(root / "context.csv", index=False)
    assert len({original, *others, trial_id()}) == len(others) + 2


def test_a_batch_shows_no_call_but_the_target_however_its_windows_shift(bench):
    planned = bench().plan()
    gather = Gatherer(planned.stored, planned.fold.train, torch.device("cpu"))
    source = FrameSource(gather, planned.fold.train, planned.trial.supervision)
    (batch,) = source.batches(np.arange(len(source.labels))[None], np.random.default_rng(0))
    target = torch.from_numpy(source.labels.argmax(axis=1))
    assert (batch.labels.scatter(1, target[:, None], -1) == -1).all()
    assert (batch.labels == 1).any()
    assert not len(batch.calls)


def test_bags_hold_every_window_and_the_likeliest_call_and_stay_on_one_worker():
    recordings = np.repeat([0, 1, 2], [50, 3, 9])
    labels = np.where(recordings == 2, 0, -1).astype(np.int8)[:, None]
    bags, logits = Bags((recordings < 2)[:, None], recordings, 4), np.zeros((53, 1), np.float32)
    logits[17] = 30
    schedule = Schedule(labels, TrainSettings(batch_size=16, negatives=1), 2, bags)
    drawn = np.concatenate(
        [schedule.draw(np.random.default_rng(0), rank, logits) for rank in (0, 1)]
    ).reshape(-1, 4)
    assert set(drawn.ravel()) == set(range(62))
    assert (recordings[drawn] == recordings[drawn[:, :1]]).all()
    assert (drawn[recordings[drawn[:, 0]] == 0] == 17).any(axis=1).all()


def test_labels_for_whole_recordings_teach_when_the_calls_are(tmp_path):
    sparse = (
        "synthetic={recordings: 40, calls_per_hour: 30}",
        "folds={scheme: fixed, test: site-3}",
        "train={epochs: 6, batch_size: 32}",
    )
    root = Path(shutil.copytree(Bench(tmp_path, *sparse).corpus.root, tmp_path / "corpus"))

    def untimed(calls):
        tested = calls["file"].str.startswith("site-3")
        return pd.concat([calls[tested], calls.loc[~tested, ["file", "label"]].drop_duplicates()])

    relabel(root, untimed)
    bench = Bench(tmp_path, *sparse, f"data.root={root}")
    planned = bench.plan()
    assert not (planned.stored.windows.given[planned.fold.seen] == 1).any()
    result, _, metrics = bench.run(planned)
    assert metrics["ap"] > 0.5 > 0.1 > metrics["chance_ap"]
    assert metrics["precision"] > 0.4  # Not all of a recording with a call is flagged.
    assert result["history"][-1]["val_recording_ap"] > 0.9
    with pytest.raises(UserError, match="cannot be divided"):
        Bench(tmp_path, *sparse, f"data.root={root}", "folds.inner_by=windows")


def test_with_weak_labels_only_the_targets_rank_picks_the_checkpoint(bench):
    weak = bench("synthetic={annotate: target, recordings: 80}", "data.unlisted=unknown", "train.epochs=8")
    result, _, metrics = weak.run(planned := weak.plan())
    assert np.isnan(metrics["ap"])
    history = result["history"]
    assert history[result["best_epoch"] - 1]["val_proxy_mrr"] == max(one["val_proxy_mrr"] for one in history)
    scores = planned.trial.files.scores(f"test-{planned.trial.test_digest}.safetensors")
    proxies = recording_metrics(planned.stored.windows, planned.fold.test, scores)
    assert np.isnan(proxies["recording_ap"])
    assert proxies["proxy_top3"] >= proxies["proxy_top1"] > 0.55  # Chance is a quarter.


def test_a_small_fully_labelled_set_is_all_that_its_blocks_are_scored_on(bench, root):
    def mostly_tagged(calls):
        full = calls["file"].str.contains("000[1-9]")
        calls.loc[full, ["file"]].drop_duplicates().to_csv(root / "reviewed.csv", index=False)
        return pd.concat([calls[full], calls.loc[~full, ["file", "label"]].drop_duplicates("file")])

    relabel(root, mostly_tagged)
    mixed = bench(
        f"data.root={root}",
        "data.unlisted=unknown",
        "labels.regime=full",
        "features={window_s: 4.096, hop_s: 4.096}",
    )
    result, _, metrics = mixed.run(planned := mixed.plan())
    windows = planned.stored.windows
    assert (windows.given == 1).any(axis=1).all()
    assert ((windows.labels >= 0).all(axis=1) == (windows.recording % 30 < 9)).all()
    assert ((windows.labels < 0).all(axis=1) == (windows.recording % 30 >= 9)).all()
    assert np.isfinite([metrics["ap"], result["history"][0]["val_ap"]]).all()
    assert "val_proxy_mrr" not in result["history"][0]
