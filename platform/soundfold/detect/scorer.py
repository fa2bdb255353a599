"""Scores recordings in one process. A thread reads ahead, and short recordings share the model's batches."""

import queue
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from soundfold import storage
from soundfold.corpus.audio import Header, UnreadableAudio, read_header
from soundfold.detect.bundle import Detector
from soundfold.detect.listening import stream_inputs, windows_of
from soundfold.detect.quantizing import Int8Model
from soundfold.detect.saved import SavedScores, Scored
from soundfold.detect.settings import ScoringPrecision
from soundfold.features.gathering import to_device
from soundfold.scoring.windows import Scores
from soundfold.training.hardware import Worker
from soundfold.training.network import SCORING_BATCH, Network

READ_AHEAD = 8
"""Cuts of windows, each of about 2 MB."""


class Recording(NamedTuple):
    url: str
    channel: int
    key: str


@dataclass
class _Underway:
    recording: Recording
    header: Header | None = None
    error: str = ""
    n_waiting: int = 0
    """Its windows that have been read and not yet scored."""
    is_read: bool = False
    scores: list[Scores] = field(default_factory=list)


class Scorer:
    def __init__(
        self,
        detector: Detector,
        worker: Worker,
        precision: ScoringPrecision | None = None,
        compiled: bool = False,
        quantized: bytes = b"",
    ) -> None:
        """For int8, `quantized` is the model that `quantize` made."""
        self._features, self._task, self._ensemble = detector.features, detector.task, detector.build()
        if precision == "int8":
            self.network = Network(Int8Model(detector, quantized), worker, "float32", compiled=False)
        else:
            self.network = Network(
                self._ensemble, worker, precision or detector.precision_on(worker), compiled
            )

    def save(self, recordings: Iterable[Recording], saved: SavedScores) -> Iterator[tuple[str, str]]:
        """Yields the key of each recording as it is done, and why it could not be scored or empty text."""
        # A task that is tried again after losing its process finds some of its recordings done.
        for recording, outcome in self.score(one for one in recordings if not saved.holds(one.key)):
            if isinstance(outcome, Scored):
                saved.write(recording.key, outcome)
            yield recording.key, "" if isinstance(outcome, Scored) else outcome

    def score(self, recordings: Iterable[Recording]) -> Iterator[tuple[Recording, Scored | str]]:
        """In their order, each with its scores or the reason why it has none."""
        size = SCORING_BATCH[self.network.worker.device.type]
        underway: deque[_Underway] = deque()
        waiting: list[Tensor] = []
        for one, inputs in _ahead(self._read(recordings)):
            if not underway or underway[-1] is not one:
                underway.append(one)
            if inputs is None:
                one.is_read = True
            else:
                one.n_waiting += len(inputs)
                waiting.append(inputs)
            if (n_waiting := sum(map(len, waiting))) >= size:
                waiting = self._advance(underway, waiting, n_waiting // size * size)
            while underway and underway[0].is_read and not underway[0].n_waiting:
                yield self._outcome(underway.popleft())
        if waiting:
            self._advance(underway, waiting, sum(map(len, waiting)))
        yield from map(self._outcome, underway)

    def _read(self, recordings: Iterable[Recording]) -> Iterator[tuple[_Underway, Tensor | None]]:
        """Each recording's inputs, and then None."""
        spec = self._features.frames
        for recording in recordings:
            one = _Underway(recording)
            try:
                header = one.header = read_header(recording.url)
                if header.sample_rate < spec.low_hz + spec.high_hz:
                    band = f"{spec.low_hz:g}-{spec.high_hz:g} Hz"
                    reason = f"at {header.sample_rate} Hz it holds less than half of the model's band, {band}"
                    raise UnreadableAudio(recording.url, reason)
                windows = windows_of(self._features, header)
                for inputs in stream_inputs(windows, recording.url, recording.channel, header.sample_rate):
                    yield one, inputs
            except UnreadableAudio as error:
                one.error = error.reason
            except Exception as error:
                if not (isinstance(error, OSError) or storage.is_fault(error)):
                    raise
                one.error = storage.redacted(
                    f"it cannot be opened ({getattr(error, 'strerror', None) or error})"
                )
            yield one, None

    def _advance(self, underway: deque[_Underway], waiting: list[Tensor], n_rows: int) -> list[Tensor]:
        """Scores the first rows that wait, hands their scores out, and gives the rest."""
        inputs = torch.cat(waiting)
        on_device = to_device(inputs[:n_rows], self.network.worker.device)
        scores = self.network.collect(
            lambda rows: on_device[torch.from_numpy(rows)],
            n_rows,
            lambda output, _: self._ensemble.findings(output),
        ).numpy()
        for one in underway:
            own, scores = scores[: one.n_waiting], scores[one.n_waiting :]
            if len(own):
                one.scores.append(self._task.joined([own]))
                one.n_waiting -= len(own)
        return [inputs[n_rows:]] if n_rows < len(inputs) else []

    def _outcome(self, one: _Underway) -> tuple[Recording, Scored | str]:
        if one.error or one.header is None:
            return one.recording, one.error
        scores = self._task.joined(one.scores)
        if not np.isfinite(scores).all():
            return one.recording, "the model's scores for it are not finite"
        return one.recording, Scored(scores, one.header.n_samples, one.header.sample_rate)


def _ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The same items, made in another thread while the earlier ones are used."""
    ready: queue.Queue[tuple[Item] | BaseException | None] = queue.Queue(READ_AHEAD)
    abandoned = threading.Event()

    def make() -> None:
        try:
            for item in items:
                ready.put((item,))
                if abandoned.is_set():
                    return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    threading.Thread(target=make, name="reader", daemon=True).start()
    try:
        while (message := ready.get()) is not None:
            if isinstance(message, BaseException):
                raise message
            yield message[0]
    finally:
        abandoned.set()
        with suppress(queue.Empty):
            ready.get_nowait()  # Makes room, in case the thread is waiting for it.
