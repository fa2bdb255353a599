import cv2
import numpy as np
import pytest
import torch

from soundfold.errors import UserError
from soundfold.models.darknet import read_darknet
from soundfold.models.settings import YoloSettings
from soundfold.models.yolo import Yolo
from tests.models.darknet_cfg import yolov4, yolov4_tiny


@pytest.fixture(scope="module")
def tiny():
    return yolov4_tiny(), Yolo(YoloSettings(), (64, 96), 2)


@pytest.mark.parametrize(
    ("name", "make", "published_bytes"),
    [("yolo-tiny", yolov4_tiny, 24_251_276), ("yolo-cspdarknet53", yolov4, 257_717_640)],
)
def test_loaded_weights_give_the_activations_that_opencv_gets_from_the_file(
    name, make, published_bytes, tmp_path
):
    net, model = make(), Yolo(YoloSettings(name=name), (64, 96), 2).eval()
    (tmp_path / "net.cfg").write_text(net.text)
    (tmp_path / "net.weights").write_bytes(data := net.weights())
    assert len(data) == published_bytes
    missing = model.load_state_dict(read_darknet(data, model, "net.weights"), strict=False).missing_keys
    assert {key.partition(".")[0] for key in missing} == {"heads", "anchors"}

    grey = torch.rand(1, 1, 64, 96, generator=torch.Generator().manual_seed(0))
    reader = cv2.dnn.readNetFromDarknet(str(tmp_path / "net.cfg"), str(tmp_path / "net.weights"))
    reader.setInput(grey.repeat(1, 3, 1, 1).numpy())
    theirs = reader.forward([f"leaky_{layer + 1}" for layer in net.before_heads])
    with torch.no_grad():
        maps = model.body(grey)
        other_maps = model.body(grey.flip(3))
    for ours, other, expected in zip(
        maps, other_maps, sorted(theirs, key=lambda one: one.shape[1]), strict=True
    ):
        error = np.abs(ours.numpy() - expected).max()
        assert error < 1e-3 * np.abs(expected).max()
        assert error < 1e-2 * (ours - other).abs().max()  # The input still matters this deep.


def test_older_headers_and_heads_for_other_classes_give_the_same_backbone(tiny):
    net, model = tiny
    usual = read_darknet(net.weights(), model, "a")
    older = read_darknet(net.weights(minor=1), model, "b")
    assert all(torch.equal(usual[key], older[key]) for key in usual)
    one_class = yolov4_tiny(n_outputs=18)
    last = read_darknet(one_class.weights(), model, "c")["body.neck.fine.conv.weight"]
    assert np.array_equal(last.flatten(), one_class.numbers[-3][1])


def test_a_file_that_stops_before_the_first_head_gives_what_it_holds(tiny):
    net, model = tiny
    weights = read_darknet(net.weights(n_layers=29), model, "yolov4-tiny.conv.29")
    assert "body.neck.coarse.conv.weight" in weights
    assert "body.neck.up.conv.weight" not in weights


@pytest.mark.parametrize("kept", [0, 3, 20, 1_000_001, -400])
def test_a_file_that_is_cut_short_is_refused(tiny, kept):
    net, model = tiny
    with pytest.raises(UserError, match=r"some\.weights holds .* downloaded whole"):
        read_darknet(net.weights()[:kept], model, "some.weights")
