"""Opens audio at any fsspec URL: its header, or its samples piece by piece."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from soundfold import storage
from soundfold.errors import UserError
from soundfold.hashing import digest

MAX_CHANNELS = 256
MAX_HOURS = 1_000

_PROBE_SAMPLES = 2_048
_VALUES_PER_READ = 1 << 22
_SYSTEM_ERROR = 2  # libsndfile's SF_ERR_SYSTEM
_UNKNOWN_BYTES = 0x7FFF_0000  # a program that streams its output declares a length of about 2 or 4 GiB
_SHORT_CHUNK = re.compile(r"^\s*(?:data|SSND|Data Size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)


class UnreadableAudio(UserError):
    """The file is at fault. Storage that fails raises `OSError` instead."""

    def __init__(self, url: str, reason: str) -> None:
        super().__init__(url, reason)
        self.url, self.reason = url, reason

    def __str__(self) -> str:
        return f"Cannot read the audio of {self.url}: {self.reason}."


@dataclass(frozen=True)
class Header:
    sample_rate: int
    n_samples: int
    channels: int
    fingerprint: str
    """A digest of the length and of the first, middle and last samples. Empty if those are all silent."""


def read_header(url: str) -> Header:
    """Reads a few kilobytes, among them the last samples, so a file that was cut off is found here."""
    with _opened(url, block_bytes=1 << 16) as sound:
        if reason := _refusal(sound):
            raise UnreadableAudio(url, reason)
        length = min(_PROBE_SAMPLES, sound.frames)
        probes = []
        for start in sorted({0, (sound.frames - length) // 2, sound.frames - length}):
            sound.seek(start)
            probes.append(sound.read(length, dtype="float32", always_2d=True))
        samples = np.concatenate(probes)
        _check(url, samples, complete=len(samples) == length * len(probes))
        varies = any(np.ptp(probe, axis=0).any() for probe in probes)
        fingerprint = digest(sound.frames, samples) if varies else ""
        return Header(sound.samplerate, sound.frames, sound.channels, fingerprint)


def read_pieces(
    url: str, channel: int, piece_samples: int, first_sample: int = 0
) -> Iterator[NDArray[np.float32]]:
    """One channel (from 0) at the file's own rate. Every piece but the last has `piece_samples`."""
    with _opened(url, block_bytes=1 << 23) as sound:
        if channel >= sound.channels:
            raise UnreadableAudio(url, f"it has no channel {channel + 1}")
        step = _VALUES_PER_READ // sound.channels
        # numpy scales 16-bit samples to the same values as libsndfile does, in a quarter of the time.
        dtype, scale = ("int16", 2**-15) if sound.subtype == "PCM_16" else ("float32", 1)
        if first_sample:
            sound.seek(first_sample)
        for start in range(first_sample, sound.frames, piece_samples):
            piece = np.empty(min(piece_samples, sound.frames - start), dtype=np.float32)
            for at in range(0, len(piece), step):
                part = piece[at : at + step]
                samples = sound.read(len(part), dtype=dtype, always_2d=True)[:, channel]
                _check(url, samples, complete=len(samples) == len(part))
                np.multiply(samples, np.float32(scale), out=part)
            yield piece


def read_span(url: str, channel: int, start_samples: int, n_samples: int) -> NDArray[np.float32]:
    """A stretch of one channel, without decoding what comes before it. It is shorter at the file's end."""
    with _opened(url, block_bytes=1 << 20) as sound:
        if channel >= sound.channels:
            raise UnreadableAudio(url, f"it has no channel {channel + 1}")
        sound.seek(min(start_samples, sound.frames))
        samples: NDArray[np.float32] = sound.read(n_samples, dtype="float32", always_2d=True)[:, channel]
        _check(url, samples, complete=True)
        return samples


def _check(url: str, samples: NDArray[np.float32 | np.int16], *, complete: bool) -> None:
    if not complete:
        raise UnreadableAudio(url, "it is cut off: it holds fewer samples than its header says")
    if samples.dtype.kind == "f" and not np.isfinite(samples).all():
        raise UnreadableAudio(url, "it holds samples that are not finite numbers")


def _refusal(sound: Any) -> str | None:
    # libsndfile shortens a cut-off file and skips chunks that it does not know; only its log tells.
    log = sound.extra_info
    if re.search(r"^\W*harp :", log, re.MULTILINE):
        return (
            "it is a HARP x.wav file, whose duty cycle hides gaps between its samples;"
            " convert it to one plain WAV file for each unbroken stretch"
        )
    if short := _SHORT_CHUNK.search(log):
        declared, held = int(short[1]), int(short[2])
        if held + 1 < declared and declared % (1 << 31) < _UNKNOWN_BYTES:
            return f"it is cut off: it holds {held:,} of the {declared:,} bytes that its header declares"
    if sound.frames == 0:
        return "it holds no samples"
    if sound.channels > MAX_CHANNELS:
        return f"it has {sound.channels} channels, and the limit is {MAX_CHANNELS}"
    if sound.frames > MAX_HOURS * 3600 * sound.samplerate:
        return f"its header gives no length, or one above the limit of {MAX_HOURS:,} hours"
    return None


class _RemoteFile:
    """Keeps the storage's exception, which libsndfile's callbacks would turn into an end of file."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.tell = file.tell
        self.failure: BaseException | None = None

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self._file.seek(max(offset, 0) if whence == os.SEEK_SET else offset, whence)

    def read(self, size: int) -> bytes:
        if self.failure is None:
            try:
                return bytes(self._file.read(size))
            except BaseException as error:
                self.failure = error
        return b""


@contextmanager
def _opened(url: str, block_bytes: int) -> Iterator[Any]:
    fs, path = storage.filesystem(url)
    with fs.open(path, "rb", block_size=block_bytes) as file:
        remote = _RemoteFile(file)
        try:
            with soundfile.SoundFile(os.fsencode(path) if storage.is_local(url) else remote) as sound:
                yield sound
        except soundfile.LibsndfileError as error:
            if error.code == _SYSTEM_ERROR:
                raise OSError(f"Cannot read {url}: {error.error_string}") from error
            detail = error.error_string.removeprefix("Error : ").rstrip(".")
            raise UnreadableAudio(url, f"it is empty, cut off, damaged or not audio ({detail})") from error
        finally:
            if isinstance(remote.failure, Exception):
                raise OSError(f"Cannot read {url}: {remote.failure}") from remote.failure
            if remote.failure is not None:
                raise remote.failure
