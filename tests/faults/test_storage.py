import os
import threading
import time
from contextlib import contextmanager

import pytest

import soundfold
from soundfold import storage
from soundfold.corpus.reading import read_corpus
from soundfold.corpus.settings import DataSettings
from soundfold.corpus.synthetic import SyntheticSettings, generate
from soundfold.features.deriving import derive
from soundfold.features.settings import FeatureSettings
from soundfold.features.store import FrameStore, sources


@contextmanager
def outage(s3, seconds):
    s3.link.cut()
    mending = threading.Timer(seconds, s3.link.mend)
    mending.start()
    yield
    mending.join()


def small_store(root, frames):
    generate(SyntheticSettings(sites=2, recordings=2, duration_s=60, calls_per_hour=300), root)
    corpus = read_corpus(DataSettings(root=root))
    store = FrameStore(frames, derive(FeatureSettings(window_s=8), corpus).frames)
    return store, sources(corpus.recordings, store.spec)


def test_files_on_s3_are_written_listed_read_and_removed(s3):
    folder = "s3://whales/a [folder]"
    storage.write(f"{folder}/deep/one", "1")
    storage.write(f"{folder}/two", "22")
    storage.write(f"{folder} beside", "3")
    assert storage.sizes(folder) == {"deep": 0, "two": 2}
    assert (storage.read(f"{folder}/two"), storage.read(f"{folder}/three")) == (b"22", None)
    storage.remove(f"{folder}/two")
    assert storage.names(folder) == ["deep"]
    storage.remove(folder)
    assert not storage.exists(f"{folder}/deep/one")
    assert storage.exists(f"{folder} beside")


def test_a_short_outage_is_waited_out(s3, caplog):
    with storage.patient(60), outage(s3, 1):
        storage.write("s3://whales/patient", "kept")
    assert storage.read("s3://whales/patient") == b"kept"
    assert "Waiting up to 60 s for s3://whales/patient" in caplog.text


@pytest.mark.parametrize("call", [storage.exists, storage.read, storage.names, storage.remove])
def test_a_store_that_is_away_is_never_taken_for_an_empty_one(s3, call):
    s3.link.cut()
    try:
        with pytest.raises(storage.StorageError, match=r"Cannot use s3://whales/ready: .* run again"):
            call("s3://whales/ready")
    finally:
        s3.link.mend()


def test_an_outage_in_the_midst_of_a_shard_changes_no_frame(s3, tmp_path, monkeypatch):
    store, members = small_store("s3://whales/corpus", str(tmp_path / "calm"))
    store.write_shard(members)

    from soundfold.features import store as module

    compute, calls = module.frames_and_floors, []

    def cut_off_once(*arguments):
        yield from compute(*arguments)
        calls.append(None)
        if len(calls) == 2:  # Its frames are in the shard by now, and its floors are not.
            with outage(s3, 0.5):
                storage.filesystem("s3://whales")[0].cat_file("whales/ready")

    monkeypatch.setattr(module, "frames_and_floors", cut_off_once)
    broken = FrameStore(str(tmp_path / "stormy"), store.spec)
    with storage.patient(60):
        broken.write_shard(members)
    assert len(calls) == len(members) + 1
    assert broken.entries() == store.entries()
    shard = store.entries()[members[0].key].shard
    assert storage.read(broken.shard_url(shard)) == storage.read(store.shard_url(shard))


@pytest.mark.parametrize(
    ("suffix", "kept"), [("f16", 0.5), ("f16", None), ("json", 0.5), ("json", 0), ("json", None)]
)
def test_a_half_written_shard_counts_as_missing_and_is_made_again(tmp_path, suffix, kept):
    store, members = small_store(str(tmp_path / "corpus"), str(tmp_path / "frames"))
    store.write_shard(members[:2])
    store.write_shard(members[2:])
    whole = store.entries()
    (path,) = (tmp_path / "frames").glob(f"*/{whole[members[0].key].shard}.{suffix}")
    before = path.read_bytes()
    path.unlink() if kept is None else path.write_bytes(before[: int(kept * len(before))])
    assert store.entries().keys() == {source.key for source in members[2:]}
    store.write_shard(members[:2])
    assert (store.entries(), path.read_bytes()) == (whole, before)


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    def fill_the_disk():
        with storage.writing(str(tmp_path / "table")) as path:
            path.write_text("half")
            with open("/dev/full", "wb", buffering=0) as full:  # noqa: PTH123
                full.write(b"1")

    storage.write(str(tmp_path / "table"), "whole")
    with pytest.raises(storage.StorageError, match=r"The disk is full: no room for .*table"):
        fill_the_disk()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"table": "whole"}


def test_what_killed_writers_left_is_cleared_but_not_what_is_being_written(tmp_path):
    old, fresh, other = (tmp_path / name for name in (".a.1.partial", ".b.2.partial", "c.partial"))
    for path in (old, fresh, other):
        path.touch()
    for path in (old, other):
        os.utime(path, (0, time.time() - 2 * storage.ABANDONED_AFTER_S))
    storage.remove_abandoned(str(tmp_path))
    assert set(tmp_path.iterdir()) == {fresh, other}


@pytest.mark.parametrize("place", ["experiment", "data.root", "out"])
def test_a_run_whose_store_does_not_answer_fails_at_once_with_a_message(s3, tmp_path, place):
    url = "s3://whales/library"
    arguments = {"experiment": [url], "data.root": [f"data.root={url}"], "out": []}[place]
    s3.link.cut()
    try:
        with pytest.raises(soundfold.UserError, match="Check the address, the credentials and the network"):
            soundfold.run(*arguments, out=url if place == "out" else tmp_path)
    finally:
        s3.link.mend()
