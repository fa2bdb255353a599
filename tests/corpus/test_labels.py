"""What labels mean, and which time was reviewed."""

import pytest

from soundfold.errors import UserError
from tests.corpus.trees import audio, calls, clean, doubts, labels, problem, read, reviewed, table


def corpus_of(root, *written, **settings):
    audio(root, "A/a.wav", "B/b.wav")
    rows = (f"A/a.wav,{label},{at},{at + 1}" for at, label in enumerate(written))
    table(root, "annotations.csv", "file,label,start_s,end_s", *rows)
    return clean(root, **settings)


def test_aliases_and_classes_gather_labels(tmp_path):
    classes = {"blue": ["BmA", "BmD"], "dcall": ["BmD"]}
    corpus = corpus_of(tmp_path, "bma", "D", aliases={"D": "BmD"}, classes=classes)
    assert [call[1:3] for call in calls(corpus)] == [("blue", 0), ("blue", 1), ("dcall", 1)]


def test_letter_case_parts_only_single_letters(tmp_path):
    assert corpus_of(tmp_path, "Fin", "fin", "fin", "fin.", "a", "A").classes == ("A", "a", "fin")


def test_words_of_doubt_and_absence_are_no_classes(tmp_path):
    corpus = corpus_of(tmp_path, "fin", "fin?", "?", "Noise", "x", unknown_labels=["?", "x"])
    assert corpus.classes == ("fin",)
    assert [doubt[1:3] for doubt in doubts(corpus)] == [("*", 2), ("*", 4), ("fin", 1)]
    assert corpus_of(tmp_path, "noise", classes={"ship": "noise"}).calls["unknown"].tolist() == [False]


@pytest.mark.parametrize("slip", ["humpbak", "humbpack", "hump back", "hampback"])
def test_a_likely_misspelling_is_reported(tmp_path, slip):
    found = problem(corpus_of(tmp_path, "humpback", "humpback", slip), "labels that look alike")
    assert f"{{{slip!r}: 'humpback'}}" in found.message


def test_codes_that_differ_on_purpose_are_not(tmp_path):
    written = "Abw-A", "Abw-B", "type1", "type2", "A NE Pacific", "B NE Pacific", "bma", "bmb"
    assert corpus_of(tmp_path, *written).problems == ()


def test_a_label_of_the_settings_that_no_row_has_is_reported(tmp_path):
    corpus = corpus_of(tmp_path, "humpback", classes={"song": "humback"})
    assert "Did you mean 'humpback'?" in problem(corpus, "label never used").message


def test_where_only_rows_were_reviewed_other_time_is_unknown(tmp_path):
    assert "data.reviewed=rows" in problem(corpus_of(tmp_path, "fin", "noise"), "rows marked absent").message
    assert labels(clean(tmp_path, reviewed="rows"), 1) == [1, 0] + [-1] * 18


def test_listed_stretches_are_the_only_reviewed_time(tmp_path):
    table(tmp_path, "checked.csv", "file,start_s,end_s,label", "A/a.wav,0,5,", "B/b.wav,5,60,fin")
    corpus = corpus_of(tmp_path, "fin", reviewed="checked.csv")
    assert reviewed(corpus) == [("A/a.wav", "*", 0, 5), ("B/b.wav", "fin", 5, 10)]
    with pytest.raises(UserError, match=r"data\.reviewed.*Did you mean 'checked.csv'"):
        read(tmp_path, reviewed="cheked.csv")


def test_a_stretch_of_date_times_spans_recordings(tmp_path):
    audio(tmp_path, *(f"20200101_0{hour}0000.wav" for hour in range(4)))
    table(tmp_path, "annotations.csv", "file,label,start_s,end_s", "20200101_000000.wav,fin,6,7")
    table(
        tmp_path, "effort.csv", "start,end,analyst,shift", "2020-01-01 00:00:05,2020-01-01 02:00:03,AB,night"
    )
    assert [span[1:] for span in reviewed(clean(tmp_path))] == [("*", 5, 10), ("*", 0, 10), ("*", 0, 3)]
