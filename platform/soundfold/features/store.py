"""The frame store: each recording's frames, computed once and packed into shards.

A store has a folder for each `FrameSpec`. In it `<shard>.f16` is a little-endian float16 matrix with one
row of `n_bins` decibels for each frame. A recording's frames are followed by its noise floors.
`<shard>.json` lists the recordings, and is written last: a shard without it does not exist.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import BinaryIO

import numpy as np
import pandas as pd

from soundfold import storage
from soundfold.corpus.audio import UnreadableAudio, read_pieces
from soundfold.errors import UserError
from soundfold.features.frames import Samples, frames_and_floors
from soundfold.features.settings import FrameSpec
from soundfold.hashing import digest
from soundfold.samples import at_rate

FORMAT = 1
SHARD_BYTES = 2**27
SHARD_SOURCE_SAMPLES = 2**28
"""Bounds the work of one shard, so that audio at a high rate spreads over the cluster too."""
SHARD_RECORDINGS = 512
PIECE_SAMPLES = 2**20


@dataclass(frozen=True)
class Source:
    """A recording whose frames are wanted."""

    key: str
    url: str
    channel: int
    sample_rate: int
    n_samples: int
    n_frames: int


@dataclass(frozen=True)
class Entry:
    """Where a recording's frames are, or why there are none."""

    shard: str
    first_row: int
    audio: str = ""
    """A digest of the decoded samples. Copying or touching a file does not change it."""
    silent: bool = False
    error: str = ""


def sources(recordings: pd.DataFrame, spec: FrameSpec) -> list[Source]:
    n_samples = at_rate(recordings["n_samples"], recordings["sample_rate"], spec.sample_rate)
    columns = recordings[["stamp", "url", "channel", "sample_rate", "n_samples"]].itertuples(index=False)
    return [
        Source(f"{stamp}-{channel}", url, int(channel), int(rate), int(length), int(n_frames))
        for (stamp, url, channel, rate, length), n_frames in zip(
            columns, spec.count_frames(n_samples), strict=True
        )
    ]


@dataclass(frozen=True)
class FrameStore:
    root: str
    spec: FrameSpec

    @property
    def url(self) -> str:
        return storage.join(self.root, digest(asdict(self.spec)))

    def shard_url(self, shard: str) -> str:
        return storage.join(self.url, f"{shard}.f16")

    def size_bytes(self, source: Source) -> int:
        return (
            2 * self.spec.n_bins * (source.n_frames + int(self.spec.count_floors(np.array(source.n_frames))))
        )

    def entries(self) -> dict[str, Entry]:
        """What is stored, by the source's key. A shard that is damaged counts as missing, and is made again."""
        sizes = storage.sizes(self.url)
        names = [name for name in sizes if name.endswith(".json")]
        listings = storage.each(self.url, storage.read_json, [storage.join(self.url, name) for name in names])
        found = {}
        for name, listing in zip(names, listings, strict=True):
            if listing is None:
                continue
            if listing["format"] > FORMAT:
                raise UserError(
                    f"{self.url} was written by a newer soundfold. Upgrade, or name another store."
                )
            if sizes.get(name.removesuffix("json") + "f16") == listing["bytes"]:
                found.update({key: Entry(**entry) for key, entry in listing["recordings"].items()})
        return found

    def pack(self, missing: list[Source], n_workers: int) -> list[list[Source]]:
        """Groups recordings into shards of bounded size and work, and enough of them for every worker."""
        most_samples = min(SHARD_SOURCE_SAMPLES, sum(source.n_samples for source in missing) / n_workers)
        shards: list[list[Source]] = []
        size_bytes = n_samples = 0
        for source in missing:
            full = size_bytes >= SHARD_BYTES or n_samples >= most_samples
            if not shards or full or len(shards[-1]) == SHARD_RECORDINGS:
                shards.append([])
                size_bytes = n_samples = 0
            shards[-1].append(source)
            size_bytes += self.size_bytes(source)
            n_samples += source.n_samples
        return shards

    def write_shard(self, members: list[Source]) -> None:
        """Reads the recordings and stores their frames. Bad audio is noted in the listing, not raised."""
        shard = digest([source.key for source in members])
        with storage.writing(self.shard_url(shard)) as path, path.open("wb") as file:
            recordings = {
                source.key: asdict(storage.patiently(source.url, partial(self._append, source, shard, file)))
                for source in members
            }
            size = file.tell()
        listing = {"format": FORMAT, "frames": asdict(self.spec), "bytes": size, "recordings": recordings}
        storage.write(storage.join(self.url, f"{shard}.json"), json.dumps(listing))

    def _append(self, source: Source, shard: str, file: BinaryIO) -> Entry:
        offset = file.tell()
        first_row = offset // (2 * self.spec.n_bins)
        audio, silent = hashlib.sha256(str(source.sample_rate).encode()), True

        def pieces() -> Iterator[Samples]:
            nonlocal silent
            for piece in read_pieces(source.url, source.channel, PIECE_SAMPLES):
                audio.update(np.ascontiguousarray(piece).data)
                silent = silent and not (piece[0] or piece.any())
                yield piece

        floors = []
        try:
            for frames, floor in frames_and_floors(pieces(), source.sample_rate, source.n_frames, self.spec):
                file.write(frames.data)
                floors.append(floor)
        except Exception as error:
            if storage.is_full(error):
                raise storage.explained(file.name, error) from error
            file.seek(offset)  # Another attempt, or the next recording, starts here.
            file.truncate()
            if isinstance(error, UnreadableAudio):
                return Entry(shard, first_row, error=str(error))
            if isinstance(error, FileNotFoundError):
                raise UserError(f"{source.url} has gone, or a node of the cluster cannot see it.") from error
            raise
        file.write(np.stack(floors).data)
        return Entry(shard, first_row, audio.hexdigest()[:16], silent)
