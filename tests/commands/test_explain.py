from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from soundfold.commands.explain import explain
from soundfold.detect import embeddings
from soundfold.detect.bundle import load_detector
from soundfold.detect.examples import side_by_side, top_examples
from soundfold.errors import UserError
from tests.detect.loudness import loudness_bundle, write_sound


def names(urls):
    return {Path(url).name for url in urls if Path(url).stat().st_size}


def first_trials(run):
    firsts = run.trials.query("variant == 'noise-floor'").groupby("test_block")["trial"].first()
    return {block: run.path("trials", trial) for block, trial in firsts.items()}


def test_a_run_gets_its_examples_embeddings_and_shortcut_scores(finished_run, tmp_path, monkeypatch):
    monkeypatch.setattr(embeddings, "find_spec", lambda _: None)  # UMAP takes half a minute to compile.

    written = explain(finished_run.url, out=tmp_path, top=1, embeddings=120)

    figures = {
        "hits.png",
        "false-alarms.png",
        "misses.png",
        "embeddings-noise-floor.png",
        "embeddings-min-max.png",
    }
    assert names(written) == figures | {"embeddings.parquet", "shortcuts.csv"}
    table = pd.read_parquet(tmp_path / "embeddings.parquet").query("variant == 'noise-floor'")
    assert np.stack(table["embedding"]).shape == (120, 256)
    assert set(table.groupby(["block", "label"]).size()) == {20}
    recorded = pd.read_parquet(f"{first_trials(finished_run)['site-1']}/predictions.parquet").query(
        "split == 'test'"
    )
    both = table[table["held_out"]].merge(recorded, on=["file", "start_s", "label"])
    assert len(both) == 40
    np.testing.assert_allclose(both["score_x"], both["score_y"], atol=0.03)
    assert pd.read_csv(tmp_path / "shortcuts.csv")["chance"].tolist() == pytest.approx([1 / 3] * 2)


def test_the_examples_are_the_surest_of_their_kind_and_blocks_take_turns(finished_run):
    trials = first_trials(finished_run)
    examples = top_examples(trials, "noise-floor", "downsweep", 3)
    assert [one.block for one in examples["hits"]] == list(trials)
    for kind, label, pick in (("hits", 1, "max"), ("false-alarms", 0, "max"), ("misses", 1, "min")):
        one = examples[kind][0]
        rows = pd.read_parquet(f"{trials[one.block]}/predictions.parquet").query("split == 'test'")
        own = rows[(rows["file"] == one.file) & (rows["start_s"] == one.start_s)]
        assert own["score"].item() == rows.loc[rows["label"] == label, "score"].agg(pick)


def test_models_with_other_windows_share_the_middle_of_a_chosen_one(tmp_path):
    bundles = [loudness_bundle(tmp_path / f"${window_s}^", window_s=window_s) for window_s in (4, 8)]
    audio = write_sound(tmp_path / "a@b.wav", 30, [13])
    models = {bundle.name: load_detector(bundle, trust=True) for bundle in bundles}

    views = side_by_side(models, str(audio), 0, 12, "call")

    assert [(seen.start_s, seen.score > 0.9) for seen in views] == [(12, True), (10, True)]
    assert names(explain(*bundles, windows=[f"{audio}@12"], out=tmp_path / "out", trust=True)) == {
        "windows.png"
    }


def test_the_probe_finds_a_block_only_where_embeddings_hold_it():
    block, noise = np.repeat([0, 1, 2, 3], [150, 50, 100, 2]), np.random.default_rng(0).normal(size=(302, 16))
    assert embeddings.block_accuracy(noise, block) == pytest.approx((1 / 3, 1 / 3), abs=0.08)
    assert embeddings.block_accuracy(noise + 5 * np.eye(16)[block], block)[0] > 0.95
    assert np.isnan(embeddings.block_accuracy(noise[:150], block[:150])).all()


@pytest.mark.slow
def test_each_projection_keeps_far_clusters_apart():
    side = np.repeat([0, 1], 30)
    vectors = (np.random.default_rng(0).normal(size=(60, 8)) + 20 * side[:, None]).astype(np.float32)
    projected = embeddings.projections(vectors, 0)
    assert {
        name: embeddings.block_accuracy(points, side)[0] for name, points in projected.items()
    } == dict.fromkeys(["pca", "tsne", "umap"], 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variants": ["minmax"]}, "Did you mean 'min-max'"),
        ({"block": "site1"}, "Did you mean 'site-1'"),
        ({"windows": ["a.wav"]}, "FILE@START_S"),
        ({"windows": ["site-1/recording-1.wav@0"]}, "no recording"),
        ({"windows": ["site-1/recording-001.wav@500"]}, "120 s long"),
    ],
)
def test_a_mistake_is_named(finished_run, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        explain(finished_run.url, out=tmp_path, **options)
