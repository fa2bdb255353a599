"""The window index: where each window lies, and its labels. It is made from headers alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from soundfold.corpus.records import Corpus
from soundfold.errors import UserError
from soundfold.features.settings import Features, LabelSettings, Partial
from soundfold.features.timeline import UNKNOWN, Indices, Labels, Timeline, runs

MAX_WINDOWS = 50_000_000
MAX_LABELS = 1_000_000_000


@dataclass(frozen=True, eq=False)
class Windows:
    """One row for each window, in order of recording and time."""

    features: Features
    timeline: Timeline
    partial: Partial
    recording: Indices
    start_frame: Indices

    def __len__(self) -> int:
        return len(self.recording)

    @cached_property
    def n_frames(self) -> Indices:
        """The length of each recording."""
        return self.features.frames.count_frames(self.timeline.n_samples)

    @cached_property
    def labels(self) -> Labels:
        """Shape (windows, classes): 1 present, 0 absent, -1 unknown."""
        return self.timeline.label(*self.span(np.arange(len(self))), self.partial)

    def span(self, rows: Indices, shift_frames: Indices | int = 0) -> tuple[Indices, Indices]:
        """The start and end on the timeline of the audio in each window, which leaves out any padding."""
        recording, hop = self.recording[rows], self.features.frames.stft_hop
        start = (self.start_frame[rows] + shift_frames) * hop
        end = np.minimum(start + self.features.window_frames * hop, self.timeline.n_samples[recording])
        return self.timeline.origin[recording] + start, self.timeline.origin[recording] + end

    def span_s(self, rows: Indices) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The same in seconds from the start of the window's recording."""
        origin, rate = self.timeline.origin[self.recording[rows]], self.features.frames.sample_rate
        start, end = self.span(rows)
        return (start - origin) / rate, (end - origin) / rate

    def floor(self, rows: Indices) -> Indices:
        """Which of its recording's noise floors each window is measured against: the one at its centre."""
        n_frames = self.n_frames[self.recording[rows]]
        centre = np.minimum(self.start_frame[rows] + self.features.window_frames // 2, n_frames - 1)
        return self.features.frames.floor_of(centre, n_frames)

    def random_shifts(self, rows: Indices, rng: np.random.Generator) -> Indices:
        """A shift in frames for each window that keeps it inside its recording."""
        most, start = self.features.shift_frames, self.start_frame[rows]
        room = np.maximum(self.n_frames[self.recording[rows]] - self.features.window_frames - start, 0)
        return rng.integers(-np.minimum(most, start), np.minimum(most, room), endpoint=True)

    def reach(self, rows: Indices) -> tuple[Indices, Indices]:
        """The stretch of the timeline that can affect each window, with its shifts and its noise floor."""
        spec, recording = self.features.frames, self.recording[rows]
        beyond = self.features.shift_frames + spec.margin_frames
        first = self.start_frame[rows] - beyond
        stop = self.start_frame[rows] + self.features.window_frames + beyond
        if self.features.normalize == "floor":
            floor, n_frames = self.floor(rows), self.n_frames[recording]
            first = np.minimum(first, spec.floor_start(floor, n_frames))
            stop = np.maximum(stop, spec.floor_start(floor + 1, n_frames))
        origin, n_samples = self.timeline.origin[recording], self.timeline.n_samples[recording]
        return origin + np.maximum(first * spec.stft_hop, 0), origin + np.minimum(
            stop * spec.stft_hop, n_samples
        )

    def reviewed_hours(self, rows: Indices) -> NDArray[np.float64]:
        """For each class, the hours of reviewed audio that these windows stand for.

        A window stands for the time up to the next one, so overlap is not counted twice and the windows of
        a reviewed recording add up to its length.
        """
        start, end = self.span(rows)
        recording, following = self.recording[rows], np.minimum(rows + 1, len(self) - 1)
        last = (following == rows) | (self.recording[following] != recording)
        file_end = self.timeline.origin[recording] + self.timeline.n_samples[recording]
        samples = np.where(last, file_end, self.span(following)[0]) - start
        # A piece of a call makes a window's label unknown, but someone did listen to it.
        reviewed = self.timeline.label(start, end, "present") != UNKNOWN
        return (
            np.array([samples[column].sum() for column in reviewed.T])
            / self.features.frames.sample_rate
            / 3600
        )


def index_windows(
    corpus: Corpus, features: Features, labels: LabelSettings, skip: NDArray[np.bool_] | None = None
) -> Windows:
    """The windows of every recording but those marked in `skip`."""
    return _placed(features, Timeline.of(corpus, features), labels.partial, skip)


def unlabelled_windows(features: Features, n_samples: Indices) -> Windows:
    """The windows of recordings of these lengths, at the features' rate, which have no annotations."""
    return _placed(features, Timeline.blank(n_samples, features), "unknown", None)


def _placed(
    features: Features, timeline: Timeline, partial: Partial, skip: NDArray[np.bool_] | None
) -> Windows:
    spec, window, hop = features.frames, features.window_frames, features.hop_frames
    n_frames = spec.count_frames(timeline.n_samples)
    if features.tail == "drop":
        counts = np.maximum((timeline.n_samples // spec.stft_hop - window) // hop + 1, 0)
    else:
        # One frame left over is rounding, and earns no window of its own.
        counts = -(-np.maximum(n_frames - window - 1, 0) // hop) + 1
    if skip is not None:
        counts[skip] = 0
    total = int(counts.sum())
    if total > MAX_WINDOWS or total * timeline.n_classes > MAX_LABELS:
        raise UserError(
            f"{total:,} windows of {timeline.n_classes} classes are over the limit of {MAX_WINDOWS:,} windows "
            f"and {MAX_LABELS:,} labels. Raise features.hop_s, or name fewer data.classes."
        )
    recording, place = runs(counts)
    # The window that covers the tail ends where its recording does, so it needs no padding.
    start_frame = np.minimum(place * hop, np.maximum(n_frames - window, 0)[recording])
    return Windows(features, timeline, partial, recording, start_frame)
