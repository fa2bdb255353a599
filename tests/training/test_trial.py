import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch

from soundfold.errors import UserError
from soundfold.experiment.settings import Experiment
from soundfold.training.fit import Diverged
from soundfold.training.trial import METHOD
from tests.features.stored import noise
from tests.training.in_process import Bench, same

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture(scope="module")
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def plain(tmp_path_factory, one_thread):
    """A bench, with the result, weights and metrics of its first trial, which tests site-1."""
    bench = Bench(tmp_path_factory.mktemp("plain"))
    return bench, *bench.run()


@pytest.fixture
def root(plain, tmp_path):
    """A copy of the corpus to change."""
    return Path(shutil.copytree(plain[0].corpus.root, tmp_path / "corpus"))


def relabel(root, change):
    change(pd.read_csv(root / "annotations.csv")).to_csv(root / "annotations.csv", index=False)


def test_a_trial_learns_to_find_calls_at_a_new_site(plain):
    _, _, _, metrics = plain
    assert metrics["ap"] > 0.85 > 0.4 > metrics["chance_ap"]


def test_the_test_blocks_audio_and_labels_change_no_weight_or_threshold(plain, root, tmp_path):
    _, result, weights, metrics = plain
    for seed, path in enumerate(sorted(root.glob("site-1/*.wav"))):
        soundfile.write(path, noise(100 + 7 * seed, seed=seed), 250)
    soundfile.write(root / "site-1/another.wav", noise(33, seed=99), 250)
    relabel(root, lambda calls: calls[~calls["file"].str.startswith("site-1") | (calls["end_s"] < 50)])
    changed, new_weights, new_metrics = Bench(tmp_path, f"data.root={root}").run()
    assert (changed["id"], changed["thresholds"]) == (result["id"], result["thresholds"])
    assert same(new_weights, weights)
    assert new_metrics["ap"] < metrics["ap"] - 0.3


def test_labels_unrelated_to_the_audio_score_at_chance(tmp_path):
    def moved(calls):
        # To other files too: a recording with many labels would otherwise be one with many calls.
        rng = np.random.default_rng(0)
        start_s, file = rng.uniform(0, 115, len(calls)), rng.choice(calls["file"].unique(), len(calls))
        return calls.assign(file=file, start_s=start_s, end_s=start_s + 3)

    # On a few hundred windows, AP strays well above the share of positives by luck alone.
    relabel(Path(Bench(tmp_path, "synthetic.recordings=50").corpus.root), moved)
    bench = Bench(tmp_path, "synthetic.recordings=50")
    metrics = pd.DataFrame([bench.run(bench.plan(fold))[2] for fold in (0, 2, 4)])
    assert abs((metrics["ap"] - metrics["chance_ap"]).mean()) < 0.025


def test_the_id_changes_with_all_that_decides_the_weights_and_with_nothing_else(plain, root, tmp_path):
    def trial_id(*overrides, **place):
        return Bench(tmp_path, f"data.root={root}", *overrides).plan(**place).id

    original = plain[1]["id"]
    assert trial_id("scoring.most_joined=1", "cluster.launcher=train", "name=other") == original
    settings = (
        "seed=1",
        "train.lr=0.02",
        "model.width=5",
        "features.normalize=minmax",
        "labels.partial=absent",
    )
    others = [*map(trial_id, settings), trial_id(fold=1), trial_id(repeat=1)]
    relabel(
        root,
        lambda calls: calls.assign(
            start_s=calls["start_s"].mask(calls.index == len(calls) - 1, lambda s: s + 0.1)
        ),
    )
    others.append(trial_id())
    soundfile.write(root / "site-3/recording-001.wav", noise(120), 250)
    others.append(trial_id())
    assert len({original, *others}) == len(others) + 1


def test_defaults_change_only_with_the_method():
    """Ids leave defaults out, so a changed default would pass an old trial off as a new one."""
    recorded = {
        "model": {"width": 16, "noise": 0.05, "dropout": 0.2, "attention": "spatial", "pool_to": (64, 64)},
        "tracer": {"width": 16, "stem": "strided", "head": "frames"},
        "train": {"epochs": 30, "lr": 0.003, "weight_decay": 0.01, "schedule": "cosine", "negatives": 0.5},
        "labels": {"partial": "unknown"},
    }
    defaults = Experiment(model={"name": "arpan"}).model_dump() | {"tracer": Experiment().model.model_dump()}
    assert (
        METHOD,
        {part: {key: defaults[part][key] for key in keys} for part, keys in recorded.items()},
    ) == (1, recorded)


def test_seeded_losses_are_those_on_record(plain):
    losses = [epoch["train_loss"] for epoch in plain[1]["history"]]
    assert losses == pytest.approx([0.401, 0.159, 0.108], abs=0.02)


class Stop(Exception):
    pass


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_trial_that_resumes_ends_with_the_same_weights(plain, tmp_path, precision):
    overrides = f"data.root={plain[0].corpus.root}", f"train.precision={precision}", "train.flip=true"
    overrides += "train.mask=0.2", "model={dropout: 0.2, attention: both}"
    _, unbroken, _ = Bench(tmp_path / "unbroken", *overrides).run()
    bench, epochs = Bench(tmp_path / "broken", *overrides), []

    def stop_after_each(history):
        epochs.append(len(history))
        if len(history) < 3:
            raise Stop

    for _ in range(2):
        with pytest.raises(Stop):
            bench.run(on_epoch=stop_after_each)
    assert same(bench.run(on_epoch=stop_after_each)[1], unbroken)
    assert epochs == [1, 2, 3]


def test_the_best_epoch_on_validation_is_kept(plain):
    _, result, _, metrics = plain
    best = max(result["history"], key=lambda epoch: epoch["val_ap"])
    assert (result["best_epoch"], metrics["val_ap"]) == (best["epoch"], best["val_ap"])


def test_a_loss_that_is_not_finite_ends_the_trial(plain, tmp_path):
    with pytest.raises(Diverged, match=r"train\.lr"):
        Bench(tmp_path, f"data.root={plain[0].corpus.root}", "train.lr=1e30").run()


def test_fine_tuning_starts_from_the_given_weights(plain, tmp_path):
    bench, _, weights, _ = plain
    start = f"data.root={bench.corpus.root}", f"train.start={bench.plan().trial.files.url}"
    _, tuned, _ = Bench(tmp_path, *start, "seed=5", "train.lr=1e-7", "train.epochs=1").run()
    torch.testing.assert_close(tuned["embed.1.weight"], weights["embed.1.weight"], atol=1e-4, rtol=0)
    with pytest.raises(UserError, match="another network"):
        Bench(tmp_path, *start, "model.width=5").plan()


def test_several_classes_train_at_once(root, tmp_path):
    relabel(
        root,
        lambda calls: calls.assign(label=np.where(calls["end_s"] - calls["start_s"] > 3.2, "long", "short")),
    )
    bench = Bench(tmp_path, f"data.root={root}", "train.epochs=8")
    bench.run(planned := bench.plan())
    rows = [row for row in bench.book.rows[planned] if row["level"] == "window"]
    assert [row["class"] for row in rows] == ["long", "short"]
    assert all(row["ap"] > 2 * row["chance_ap"] for row in rows)
