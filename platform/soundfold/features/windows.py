"""The window index: where each window lies, and its labels. It is made from headers alone."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from soundfold.corpus.l48 import ImageCorpus
from soundfold.corpus.records import Corpus
from soundfold.errors import UserError
from soundfold.features.settings import Features, LabelSettings, Partial
from soundfold.features.timeline import ABSENT, PRESENT, UNKNOWN, Indices, Labels, Timeline, runs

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
    unscored: NDArray[np.bool_] | None = None
    """Weakly labelled windows that train, but are left out of scores."""
    images: NDArray[np.bytes_] | None = None
    """Each window's file, if the corpus is one of images."""

    def __len__(self) -> int:
        return len(self.recording)

    @cached_property
    def n_frames(self) -> Indices:
        """The length of each recording."""
        return self.features.frames.count_frames(self.timeline.n_samples)

    @cached_property
    def given(self) -> Labels:
        """What the annotations say, of shape (windows, classes): 1 present, 0 absent, -1 unknown."""
        return self.timeline.label(*self.span(np.arange(len(self))), self.partial)

    @cached_property
    def labels(self) -> Labels:
        """The labels to score by: those given, but unknown in unscored windows."""
        if self.unscored is None:
            return self.given
        return np.where(self.unscored[:, None], np.int8(UNKNOWN), self.given)

    @cached_property
    def somewhere(self) -> NDArray[np.bool_]:
        """Shape (recordings, classes): the recording holds a call, and no window is known to."""
        timeline = self.timeline
        somewhere = np.zeros((len(timeline.origin), timeline.n_classes), dtype=bool)
        for marks, value in ((timeline.somewhere, True), (timeline.calls, False)):
            somewhere[timeline.recording_at(marks.start), marks.class_id] = value
        return somewhere

    def recording_labels(self, rows: Indices) -> tuple[Indices, Labels]:
        """The recordings of these rows, in order, and the labels of each one's rows taken as a whole."""
        recordings, first = np.unique(self.recording[rows], return_index=True)
        given = self.given[rows]
        labels = np.full((len(recordings), self.timeline.n_classes), UNKNOWN, dtype=np.int8)
        labels[np.logical_and.reduceat(given == ABSENT, first)] = ABSENT
        labels[np.logical_or.reduceat(given == PRESENT, first) | self.somewhere[recordings]] = PRESENT
        return recordings, labels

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

    def fills_recording(self, start: Indices, end: Indices) -> NDArray[np.bool_]:
        """Which of these stretches of the timeline are whole recordings, as the label of a clip is."""
        timeline = self.timeline
        return end - start >= timeline.n_samples[timeline.recording_at(start)] - timeline.slack_samples

    def floor(self, rows: Indices) -> Indices:
        """Which of its recording's noise floors each window is measured against: the one at its centre."""
        n_frames = self.n_frames[self.recording[rows]]
        centre = np.minimum(self.start_frame[rows] + self.features.window_frames // 2, n_frames - 1)
        return self.features.frames.floor_of(centre, n_frames)

    def random_shifts(self, rows: Indices, rng: np.random.Generator) -> Indices:
        """A shift in frames for each window that keeps it inside its recording."""
        most, start = self.features.shift_frames * (self.images is None), self.start_frame[rows]
        room = np.maximum(self.n_frames[self.recording[rows]] - self.features.window_frames - start, 0)
        return rng.integers(-np.minimum(most, start), np.minimum(most, room), endpoint=True)

    def reach(self, rows: Indices) -> tuple[Indices, Indices]:
        """The stretch of the timeline that can affect each window, with its shifts and its noise floor."""
        spec, recording = self.features.frames, self.recording[rows]
        beyond = self.features.shift_frames + spec.margin_frames
        first = self.start_frame[rows] - beyond
        stop = self.start_frame[rows] + self.features.window_frames + beyond
        if self.features.uses_floor:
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
        if self.images is not None:  # They do not overlap, and unlabelled ones are missing.
            samples = end - start
        if self.unscored is not None:
            samples[self.unscored[rows]] = 0
        totals = np.array([samples[column].sum() for column in self.reviewed(rows).T])
        return np.asarray(totals / self.features.frames.sample_rate / 3600)

    @property
    def complete(self) -> NDArray[np.bool_]:
        """The windows that were reviewed for every class."""
        return np.asarray(self.reviewed(np.arange(len(self))).all(axis=1))

    def reviewed(self, rows: Indices) -> NDArray[np.bool_]:
        """Shape (rows, classes). A piece of a call makes a label unknown, but someone did listen to it."""
        return np.asarray(self.timeline.label(*self.span(rows), "present") != UNKNOWN)


def index_windows(
    corpus: Corpus, features: Features, labels: LabelSettings, skip: NDArray[np.bool_] | None = None
) -> Windows:
    """The windows of every recording but those marked in `skip`."""
    timeline = Timeline.of(corpus, features)
    if isinstance(corpus, ImageCorpus):
        recording, order = corpus.clips[["recording", "order"]].to_numpy(np.int64).T
        files = np.array(corpus.clips["file"].str.encode("utf-8").tolist())
        windows = Windows(
            features, timeline, labels.partial, recording, order * features.hop_frames, images=files
        )
        return replace(windows, unscored=~windows.complete)
    windows = _placed(features, timeline, labels.partial, skip)
    return replace(windows, unscored=_outranked(windows, corpus))


def _outranked(windows: Windows, corpus: Corpus) -> NDArray[np.bool_] | None:
    """The partly labelled windows of recordings that are tagged as a whole, in blocks that have better ones.

    Tags name the easy calls and few negatives, so they would flatter the score of a fully labelled set.
    """
    tags = corpus.calls[corpus.calls["whole_file"] & ~corpus.calls["unknown"]]
    if tags.empty:
        return None
    complete = windows.complete
    block = corpus.recordings["block"].factorize()[0][windows.recording]
    has_better = np.isin(block, block[complete & (windows.given == PRESENT).any(axis=1)])
    outranked = np.isin(windows.recording, tags["recording"]) & ~complete & has_better
    return outranked if outranked.any() else None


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
