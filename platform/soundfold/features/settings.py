"""Feature and label settings as users write them, and the same resolved to whole samples and frames."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from soundfold.settings import Settings

Scale = Literal["linear", "mel"]
Normalization = Literal["floor", "minmax", "pcen", "bins"]
Tail = Literal["cover", "drop"]
Partial = Literal["unknown", "present", "absent"]

FLOORED = ("floor", "pcen")
"""The normalisations that read a window's noise floor, and so hear beyond the window."""
RESAMPLER_REACH_SAMPLES = 256
"""A bound on how far the resampler's filter looks to either side, at the output rate."""


class FeatureSettings(Settings):
    """How audio becomes windows of frames. What is left out is derived from the corpus."""

    sample_rate: PositiveInt | None = None
    """Audio is resampled to this rate."""
    window_s: PositiveFloat | None = None
    """The length of what the model sees at once. It snaps to whole frames."""
    hop_s: PositiveFloat | None = None
    """From one window's start to the next; half a window by default. It snaps to whole frames."""
    n_fft: PositiveInt | None = None
    """Samples in one Hann-windowed Fourier transform."""
    stft_hop: PositiveInt | None = None
    """Samples from one frame to the next."""
    scale: Scale | None = None
    """The frequency axis."""
    n_mels: PositiveInt | None = None
    """Bins of the mel scale."""
    low_hz: NonNegativeFloat = 0.0
    """The bottom of the band that is kept."""
    high_hz: PositiveFloat | None = None
    """The top of the band that is kept; half the sample rate by default."""
    normalize: Normalization = "floor"
    """`floor` measures each bin against its own median nearby, `pcen` against its running mean, and `bins` against
    its mean and deviation in the window. `minmax` scales each window to 0..1."""
    floor_s: PositiveFloat | None = None
    """The span of a recording over which that median is taken."""
    tail: Tail = "cover"
    """Whether the end of a file, and a file shorter than a window, get a window."""


class LabelSettings(Settings):
    """How calls become labels of windows."""

    regime: Literal["full", "target-only", "geo", "checklist"] = "full"
    """What training is told. `full`: all that the annotations give. `target-only`: one species a recording.
    `geo` and `checklist` add as negatives the species that are not possible, or were not listed."""
    keep: Literal["one", "all"] = "one"
    """With `all`, geo and checklist add their negatives to all the annotations, and not to the target alone."""
    timed: bool = True
    """If false, training is told which recordings hold a call, but not when."""
    possible: str | None = None
    """For geo, a table of each recording's or block's species. By default the corpus's `possible.csv`."""
    listed: str | None = None
    """The same for checklist. By default `listed.csv`."""
    context: str | None = None
    """Without such a table, negatives are simulated from the columns of this one. By default the corpus's
    `context.csv`, or else each recording's site and month."""
    geo_share: Annotated[float, Field(gt=0, lt=1)] = 0.45
    """The share of training labels that a simulation makes known negatives."""
    checklist_share: Annotated[float, Field(gt=0, lt=1)] = 0.83
    partial: Partial = "unknown"
    """The label of a window that holds less than half of a call and is less than half filled by it."""


@dataclass(frozen=True)
class FrameSpec:
    """All that decides stored frames. Frame `i` is centred on samples `[i * stft_hop, (i + 1) * stft_hop)`."""

    sample_rate: int
    n_fft: int
    stft_hop: int
    n_mels: int | None
    """None on the linear scale."""
    low_hz: float
    high_hz: float
    floor_frames: int

    @property
    def linear_bins(self) -> range:
        """The Fourier bins whose centre lies in `[low_hz, high_hz)`."""
        first, stop = np.ceil(np.array([self.low_hz, self.high_hz]) * self.n_fft / self.sample_rate)
        return range(int(first), int(stop))

    @property
    def n_bins(self) -> int:
        return self.n_mels or len(self.linear_bins)

    @property
    def margin_frames(self) -> int:
        """How many frames away audio can still affect a frame."""
        return -(-(self.n_fft // 2 + RESAMPLER_REACH_SAMPLES) // self.stft_hop)

    def count_frames(self, n_samples: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.maximum(-(-n_samples // self.stft_hop), 1)

    def count_floors(self, n_frames: NDArray[np.int64]) -> NDArray[np.int64]:
        """A recording is cut into equal spans, as near to `floor_frames` as may be, each with a floor."""
        return np.maximum((n_frames + self.floor_frames // 2) // self.floor_frames, 1)

    def floor_of(self, frame: NDArray[np.int64], n_frames: NDArray[np.int64]) -> NDArray[np.int64]:
        """The span that holds a frame."""
        return frame * self.count_floors(n_frames) // n_frames

    def floor_start(self, floor: NDArray[np.int64], n_frames: NDArray[np.int64]) -> NDArray[np.int64]:
        """The first frame of a span."""
        return -(-floor * n_frames // self.count_floors(n_frames))


@dataclass(frozen=True)
class Features:
    """Feature settings with nothing left open."""

    frames: FrameSpec
    window_frames: int
    hop_frames: int
    normalize: Normalization
    tail: Tail

    @property
    def shape(self) -> tuple[int, int]:
        """A window's bins and frames."""
        return self.frames.n_bins, self.window_frames

    @property
    def uses_floor(self) -> bool:
        return self.normalize in FLOORED

    @property
    def shift_frames(self) -> int:
        """How far training may move a window: half way to its neighbours."""
        return min(self.hop_frames, self.window_frames) // 2

    def as_settings(self) -> FeatureSettings:
        """The settings that resolve to these features on any corpus."""
        spec = self.frames
        return FeatureSettings(
            sample_rate=spec.sample_rate,
            window_s=self.window_frames * spec.stft_hop / spec.sample_rate,
            hop_s=self.hop_frames * spec.stft_hop / spec.sample_rate,
            n_fft=spec.n_fft,
            stft_hop=spec.stft_hop,
            scale="mel" if spec.n_mels else "linear",
            n_mels=spec.n_mels,
            low_hz=spec.low_hz,
            high_hz=spec.high_hz,
            normalize=self.normalize,
            floor_s=spec.floor_frames * spec.stft_hop / spec.sample_rate,
            tail=self.tail,
        )
