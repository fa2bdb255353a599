"""`soundfold export`: a detector as one ONNX file, with its features inside."""

import os

from soundfold import storage
from soundfold.commands import display
from soundfold.commands.locating import Model, lasting, open_detector
from soundfold.detect.exporting import to_onnx
from soundfold.errors import UserError


def export(model: Model, *, out: str | os.PathLike[str], trust: bool = False) -> float:
    """Writes the file, and gives the most that ONNX Runtime's scores differed from `predict`'s in a check."""
    if not (url := lasting(out)).lower().endswith(".onnx"):
        raise UserError(
            f"--out names the file to write, such as detector.onnx, and {out} does not end in .onnx."
        )
    detector = open_detector(model, trust=trust)
    data, difference = to_onnx(detector)
    storage.write(url, data)
    display.console().print(
        f"Wrote {url} ({len(data) / 1e6:.1f} MB). It takes mono float32 samples at "
        f"{detector.features.frames.sample_rate} Hz.\n"
        f"In a check, its scores were within {difference:.1e} of those of `predict precision=float32`."
    )
    return difference
