"""How a model's scores on its held-out block change with added noise, and with each call's loudness and length."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import tee

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from soundfold.corpus.audio import read_pieces
from soundfold.detect.bundle import Detector
from soundfold.detect.listening import inputs_of
from soundfold.detect.noise import Noise, calls_band, level_db
from soundfold.features.frames import Samples, resampled
from soundfold.features.gathering import Gatherer, StoredWindows, to_device
from soundfold.features.grid import hz_to_grid
from soundfold.features.store import PIECE_SAMPLES
from soundfold.features.timeline import PRESENT, UNKNOWN, Indices
from soundfold.features.windows import unlabelled_windows
from soundfold.scoring.windows import Curve, Scores, window_metrics
from soundfold.training.hardware import Worker
from soundfold.training.network import Network

METRICS = ["ap", "recall", "fp_per_hour", "fp_per_hour_r90"]
NO_NOISE_DB = -np.inf
WINDOWS_AT_ONCE = 256
SNR_STEP_DB = 3


@dataclass(frozen=True)
class Stress:
    detector: Detector
    stored: StoredWindows
    recordings: pd.DataFrame
    rows: Indices
    """The held-out windows to score, in order."""

    def scores(self, noise: Noise, levels_db: Sequence[float], worker: Worker, seed: int) -> Scores:
        """Shape (levels, windows, classes). Noise is added to the audio, so the noise floors hear it too."""
        ensemble, task, n_classes = self.detector.build(), self.detector.task, len(self.detector.classes)
        network = Network(ensemble, worker, self.detector.precision_on(worker), compiled=False)

        def scored(inputs: Tensor) -> Scores:
            flat = to_device(inputs.flatten(0, 1), worker.device)
            found = network.collect(lambda rows: flat[rows], len(flat), lambda out, _: ensemble.findings(out))
            return task.window_scores(found.numpy(), n_classes).reshape(*inputs.shape[:2], n_classes)

        return np.concatenate([*map(scored, _batched(self._inputs(noise, levels_db, seed)))], axis=1)

    def by_noise(self, levels_db: Sequence[float], scores: Scores) -> pd.DataFrame:
        """Window metrics at the detector's own thresholds."""
        windows, rows = self.stored.windows, []
        labels, hours = windows.labels[self.rows], windows.reviewed_hours(self.rows)
        for index, name in enumerate(self.detector.classes):
            known = labels[:, index] != UNKNOWN
            positive, threshold = labels[known, index] == PRESENT, self.detector.thresholds[index]
            for level, own in zip(levels_db, scores[:, known, index], strict=True):
                metrics = window_metrics(positive, own, hours[index], threshold, Curve.of(positive, own))
                rows.append({"class": name, "noise_db": level} | {key: metrics[key] for key in METRICS})
        return pd.DataFrame(rows)

    def calls(self, scores: Scores) -> pd.DataFrame:
        """Each timed call, with the best score of the windows that it makes positive."""
        windows, marks = self.stored.windows, self.stored.windows.timeline.calls
        start, end = windows.span(self.rows)
        window, call, shared = marks.overlaps(start, end)
        length = marks.end[call] - marks.start[call]
        holds = 2 * shared >= np.minimum((end - start)[window], length)
        holds &= ~windows.fills_recording(marks.start[call], marks.end[call])
        pairs = {
            "window": window,
            "call": call,
            "shared": shared,
            "score": scores[window, marks.class_id[call]],
        }
        best = pd.DataFrame(pairs)[holds].sort_values("shared").groupby("call")
        fullest, score = best["window"].last(), best["score"].max().to_numpy()
        call, rows, rate = fullest.index.to_numpy(), self.rows[fullest], windows.features.frames.sample_rate
        recording, class_id = windows.recording[rows], marks.class_id[call]
        return pd.DataFrame(
            {
                "class": np.array(self.detector.classes)[class_id],
                "file": self.recordings["file"].to_numpy()[recording],
                "start_s": (marks.start[call] - windows.timeline.origin[recording]) / rate,
                "length_s": (marks.end[call] - marks.start[call]) / rate,
                "snr_db": self._snr_db(call, rows),
                "score": score,
                "found": score >= np.array(self.detector.thresholds, dtype=np.float32)[class_id],
            }
        )

    def _inputs(self, noise: Noise, levels_db: Sequence[float], seed: int) -> Iterator[Tensor]:
        """Shape (levels, windows, 1, bins, frames). Each recording is read once, and all levels get one noise."""
        windows, rate = self.stored.windows, self.detector.features.frames.sample_rate
        band = calls_band(windows)
        for rows in np.split(self.rows, np.flatnonzero(np.diff(windows.recording[self.rows])) + 1):
            recording = int(windows.recording[rows[0]])
            url, channel, own_rate = self.recordings.loc[recording, ["url", "channel", "sample_rate"]]
            alone = unlabelled_windows(windows.features, windows.timeline.n_samples[[recording]])
            alone = replace(alone, recording=np.zeros_like(rows), start_frame=windows.start_frame[rows])
            pieces = resampled(read_pieces(url, int(channel), PIECE_SAMPLES), own_rate, rate)
            both = tee(noise.beside(pieces, np.random.default_rng([seed, recording])), len(levels_db))
            gains = 10 ** ((level_db(self.stored, rows, band) + np.array(levels_db)) / 20)
            heard = [inputs_of(alone, _sum(*one), rate) for one in zip(both, gains.tolist(), strict=True)]
            yield from map(torch.stack, zip(*heard, strict=True))

    def _snr_db(self, calls: Indices, rows: Indices) -> NDArray[np.float64]:
        """The mean power in each call's time and band, each bin measured against its noise floor."""
        windows, marks, spec = (
            self.stored.windows,
            self.stored.windows.timeline.calls,
            self.detector.features.frames,
        )
        gather, start = Gatherer(self.stored, rows, torch.device("cpu")), windows.span(rows)[0]
        first, last = (
            (edge[calls] - start).clip(0) // spec.stft_hop for edge in (marks.start, marks.end - 1)
        )
        low, high = (
            (hz_to_grid(spec, np.nan_to_num(hz[calls], nan=end)) * spec.n_bins)
            .clip(0, spec.n_bins - 1)
            .astype(int)
            for hz, end in ((marks.low_hz, spec.low_hz), (marks.high_hz, spec.high_hz))
        )
        power = np.empty(len(calls))
        for at in range(len(calls)):
            decibels = gather.decibels(rows[at : at + 1])[0, :, low[at] : high[at] + 1].double().numpy()
            power[at] = np.mean(10 ** ((decibels[:-1][first[at] : last[at] + 1] - decibels[-1]) / 10))
        return 10 * np.log10(power)


