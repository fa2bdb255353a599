from dataclasses import replace

import numpy as np
import pytest
import torch

from soundfold.errors import UserError
from soundfold.features.gathering import Gatherer
from soundfold.folds.checking import check_folds
from soundfold.folds.schemes import blocked_folds, random_folds
from soundfold.folds.settings import FoldSettings
from tests.features.made_up import made_up
from tests.features.stored import index, noise, store_windows
from tests.support import write_corpus


def corpus_of(per_site, length_s, n_sites=3, **columns):
    n_recordings = per_site * n_sites
    calls = [(at, start, start + 2) for at in range(n_recordings) for start in range(5, length_s - 5, 37)]
    blocks = [f"site-{at // per_site}" for at in range(n_recordings)]
    return made_up([length_s] * n_recordings, calls, blocks=blocks, **columns)


def folds_of(corpus, normalize="floor", **settings):
    windows = index(corpus, window_s=8, normalize=normalize)
    return windows, blocked_folds(windows, corpus.recordings, FoldSettings(**settings), seed=0)


def heard(windows, rows):
    """Every sample that can affect any of the windows."""
    mask = np.zeros(windows.timeline.origin[-1] + windows.timeline.n_samples[-1], dtype=bool)
    for start, end in zip(*windows.reach(rows), strict=True):
        mask[start:end] = True
    return mask


@pytest.mark.parametrize("normalize", ["floor", "minmax"])
@pytest.mark.parametrize(("per_site", "length_s"), [(12, 60), (1, 3000), (2, 900)])
@pytest.mark.parametrize(
    "settings", [{}, {"inner_by": "blocks"}, {"scheme": "fixed", "test": ["site-1"]}, {"outer": 2}], ids=str
)
def test_no_split_shares_audio(settings, per_site, length_s, normalize):
    corpus = corpus_of(per_site, length_s, n_sites=4)
    windows, folds = folds_of(corpus, normalize, **settings)
    shuffled = [fold for fold in random_folds(windows, corpus.recordings, folds, 0) if len(fold.test)]
    for fold in folds + shuffled:
        assert min(len(fold.train), len(fold.val), len(fold.test)) > 0
        assert (sum(heard(windows, rows).astype(int) for rows in (fold.train, fold.val)) < 2).all()
        assert not (heard(windows, fold.seen) & heard(windows, fold.test)).any()


def test_replacing_all_the_audio_that_validation_hears_changes_no_training_window(tmp_path):
    """The proof that `reach` is wide enough, through resampling, floors and the widest shifts."""

    def prepare(name, samples):
        audio = {"a/1.wav": samples, "b/1.wav": noise(20, 1000, seed=9)}
        calls = [("a/1.wav", "call", start, start + 2) for start in range(5, 1190, 37)]
        corpus = write_corpus(tmp_path / name, audio, calls, rate=1000)
        windows = index(corpus, sample_rate=250, window_s=8, floor_s=40)
        (fold, *_) = blocked_folds(windows, corpus.recordings, FoldSettings(test=["b"]), seed=0)
        return store_windows(corpus, windows, tmp_path / f"{name}-store"), fold

    samples = noise(1200, 1000)
    before, fold = prepare("before", samples)
    validates = np.repeat(heard(before.windows, fold.val), 4)[: len(samples)]
    after, _ = prepare("after", np.where(validates, 50 * noise(1200, 1000, seed=1), samples))
    rows, most = fold.train[1:-2], before.windows.features.shift_frames
    ours, theirs = (Gatherer(stored, fold.seen, torch.device("cpu")) for stored in (before, after))
    for shift in (-most, 0, most):
        torch.testing.assert_close(ours(rows, shift), theirs(rows, shift), atol=0.003, rtol=0)
    assert (ours(fold.val) - theirs(fold.val)).abs().max() > 0.1


