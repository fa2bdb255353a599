import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from soundfold.errors import UserError
from soundfold.scoring import boxes
from soundfold.scoring.boxes import MAP_IOUS, Boxes, Matches, overlapping


def spans(*rows):
    """Boxes in one recording, from `start_s, end_s` and perhaps `low_hz, high_hz`."""
    table = np.array([(*row, np.nan, np.nan)[:4] for row in rows], dtype=float).reshape(-1, 4)
    return Boxes(np.zeros(len(table), dtype=np.int64), *table.T)


def random_boxes(rng, n):
    start, low = rng.uniform(0, 60, n), rng.uniform(10, 30, n)
    return Boxes(
        rng.integers(5, size=n), start, start + rng.uniform(1, 12, n), low, low + rng.uniform(10, 40, n)
    )


def coco(found, scores=None):
    library, sizes = COCO(), (found.end_s - found.start_s, found.high_hz - found.low_hz)
    rows = zip(
        found.recording.tolist(), np.column_stack([found.start_s, found.low_hz, *sizes]).tolist(), strict=True
    )
    library.dataset = {
        "images": [{"id": at} for at in range(5)],
        "categories": [{"id": 1}],
        "annotations": [
            {"id": at + 1, "image_id": image, "category_id": 1, "bbox": box, "area": 1, "iscrowd": 0}
            | ({} if scores is None else {"score": scores[at]})
            for at, (image, box) in enumerate(rows)
        ],
    }
    library.createIndex()
    return library


@pytest.mark.parametrize("rule", ["boxes", "time"])
@pytest.mark.parametrize("seed", range(10))
def test_matches_and_ap_are_those_of_pycocotools(seed, rule):
    rng = np.random.default_rng(seed)
    truth, found, scores = random_boxes(rng, 80), random_boxes(rng, 400), rng.random(400)
    as_shown = [
        one
        if rule == "boxes"
        else Boxes(one.recording, one.start_s, one.end_s, 0 * one.low_hz, 0 * one.low_hz + 1)
        for one in (truth, found)
    ]
    theirs = COCOeval(coco(as_shown[0]), coco(as_shown[1], scores), "bbox")
    theirs.params.iouThrs, theirs.params.maxDets = np.array(MAP_IOUS), [1000]
    theirs.params.areaRng, theirs.params.areaRngLbl = [[0, 2]], ["all"]
    # One point for each step of recall makes its sampled envelope the exact area.
    theirs.params.recThrs = (np.arange(80) + 0.5) / 80
    theirs.evaluate()
    theirs.accumulate()
    aps = theirs.eval["precision"][:, :, 0, 0, 0].mean(axis=1)

    for at, iou in enumerate(MAP_IOUS):
        ours = Matches.of(truth, found, scores, rule, iou)
        true = {
            n - 1
            for image in theirs.evalImgs
            for n, met in zip(image["dtIds"], image["dtMatches"][at], strict=True)
            if met
        }
        assert set(np.flatnonzero(ours.true)) == true
        assert ours.metrics(80)["ap"] == pytest.approx(aps[at], abs=1e-12)
    assert ours.metrics(80)["map"] == pytest.approx(aps.mean(), abs=1e-12)
    assert aps[0] > 0.1


def test_three_identical_detections_are_one_true_and_two_false():
    metrics = Matches.of(spans((1, 2)), spans(*[(1, 2)] * 3), np.ones(3), "boxes", 0.5).metrics(1)
    assert (metrics["tp"], metrics["fp"], metrics["fn"]) == (1, 2, 0)


def test_an_overlap_at_the_threshold_is_enough_except_for_biodcase():
    truth, found = spans((0.1, 1.1)), spans((0.1, 0.4))
    assert [Matches.of(truth, found, None, rule, 0.3).true[0] for rule in ("time", "biodcase")] == [
        True,
        False,
    ]


def test_biodcase_goes_by_rows_and_the_others_by_score():
    truth, found, scores = spans((0, 10)), spans((0, 6), (0, 9)), np.array([0.1, 0.9])
    assert Matches.of(truth, found, scores, "biodcase", 0.3).true.tolist() == [True, False]
    assert Matches.of(truth, found, scores, "time", 0.3).true.tolist() == [False, True]


def test_a_box_without_a_band_is_matched_by_time():
    found = spans((0, 1, 30, 40), (0, 1))
    assert Matches.of(spans((0, 1, 10, 20)), found, None, "boxes", 0.5).true.tolist() == [False, True]


def test_an_unmatched_detection_in_doubtful_time_is_not_counted():
    found, scores = spans((20, 21), (0, 1), (30, 31)), np.array([0.9, 0.8, 0.7])
    metrics = Matches.of(spans((0, 1)), found, scores, "time", 0.5, doubtful=spans((0, 25))).metrics(1)
    assert (metrics["tp"], metrics["fp"], metrics["ap"]) == (1, 1, 1)


def test_without_detections_or_calls_what_cannot_be_had_is_nan():
    silent = Matches.of(spans((0, 1)), spans(), np.empty(0), "boxes", 0.5).metrics(1)
    assert (silent["fn"], silent["recall"], silent["ap"]) == (1, 0, 0)
    idle = Matches.of(spans(), spans((0, 1)), np.ones(1), "boxes", 0.5).metrics(0)
    assert idle["fp"] == 1
    assert np.isnan([idle["recall"], idle["ap"]]).all()


def test_each_overlapping_pair_is_listed_once():
    rng = np.random.default_rng(0)
    first, second = (spans(*((at, at + n) for at, n in rng.integers(1, 12, (40, 2)))) for _ in range(2))
    meet = (first.start_s[:, None] < second.end_s) & (first.end_s[:, None] > second.start_s)
    assert sorted(np.column_stack(overlapping(first, second)).tolist()) == np.argwhere(meet).tolist()


def test_a_heap_of_boxes_on_one_spot_is_refused(monkeypatch):
    monkeypatch.setattr(boxes, "MAX_PAIRS", 99)
    with pytest.raises(UserError, match="100 pairs"):
        overlapping(spans(*[(0, 1)] * 10), spans(*[(0, 1)] * 10))