def by_call(calls: pd.DataFrame) -> pd.DataFrame:
    """Each variant's calls of each class, in steps of 3 dB and in half octaves of length."""
    step, half_octave = calls["snr_db"] // SNR_STEP_DB, np.floor(2 * np.log2(calls["length_s"]))
    edges = {
        "snr_db": {"from": step * SNR_STEP_DB, "to": (step + 1) * SNR_STEP_DB},
        "length_s": {"from": 2 ** (half_octave / 2), "to": 2 ** ((half_octave + 1) / 2)},
    }
    binned = pd.concat(calls.assign(measure=measure, **own) for measure, own in edges.items())
    bins = binned.groupby(["variant", "class", "measure", "from", "to"], as_index=False)
    return bins.agg(
        calls=("found", "size"),
        found=("found", "sum"),
        recall=("found", "mean"),
        median_score=("score", "median"),
    )


def _sum(both: Iterable[tuple[Samples, Samples]], gain: float) -> Iterator[Samples]:
    return (piece + gain * noise for piece, noise in both)


def _batched(inputs: Iterable[Tensor]) -> Iterator[Tensor]:
    """Short recordings share the model's batches."""
    waiting = []
    for part in inputs:
        waiting.append(part)
        if sum(len(one) * one.shape[1] for one in waiting) >= WINDOWS_AT_ONCE:
            yield torch.cat(waiting, 1)
            waiting.clear()
    if waiting:
        yield torch.cat(waiting, 1)
