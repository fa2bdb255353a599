import numpy as np
import pytest
import soundfile

from soundfold.corpus.reading import read_corpus, require_clean
from soundfold.corpus.settings import DataSettings
from soundfold.errors import UserError
from tests.corpus.trees import (
    PLAIN,
    audio,
    blocks,
    calls,
    clean,
    doubts,
    labels,
    problem,
    read,
    reviewed,
    table,
    windows,
)


@pytest.fixture
def root(tmp_path):
    audio(tmp_path, "A/a.wav", "B/b.wav")
    return tmp_path


def plain(root, *rows, header=PLAIN, **settings):
    table(root, "annotations.csv", header, *rows)
    return read(root, **settings)


def test_a_clean_corpus_has_its_calls_and_no_problems(root):
    corpus = plain(root, "A/a.wav,fin,1,2.5,15,30", "A/a.wav,blue,4,5,,")
    assert calls(corpus) == [("A/a.wav", "blue", 4, 5), ("A/a.wav", "fin", 1, 2.5)]
    np.testing.assert_equal(corpus.calls[["low_hz", "high_hz"]].to_numpy(), [[np.nan, np.nan], [15, 30]])
    assert reviewed(corpus) == [("A/a.wav", "*", 0, 10), ("B/b.wav", "*", 0, 10)]
    assert (blocks(corpus), corpus.problems) == (["A", "B"], ())


def test_a_file_whose_only_label_is_in_no_class_stays_and_is_negative(root):
    corpus = plain(root, "A/a.wav,fin,1,4,,", "B/b.wav,seal,,,,", classes={"fin": ["fin"]})
    assert labels(corpus, 5) == [1, 0, 0, 0]
    assert "'seal'" in problem(corpus, "labels of no class").message
    require_clean(corpus)


@pytest.mark.parametrize(
    ("seconds", "call", "window_s", "expected"),
    [(9, "4,5", 3, [0, 1, 0]), (2, "0.5,1", 5, [1]), (10, "6,6.3", 5, [0, 1]), (10, "4.85,5.2", 5, [-1, 1])],
)
def test_windows_get_the_labels_of_the_calls_in_them(tmp_path, seconds, call, window_s, expected):
    audio(tmp_path, "A/a.wav", seconds=seconds)
    assert labels(plain(tmp_path, f"A/a.wav,fin,{call},,"), window_s) == expected


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("2,2,15,30", "ends where it starts"),
        ("3,2,15,30", "ends before it starts"),
        ("11,12,15,30", "outside A/a.wav, which is 10 s long"),
        ("-5,2,15,30", "outside A/a.wav"),
        ("1,2,30,15", "above its high one"),
        ("1,2,200,300", "Nyquist"),
        ("1,,15,30", "only one of a start and an end"),
        ("one,2,15,30", "start_s is 'one', which is not a number"),
        ("1,inf,15,30", "end_s is 'inf'"),
        ("1,5,2,5,15,30", "more cells than the header"),
    ],
)
def test_an_impossible_row_stops_a_run_with_its_table_and_row(root, cells, cause):
    corpus = plain(root, "B/b.wav,fin,1,2,15,30", "", f"A/a.wav,fin,{cells}")
    with pytest.raises(UserError, match=rf"annotations.csv, row 4: .*{cause}"):
        require_clean(corpus)


def test_a_skipped_row_leaves_its_class_unknown_in_its_recording(root):
    corpus = plain(root, "A/a.wav,fin,2,2,,", "A/a.wav,fin,6,9,,", skip_bad_rows=True)
    assert not problem(corpus, "bad row").fatal
    assert labels(corpus, 5) == [-1, 1, 0, 0]


def test_a_bad_row_of_a_label_in_no_class_stops_nothing(root):
    corpus = plain(root, "A/a.wav,seal,2,2,,", "A/a.wav,fin,6,9,,", classes={"fin": "fin"})
    assert not problem(corpus, "bad row").fatal
    assert doubts(corpus) == []


def test_all_problems_are_told_at_once(root):
    (root / "B/empty.wav").touch()
    corpus = plain(root, "A/a.wav,fin,2,2,,", "A/gone.wav,fin,1,2,,", "A/gone.wav,fin,3,4,,")
    with pytest.raises(UserError) as raised:
        require_clean(corpus)
    for expected in (
        "row 2: It ends",
        "row 3: There is no recording 'A/gone.wav'",
        "1 more row",
        "B/empty.wav",
    ):
        assert expected in str(raised.value)


def test_a_call_past_the_end_is_clipped_and_reported(root):
    corpus = plain(root, "A/a.wav,fin,8,11,,")
    assert calls(corpus) == [("A/a.wav", "fin", 8, 10)]
    found = problem(corpus, "call clipped")
    assert (found.row, found.fatal) == (2, False)


def test_a_call_goes_on_in_a_file_that_follows_without_a_break(tmp_path):
    first, second, late = "A/20200101_000000.wav", "A/20200101_000010.wav", "A/20200101_000030.wav"
    audio(tmp_path, first, second, late)
    corpus = plain(tmp_path, f"{first},fin,8,11,,", f"{second},fin,9,12,,")
    assert calls(corpus) == [(first, "fin", 8, 10), (second, "fin", 0, 1), (second, "fin", 9, 10)]


