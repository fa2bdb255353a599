import json

import numpy as np
import pytest
import torch
from PIL import Image

import soundfold
from soundfold.errors import UserError
from soundfold.experiment.loading import load
from soundfold.experiment.study import Study, open_corpus
from soundfold.experiment.variants import expand
from soundfold.features.gathering import Gatherer, StoredWindows
from tests.corpus.made_up_l48 import asset, clip, picture, write_image, write_l48, write_tables
from tests.training.in_process import Bench

NAMES = ["wren", "crow", "dove", "lark"]
SHRUNKEN = (
    "features={n_mels: 24, stft_hop: 6000}",
    "model={name: cnn, width: 4}",
    "train={epochs: 6, lr: 0.01}",
    "sweep=null",
)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_l48(tmp_path_factory.mktemp("l48"))


@pytest.fixture
def by_hand(tmp_path):
    """Three assets, one in each split, with the same six clips. Classes sort as crow, dove, lark, wren."""
    assets = [
        asset(at, split, "wren", ["wren", "crow", "dove"], ["wren", "crow"])
        for at, split in enumerate(["train", "train", "test"])
    ]
    cases = [
        {"present": ["wren", "crow"], "absent": ["dove", "lark"]},
        {"absent": ["lark"]},  # Nobody annotated it.
        {
            "present": ["wren", "dove"],
            "absent": ["crow", "lark"],
            "boxes": [("wren", "active"), ("dove", "ignore")],
        },
        {
            "present": ["wren"],
            "absent": ["dove", "lark"],
            "boxes": [("wren", "passive"), ("bird1", "active")],
        },
        {"present": ["crow"], "absent": ["wren", "dove", "lark"]},
        {"absent": NAMES},
    ]
    clips = [clip(at, order, NAMES, **case) for at in range(3) for order, case in enumerate(cases)]
    write_tables(tmp_path, NAMES, assets, clips, [1, 1])
    for one in clips:
        write_image(tmp_path, one, picture([0], 4, np.random.default_rng(0)))
    return tmp_path


def study_of(root, *overrides):
    experiment = load("l48", [f"data.root={root}", *overrides])
    return Study.of(experiment, open_corpus(experiment))


def test_cut_off_boxes_are_no_calls_and_an_unknown_bird_may_be_any_species_in_range(by_hand):
    view = study_of(by_hand).views["default"]
    windows, (fold,) = view.windows, view.folds
    assert [windows.recording[rows].tolist() for rows in (fold.train, fold.val, fold.test)] == [
        [at] * 5 for at in range(3)
    ]
    assert windows.span_s(fold.test)[0].tolist() == [0, 6, 9, 12, 15]
    expected = [[1, 0, 0, 1], [0, 0, 0, 1], [-1, -1, 0, 1], [1, 0, 0, 0], [0, 0, 0, 0]]
    assert windows.given[fold.train].tolist() == expected
    expected[2] = [-1] * 4  # Only fully labelled clips are scored.
    assert windows.labels[fold.test].tolist() == expected
    assert windows.reviewed_hours(fold.test).tolist() == pytest.approx([12 / 3600] * 4)


@pytest.mark.parametrize(
    ("regime", "labels"),
    [("target-only", [-1, -1, -1, 1]), ("geo", [-1, -1, 0, 1]), ("checklist", [-1, 0, 0, 1])],
)
def test_a_regime_keeps_the_clips_with_the_assets_own_target_and_uses_its_lists(by_hand, regime, labels):
    study = study_of(by_hand, f"labels.regime={regime}", "loss.name=an")
    view = study.views["default"]
    supervision = view.supervision(study.experiment.labels, view.folds[0], 0)
    rows, _, told = supervision.select(view.windows, view.folds[0].train)
    assert (rows.tolist(), told.tolist()) == ([0, 1, 2], [labels] * 3)


def test_inspect_recognises_the_layout(by_hand):
    found = soundfold.inspect(by_hand)
    assert (found["layout"], found["ok"]) == ("l48", True)
    calls = {"crow": 2, "dove": 0, "lark": 0, "wren": 3}
    assert [(one["block"], one["calls"]) for one in found["blocks"]] == [
        (name, calls) for name in ("test", "train", "val")
    ]


