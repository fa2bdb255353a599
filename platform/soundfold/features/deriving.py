"""Fills in the feature settings that were left out.

The sample rate and the window are the only settings that look at every block, the held-out ones
included. They are rounded to coarse ladders so that no block can tune them.
"""

import math

import numpy as np

from soundfold.corpus import l48
from soundfold.corpus.records import Corpus
from soundfold.errors import UserError
from soundfold.features.settings import Features, FeatureSettings, FrameSpec
from soundfold.samples import to_samples

RATES_HZ = (100, 250, 500, 1000, 2000, 4000, 8000, 16000, 22050, 24000, 32000, 44100, 48000, 96000, 192000)
WINDOWS_S = (0.25, 0.5, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128)
FRAMES_PER_WINDOW = 128
MOST_LINEAR_BINS = 128
MELS = 64
FLOOR_FRAMES = 1024

MAX_WINDOW_CELLS = 2**22
MAX_FLOOR_SAMPLES = 2**26


def derive(asked: FeatureSettings, corpus: Corpus | None) -> Features:
    """Resolves the settings. A corpus is needed only where the sample rate or the window is left out."""
    if isinstance(corpus, l48.ImageCorpus):
        return _of_images(asked)
    rate, window_s = asked.sample_rate, asked.window_s
    if corpus is not None:
        rate, window_s = rate or _sample_rate(asked, corpus), window_s or _window_s(corpus)
    if rate is None or window_s is None:
        raise UserError("Set features.sample_rate and features.window_s, or name data to derive them from.")
    high_hz = asked.high_hz or rate / 2
    if high_hz > rate / 2 or asked.low_hz >= high_hz:
        raise UserError(
            f"features.low_hz and high_hz give the band {asked.low_hz:g}-{high_hz:g} Hz, which must rise "
            f"and end at or below the Nyquist frequency, {rate / 2:g} Hz at features.sample_rate {rate}."
        )
    window, hop = (int(n) for n in to_samples([window_s, asked.hop_s or window_s / 2], rate))
    stft_hop = asked.stft_hop or _stft_hop(window, hop)
    n_fft = asked.n_fft or max(128, 1 << (2 * stft_hop - 1).bit_length())
    window_frames = round(window / stft_hop)
    floor_frames = max(FLOOR_FRAMES, 4 * window_frames)
    if asked.floor_s:
        floor_frames = round(int(to_samples(asked.floor_s, rate)) / stft_hop)
    n_mels = _n_mels(asked, linear_bins=n_fft * (high_hz - asked.low_hz) / rate)
    spec = FrameSpec(rate, n_fft, stft_hop, n_mels, asked.low_hz, high_hz, floor_frames)
    features = Features(spec, window_frames, round(hop / stft_hop), asked.normalize, asked.tail)
    _check_sizes(features)
    if corpus is not None:
        _check_band(asked, spec, corpus)
    return features


def _of_images(asked: FeatureSettings) -> Features:
    """The features that have the shape of L48's images, 236 by 750. Images are resized to any other shape."""
    fixed = {"sample_rate": l48.SAMPLE_RATE, "window_s": l48.CLIP_S, "hop_s": l48.CLIP_S}
    published = {"n_fft": 512, "stft_hop": 128, "high_hz": 14_750}
    given = asked.model_dump(exclude_none=True)
    wrong = [key for key, value in fixed.items() if given.get(key, value) != value]
    if wrong or l48.CLIP_SAMPLES % (published | given)["stft_hop"]:
        raise UserError(
            f"features.{[*wrong, 'stft_hop'][0]} does not suit L48's images, which are clips of {l48.CLIP_S} s. "
            f"To shrink them, set features.n_mels (rows) and an stft_hop that divides {l48.CLIP_SAMPLES:,}."
        )
    return derive(FeatureSettings(**published | given | fixed | {"normalize": "minmax"}), None)


def _sample_rate(asked: FeatureSettings, corpus: Corpus) -> int:
    """The lowest rate that keeps the calls' band, or all that every recording has where no band is known."""
    native = int(corpus.recordings["sample_rate"].min())
    calls = corpus.calls[~corpus.calls["unknown"]]
    if asked.high_hz:
        needed = 2 * asked.high_hz
    elif len(calls) and calls["high_hz"].notna().all():
        needed = 2.2 * max(calls.groupby("class_id")["high_hz"].quantile(0.99).max(), calls["low_hz"].max())
    else:
        needed = native
    return min(next((rate for rate in RATES_HZ if rate >= needed), native), native)


