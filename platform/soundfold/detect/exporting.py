"""A detector as an ONNX file, checked against `predict` before it is given out."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import soundfile
import torch

from soundfold.corpus.audio import read_header
from soundfold.detect.bundle import Detector
from soundfold.detect.listening import stream_inputs, windows_of
from soundfold.detect.waveform import WaveformDetector
from soundfold.errors import UserError
from soundfold.features.frames import Samples
from soundfold.models.settings import kind_of

TOLERANCE = 1e-3
"""On a score, against `predict` in float32."""
PLACES = {"presence": (), "events": ("frames",), "boxes": ("boxes",)}
"""The output that says where in a window the calls are."""


def to_onnx(detector: Detector) -> tuple[bytes, float]:
    """The file, and the most that its scores differed from `predict`'s on two stretches of made-up sound."""
    require_onnx("Exporting")
    spec, window = detector.features.frames, detector.features.window_frames
    # The longer has two noise floors and a tail; the shorter is padded.
    lengths = [
        max(2 * spec.floor_frames, 4 * window) * spec.stft_hop + 7,
        max(window * spec.stft_hop // 2, 2),
    ]
    stretches = list(map(_made_up_sound, lengths))
    data = _with_features(detector, stretches[0])
    difference = max(_difference(detector, data, samples) for samples in stretches)
    if not difference <= TOLERANCE:
        raise UserError(
            f"The exported model's scores differ from predict's by {difference:.2g}, and the limit is "
            f"{TOLERANCE:g}. Some layer of this model does not survive the conversion to ONNX."
        )
    return data, difference


def require_onnx(purpose: str) -> None:
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise UserError(f"{purpose} needs ONNX. Install it with: pip install onnx onnxruntime onnxscript")


def convert(model: torch.nn.Module, example: torch.Tensor, **options: Any) -> "torch.onnx.ONNXProgram":
    """`torch.onnx.export`, without its chatter and its tracebacks."""
    for name in ("torch.onnx", "torch.export", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(model.eval(), (example,), verbose=False, **options)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(f"PyTorch cannot convert this model to ONNX: {cause}") from error
    assert program is not None
    return program


def _with_features(detector: Detector, example: Samples) -> bytes:
    program = convert(
        WaveformDetector(detector),
        torch.from_numpy(example),
        input_names=["waveform"],
        output_names=["scores", "start_s", *PLACES[kind_of(detector.architecture.settings)]],
        dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
    )
    settings = detector.features.as_settings().model_dump(include={"sample_rate", "window_s", "hop_s"})
    facts = settings | {"classes": detector.classes, "thresholds": detector.thresholds}
    program.model.metadata_props.update({key: json.dumps(value) for key, value in facts.items()})
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # They hold stack traces, with the paths of this machine.
    return bytes(program.model_proto.SerializeToString())


def _difference(detector: Detector, data: bytes, samples: Samples) -> float:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    theirs, *_ = onnxruntime.InferenceSession(data).run(None, {"waveform": samples})
    with TemporaryDirectory(prefix="soundfold-") as folder:
        soundfile.write(
            path := Path(folder, "check.wav"), samples, detector.features.frames.sample_rate, "FLOAT"
        )
        model, header = detector.build(), read_header(str(path))
        heard = stream_inputs(windows_of(detector.features, header), str(path), 0, header.sample_rate)
        ours = torch.cat([model.scores(model(inputs).logits) for inputs in heard]).numpy()
    return float(np.abs(ours - theirs).max()) if ours.shape == theirs.shape else np.inf


def _made_up_sound(n_samples: int) -> Samples:
    """Noise that grows louder, with a warbling tone and a dropout."""
    rng, sample = np.random.default_rng(0), np.arange(n_samples)
    sound = rng.standard_normal(n_samples) * np.linspace(1, 3, n_samples)
    sound += 3 * np.sin(sample * np.pi / 2 + 600 * np.sin(sample / 600))
    sound[n_samples // 3 : n_samples * 2 // 5] = 0
    return (0.01 * sound).astype(np.float32)
