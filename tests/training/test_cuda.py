"""The CUDA paths. They need a GPU, and neither Ray nor MLflow."""

import numpy as np
import pytest
import torch

import soundfold
from soundfold.features.gathering import Gatherer
from soundfold.losses.base import TrainingSet
from soundfold.training import files, replay
from soundfold.training.augment import augment
from soundfold.training.hardware import tune_process
from soundfold.training.mixing import draw_mixes
from soundfold.training.timing import seconds_per_window, time_inference
from tests.boxes import TINY_BOXES
from tests.support import TINY
from tests.training.in_process import Bench, same
from tests.training.test_trial import Stop
from tests.training.test_weak_labels import SMALL

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")

DEMO = (*TINY, "sweep=null", "train={epochs: 6, cuda_graphs: true}")
CASES = {
    "tracer": ("demo", (*DEMO, "model={name: tracer, width: 8}", "train.mix_noise=0.5")),
    "arpan": ("demo", (*DEMO, "model={name: arpan, width: 8, attention: both, dropout: 0.1, sequence: gru}")),
    "resnet": ("demo", (*DEMO, "model.name=resnet18", "train={epochs: 12, lr: 0.003}")),
    "float16": ("demo", (*DEMO, "train.precision=float16")),
    "compiled": ("demo", (*DEMO, "model={name: tracer, width: 8}", "train.compile=true")),
    "boxes": ("demo-boxes", (*TINY_BOXES, "train.optimizer=sgd")),
    "role": ("chorus", (*SMALL, "loss={name: role, expected: 2}", "train.consistency.predictions=0.1")),
    "ll-cp": ("chorus", (*SMALL, "loss.name=ll-cp", "train.consistency.embeddings=0.1")),
    "bags": ("chorus", (*SMALL, "labels.timed=false")),
}


@pytest.fixture
def bench(tmp_path_factory):
    tune_process(1)
    store = tmp_path_factory.getbasetemp() / "store"

    def make(case, *overrides):
        (source, tiny), folder = CASES[case], tmp_path_factory.mktemp("bench")
        return Bench(
            folder, *overrides, source=source, store=store, tiny=tiny, device="cuda", precision="bfloat16"
        )

    return make


@pytest.mark.parametrize("case", CASES)
def test_a_trial_learns_and_resumes_to_the_same_weights(bench, case):
    result, weights, metrics = bench(case).run()
    assert result["device"] == torch.cuda.get_device_name()
    assert result["history"][-1]["train_loss"] < result["history"][0]["train_loss"]
    assert CASES[case][0] != "demo" or metrics["ap"] > 0.8

    def stop(history):
        raise Stop

    with pytest.raises(Stop):
        (again := bench(case)).run(on_epoch=stop)
    assert same(again.run()[1], weights)


@pytest.mark.parametrize("case", ["tracer", "arpan", "resnet"])
def test_replayed_steps_give_the_weights_of_ordinary_ones(bench, case, monkeypatch):
    replays, original = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(original(graph)))
    _, weights, _ = bench(case).run()
    assert (n_replays := len(replays)) > 20
    monkeypatch.setattr(replay, "REHEARSALS", 10**6)
    assert same(bench(case).run()[1], weights)
    assert len(replays) == n_replays


def test_a_step_that_waits_for_the_card_is_not_recorded(bench):
    _, _, batches = _steps(bench("tracer"))
    step = replay.Replay(lambda batch: torch.tensor(batch.inputs.sum().item()), torch.device("cuda"))
    assert all(step(batch) == batch.inputs.sum().item() for batch in batches(6))


@pytest.mark.parametrize("case", ["tracer", "arpan", "role", "ll-cp", "boxes"])
def test_the_host_never_waits_inside_a_step(bench, case):
    learner, settings, batches = _steps(bench(case, "train={flip: true, mask: 0.1}"))
    for batch in batches(replay.REHEARSALS + 1):
        learner.step(batch, 0.001)
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [learner.step(augment(batch, settings), 0.001) for batch in batches(3)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(losses).isfinite().all()


def _steps(bench):
    planned = bench.plan()
    recipe, rows, worker = planned.trial.recipe, planned.fold.train, bench.worker
    gather = Gatherer(planned.stored, rows, worker.device, worker.spare_bytes)
    train, rng = recipe.drill.source(gather, rows, planned.trial.supervision), np.random.default_rng(0)
    n_rows, n_classes = train.labels.shape
    learner = recipe.learner(recipe.network(worker), TrainingSet(n_classes, n_rows, n_rows, train.labels))
    learner.begin_epoch(2)

    def batches(n_steps):
        steps = rng.integers(n_rows, size=(n_steps, 8))
        return train.batches(steps, rng, draw_mixes(train.labels, steps.size, recipe.train, rng))

    return learner, recipe.train, batches


@pytest.mark.parametrize("budget_bytes", [0, 10**9])
def test_windows_are_the_same_from_frames_on_the_card_or_mapped(bench, budget_bytes):
    planned = bench("tracer").plan()
    rows = planned.fold.test
    ours, theirs = (
        Gatherer(planned.stored, rows, torch.device(name), budget_bytes) for name in ("cuda", "cpu")
    )
    torch.testing.assert_close(ours(rows).cpu(), theirs(rows))


@pytest.mark.parametrize("case", ["tracer", "arpan", "boxes"])
def test_predict_on_the_card_agrees_with_float32_on_the_cpu(bench, case, tmp_path):
    planned = (own := bench(case)).plan()
    own.run(planned)
    model, audio = planned.trial.files.url, f"{own.corpus.root}/site-1"
    ours, theirs = (
        soundfold.predict(model, audio, "cluster.ray=false", *more, out=tmp_path / str(len(more)))
        for more in ((), ("cluster.gpus_per_worker=0", "precision=float32"))
    )
    np.testing.assert_allclose(ours.scores["score"], theirs.scores["score"], atol=0.05)


def test_inference_and_steps_are_timed_on_the_card(bench):
    planned = (own := bench("tracer")).plan()
    own.run(planned)
    time_inference(own.worker, planned.trial, planned.stored, planned.fold)
    timing = planned.trial.files.record(files.timing(planned.trial.test_digest))
    assert timing["device"] == torch.cuda.get_device_name()
    assert timing["peak_memory_mb"] > 1
    assert min(seconds_per_window(own.worker, planned.trial.recipe, 16)) > 0