def _window_s(corpus: Corpus) -> float:
    """Whole labelled clips, or else about three calls, but no more than is usually reviewed in one piece."""
    rates = corpus.recordings["sample_rate"].to_numpy()
    calls = corpus.calls[~corpus.calls["unknown"]]
    lengths_s = (calls["end_samples"] - calls["start_samples"]) / rates[calls["recording"]]
    clips_s = lengths_s[calls["whole_file"] & (lengths_s <= WINDOWS_S[-1])]
    timed_s = lengths_s[~calls["whole_file"]]
    if len(clips_s) > len(timed_s):
        # Clips that are cut to a round length often come out a few samples long.
        return next(window for window in WINDOWS_S if window >= 0.995 * clips_s.max())
    wanted = 2.0 ** math.ceil(math.log2(3 * timed_s.quantile(0.9))) if len(timed_s) else 4.0
    reviewed = corpus.reviewed
    if len(reviewed):
        stretches_s = (reviewed["end_samples"] - reviewed["start_samples"]) / rates[reviewed["recording"]]
        wanted = min(wanted, stretches_s.median())
    return max((window for window in WINDOWS_S if window <= wanted), default=WINDOWS_S[0])


def _stft_hop(window: int, hop: int) -> int:
    """A hop for about `FRAMES_PER_WINDOW` frames; where it can, one that leaves nothing to snap."""
    target = max(window / FRAMES_PER_WINDOW, 1)
    near = np.arange(math.ceil(target / 1.6), math.floor(target * 1.6) + 1)
    divisors = near[math.gcd(window, hop) % near == 0]
    return int(min(divisors, key=lambda divisor: abs(math.log(divisor / target)), default=round(target)))


def _n_mels(asked: FeatureSettings, linear_bins: float) -> int | None:
    if asked.scale == "linear" and asked.n_mels:
        raise UserError("features.n_mels has no meaning on the linear scale. Set features.scale=mel.")
    too_tall = asked.scale is None and asked.n_fft is None and linear_bins > MOST_LINEAR_BINS
    return asked.n_mels or (MELS if asked.scale == "mel" or too_tall else None)


def _check_sizes(features: Features) -> None:
    spec, (bins, frames) = features.frames, features.shape
    frame_s = spec.stft_hop / spec.sample_rate
    if min(frames, features.hop_frames) < 1:
        raise UserError(f"features.window_s and hop_s must each be at least one frame, {frame_s:g} s.")
    if features.hop_frames > frames:
        raise UserError("features.hop_s is longer than window_s, so calls between windows would go unheard.")
    if not 1 <= bins <= len(spec.linear_bins):
        raise UserError(
            f"The band holds {len(spec.linear_bins)} Fourier bins, too few for {max(bins, 1)} bins of "
            "features. Widen the band, raise features.n_fft or lower features.n_mels."
        )
    if bins * frames > MAX_WINDOW_CELLS:
        raise UserError(
            f"A window of {bins} bins by {frames} frames is over the limit of {MAX_WINDOW_CELLS:,} cells. "
            "Shorten features.window_s or raise features.stft_hop."
        )
    least, most = 4 * spec.margin_frames, MAX_FLOOR_SAMPLES // max(spec.n_fft, spec.stft_hop)
    if not least <= spec.floor_frames <= most:
        raise UserError(f"features.floor_s must be between {least * frame_s:g} and {most * frame_s:g} here.")


def _check_band(asked: FeatureSettings, spec: FrameSpec, corpus: Corpus) -> None:
    recordings, calls = corpus.recordings, corpus.calls
    slowest = recordings.loc[recordings["sample_rate"].idxmin()]
    # A top of exactly half the rate is the default, which resolved settings spell out.
    if asked.high_hz and slowest["sample_rate"] < 2 * asked.high_hz < spec.sample_rate:
        raise UserError(
            f"features.high_hz is {asked.high_hz:g} Hz, above the Nyquist frequency of {slowest['file']}, "
            f"{slowest['sample_rate'] / 2:g} Hz. Lower it, or leave that block out with data.exclude."
        )
    unheard = calls[
        ~calls["unknown"] & ((calls["low_hz"] >= spec.high_hz) | (calls["high_hz"] <= spec.low_hz))
    ]
    if len(unheard):
        call = unheard.iloc[0]
        raise UserError(
            f"{len(unheard)} calls lie outside the features' band, {spec.low_hz:g}-{spec.high_hz:g} Hz, such "
            f"as {corpus.classes[call['class_id']]!r} at {call['low_hz']:g}-{call['high_hz']:g} Hz in "
            f"{recordings.at[call['recording'], 'file']}. Widen the band with features.sample_rate, low_hz "
            "and high_hz, or leave the class out of data.classes."
        )