def test_an_image_has_the_published_shape_with_low_frequencies_first(by_hand):
    study = study_of(by_hand)
    stored, rows = StoredWindows.of_images(study.views["default"].windows, study.corpus), np.arange(2)
    inputs = Gatherer(stored, rows, torch.device("cpu"))(rows)
    assert inputs.shape == (2, 1, 236, 750)
    assert inputs[..., :170, :].max() < 0.4 < 0.7 < inputs[..., 190:, :].max() <= 1  # The band is at the top.
    (by_hand / "images/0/2.jpg").write_bytes((by_hand / "images/0/2.jpg").read_bytes()[:700])
    with pytest.raises(UserError, match=r"images/0/2\.jpg is not a whole"):
        Gatherer(stored, rows, torch.device("cpu"))(rows)


def test_a_missing_image_stops_a_run_unless_it_is_skipped_or_unlabelled(by_hand):
    (by_hand / "images/0/1.jpg").unlink()
    assert not study_of(by_hand).corpus.problems
    (by_hand / "images/0/2.jpg").unlink()
    with pytest.raises(UserError, match=r"images/0/2\.jpg"):
        soundfold.plan("l48", f"data.root={by_hand}")
    assert len(study_of(by_hand, "data.skip_unreadable=true").views["default"].windows) == 14


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("clips.json", lambda clips: [*clips, clips[0]], "twice"),
        (
            "clips.json",
            lambda clips: [clips[0] | {"asset_id": 77}],
            "id 0: its asset, 77, is not in assets.json",
        ),
        ("clips.json", lambda clips: [{"id": 5, "asset_id": 0}], "id 5: it has no 'clip_order'"),
        (
            "assets.json",
            lambda assets: [assets[0] | {"target_species_code": "emu"}],
            "'emu', is not in taxa.csv",
        ),
        ("assets.json", lambda assets: {}, "holds no object"),
    ],
)
def test_faulty_metadata_is_named(by_hand, file, change, message):
    (by_hand / file).write_text(json.dumps(change(json.loads((by_hand / file).read_text()))))
    with pytest.raises(UserError, match=message):
        study_of(by_hand)


def test_a_trials_id_changes_with_a_training_image_and_not_with_a_test_image(by_hand, tmp_path_factory):
    def trial_id():
        return (
            Bench(tmp_path_factory.mktemp("out"), f"data.root={by_hand}", source="l48", tiny=SHRUNKEN)
            .plan()
            .id
        )

    ids = [trial_id()]
    for changed in ("images/2/0.jpg", "images/0/0.jpg"):
        Image.new("L", (9, 9)).save(by_hand / changed)
        ids.append(trial_id())
    assert ids[0] == ids[1] != ids[2]


def test_one_positive_a_clip_is_enough_to_learn_from_images(root, tmp_path):
    overrides = f"data.root={root}", "labels.regime=checklist", "loss.name=ls"
    _, _, metrics = Bench(tmp_path, *overrides, source="l48", tiny=SHRUNKEN).run()
    assert metrics["ap"] > 0.8 > 0.4 > metrics["chance_ap"]


def test_the_presets_hold_the_papers_grids():
    table2, a11 = (
        {one.name: one.settings for one in expand(load(name))} for name in ("l48-table2", "l48-table-a11")
    )
    assert (len(table2), len(a11)) == (32, 27)
    assert (
        sum(
            table2.get(name) == settings.model_copy(update={"name": "l48-table2"})
            for name, settings in a11.items()
        )
        == 18
    )
    for name, settings in (table2 | a11).items():
        method, _, extra = name.partition("+")
        regime = extra if extra in ("geo", "checklist") else "full" if method == "bce-full" else "target-only"
        assert (settings.loss.name, settings.labels.regime) == (method.removesuffix("-full"), regime)
        train = settings.train
        assert (train.epochs, train.head_lr_factor) == (
            20 if method == "wan" else 10,
            10 if "ll" in method[:2] else 1,
        )
        assert (train.consistency.predictions > 0, train.consistency.embeddings > 0) == (
            extra == "rp",
            extra == "re",
        )
    assert table2["em+checklist"].loss.model_dump() == {"name": "em", "alpha": 0.02, "a": 1, "b": 0.01}
