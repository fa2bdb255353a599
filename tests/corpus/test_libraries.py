"""ATBFL and BioDCASE trees against their twin in the plain layout. All three are synthetic."""

import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

from soundfold.corpus.annotations import read_annotations
from soundfold.corpus.reading import survey
from soundfold.corpus.settings import DataSettings
from tests.corpus.libraries import N_FILES, write_atbfl, write_biodcase, write_plain
from tests.corpus.trees import PLAIN, blocks, clean, problem, read, table, windows


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    return clean(write_plain(tmp_path_factory.mktemp("plain")), block_by="site-year")


@pytest.fixture
def atbfl(tmp_path):
    return write_atbfl(tmp_path)


def in_order(corpus):
    """Calls and window labels, with recordings in an order that does not depend on the layout."""
    keys = corpus.recordings.assign(block=corpus.recordings["block"].str.lower().str.removesuffix("aural"))
    rank = keys.sort_values(["block", "start_utc"]).index.argsort()
    calls = corpus.calls.assign(recording=rank[corpus.calls["recording"]])
    found = windows(corpus, 5)
    labels = found.labels[np.argsort(rank[found.recording], kind="stable")]
    return calls.sort_values(list(calls.columns), ignore_index=True), labels


@pytest.mark.parametrize(("write", "layout"), [(write_atbfl, "atbfl"), (write_biodcase, "biodcase")])
def test_a_library_gives_the_calls_and_windows_of_its_twin(tmp_path, twin, write, layout):
    found = survey(DataSettings(root=str(write(tmp_path)), block_by="site-year"))
    assert found.layout == layout
    assert {problem.kind for problem in found.corpus.problems} <= {"call across files"}
    assert (found.corpus.classes, len(twin.recordings)) == (twin.classes, 11 * N_FILES)
    (calls, labels), (twin_calls, twin_labels) = in_order(found.corpus), in_order(twin)
    assert len(calls) >= 11 * 21
    pd.testing.assert_frame_equal(calls, twin_calls)
    np.testing.assert_array_equal(labels, twin_labels)
    assert {"Casey2017", "Kerguelen2015", "BallenyIslands2015"} < set(blocks(found.corpus))


def test_atbfl_is_read_without_its_index(atbfl, twin):
    shutil.rmtree(atbfl / "01-Documentation")
    corpus = clean(atbfl, block_by="site-year")
    assert (blocks(corpus), corpus.calls.equals(twin.calls)) == (blocks(twin), True)
    assert len(blocks(clean(atbfl))) == 7
    assert len(clean(atbfl / "casey2017").recordings) == N_FILES


def test_the_index_gives_the_type_of_an_oddly_named_table(atbfl, twin):
    index, usual = atbfl / "01-Documentation/folderStructure.csv", "casey2017.Bm.D.selections.txt"
    index.write_text(index.read_text().replace(usual, "final.txt"))
    (atbfl / "casey2017" / usual).rename(atbfl / "casey2017/final.txt")
    assert clean(atbfl).calls.equals(twin.calls)


def test_a_table_copied_from_another_site_is_reported_and_reviews_nothing(atbfl):
    shutil.copy(
        atbfl / "casey2014/casey2014.Bm-D.selections.txt", atbfl / "casey2017/casey2017.Bm.D.selections.txt"
    )
    lost = [found for found in read(atbfl).problems if found.fatal]
    assert {(found.kind, found.file) for found in lost} == {
        ("row without audio", "casey2017/casey2017.Bm.D.selections.txt")
    }
    assert len(blocks(clean(atbfl, exclude="Casey2017", block_by="site-year"))) == 10
    corpus = clean(atbfl, skip_bad_rows=True, block_by="site-year")
    assert "Casey2017 has no table for 'BmD'" in problem(corpus, "not reviewed").message


def test_biodcase_gives_its_splits(tmp_path):
    recordings = clean(write_biodcase(tmp_path), block_by="site-year").recordings
    assert set(recordings.loc[recordings["split"] == "val", "block"]) == {
        "Casey2017",
        "Kerguelen2005",
        "RossSea2014",
    }
    assert set(recordings["split"]) == {"train", "val"}


def test_the_tables_alone_give_the_same_starts(atbfl):
    with_audio = survey(DataSettings(root=str(atbfl))).rows.query("~continued")
    for folder in atbfl.glob("*/wav"):
        shutil.rmtree(folder)
    alone = read_annotations(str(atbfl)).calls
    assert alone["label"].tolist() == with_audio["label"].tolist()
    np.testing.assert_allclose(alone["start_s"], with_audio["start_s"], atol=1e-6)


def test_the_papers_settings_give_the_papers_window_counts(tmp_path):
    (tmp_path / "A").mkdir()
    soundfile.write(tmp_path / "A/0.flac", np.zeros(3600 * 250, np.int16), 250)
    for copy in range(1, 200):
        shutil.copy(tmp_path / "A/0.flac", tmp_path / f"A/{copy}.flac")
    table(tmp_path, "annotations.csv", PLAIN, "A/0.flac,BmD,1,4,30,90")
    corpus, paper = clean(tmp_path), {"sample_rate": 250, "n_fft": 256, "tail": "drop"}
    assert len(windows(corpus, 65.536, hop_s=32.768, stft_hop=64, **paper)) == 21_600
    assert len(windows(corpus, 4.5, hop_s=2.5, stft_hop=25, **paper)) == 287_800
