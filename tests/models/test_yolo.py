import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from torchvision.ops import batched_nms

from soundfold.features.batch import Batch
from soundfold.losses.yolo import YoloLoss
from soundfold.models.anchors import fit_anchors, shape_iou
from soundfold.models.building import Architecture, measure
from soundfold.models.output import Candidates
from soundfold.models.settings import YoloSettings
from soundfold.models.suppression import suppress
from soundfold.models.yolo import Yolo
from soundfold.scoring.merging import LOWEST_SCORE

TWO_MORE_COLOURS = 2 * 32 * 3 * 3


@pytest.mark.parametrize(
    ("name", "anchors", "published"), [("yolo-tiny", 6, 6_056_606), ("yolo-cspdarknet53", 9, 64_363_101)]
)
def test_with_80_classes_the_networks_have_darknets_parameters(name, anchors, published):
    with torch.device("meta"):
        model = Yolo(YoloSettings(name=name, anchors=anchors), (64, 64), 80)
    assert sum(parameter.numel() for parameter in model.parameters()) + TWO_MORE_COLOURS == published


@pytest.mark.parametrize(
    ("name", "heads", "anchors"), [("yolo-tiny", 2, 8), ("yolo-cspdarknet53", 3, 9), ("yolo-resnet50", 2, 8)]
)
def test_each_network_trains(name, heads, anchors):
    torch.manual_seed(0)
    model = Yolo(YoloSettings(name=name), (64, 64), 80)
    assert (len(model.heads), len(model.anchors)) == (heads, anchors)
    calls = torch.tensor([[0, 3, 0.2, 0.6, 0.1, 0.5, 1], [1, 70, 0.5, 0.8, 0.4, 0.9, 1]])
    batch = Batch(torch.rand(2, 1, 64, 64), None, calls, None, None)
    optimizer, losses = torch.optim.SGD(model.parameters(), 1e-4), []
    for _ in range(3):
        optimizer.zero_grad()
        losses.append(YoloLoss(5, 0.7)(model(batch.inputs), batch))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]
    assert all(parameter.grad is not None for parameter in model.parameters())


@pytest.mark.parametrize(("shape", "size"), [((50, 70), None), ((5, 300), None), ((128, 100), (64, 160))])
def test_windows_of_any_shape_are_resized(shape, size):
    assert measure(Architecture(YoloSettings(width=2, size=size), shape, 3)).gflops > 0


def test_an_untrained_candidate_is_its_anchor_on_its_cell_and_is_not_reported():
    model = Yolo(YoloSettings(width=2, anchors=3), (64, 96), 2).eval()
    model.anchors.copy_(torch.tensor([[6, 8], [12, 8], [24, 32], [48, 16]]))
    found = model(torch.zeros(1, 1, 64, 96)).candidates
    assert torch.allclose(found.boxes[0, 1] * torch.tensor([96, 64, 96, 64]), torch.tensor([2.0, 4, 14, 12]))
    assert torch.allclose(
        found.boxes[0, -1] * torch.tensor([96, 64, 96, 64]), torch.tensor([56.0, 40, 104, 56])
    )
    assert not suppress(found).any()


@pytest.mark.parametrize(
    "wrong",
    [
        {"size": (100, 64)},
        {"name": "yolo-resnet50", "width": 8},
        {"name": "yolo-resnet50", "darknet": "a.weights"},
        {"width": 8, "darknet": "a.weights"},
        {"pretrained": True},
    ],
)
def test_keys_that_a_network_would_ignore_are_refused(wrong):
    with pytest.raises(ValidationError):
        YoloSettings(**wrong)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**31), st.integers(1, 3), st.floats(0.1, 0.9))
def test_suppression_keeps_what_torchvision_keeps(seed, n_classes, most_iou):
    torch.manual_seed(seed)
    corner = torch.rand(3, 40, 2)
    boxes, logits = (
        torch.cat([corner, corner + 0.1 + torch.rand(3, 40, 2)], 2),
        3 * torch.randn(3, 40, n_classes) - 3,
    )
    found = suppress(Candidates(boxes, logits, None, None, most_iou, 12))[:, 0]
    for ours, own, scores in zip(found, boxes, logits.sigmoid(), strict=True):
        place, class_id = (scores >= LOWEST_SCORE).nonzero().T
        kept = batched_nms(own[place], scores[place, class_id], class_id, most_iou)[:12]
        expected = torch.column_stack([own[place], class_id, scores[place, class_id]])[kept]
        assert torch.allclose(ours[: len(kept)], expected)
        assert not ours[len(kept) :].any()


def test_anchors_find_the_shapes_that_boxes_gather_around():
    shapes = np.array([[4.0, 30], [40, 6], [50, 50]])
    boxes = np.repeat(shapes, [300, 30, 100], axis=0) * np.random.default_rng(0).uniform(0.9, 1.1, (430, 2))
    anchors = fit_anchors(boxes, 3)
    assert np.allclose(anchors.sizes, shapes, rtol=0.05)
    assert len(anchors.mean_iou) == 15
    assert anchors.mean_iou == sorted(anchors.mean_iou)
    assert anchors.mean_iou[2] == pytest.approx(shape_iou(boxes, anchors.sizes).max(1).mean())
    assert anchors.mean_iou[1] < 0.88 < anchors.mean_iou[2]


def test_one_box_is_enough_for_any_number_of_anchors():
    assert fit_anchors(np.array([[3.0, 5]]), 18).sizes.tolist() == [[3, 5]] * 18
