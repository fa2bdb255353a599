import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import soundfile
import torch

from soundfold.commands.export import export
from soundfold.commands.predict import predict
from soundfold.corpus.audio import read_header
from soundfold.detect import exporting
from soundfold.detect.bundle import load_detector, save_detector
from soundfold.detect.listening import stream_inputs, windows_of
from soundfold.detect.waveform import PlainPooling, WaveformDetector
from soundfold.errors import UserError
from soundfold.experiment.loading import load
from soundfold.models.building import Architecture
from tests.detect.loudness import loudness_bundle, write_sound


def test_onnx_runtime_gives_the_scores_of_cross_validation(finished_run, tmp_path):
    trial, root = (
        finished_run.path("trials", finished_run.trials["trial"].iloc[-1]),
        finished_run.manifest.corpus.root,
    )
    recorded = pd.read_parquet(f"{trial}/predictions.parquet").query("split == 'test'")
    exact = predict(trial, root, "precision=float32", out=tmp_path / "out").scores

    export(trial, out=tmp_path / "model.onnx")

    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    facts = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    assert (facts["classes"], facts["sample_rate"]) == (["downsweep"], 250)
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()
    for file, rows in recorded.groupby("file"):
        scores, start_s = session.run(
            None, {"waveform": soundfile.read(f"{root}/{file}", dtype="float32")[0]}
        )
        np.testing.assert_allclose(start_s, rows["start_s"], atol=1e-9)
        np.testing.assert_allclose(scores[:, 0], exact.loc[exact["file"] == file, "score"], rtol=0, atol=1e-3)
        np.testing.assert_allclose(scores[:, 0], rows["score"], rtol=0, atol=0.03)  # These were in bfloat16.


@pytest.mark.parametrize(
    "features",
    [
        {"floor_s": 8},
        {"floor_s": 60, "n_mels": 8},
        {"normalize": "minmax", "low_hz": 20},
        {"normalize": "pcen"},
    ],
)
@pytest.mark.parametrize("length_s", [0.004, 0.1, 3.99, 4.1, 4.2, 11.9, 12, 100.3])
def test_the_graph_makes_the_inputs_that_predict_does(tmp_path, features, length_s):
    detector = load_detector(loudness_bundle(tmp_path / "model", hop_s=1.5, **features), trust=True)
    samples, _ = soundfile.read(url := str(write_sound(tmp_path / "a.wav", length_s)), dtype="float32")
    samples[len(samples) // 3 : len(samples) // 2] = 0
    soundfile.write(url, samples, 250)
    graph, seen = WaveformDetector(detector), []
    graph.ensemble.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))

    graph(torch.from_numpy(samples))

    expected = torch.cat(list(stream_inputs(windows_of(detector.features, read_header(url)), url, 0, 250)))
    assert seen[0].shape == expected.shape
    # One sample is a constant, whose spectrum is all rounding error. Elsewhere a cell may round the other way.
    assert length_s < 0.01 or (seen[0] - expected).abs().max() < 0.005


@pytest.mark.parametrize("shape", [(8, 2), (3, 7), (13, 9)])
def test_the_stand_in_for_adaptive_pooling_is_exact(shape):
    features, pool = torch.randn(2, 3, 5, 23, requires_grad=True), torch.nn.AdaptiveMaxPool2d(shape)
    with PlainPooling():
        pooled = pool(features)
    assert "Amax" in pooled.grad_fn.name()
    assert torch.equal(pooled, pool(features))


def test_an_export_that_disagrees_with_predict_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(WaveformDetector, "_floors_db", lambda self, frames_db: frames_db[:2] + 40)
    with pytest.raises(UserError, match="differ from predict's"):
        export(loudness_bundle(tmp_path / "model"), out=tmp_path / "model.onnx", trust=True)
    assert not (tmp_path / "model.onnx").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        "{name: tracer, width: 4, stem: separable}",
        "{name: cnn, width: 4}",
        "{name: resnet18}",
        "{width: 4, sequence: gru, attention: both}",
        "{width: 4, sequence: transformer, pool_to: [9, 13]}",
    ],
)
def test_each_kind_of_model_can_be_exported(tmp_path, model):
    detector = load_detector(
        loudness_bundle(tmp_path / "model", ("a", "b"), n_mels=20, n_fft=128), trust=True
    )
    architecture = Architecture(load("demo", [f"model={model}"]).model, detector.features.shape, 2)
    members = tuple(architecture.build().state_dict() for _ in range(2))
    save_detector(
        replace(detector, architecture=architecture, members=members), str(tmp_path / "model"), {}, ""
    )
    assert export(tmp_path / "model", out=tmp_path / "model.onnx") <= exporting.TOLERANCE
