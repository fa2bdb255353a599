"""Folders of audio with Raven tables or Audacity labels."""

import numpy as np
import pytest

from tests.corpus.trees import (
    RAVEN,
    audio,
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

SPECIES = f"{RAVEN}|Species"
ROW = "1|Spectrogram 1|1|1|4|15|30"


def test_a_header_alone_is_silence_and_no_table_is_no_negative(tmp_path):
    audio(tmp_path, "A/a.wav", "A/b.wav", "A/c.wav")
    table(tmp_path, "A/a.Table.1.selections.txt", SPECIES, f"{ROW}|fin")
    table(tmp_path, "A/b.Table.1.selections.txt", SPECIES)
    corpus = clean(tmp_path)
    assert labels(corpus, 5) == [1, 0, 0, 0, -1, -1]
    assert windows(corpus, 5).reviewed_hours(np.array([2, 3, 4, 5])) * 3600 == pytest.approx([10])
    assert "'A/c.wav'" in problem(corpus, "not reviewed").message
    assert labels(clean(tmp_path, reviewed="all"), 5) == [1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("place", ["{0}/wav/", "{0}/", "{0}/tables/", "tables/{0}/"])
def test_tables_find_their_audio_where_sites_share_file_names(tmp_path, place):
    audio(tmp_path, "A/wav/x.wav", "B/wav/x.wav")
    for site, label in (("A", "fin"), ("B", "blue")):
        table(tmp_path, f"{place.format(site)}x.Table.1.selections.txt", SPECIES, f"{ROW}|{label}")
    assert calls(clean(tmp_path)) == [("A/wav/x.wav", "fin", 1, 4), ("B/wav/x.wav", "blue", 1, 4)]


def test_a_table_is_not_given_to_a_recording_whose_name_merely_begins_its_own(tmp_path):
    audio(tmp_path, "rec.wav", "rec_1.wav")
    table(tmp_path, "rec_1.txt", SPECIES, f"{ROW}|fin")
    table(tmp_path, "rec_12.txt", SPECIES, f"{ROW}|fin")
    corpus = read(tmp_path)
    assert calls(corpus) == [("rec_1.wav", "fin", 1, 4)]
    assert problem(corpus, "row without audio").file == "rec_12.txt"


def test_the_views_of_a_selection_are_one_call_with_the_spectrograms_band(tmp_path):
    audio(tmp_path, "a.wav")
    table(tmp_path, "a.txt", SPECIES, "1|Waveform 1|1|1|4|0|125|fin", f"{ROW}|fin")
    corpus = clean(tmp_path)
    assert corpus.calls[["low_hz", "high_hz"]].to_numpy().tolist() == [[15, 30]]
    assert [found.kind for found in corpus.problems] == ["one site"]


@pytest.mark.parametrize(
    ("more", "first", "second"),
    [
        ("|File Offset (s)", "2|3|15|30|fin|a.wav|2.0000", "11.6|12.6|15|30|fin|b.wav|1.0000"),
        ("|File Offset (s)", "2|3|15|30|fin|a.wav|2.0000", "1|2|15|30|fin|b.wav|1.0000"),
        ("|Beg File Samp (samples)", "2|3|15|30|fin|a.wav|500", "11.6|12.6|15|30|fin|b.wav|1000"),
        ("", "2|3|15|30|fin|a.wav", "11.6|12.6|15|30|fin|b.wav"),
        ("", "2|3|15|30|fin|a.wav", "1|2|15|30|fin|b.wav"),
    ],
)
def test_a_table_over_two_files_puts_each_call_in_its_own(tmp_path, more, first, second):
    audio(tmp_path, "a.wav", seconds=10.6)
    audio(tmp_path, "b.wav", seconds=10.6, rate=1000)
    rows = f"1|Spectrogram 1|1|{first}", f"2|Spectrogram 1|1|{second}"
    table(tmp_path, "all.txt", f"{SPECIES}|Begin File{more}", *rows)
    assert calls(clean(tmp_path)) == [("a.wav", "fin", 2, 3), ("b.wav", "fin", 1, 2)]


def test_times_that_may_or_may_not_run_on_are_not_guessed(tmp_path):
    audio(tmp_path, "a.wav")
    audio(tmp_path, "b.wav", seconds=30)
    table(
        tmp_path,
        "all.txt",
        f"{SPECIES}|Begin File",
        f"{ROW}|fin|a.wav",
        "2|Spectrogram 1|1|12|13|15|30|fin|b.wav",
    )
    assert "data.columns.offset" in problem(read(tmp_path), "bad row").message
    assert calls(clean(tmp_path, columns={"offset": "Begin Time (s)"}))[1] == ("b.wav", "fin", 12, 13)


def test_sample_offsets_survive_audio_that_was_resampled_since(tmp_path):
    audio(tmp_path, "a.wav", "b.wav")
    header = f"{SPECIES}|Begin File|Beg File Samp (samples)|End File Samp (samples)"
    table(tmp_path, "all.txt", header, "1|Spectrogram 1|1|12|14|15|30|fin|b.wav|2000|3999")
    assert calls(clean(tmp_path)) == [("b.wav", "fin", 2, 4)]


def test_a_call_that_ends_in_a_later_file_is_in_each(tmp_path):
    audio(tmp_path, "a.wav", "b.wav", "c.wav")
    header = f"{SPECIES}|Begin File|End File|File Offset (s)"
    table(tmp_path, "all.txt", header, "1|Spectrogram 1|1|8|23|15|30|fin|a.wav|c.wav|8")
    assert calls(clean(tmp_path)) == [
        ("a.wav", "fin", 8, 10),
        ("b.wav", "fin", 0, 10),
        ("c.wav", "fin", 0, 3),
    ]


def test_a_table_named_after_its_first_file_covers_no_files_beyond_its_rows(tmp_path):
    audio(tmp_path, *(f"{name}.wav" for name in "abcde"))
    header, row = f"{SPECIES}|Begin File|File Offset (s)", "1|Spectrogram 1|1|21|22|15|30|fin|d.wav|1"
    path = table(tmp_path, "b.Table.1.selections.txt", header, row)
    assert [span[0] for span in reviewed(clean(tmp_path))] == ["b.wav", "c.wav", "d.wav"]
    path.rename(tmp_path / "season.txt")
    assert len(reviewed(clean(tmp_path))) == 5
    assert "'a.wav'" in problem(read(tmp_path), "taken as silent").message


def test_a_table_without_files_that_runs_past_its_recording_says_what_to_add(tmp_path):
    audio(tmp_path, "a.wav", "b.wav")
    table(tmp_path, "a.txt", SPECIES, "1|Spectrogram 1|1|12|13|15|30|fin")
    assert "Begin File" in problem(read(tmp_path), "bad row").message


def test_the_same_call_in_two_tables_counts_once_and_is_reported(tmp_path):
    audio(tmp_path, "a.wav")
    table(tmp_path, "a.Table.1.selections.txt", SPECIES, f"{ROW}|fin")
    table(
        tmp_path,
        "a.Table.2.selections.txt",
        SPECIES,
        "7|Spectrogram 1|1|1.003|4.003|15|30|fin",
        f"{ROW}|blue",
    )
    corpus = clean(tmp_path)
    assert calls(corpus) == [("a.wav", "blue", 1, 4), ("a.wav", "fin", 1, 4)]
    found = problem(corpus, "same call twice")
    assert (found.file, found.row) == ("a.Table.2.selections.txt", 2)
    assert "a.Table.1.selections.txt, row 2" in found.message
    assert problem(corpus, "same call with two labels").row == 3


def test_a_selection_without_a_label_is_unknown_for_every_class(tmp_path):
    audio(tmp_path, "a.wav")
    table(tmp_path, "a.txt", SPECIES, f"{ROW}|fin", "2|Spectrogram 1|1|6|7|15|30")
    assert doubts(clean(tmp_path)) == [("a.wav", "*", 6, 7)]


def test_tables_without_labels_are_one_class_unless_their_names_differ(tmp_path):
    audio(tmp_path, "a.wav", "b.wav")
    table(tmp_path, "a_fin.txt", RAVEN, ROW)
    second = table(tmp_path, "b_fin.txt", RAVEN, ROW)
    assert clean(tmp_path).classes == ("call",)
    second.rename(tmp_path / "b_blue.txt")
    assert "data.label_pattern" in problem(read(tmp_path), "no labels").message
    assert problem(read(tmp_path), "no labels").fatal
    corpus = clean(tmp_path, label_pattern=r"_(\w+)\.txt")
    assert reviewed(corpus) == [("a.wav", "fin", 0, 10), ("b.wav", "blue", 0, 10)]


def test_a_detectors_output_in_the_folder_is_not_taken_for_truth(tmp_path):
    audio(tmp_path, "a.wav")
    table(tmp_path, "a.txt", SPECIES, f"{ROW}|fin")
    found = [f"{n}|Spectrogram 1|1|{n}|{n + 1}|15|30|fin|0.{n}" for n in range(1, 6)]
    table(tmp_path, "a.BirdNET.selection.table.txt", f"{SPECIES}|Confidence", *found)
    assert "data.annotations" in problem(read(tmp_path), "unreadable table").message
    assert len(clean(tmp_path, annotations="a.txt").calls) == 1


def test_other_files_in_the_folder_stop_nothing(tmp_path):
    audio(tmp_path, "a.wav")
    table(tmp_path, "a.txt", SPECIES, f"{ROW}|fin")
    table(tmp_path, "README.txt", "Start here")
    table(tmp_path, "weather.csv", "day,wind", "1,3")
    assert problem(clean(tmp_path), "not a table of calls").file == "weather.csv"


def test_tables_may_lie_outside_the_root(tmp_path):
    audio(tmp_path, "audio/A/a.wav")
    table(tmp_path, "work/a.txt", SPECIES, f"{ROW}|fin")
    for name in ("../work", str(tmp_path / "work/a.txt")):
        assert calls(clean(tmp_path / "audio", annotations=name)) == [("A/a.wav", "fin", 1, 4)]


def test_audacity_labels_have_a_band_where_a_line_gives_one(tmp_path):
    audio(tmp_path, "a.wav")
    table(
        tmp_path,
        "a.txt",
        "1.0|2.0|fin whale",
        "\\|15.0|30.0",
        "4,5|6,5|fin whale",
        "7|8|fin whale",
        "\\|-1|40",
    )
    corpus = clean(tmp_path)
    assert [call[2:] for call in calls(corpus)] == [(1, 2), (4.5, 6.5), (7, 8)]
    np.testing.assert_equal(corpus.calls[["low_hz", "high_hz"]].to_numpy(), [[15, 30], [np.nan] * 2, [0, 40]])


def test_the_channel_is_the_one_that_was_annotated(tmp_path):
    audio(tmp_path, "A/a.wav", "A/b.wav", channels=3)
    audio(tmp_path, "B/c.wav")
    for name in ("A/a", "B/c"):
        table(tmp_path, f"{name}.txt", SPECIES, "1|Spectrogram 1|3|1|4|15|30|fin")
    assert clean(tmp_path).recordings["channel"].tolist() == [2, 2, 0]
    assert problem(read(tmp_path, channel=2), "call on another channel").file == "A/a.txt"
    assert "no such channel" in [found.kind for found in read(tmp_path, channel=4).problems]


def test_calls_on_several_channels_need_a_choice(tmp_path):
    audio(tmp_path, "a.wav", channels=2)
    table(tmp_path, "a.txt", SPECIES, f"{ROW}|fin", "2|Spectrogram 1|2|6|9|15|30|fin")
    assert problem(read(tmp_path), "several channels").fatal
    assert labels(clean(tmp_path, channel=2), 5) == [-1, 1]


def test_a_header_alone_reviews_a_site_only_if_it_is_named_for_it(tmp_path):
    audio(tmp_path, "audio/A/a.wav", "audio/B/b.wav", "audio/C/c.wav")
    table(tmp_path, "tables/A/a.txt", SPECIES, f"{ROW}|fin")
    table(tmp_path, "tables/B/deleted.txt", SPECIES)
    table(tmp_path, "tables/C.txt", SPECIES)
    corpus = clean(tmp_path)
    assert [span[0] for span in reviewed(corpus)] == ["audio/A/a.wav", "audio/C/c.wav"]
    assert problem(corpus, "table without audio").file == "tables/B/deleted.txt"
