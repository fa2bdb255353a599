import os

import pytest

from soundfold.commands.framing import stored_frames
from soundfold.engine.frames import fill_store
from soundfold.errors import UserError
from soundfold.features.filling import fill_in_threads, threads_suffice
from soundfold.features.settings import FrameSpec
from soundfold.features.store import FrameStore, Source, sources
from tests.features.stored import noise
from tests.support import write_corpus

SPEC = FrameSpec(250, 64, 32, n_mels=None, low_hz=0, high_hz=125, floor_frames=50)


@pytest.fixture
def corpus(tmp_path):
    audio = {f"{'ab'[seed % 2]}/{seed}.wav": noise(20 + seed, 250, seed) for seed in range(9)}
    return write_corpus(tmp_path / "audio", audio, [(file, "call", 1, 2) for file in audio])


def contents(store, wanted):
    entries = store.entries()
    for source in wanted:
        with open(store.shard_url(entries[source.key].shard), "rb") as file:  # noqa: PTH123
            file.seek(2 * SPEC.n_bins * entries[source.key].first_row)
            yield entries[source.key].audio, file.read(store.size_bytes(source))


def test_threads_store_what_rays_workers_do(corpus, tmp_path, ray_running):
    here, there = (FrameStore(str(tmp_path / name), SPEC) for name in ("here", "there"))
    wanted = sources(corpus.recordings, SPEC)

    assert sum(fill_in_threads(here, wanted)) == sum(fill_store(ray_running, there, wanted)) == 9
    assert list(contents(here, wanted)) == list(contents(there, wanted))


def test_a_threads_error_reaches_the_caller(corpus, tmp_path, ray_running):
    (tmp_path / "audio/a/4.wav").unlink()
    with pytest.raises(UserError, match=r"4\.wav has gone"):
        stored_frames(corpus, FrameStore(str(tmp_path / "frames"), SPEC), ray_running)


@pytest.mark.parametrize(
    ("cores", "hours", "suffice"), [(2, 10**6, True), (64, 100, True), (64, 10**4, False)]
)
def test_only_much_audio_on_many_cores_goes_to_workers(monkeypatch, cores, hours, suffice):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    assert threads_suffice([Source("a", "a.wav", 0, 250, hours * 3600 * 250, 1)]) == suffice
