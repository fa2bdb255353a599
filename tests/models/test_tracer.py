import pytest
import torch

from soundfold.errors import UserError
from soundfold.experiment.loading import load
from soundfold.experiment.settings import Experiment
from soundfold.models.building import Architecture, measure
from soundfold.models.events import scores_and_events
from soundfold.models.settings import TracerSettings
from soundfold.scoring.events import MOST_EVENTS, as_boxes


def test_the_default_model_costs_at_most_a_gflop_on_the_papers_window():
    assert 0.1 < measure(Architecture(Experiment().model, (128, 256), 1)).gflops <= 1


@pytest.mark.parametrize("stem", ["strided", "separable"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (33, 130), (64, 127)])
def test_each_frame_of_any_window_gets_a_score(stem, shape):
    output = Architecture(TracerSettings(width=4, stem=stem), shape, 3).build()(torch.rand(2, 1, *shape))
    assert (output.logits.shape, output.frames.shape) == ((2, 3), (2, 3, shape[1]))


def test_a_key_of_arpan_without_its_name_gets_the_mend():
    with pytest.raises(UserError, match=r"add model\.name=arpan"):
        load("demo", ["model=null", "model.attention=none"])


def events(scores, window_scores=None):
    """Rows of start and end in frames, class and score, from one window's frame scores (classes, frames)."""
    frames = torch.tensor([scores]).logit()
    logits = frames.amax(2) if window_scores is None else torch.tensor([window_scores]).logit()
    boxes = as_boxes(scores_and_events(logits, frames)[:, None].numpy())[0, 0]
    n_frames = frames.shape[2]
    return [
        (round(start * n_frames), round(end * n_frames), int(class_id), round(float(score), 3))
        for start, _, end, _, class_id, score in boxes
        if score
    ]


def test_an_event_reaches_as_far_as_frames_with_half_of_its_peak():
    found = events([[0, 0.3, 0.5, 0.9, 0.6, 0, 0, 0.4], [0.7, 0.7, 0, 0, 0, 0, 0, 0]])
    assert found == [(2, 5, 0, 0.9), (0, 2, 1, 0.7), (7, 8, 0, 0.4)]


def test_a_bump_on_the_side_of_an_event_is_not_another():
    assert events([[0, 0.9, 0.3, 0.4, 0]]) == [(1, 2, 0, 0.9)]


def test_the_best_event_has_the_windows_score_so_that_one_threshold_serves_both():
    assert events([[0, 0.5, 0, 0.2, 0]], [0.8]) == [(1, 2, 0, 0.8), (3, 4, 0, 0.5)]


def test_a_crowded_window_keeps_its_best_events():
    peaks = torch.linspace(0.2, 0.9, 2 * MOST_EVENTS).tolist()
    found = events([[score for peak in peaks for score in (peak, 0)]])
    assert [one[3] for one in found] == pytest.approx(peaks[::-1][:MOST_EVENTS], abs=1e-3)
