import struct

import fsspec
import numpy as np
import pytest
import soundfile
from fsspec.implementations.memory import MemoryFileSystem

from soundfold.corpus.audio import MAX_CHANNELS, UnreadableAudio, read_header, read_pieces
from soundfold.corpus.listing import list_audio
from soundfold.corpus.reading import read_corpus
from soundfold.corpus.settings import DataSettings
from tests.corpus.trees import PLAIN, audio, calls, table


@pytest.mark.parametrize("n_samples", [99, 100, 101, 200])
def test_pieces_add_up_to_the_channel(tmp_path, n_samples):
    audio(tmp_path, "a.flac", seconds=n_samples / 250, channels=2)
    pieces = list(read_pieces(str(tmp_path / "a.flac"), 1, 100))
    assert {len(piece) for piece in pieces[:-1]} <= {100}
    np.testing.assert_array_equal(np.concatenate(pieces), soundfile.read(tmp_path / "a.flac")[0][:, 1])


def test_a_harp_file_is_refused_by_name_and_a_mere_namesake_is_read(tmp_path):
    audio(tmp_path, "a.x.wav")
    path = tmp_path / "a.x.wav"
    assert read_header(str(path)).n_samples == 2500
    form, _, samples = path.read_bytes()[8:].partition(b"data")
    body = form + b"harp" + struct.pack("<I", 88) + bytes(88) + b"data" + samples
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    with pytest.raises(UnreadableAudio, match=r"HARP x\.wav"):
        read_header(str(path))


def test_too_many_channels_are_refused(tmp_path):
    audio(tmp_path, "a.wav", seconds=0.1, channels=MAX_CHANNELS + 1)
    with pytest.raises(UnreadableAudio, match="limit is 256"):
        read_header(str(tmp_path / "a.wav"))


def test_listing_follows_links_and_passes_over_hidden_files_and_runs(tmp_path):
    audio(tmp_path, "root/A/a.WAV", "root/A/._a.wav", "root/out/x.wav", "disk/b.flac")
    (tmp_path / "root/out/run.json").touch()
    (tmp_path / "root/B").symlink_to(tmp_path / "disk")
    (tmp_path / "root/A/loop").symlink_to(tmp_path / "root")
    assert [entry.file for entry in list_audio(str(tmp_path / "root"))] == ["A/a.WAV", "B/b.flac"]


@pytest.fixture
def remote(tmp_path):
    audio(tmp_path, "A/a.wav", "B/b.flac")
    table(tmp_path, "annotations.csv", PLAIN, "B/b.flac,fin,1,2,,")
    fs = fsspec.filesystem("memory")
    fs.put(str(tmp_path), "/corpus", recursive=True)
    yield DataSettings(root="memory://corpus", skip_unreadable=True)
    fs.rm("/corpus", recursive=True)


def test_a_corpus_is_read_from_a_url(remote):
    assert calls(read_corpus(remote)) == [("B/b.flac", "fin", 1, 2)]


@pytest.mark.parametrize("failing", ["fsspec.implementations.memory.MemoryFile.read", "cat_file"])
def test_an_outage_is_not_taken_for_a_bad_file(remote, tmp_path, monkeypatch, failing):
    def fail(*_, **__):
        raise ConnectionError("the server went away")

    with monkeypatch.context() as patch:
        patch.setattr(*([failing] if "." in failing else [MemoryFileSystem, failing]), fail)
        with pytest.raises(OSError, match="went away"):
            read_corpus(remote, header_cache=str(tmp_path / "cache"))
    assert len(read_corpus(remote, header_cache=str(tmp_path / "cache")).recordings) == 2