@pytest.mark.parametrize("inner_by", ["recordings", "blocks", "windows"])
def test_each_block_is_tested_whole_and_each_other_window_validates_once(inner_by):
    corpus = corpus_of(10, 60, n_sites=4)
    windows, folds = folds_of(corpus, inner_by=inner_by, inner=3)
    block = corpus.recordings["block"].to_numpy()[windows.recording]
    for name in set(block):
        own = [fold for fold in folds if fold.test_block == name]
        assert [fold.inner_fold for fold in own] == [0, 1, 2]
        assert all(fold.test.tolist() == np.flatnonzero(block == name).tolist() for fold in own)
        assert sorted(np.concatenate([fold.val for fold in own])) == np.flatnonzero(block != name).tolist()


def test_the_papers_inner_folds_do_share_audio():
    windows, (fold, *_) = folds_of(corpus_of(4, 120), inner_by="windows")
    assert (heard(windows, fold.train) & heard(windows, fold.val)).any()


def test_rare_calls_are_shared_out_over_the_inner_folds():
    blocks = ["a"] * 50 + ["b"]
    corpus = made_up([20] * 51, [(at, 5, 7) for at in (3, 4, 5, 6, 7, 50)], blocks=blocks)
    windows, folds = folds_of(corpus, test=["b"])
    assert [len(set(windows.recording[fold.val]) & {3, 4, 5, 6, 7}) for fold in folds] == [1] * 5


def test_a_group_of_clips_stays_together():
    corpus = corpus_of(30, 20, group=[f"tape-{at // 3}" for at in range(90)])
    windows, folds = folds_of(corpus)
    for fold in folds:
        assert not set(windows.recording[fold.train] // 3) & set(windows.recording[fold.val] // 3)


def test_outer_groups_keep_a_sites_years_together():
    corpus = corpus_of(2, 60, n_sites=8, site=[f"place-{at // 4}" for at in range(16)])
    windows, folds = folds_of(corpus, outer=2, inner=2)
    assert [set(windows.recording[fold.test] // 4) for fold in folds[::2]] == [{0, 2}, {1, 3}]


def test_a_fixed_split_comes_from_named_blocks_a_column_or_a_fraction():
    def recordings(corpus, **settings):
        windows, (fold,) = folds_of(corpus, scheme="fixed", **settings)
        return [set(windows.recording[rows]) for rows in (fold.train, fold.val, fold.test)]

    thirds = [set(range(start, start + 10)) for start in (0, 10, 20)]
    assert recordings(corpus_of(10, 60), test="site-2", val="SITE-1") == thirds
    assert recordings(corpus_of(10, 60, split=np.repeat(["train", "val", "test"], 10))) == thirds
    assert [len(part) for part in recordings(corpus_of(10, 60), test="site-2", val=0.25)] == [15, 5, 10]


@pytest.mark.parametrize(
    ("n_sites", "settings", "message"),
    [
        (1, {}, "one block"),
        (3, {"test": ["site_1"]}, "Did you mean 'site-1'"),
        (3, {"outer": 4}, "only 3 sites"),
        (2, {"inner_by": "blocks"}, "needs three blocks"),
        (3, {"scheme": "fixed"}, "needs test data"),
    ],
)
def test_impossible_folds_are_refused(n_sites, settings, message):
    with pytest.raises(UserError, match=message):
        folds_of(corpus_of(4, 60, n_sites), **settings)


def test_a_class_heard_only_in_the_test_block_is_refused_unless_allowed():
    corpus = corpus_of(10, 60)
    calls = corpus.calls.assign(class_id=(corpus.calls["recording"] == 0).astype(int))
    corpus = replace(corpus, classes=("common", "rare"), calls=calls)
    windows, folds = folds_of(corpus)
    with pytest.raises(
        UserError, match="With site-0 held out, inner fold 0 has no call of 'rare' to train on"
    ):
        check_folds(windows, folds, corpus.classes, FoldSettings())
    check_folds(windows, folds, corpus.classes, FoldSettings(missing_class="allow"))
