"""A detector's convolutions in 8-bit integers, by ONNX Runtime's static quantisation."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from soundfold.corpus.audio import read_header
from soundfold.detect.bundle import Detector, Ensemble
from soundfold.detect.exporting import convert, require_onnx
from soundfold.detect.listening import window_input
from soundfold.errors import UserError
from soundfold.models.output import Output
from soundfold.training.network import SCORING_BATCH

BATCH = SCORING_BATCH["cpu"]
CALIBRATION_WINDOWS = 8 * BATCH
QUANTIZED_OPERATORS = ["Conv", "Relu", "MaxPool", "Add"]


def quantize(detector: Detector, recordings: Sequence[tuple[str, int]]) -> bytes:
    """An ONNX model for `Int8Model`. Each layer's range is what it meets in these URLs and channels."""
    require_onnx("precision=int8")
    from onnxruntime import quantization

    if not (heard := list(_spread_windows(detector, recordings))):
        raise UserError("precision=int8 is calibrated on the audio, and none of its sample can be read.")
    batches = torch.cat([heard[at % len(heard)] for at in range(CALIBRATION_WINDOWS)]).split(BATCH)
    feeds = ({"inputs": batch.numpy()} for batch in batches)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Any] | None:
            return next(feeds, None)

    model = convert(_Flattened(detector.build()), batches[0], input_names=["inputs"]).model_proto
    if not (inner := _before_a_convolution(model.graph)):
        raise UserError("precision=int8 speeds up layers of convolutions, and this model has none.")
    with TemporaryDirectory(prefix="soundfold-") as folder:
        logging.disable(logging.WARNING)  # It advises on the root logger.
        try:
            quantization.quantize_static(
                model,
                path := Path(folder, "int8.onnx"),
                Reader(),
                op_types_to_quantize=QUANTIZED_OPERATORS,
                nodes_to_quantize=inner,
                per_channel=True,
                reduce_range=True,  # Without VNNI, x86 sums of full 8-bit weights overflow.
                activation_type=quantization.QuantType.QUInt8,
            )
        finally:
            logging.disable(logging.NOTSET)
        return path.read_bytes()


class Int8Model(nn.Module):
    """Stands in for the ensemble that `quantize` was given, on a CPU and for batches of `BATCH`."""

    def __init__(self, detector: Detector, quantized: bytes) -> None:
        import onnxruntime

        super().__init__()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        self._session = onnxruntime.InferenceSession(quantized, options, ["CPUExecutionProvider"])
        self._example = _for_scoring(detector.build()(torch.zeros(1, 1, *detector.features.shape)))

    def forward(self, inputs: Tensor) -> Output:
        values = self._session.run(None, {"inputs": inputs.contiguous().numpy()})
        return _refilled(self._example, map(torch.from_numpy, values))  # type: ignore[no-any-return]


class _Flattened(nn.Module):
    """ONNX has no nested outputs."""

    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__()
        self.ensemble = ensemble

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(_tensors(_for_scoring(self.ensemble(inputs))))


def _for_scoring(output: Output) -> Output:
    return output._replace(maps=())


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple):
        for part in value:
            yield from _tensors(part)


def _refilled(value: Any, tensors: Iterator[Tensor]) -> Any:
    """Named tuples like `value`, with other tensors in the order of `_tensors`."""
    if isinstance(value, Tensor):
        return next(tensors)
    return value._make(_refilled(part, tensors) for part in value) if hasattr(value, "_make") else value


def _before_a_convolution(graph: Any) -> list[str]:
    """The names of those nodes. The layers after them stay in float32, as coarse scores tie."""
    feeding: set[str] = set()
    names = []
    for node in reversed(graph.node):
        if leads_on := not feeding.isdisjoint(node.output):
            names.append(node.name)
        if leads_on or node.op_type == "Conv":
            feeding.update(node.input)
    return names


def _spread_windows(detector: Detector, recordings: Sequence[tuple[str, int]]) -> Iterator[Tensor]:
    """Evenly over the recordings and within each. What cannot be read is reported when it is scored."""
    for place in (np.arange(CALIBRATION_WINDOWS) + 0.5) * len(recordings) / CALIBRATION_WINDOWS:
        url, channel = recordings[int(place)]
        with suppress(UserError, OSError):
            header = read_header(url)
            start_s = place % 1 * header.n_samples / header.sample_rate
            yield window_input(detector.features, url, start_s, channel)
