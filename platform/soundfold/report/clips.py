"""A detection as an analyst needs it: its spectrogram with some context, its saliency, and its sound."""

import base64
import io
import math
from dataclasses import dataclass, replace

import numpy as np
import soundfile
import soxr
import torch
from numpy.typing import NDArray
from torch.nn import functional

from soundfold.corpus.audio import read_header, read_span
from soundfold.detect.bundle import Detector
from soundfold.detect.saliency import explain_inputs
from soundfold.features.frames import Samples, frames_and_floors
from soundfold.features.grid import grid_to_hz
from soundfold.features.levels import normalize
from soundfold.features.settings import FrameSpec
from soundfold.report.spectrograms import hertz, saliency_url, spectrogram_url
from soundfold.report.style import FONT, Figure, titled
from soundfold.samples import to_samples

MOST_WINDOWS = 6
"""The longest stretch of a detection that is shown, in window lengths."""
LOWEST_TOP_HZ, HIGHEST_TOP_HZ = 1000, 24_000
"""Sound is sped up or slowed until the top of the model's band lies between these."""
LOWEST_PLAYED_RATE = 16_000
FAINTEST_PEAK = 0.5
"""A faint call is brightened, but not so far that plain noise looks loud."""


@dataclass(frozen=True)
class Clip:
    spec: FrameSpec
    shown_s: tuple[float, float]
    detection_s: tuple[float, float]
    """Both are from the start of the recording."""
    levels: NDArray[np.float32]
    saliency: NDArray[np.float32]
    """Both have the shape (bins, frames)."""
    samples: Samples
    sample_rate: int


def cut_clip(detector: Detector, url: str, channel: int, label: str, start_s: float, end_s: float) -> Clip:
    """Reads only the audio nearby, and takes the noise floor from that, so a long file is no slower."""
    features, spec, header = detector.features, detector.features.frames, read_header(url)
    frame_s, window = spec.stft_hop / spec.sample_rate, features.window_frames
    total = max(int(header.n_samples / header.sample_rate / frame_s), 1)
    first = min(round(start_s / frame_s), total - 1)
    stop = min(max(round(end_s / frame_s), first + 1), first + MOST_WINDOWS * window, total)
    reach = max(window, (spec.floor_frames - (stop - first)) // 2)
    origin, n_frames = max(first - reach, 0), min(stop + reach, total) - max(first - reach, 0)
    at, length = to_samples([origin * frame_s, n_frames * frame_s], header.sample_rate).tolist()
    samples = read_span(url, channel, at, length)
    ((frames, floor),) = frames_and_floors(
        [samples], header.sample_rate, n_frames, replace(spec, floor_frames=n_frames)
    )
    frames_db, floor_db = torch.from_numpy(frames).float()[None], torch.from_numpy(floor).float()[None, None]

    starts = range(
        first - origin, max(stop - origin - window, first - origin) + features.hop_frames, features.hop_frames
    )
    places = sorted({max(min(start, n_frames - window), 0) for start in starts})
    cuts = [
        normalize(frames_db[:, place : place + window], floor_db, features.normalize).mT for place in places
    ]
    inputs = functional.pad(torch.stack(cuts), (0, window - cuts[0].shape[-1]))
    explained, saliency = (
        explain_inputs(detector, inputs, detector.classes.index(label)),
        np.zeros_like(frames.T, np.float32),
    )
    for place, score, own in zip(places, explained.scores, explained.saliency, strict=True):
        part = saliency[:, place : place + window]
        np.maximum(
            part, score * own[:, : part.shape[1]], out=part
        )  # A window counts as much as it was flagged.

    shown = slice(max(first - origin - window // 2, 0), min(stop - origin + window // 2, n_frames))
    heard = slice(*to_samples([shown.start * frame_s, shown.stop * frame_s], header.sample_rate))
    levels = normalize(frames_db[:, shown], floor_db, "floor")[0].T.numpy()
    levels /= max(levels.max(), FAINTEST_PEAK)
    shown_s = (origin + shown.start) * frame_s, (origin + shown.stop) * frame_s
    return Clip(
        spec, shown_s, (start_s, end_s), levels, saliency[:, shown], samples[heard], header.sample_rate
    )


def playback_speed(spec: FrameSpec) -> float:
    """How many times as fast a clip is played."""
    if spec.high_hz > HIGHEST_TOP_HZ:
        return 1 / math.ceil(2 * spec.high_hz / HIGHEST_TOP_HZ)
    return math.ceil(LOWEST_TOP_HZ / spec.high_hz)


def sound_url(clip: Clip) -> str:
    """A WAV file of what the model's sample rate keeps, at `playback_speed` and a steady loudness."""
    samples = soxr.resample(clip.samples - clip.samples.mean(), clip.sample_rate, clip.spec.sample_rate)
    fast_rate = clip.spec.sample_rate * playback_speed(clip.spec)
    rate = round(min(max(fast_rate, LOWEST_PLAYED_RATE), 2 * HIGHEST_TOP_HZ))
    samples = soxr.resample(samples, fast_rate, rate)
    soundfile.write(
        data := io.BytesIO(), 0.8 * samples / max(np.abs(samples).max(initial=0), 1e-12), rate, format="WAV"
    )
    return f"data:audio/wav;base64,{base64.b64encode(data.getvalue()).decode()}"


def clip_figure(clip: Clip) -> Figure:
    """The spectrogram above its saliency. Dragging across either selects a stretch of time."""
    (left, right), heights = clip.shown_s, np.linspace(0, 1, 5)
    ticks = {"tickvals": heights.tolist(), "ticktext": list(map(hertz, grid_to_hz(clip.spec, heights)))}
    fixed = {"showgrid": False, "zeroline": False, "ticks": "outside"}
    images = {"y": spectrogram_url(clip.levels), "y2": saliency_url(clip.levels, clip.saliency)}
    edge = {"type": "line", "y0": 0, "y1": 1, "line": {"color": "white", "dash": "dash", "width": 1.5}}
    layout = {
        "height": 470,
        "margin": {"l": 84, "r": 8, "t": 8, "b": 48},
        "font": FONT,
        "showlegend": False,
        "dragmode": "select",
        "selectdirection": "h",
        "newselection": {"line": {"color": "white", "width": 2}},
        "xaxis": titled(
            "Seconds into the recording", range=[left, right], anchor="y2", exponentformat="none", **fixed
        ),
        "yaxis": titled("Spectrogram", range=[0, 1], domain=[0.4, 1], **ticks, **fixed),
        "yaxis2": titled("Saliency", range=[0, 1], domain=[0, 0.35], **ticks, **fixed),
        "images": [
            {"source": url, "xref": "x", "yref": axis, "x": left, "y": 1, "sizex": right - left, "sizey": 1}
            | {"sizing": "stretch", "layer": "below"}
            for axis, url in images.items()
        ],
        "shapes": [
            edge | {"x0": at_s, "x1": at_s, "yref": axis} for at_s in clip.detection_s for axis in images
        ],
    }
    # Plotly reports a selection only where there is a trace.
    unseen = {"x": [left, right], "y": [0, 1], "mode": "markers", "opacity": 0, "hoverinfo": "none"}
    return {"data": [unseen | {"yaxis": axis} for axis in images], "layout": layout}
