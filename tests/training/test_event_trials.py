"""The default model and its recipe."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from soundfold.features.batch import Batch
from soundfold.features.gathering import Gatherer
from soundfold.features.timeline import ABSENT, PRESENT
from soundfold.training.augment import transpose
from soundfold.training.mixing import draw_mixes
from soundfold.training.schedule import Schedule
from soundfold.training.settings import TrainSettings
from tests.support import TRACER
from tests.training.in_process import Bench, same
from tests.training.test_trial import Stop, one_thread, relabel  # noqa: F401 (a fixture)
from tests.training.test_weak_labels import SMALL

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture
def bench(tmp_path_factory):
    store = tmp_path_factory.getbasetemp() / "event-store"
    return lambda *more: Bench(tmp_path_factory.mktemp("bench"), *more, store=store, tiny=TRACER)


def by_level(bench):
    bench.run(planned := bench.plan())
    return {row["level"]: row for row in bench.book.rows[planned]}


def test_calls_are_found_and_placed_at_a_new_site(bench):
    levels = by_level(bench())
    assert levels["window"]["ap"] > 0.9
    assert levels["event"]["f1"] > 0.7


def test_without_times_to_learn_from_it_reports_whole_windows(bench):
    own = bench("labels.timed=false", "synthetic={recordings: 40, duration_s: 20, calls_per_hour: 120}")
    levels, weights = by_level(own), own.run()[1]
    assert not weights["classifier.timed"].any()
    assert levels["call"]["recall"] > 0.5


def test_it_learns_from_one_species_a_recording(tmp_path):
    overrides = "model={name: tracer, width: 8}", "train={epochs: 8, lr: 0.01}"
    bench = Bench(tmp_path, *overrides, source="chorus", tiny=SMALL)
    bench.run(planned := bench.plan())
    rows = [row for row in bench.book.rows[planned] if row["level"] == "window"]
    assert np.mean([row["ap"] - row["chance_ap"] for row in rows]) > 0.2


def test_the_test_block_is_never_mixed_in(bench, tmp_path):
    own = bench("train={epochs: 2, mix_noise: 0.7, mixup: 0.3}")
    root = Path(shutil.copytree(own.corpus.root, tmp_path / "corpus"))
    for path in sorted(root.glob("site-1/*.wav"))[1:]:
        path.unlink()
    relabel(root, lambda calls: calls[[(root / file).exists() for file in calls["file"]]])
    changed = bench("train={epochs: 2, mix_noise: 0.7, mixup: 0.3}", f"data.root={root}")
    assert same(changed.run()[1], own.run()[1])


def test_a_trial_with_every_option_resumes_to_the_same_weights(bench):
    options = "train={epochs: 3, mixup: 0.2, hard_negatives: 0.5, average: 0.8}"
    broken = bench(options)

    def stop(history):
        if len(history) < 3:
            raise Stop

    for _ in range(2):
        with pytest.raises(Stop):
            broken.run(on_epoch=stop)
    assert same(broken.run()[1], bench(options).run()[1])


def test_patience_ends_training_so_many_epochs_after_the_best(bench):
    result, _, _ = bench("train={epochs: 30, patience: 2, schedule: constant}").run()
    assert len(result["history"]) == result["best_epoch"] + 2 < 30


def test_a_mixed_window_has_the_calls_of_both_and_noise_adds_none(bench):
    planned = bench().plan()
    rows = planned.fold.train
    source = planned.trial.recipe.drill.source(Gatherer(planned.stored, rows, torch.device("cpu")), rows)
    steps = np.flatnonzero(source.labels[:, 0] == ABSENT)[None, :64]
    mixes = draw_mixes(source.labels, 64, TrainSettings(mixup=0.5, mix_noise=0.5), np.random.default_rng(0))

    (batch,) = source.batches(steps, None, mixes)

    theirs = source.labels[mixes.partner, 0]
    assert (theirs[~mixes.with_calls] == ABSENT).all()
    assert batch.labels[:, 0].tolist() == theirs.tolist()
    assert (batch.frames[theirs == PRESENT] == PRESENT).any(2).all()
    assert 0 < (theirs == PRESENT).sum() <= (batch.frames == PRESENT).any(2).sum()


def test_hard_negatives_are_those_that_score_highest():
    labels = np.array([[PRESENT]] * 4 + [[ABSENT]] * 40, dtype=np.int8)
    schedule = Schedule(labels, TrainSettings(negatives=0.3, hard_negatives=0.5, batch_size=4))
    drawn = schedule.draw(np.random.default_rng(0), negative_logits=np.arange(40.0)[:, None])
    assert len(set(drawn.ravel())) == 16
    assert {0, 1, 2, 3, *range(38, 44)} <= set(drawn.ravel())


def test_a_change_of_pitch_moves_a_box_with_its_call():
    inputs = torch.zeros(1, 1, 40, 4)
    inputs[..., 18:22, :] = 1
    calls = torch.tensor([[0, 0, 0, 1, 18 / 40, 22 / 40, PRESENT]])
    moved = transpose(Batch(inputs, torch.ones(1, 1), calls, *torch.zeros(2, 1)), torch.tensor([1.5]))
    bright = (moved.inputs[0, 0, :, 0] > 0.5).nonzero()
    assert [bright.min(), bright.max() + 1] == (moved.calls[0, 4:6] * 40).round().tolist() == [27, 33]