def test_a_band_that_reaches_above_nyquist_is_clipped_and_reported(root):
    corpus = plain(root, "A/a.wav,fin,1,2,100,500")
    assert corpus.calls["high_hz"].tolist() == [125]
    assert not problem(corpus, "band clipped").fatal


def test_a_late_call_is_placed_to_the_sample(tmp_path):
    audio(tmp_path, "A/a.wav", seconds=70_010, rate=20)
    assert plain(tmp_path, "A/a.wav,fin,70000.25,70001,,").calls["start_samples"].tolist() == [1_400_005]


@pytest.mark.parametrize("kept_bytes", [0, 20, 2000])
def test_broken_audio_is_named_can_be_skipped_and_is_no_effort(root, kept_bytes):
    (root / "A/cut.wav").write_bytes((root / "A/a.wav").read_bytes()[:kept_bytes])
    rows = "A/a.wav,fin,1,2,,", "A/cut.wav,fin,1,2,,"
    with pytest.raises(UserError, match=r"A/cut.wav: .*data.skip_unreadable"):
        require_clean(plain(root, *rows))
    corpus = clean(root, skip_unreadable=True)
    assert list(corpus.recordings["file"]) == ["A/a.wav", "B/b.wav"]
    found = windows(corpus, 5)
    assert found.reviewed_hours(np.arange(len(found))) * 3600 == pytest.approx([20])


def test_statuses_keep_unknown_apart_from_absent(root):
    rows = "A/a.wav,fin,1,4,", "A/a.wav,fin,6,7,Unknown", "B/b.wav,fin,1,4,absent"
    assert labels(plain(root, *rows, header="file,label,start_s,end_s,status"), 5) == [1, -1, 0, 0]


def test_an_unknown_status_is_not_guessed(root):
    corpus = plain(root, "A/a.wav,fin,checked", header="file,label,status")
    assert "'checked'" in problem(corpus, "bad row").message
    assert calls(clean(root, columns={"status": False})) == [("A/a.wav", "fin", 0, 10)]


def test_a_label_for_a_long_file_says_only_that_the_call_is_somewhere(root):
    corpus = plain(root, "A/a.wav,fin", header="file,label")
    assert labels(corpus, 5) == [-1, -1, 0, 0]
    assert labels(corpus, 10) == [1, 0]


def test_whole_files_of_several_classes_need_the_unlisted_setting(root):
    corpus = plain(root, "A/a.wav,wren", "B/b.wav,jay", header="file,label")
    assert problem(corpus, "unlisted classes").fatal
    assert windows(clean(root, unlisted="absent"), 10).labels.tolist() == [[0, 1], [1, 0]]
    assert windows(clean(root, unlisted="unknown"), 10).labels.tolist() == [[-1, 1], [1, -1]]


def test_a_missing_file_is_not_matched_to_its_namesake_at_another_site(root):
    for written in ("B/a.wav", "C/a.wav", r"D:\data\B\a.wav"):
        found = problem(plain(root, f"{written},fin,1,2,,"), "row without audio")
        assert found.fatal
        assert "though 'A/a.wav' has that name" in found.message


@pytest.mark.parametrize(
    "written", [r"A\a.wav", "./a/A.WAV", "a.wav", "a", "A/a.aif", r"\\nas\x\A\a.wav", "up/A/a.wav"]
)
def test_a_recording_is_found_however_its_path_is_written(root, written):
    assert calls(plain(root, f"{written},fin,1,2,,")) == [("A/a.wav", "fin", 1, 2)]


def test_a_name_that_two_sites_share_is_not_guessed(root):
    audio(root, "B/a.wav")
    assert "could be any of" in problem(plain(root, "a.wav,fin,1,2,,"), "row without audio").message


@pytest.mark.parametrize("text", ["=1+1", "<b>", "NA", "007", "{0}", "None"])
def test_odd_labels_and_names_stay_text(tmp_path, text):
    audio(tmp_path, f"{text}/{text}.wav")
    assert calls(plain(tmp_path, f"{text}/{text}.wav,{text},1,11,,")) == [(f"{text}/{text}.wav", text, 1, 10)]


def test_the_order_of_rows_does_not_matter(root):
    rows = ["A/a.wav,fin,1,2,,", "B/b.wav,blue,3,4,,", "A/a.wav,blue,0,9,,"]
    assert plain(root, *rows).calls.equals(plain(root, *reversed(rows)).calls)


def test_a_table_without_calls_has_nothing_to_learn(root):
    assert problem(plain(root), "no calls").fatal


def test_audio_without_annotations_says_what_to_add(tmp_path):
    audio(tmp_path, "a.wav")
    assert "annotations.csv" in problem(read(tmp_path), "no annotations").message


def test_a_second_reading_opens_no_audio(root, tmp_path_factory, monkeypatch):
    table(root, "annotations.csv", PLAIN, "A/a.wav,fin,1,2,,")
    settings, cache = DataSettings(root=str(root)), str(tmp_path_factory.mktemp("headers"))
    first = read_corpus(settings, header_cache=cache)
    monkeypatch.setattr(soundfile, "SoundFile", None)
    assert read_corpus(settings, header_cache=cache).recordings.equals(first.recordings)
