"""Spectrograms and saliency as images that a page can hold."""

import base64
import io
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageOps
from plotly.colors import sequential
from scipy.ndimage import gaussian_filter

Cells = NDArray[np.floating]
"""Shape (bins, frames), with low frequencies first."""

MOST_PIXELS = (640, 256)
BLUR_CELLS = 1.0


def spectrogram_url(values: Cells) -> str:
    """Values from 0 to 1, in Viridis, which rises in lightness for every kind of colour vision."""
    return _data_url(_palette("Viridis")[_levels(values)])


def saliency_url(values: Cells, saliency: Cells) -> str:
    """The spectrogram in dim grey, lit where the model's score depends on it."""
    smooth = gaussian_filter(saliency, BLUR_CELLS)  # Single cells of a gradient are mostly speckle.
    weight = smooth / max(smooth.max(), 1e-12)
    grey, glow = 0.5 * _levels(values)[..., None], _palette("Inferno")[_levels(weight)]
    opacity = np.minimum(2 * weight, 1)[..., None]
    return _data_url(((1 - opacity) * grey + opacity * glow).astype(np.uint8))


def hertz(frequency_hz: float) -> str:
    """
    >>> hertz(125), hertz(11025)
    ('125 Hz', '11 kHz')
    """
    return f"{frequency_hz:.0f} Hz" if frequency_hz < 1000 else f"{frequency_hz / 1000:.3g} kHz"


def _levels(values: Cells) -> NDArray[np.uint8]:
    return np.asarray(np.clip(values, 0, 1) * 255, dtype=np.uint8)


@cache
def _palette(name: str) -> NDArray[np.uint8]:
    stops = np.array([ImageColor.getrgb(colour) for colour in getattr(sequential, name)])
    places = np.linspace(0, 255, len(stops))
    return np.column_stack([np.interp(range(256), places, part) for part in stops.T]).astype(np.uint8)


def _data_url(pixels: NDArray[np.uint8]) -> str:
    image = ImageOps.flip(Image.fromarray(pixels))
    width, height = map(min, image.size, MOST_PIXELS)
    image.resize((width, height), Image.Resampling.BOX).quantize(256).save(data := io.BytesIO(), "png")
    return f"data:image/png;base64,{base64.b64encode(data.getvalue()).decode()}"
