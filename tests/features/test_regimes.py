from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from soundfold.errors import UserError
from soundfold.experiment.loading import load
from soundfold.experiment.study import Study
from tests.features.made_up import made_up

CLASSES = ("crow", "dove", "lark", "wren", "yellow rail")


@pytest.fixture
def corpus(tmp_path):
    """300 recordings of 8 s. Each has a crow and a dove, and a lark if it is even or else a wren and a rail."""
    heard = [(at, species) for at in range(300) for species in ((0, 1, 3, 4) if at % 2 else (0, 1, 2))]
    calls = [(at, start_s := 1 + 4 * (species % 2), start_s + 1) for at, species in heard]
    corpus = made_up([8] * 300, calls, blocks=[f"site-{at // 100}" for at in range(300)])
    return replace(
        corpus,
        root=str(tmp_path),
        classes=CLASSES,
        calls=corpus.calls.assign(class_id=[species for _, species in heard]),
        recordings=corpus.recordings.assign(start_utc=pd.Timestamp("2024-01-01", tz="UTC")),
    )


def told(corpus, *overrides, seed=0):
    """The windows, and the rows and labels that train when site-0 is held out."""
    shared = (
        "features={window_s: 4, hop_s: 4}",
        "folds.test=site-0",
        "folds.inner=5",
        "loss.name=an",
        "sweep=null",
    )
    experiment = load("demo", [*shared, "features.stft_hop=50", *overrides])
    view = Study.of(experiment, corpus).views["default"]
    fold = view.folds[0]
    rows, _, labels = view.supervision(experiment.labels, fold, seed).select(view.windows, fold.train)
    return view.windows, rows, labels


def test_target_only_keeps_one_true_positive_a_recording_by_seed_and_drops_the_windows_without_it(corpus):
    windows, rows, labels = told(corpus, "labels.regime=target-only")
    assert len(rows) == len(set(windows.recording[rows])) == 160
    assert (np.sort(labels) == [-1, -1, -1, -1, 1]).all()
    assert (windows.given[rows][labels == 1] == 1).all()
    assert (labels == 1).sum(axis=0).min() > 10
    assert (windows.labels >= 0).all()  # What is scored stays whole.
    same, other = (told(corpus, "labels.regime=target-only", seed=seed)[2] for seed in (0, 1))
    assert (labels == same).all()
    assert (labels != other).any()


@pytest.mark.parametrize(
    "text",
    [
        "site,label\nsite-1,crow\nsite-1,dove\nsite-1,wren\nsite-1,yellow rail\nsite-9,lark\nsite-1,emu\n",
        "Ranges\n\nSite;Species;Note\nSITE-1;Crow, Dove, Wren;x\n\nSite 1;Yellow Rail;\nelsewhere;Lark;\n",
    ],
)
def test_a_table_rules_out_what_it_omits_but_not_a_real_call_or_where_it_has_no_row(corpus, tmp_path, text):
    (tmp_path / "possible.csv").write_text(text)
    windows, rows, labels = told(corpus, "labels.regime=geo")
    recording = windows.recording[rows]
    assert ((labels == 0) == np.outer((recording // 100 == 1) & (recording % 2 == 1), [0, 0, 1, 0, 0])).all()


def test_a_checklist_by_file_can_add_to_all_the_labels(corpus, tmp_path):
    lines = [f"{at}.wav,{name}\n" for at in range(300) for name in CLASSES if name != "lark" or at % 2 == 0]
    (tmp_path / "lists.csv").write_text("file,label\n" + "".join(lines))
    weak = replace(corpus, reviewed=corpus.reviewed[:0])
    windows, rows, labels = told(weak, "labels={regime: checklist, listed: lists.csv, keep: all}")
    assert ((labels == 1) == (windows.given[rows] == 1)).all()
    assert ((labels == 0) == np.outer(windows.recording[rows] % 2, [0, 0, 1, 0, 0])).all()


def test_simulated_negatives_are_true_follow_the_context_and_make_up_the_wanted_share(corpus, tmp_path):
    lines = [f"{file},{at % 2}\n" for at, file in enumerate(corpus.recordings["file"])]
    (tmp_path / "context.csv").write_text("file,wet\n" + "".join(lines))
    shares = "labels.geo_share=0.1", "labels.checklist_share=0.25"
    windows, rows, geo = told(corpus, "labels.regime=geo", *shares)
    checklist = told(corpus, "labels.regime=checklist", *shares)[2]
    assert [(labels == 0).mean() for labels in (geo, checklist)] == [0.1, 0.25]
    assert (checklist[geo == 0] == 0).all()
    assert (windows.given[rows][checklist == 0] == 0).all()
    # A species that the context explains is ruled out before one that is as rare but that it does not.
    classes = corpus.calls["class_id"]
    scattered = corpus.calls[(classes != 0) | np.isin(corpus.calls["recording"] % 4, (0, 1))]
    labels = told(replace(corpus, calls=scattered), "labels.regime=checklist", *shares)[2]
    assert (labels[:, 0] == 0).sum() == 0 < (labels[:, 2] == 0).sum()


def test_nothing_of_the_test_block_changes_a_simulation(corpus, tmp_path):
    def simulated(corpus, held_out):
        values = [held_out if at < 100 else at % 7 for at in range(300)]
        table = pd.DataFrame({"file": corpus.recordings["file"], "height": values})
        table.to_csv(tmp_path / "context.csv", index=False)
        return told(corpus, "labels={regime: geo, geo_share: 0.2}")[2]

    fewer = replace(corpus, calls=corpus.calls[corpus.calls["recording"] > 50])
    assert (simulated(corpus, 1) == simulated(fewer, 1000)).all()


@pytest.mark.parametrize(
    ("table", "overrides", "message"),
    [
        (
            "",
            ["labels.regime=target-only", "loss.name=bce"],
            "nothing pushes those scores down.*loss.name=ls",
        ),
        ("", ["loss={a: 0, b: 0}"], "nothing pushes.*raise loss.a or loss.b"),
        ("", ["labels.regime=checklist"], "checklist_share is 0.83, but only 30.0%"),
        ("", ["labels={regime: geo, possible: nowhere.csv}"], "labels.possible: there is no table"),
        ("site,label\nsite-1,Corvus\n", ["labels.regime=geo"], "never names 'crow'"),
        ("site,label\nmars,crow\n", ["labels.regime=geo"], "No row of .* names a site of the corpus"),
        ("site,label\nsite-1,crow\n,dove\n", ["labels.regime=geo"], "row 3: it names no site"),
        ("site,bird\nsite-1,crow\n", ["labels.regime=geo"], "needs a column called label"),
        (
            "site,x\nsite-1,1\nsite-1,2\n",
            ["labels={regime: geo, context: possible.csv}"],
            "row 3: an earlier row",
        ),
        ("site,x\nsite-1,15 m\n", ["labels={regime: geo, context: possible.csv}"], "'15 m' under x is not a"),
    ],
)
def test_a_regime_that_cannot_work_is_refused(corpus, tmp_path, table, overrides, message):
    if table:
        (tmp_path / "possible.csv").write_text(table)
    with pytest.raises(UserError, match=message):
        told(corpus, *overrides)


def test_weak_labels_cannot_simulate_negatives(corpus):
    with pytest.raises(UserError, match="needs a table of the species"):
        told(replace(corpus, reviewed=corpus.reviewed[:0]), "labels.regime=geo")
