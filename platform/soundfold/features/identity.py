"""Digests of what windows hold, which do not change when files are renamed, moved or joined by others."""

import numpy as np

from soundfold.features.gathering import StoredWindows
from soundfold.features.timeline import Indices
from soundfold.hashing import digest


def audio_digest(stored: StoredWindows, rows: Indices) -> str:
    """Of the audio in these windows, in their order."""
    recordings, place = np.unique(stored.windows.recording[rows], return_inverse=True)
    return digest(stored.audio[recordings], place, stored.windows.start_frame[rows])


def annotation_digest(stored: StoredWindows, rows: Indices) -> str:
    """Of every mark in these windows' recordings, as a window that is shifted is labelled anew."""
    timeline = stored.windows.timeline
    recordings = np.unique(stored.windows.recording[rows])
    parts = []
    for marks in (timeline.calls, timeline.somewhere, timeline.unknown, timeline.reviewed):
        holder = timeline.recording_at(marks.start)
        own = np.isin(holder, recordings)
        origin, place = timeline.origin[holder[own]], np.searchsorted(recordings, holder[own])
        parts += [place, marks.class_id[own], marks.start[own] - origin, marks.end[own] - origin]
        parts += [np.nan_to_num(band[own], nan=-1) for band in (marks.low_hz, marks.high_hz)]
    return digest(stored.windows.partial, *parts)
