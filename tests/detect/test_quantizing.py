import numpy as np
import pytest
import torch
from pydantic import TypeAdapter

from soundfold.commands.predict import predict
from soundfold.detect.bundle import Detector
from soundfold.detect.listening import window_input
from soundfold.detect.quantizing import BATCH, Int8Model, quantize
from soundfold.errors import UserError
from soundfold.features.deriving import derive
from soundfold.features.settings import FeatureSettings
from soundfold.models.building import Architecture
from soundfold.models.settings import AnyModel
from soundfold.scoring.settings import ScoringSettings
from tests.detect.loudness import loudness_bundle, write_sound

onnx = pytest.importorskip("onnx")


@pytest.mark.parametrize("model", [{"name": "tracer"}, {"name": "yolo-tiny"}])
def test_an_ensemble_in_int8_gives_each_field_of_its_output(tmp_path, model):
    torch.manual_seed(0)
    features = derive(FeatureSettings(sample_rate=250, window_s=8.192, n_fft=64, stft_hop=64), None)
    architecture = Architecture(
        TypeAdapter(AnyModel).validate_python(model | {"width": 8}), features.shape, 2, None
    )
    members = tuple(architecture.build().state_dict() for _ in range(2))
    detector = Detector(features, ("a", "b"), (0.5, 0.5), architecture, members, "float32", ScoringSettings())
    url = str(write_sound(tmp_path / "a.wav", 100, [10, 50]))
    inputs = torch.cat([window_input(features, url, 5 * at) for at in range(BATCH)])

    quantized = quantize(detector, [(url, 0), (str(tmp_path / "gone.wav"), 0)])

    assert onnx.TensorProto.INT8 in {
        one.data_type for one in onnx.load_from_string(quantized).graph.initializer
    }
    rough, exact = Int8Model(detector, quantized)(inputs), detector.build()(inputs)
    torch.testing.assert_close(rough, exact._replace(maps=()), atol=0.05, rtol=0.05)


def test_int8_scores_follow_float32_and_a_folder_keeps_its_calibration(finished_run, tmp_path):
    trial = finished_run.path("trials", finished_run.trials["trial"].iloc[-1])
    first, second = (f"{finished_run.manifest.corpus.root}/site-{number}" for number in (1, 2))
    exact = predict(trial, first, second, "precision=float32", out=tmp_path / "exact").scores["score"]

    predict(trial, first, "precision=int8", out=tmp_path / "rough")
    calibrated = (tmp_path / "rough/.work/int8.onnx").read_bytes()
    rough = predict(trial, first, second, "precision=int8", "cluster.ray=true", out=tmp_path / "rough")

    assert (tmp_path / "rough/.work/int8.onnx").read_bytes() == calibrated
    assert 0 < np.abs(rough.scores["score"] - exact).mean() < 0.03
    assert np.corrcoef(rough.scores["score"], exact)[0, 1] > 0.98


@pytest.mark.parametrize(
    ("more", "said"), [([], "this model has none"), (["compile=true"], "leave out compile")]
)
def test_int8_is_refused_where_it_cannot_help(tmp_path, more, said):
    model, audio = loudness_bundle(tmp_path / "model"), write_sound(tmp_path / "a.wav", 20)
    with pytest.raises(UserError, match=said):
        predict(model, audio, "precision=int8", *more, out=tmp_path / "out", trust=True)
