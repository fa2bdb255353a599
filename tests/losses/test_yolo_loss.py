import pytest
import torch
from torchvision.ops import complete_box_iou_loss

from soundfold.losses.yolo import YoloLoss
from soundfold.models.settings import YoloSettings
from soundfold.models.yolo import Yolo


@pytest.fixture
def candidates():
    """Two windows and two classes, with a tall and a wide anchor on the fine grid and two huge ones."""
    model = Yolo(YoloSettings(width=2, anchors=4), (64, 64), 2).eval()
    model.anchors.copy_(torch.tensor([[4, 24], [24, 4], [60, 60], [64, 64]]))
    found = model(torch.zeros(2, 1, 64, 64)).candidates
    return found._replace(
        boxes=found.boxes.detach().requires_grad_(), logits=found.logits.detach().requires_grad_()
    )


def pushes(candidates, *rows):
    """Which way each score is pushed: 1 up, -1 down, 0 not at all."""
    loss = YoloLoss(5, 0.7).by_window(candidates, torch.tensor(rows).view(-1, 7)).sum()
    return -torch.autograd.grad(loss, candidates.logits)[0].sign()


def test_a_window_without_calls_is_a_true_negative_everywhere(candidates):
    assert (pushes(candidates) == -1).all()


def test_a_call_raises_its_class_in_its_cell_with_the_anchor_of_its_shape(candidates):
    ((window, place, class_id),) = (pushes(candidates, [1, 1, 0.6, 0.65, 0.2, 0.6, 1]) == 1).nonzero()
    assert (window, class_id) == (1, 1)
    assert candidates.cells[place].tolist() == [0.5, 0.25, 0.75, 0.5]
    assert (candidates.anchors[place] * 64).tolist() == [4, 24]


def test_two_calls_in_one_cell_get_an_anchor_each(candidates):
    raised = pushes(candidates, [0, 0, 0.6, 0.65, 0.2, 0.6, 1], [0, 1, 0.45, 0.8, 0.37, 0.43, 1]) == 1
    assert [(candidates.anchors[place] * 64).tolist() for _, place, _ in raised.nonzero()] == [
        [4, 24],
        [24, 4],
    ]


def test_a_call_unlike_every_anchor_or_at_the_very_edge_still_gets_one(candidates):
    assert (pushes(candidates, [0, 0, 0.99, 1.01, 0.99, 1.02, 1]) == 1).sum() == 1


def test_unknown_time_costs_nothing_for_its_class_alone(candidates):
    pushed, late = pushes(candidates, [0, 1, 0.5, 1, 0, 1, -1]), candidates.cells[:, 0] >= 0.5
    assert not pushed[0, late, 1].any()
    pushed[0, late, 1] = -1
    assert (pushed == -1).all()


def test_another_candidate_that_fits_a_call_is_not_pushed_down(candidates):
    with torch.no_grad():
        candidates.boxes[0, 0] = torch.tensor([0.6, 0.2, 0.65, 0.58])
    assert pushes(candidates, [0, 0, 0.6, 0.65, 0.2, 0.6, 1])[0, 0].tolist() == [0, -1]


def test_a_box_costs_torchvisions_complete_iou_loss(candidates):
    row = [0, 0, 0.58, 0.66, 0.2, 0.7, 1]
    ((_, place, _),) = (pushes(candidates, row) == 1).nonzero()
    with_boxes, without = (
        YoloLoss(weight, 0.7).by_window(candidates, torch.tensor([row])) for weight in (1, 0)
    )
    expected = complete_box_iou_loss(candidates.boxes[0, place], torch.tensor([0.58, 0.2, 0.66, 0.7]))
    assert (with_boxes - without).tolist() == pytest.approx([expected.item(), 0], abs=1e-4)
