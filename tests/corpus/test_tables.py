"""One table in the many forms in which people save it."""

import datetime
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soundfold.corpus import tables
from soundfold.corpus.annotations import PLAIN_COLUMNS, read_annotations
from soundfold.corpus.reading import require_clean
from soundfold.corpus.settings import DataSettings
from soundfold.corpus.writing import to_csv
from soundfold.errors import UserError
from tests.corpus.trees import PLAIN, RAVEN, audio, calls, clean, labels, problem, read, reviewed, table

CLEAN = f"{PLAIN}\na.wav,Épaulard,1.5,1234.25,800,2000\nb.wav,fin,3,4,15.5,30\n"
ROWS = [["a.wav", "Épaulard", 1.5, 1234.25, 800, 2000], ["b.wav", "fin", 3, 4, 15.5, 30]]
GERMAN = CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25")


def rows(path, **settings):
    found = read_annotations(str(path), DataSettings(**settings))
    require_clean(found)
    return found.calls[PLAIN_COLUMNS[:6]].to_numpy().tolist()


def saved(folder, text, encoding="utf-8"):
    (folder / "calls.csv").write_bytes(text.encode(encoding))
    return folder / "calls.csv"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,,\n  \n"),
        CLEAN.replace(PLAIN, PLAIN.upper()),
        CLEAN.replace(PLAIN, "File Name,Species,Start Time (s),End Time (s),Low Freq (Hz),High Freq (Hz)"),
        CLEAN.replace(PLAIN, f"{PLAIN}\n,,s,s,Hz,Hz"),
        CLEAN.replace("b.wav", f"{PLAIN}\nb.wav"),
        CLEAN.replace("É", "E\u0301"),
        CLEAN.replace("800,2000", "800 Hz,2 kHz"),
        CLEAN.replace("1234.25", '"1,234.25"').replace("2000", '"2,000"'),
        CLEAN.replace("1234.25", "20:34.25"),
        CLEAN.replace("1234.25", "1.23425E+03"),
        "\ufeff" + CLEAN,
        "Calls of 2024, by site\nFile:,export.csv\n\n" + CLEAN,
        CLEAN + "Total,,4.5,1238.25,,\n",
        GERMAN,
        "sep=;\n" + GERMAN.replace("1234", "1.234").replace("2000", "2.000"),
        GERMAN.replace("1234", "1\xa0234"),
        "file,label,start_ms,duration_ms,low_khz,high_khz\na.wav,Épaulard,1500,1232750,0.8,2\n"
        "b.wav,fin,3000,1000,0.0155,0.03\n",
    ],
)
def test_a_table_saved_another_way_gives_the_same_calls(tmp_path, text):
    assert rows(saved(tmp_path, text)) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "mac-roman"])
def test_another_encoding_is_named_as_the_cause_and_read_when_set(tmp_path, encoding):
    path = saved(tmp_path, CLEAN, encoding)
    with pytest.raises(UserError, match=r"data\.encoding"):
        rows(path)
    assert rows(path, encoding=encoding) == ROWS


def test_remarks_in_another_encoding_or_with_quotation_marks_do_no_harm(tmp_path):
    notes = ('"très', '"', "faint", '"')
    lines = [
        f"{RAVEN}|Species|Notes",
        *(f"{n}|Spectrogram 1|1|{n}|9|15|30|fin|{note}" for n, note in enumerate(notes)),
    ]
    assert len(rows(saved(tmp_path, "\n".join(lines).replace("|", "\t"), "cp1252"))) == 4


def test_a_number_that_could_be_two_is_not_guessed(tmp_path):
    path = saved(tmp_path, "file;label;start_s;end_s\na.wav;fin;1;1,234\n")
    with pytest.raises(UserError, match=r"row 2: end_s is '1,234'.*data\.decimal"):
        rows(path)
    assert [rows(path, decimal=mark)[0][3] for mark in ("comma", "point")] == [1.234, 1234]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("a.wav,fin,1,2\n", "Add a header"),
        ('file,label\n"a.wav,fin\nb.wav,fin\n', "quotation mark"),
        ("file,label,t0,t1\na.wav,fin,1,2\n", "data.columns.start"),
        ("file,label,von,bis\na.wav,fin,1,2\na.wav,fin,3,4\n", "data.columns.start"),
        ("file,label,start\na.wav,fin,1\n", "data.columns.end"),
        ("file,start,end,bird,mood\na.wav,1,2,wren,calm\n", "data.columns.label"),
        ("file,start,end,p\na.wav,1,2,0.93\n", "scores, which are no labels"),
        ("file,label,start,onset,end\na.wav,fin,1,2,3\n", "data.columns.start"),
    ],
)
def test_a_table_that_is_unclear_gets_a_message_with_the_mend(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        rows(saved(tmp_path, text))


def test_settings_name_the_columns(tmp_path):
    path = saved(tmp_path, "Datei,Art,Ruf,von,bis\nx,Bm,D,1,2\n")
    columns = {"file": "Datei", "label": ["Art", "Ruf"], "start": "von", "end": "BIS"}
    assert rows(path, columns=columns)[0][:4] == ["x", "Bm D", 1, 2]
    with pytest.raises(UserError, match="Did you mean 'Datei'"):
        rows(path, columns=columns | {"file": "Date"})


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_excel_and_parquet_give_the_same_calls(tmp_path, suffix):
    frame, path = pd.read_csv(io.StringIO(CLEAN)), tmp_path / f"calls{suffix}"
    if suffix == ".xlsx":
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"About": ["nothing"]}).to_excel(book, sheet_name="Cover")
            frame.to_excel(book, sheet_name="Calls", startrow=2, startcol=1, index=False)
    else:
        frame.to_parquet(path)
    assert rows(path) == ROWS
    assert read_annotations(str(path)).calls["row"].tolist() == ([4, 5] if suffix == ".xlsx" else [1, 2])
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(UserError, match="damaged"):
        rows(path)


def test_a_table_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "calls.csv").open("wb") as file:
        file.truncate(tables.MAX_TABLE_BYTES + 1)
    with pytest.raises(UserError, match="limit of 500 MB"):
        rows(tmp_path / "calls.csv")


@pytest.mark.parametrize(
    "time",
    [
        "2020-02-13T01:00:0{}.5",
        "2020-02-13 02:00:0{}.500+01:00",
        "2020/2/13 1:00:0{}.5Z",
        "13/02/2020 01:00:0{}.5",
        "2/13/2020 1:00:0{}.5 AM",
        "13-Feb-2020 01:00:0{}.5",
    ],
)
@pytest.mark.parametrize("file", ["file,", ""])
def test_date_times_count_from_the_start_in_the_files_name(tmp_path, time, file):
    audio(tmp_path, "20200213_000000.wav", "20200213_010000.wav")
    row = f"{file and '20200213_010000.wav,'}fin,{time.format(2)},{time.format(4)}"
    table(tmp_path, "log.csv", f"{file}label,start,end", row)
    assert calls(clean(tmp_path)) == [("20200213_010000.wav", "fin", 2.5, 4.5)]


def test_dates_and_times_of_day_may_have_columns_of_their_own(tmp_path):
    audio(tmp_path, "20200213_235955.wav")
    day, start, end = datetime.date(2020, 2, 13), datetime.time(23, 59, 58), datetime.time(0, 0, 1)
    pd.DataFrame({"date": [day], "start": [start], "end": [end], "label": "fin"}).to_excel(
        tmp_path / "log.xlsx"
    )
    assert calls(clean(tmp_path)) == [("20200213_235955.wav", "fin", 3, 6)]


def test_a_date_that_could_be_two_is_not_guessed(tmp_path):
    audio(tmp_path, "20200201_000000.wav", "20200102_000000.wav")
    table(tmp_path, "log.csv", "label,start,end", "fin,01/02/2020 00:00:01,01/02/2020 00:00:02")
    assert "data.date_order" in problem(read(tmp_path), "bad row").message
    found = [calls(clean(tmp_path, date_order=order))[0][0] for order in ("dmy", "mdy")]
    assert found == ["20200201_000000.wav", "20200102_000000.wav"]


def test_a_date_time_needs_one_recording_that_covers_it(tmp_path):
    audio(tmp_path, "A/20200213_000000.wav", "B/20200213_000000.wav")
    span = "2020-02-13 00:00:01,2020-02-13 00:00:02"
    table(tmp_path, "log.csv", "label,start,end", f"fin,{span}", f"fin,{span.replace('13', '14')}")
    several, none = (found.message for found in read(tmp_path).problems if found.kind == "row without audio")
    assert ("Several recorders" in several, "data.timezone" in none) == (True, True)
    table(tmp_path, "log.csv", "site,label,start,end", f"B,fin,{span}")
    assert calls(clean(tmp_path)) == [("B/20200213_000000.wav", "fin", 1, 2)]


def test_columns_of_0_and_1_label_whole_clips_and_nothing_else(tmp_path):
    audio(tmp_path, "A/a.wav", "A/b.wav", "A/c.wav", "A/d.wav")
    table(tmp_path, "labels.csv", ",wren,jay", "A/a.wav,1,0", "A/b.wav,0.0,1.0", "A/c.wav,,FALSE")
    corpus = clean(tmp_path)
    assert corpus.classes == ("jay", "wren")
    assert labels(corpus, 10) == [0, 1, 0, -1]
    assert ("A/c.wav", "wren", 0, 10) not in reviewed(corpus)


@pytest.mark.parametrize("column", ["present", "label"])
def test_one_column_of_0_and_1_says_whether_the_call_is_there(tmp_path, column):
    audio(tmp_path, "a.wav", "b.wav", "c.wav")
    table(tmp_path, "labels.csv", f"file,{column}", "a.wav,1", "b.wav,0")
    corpus = clean(tmp_path, label="owl")
    assert (corpus.classes, labels(corpus, 10)) == (("owl",), [1, 0, -1])


def test_detections_are_read_without_audio_with_their_scores_and_repeats(tmp_path):
    found = [f"a.wav,fin,1,2,,,0.{n}" for n in range(1, 6)]
    table(tmp_path, "out/detections.csv", f"{PLAIN},score", *found)
    assert read_annotations(str(tmp_path)).calls["score"].tolist() == [0.1, 0.2, 0.3, 0.4, 0.5]


def test_a_biodcase_submission_keeps_its_datasets_apart(tmp_path):
    row = "2014-02-18T21-00-00_000.wav,bma,2014-02-18T21:32:03.876700+00:00,2014-02-18T21:32:13.281600"
    header = "dataset,filename,annotation,start_datetime,end_datetime"
    found = rows(table(tmp_path, "out.csv", header, f"casey2014,{row}", f"rosssea2014,{row}"))
    assert [call[0].split("/")[0] for call in found] == ["casey2014", "rosssea2014"]
    assert found[0][2:4] == [1923.8767, 1933.2816]


TEXT = st.text("ab =+-@'\",;<é", min_size=1).filter(lambda text: " ".join(text.split()) == text)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(TEXT, st.floats(0, 1e6), st.floats(1e-3, 1e3))
def test_what_is_written_reads_back(tmp_path_factory, label, start_s, length_s):
    row = ["=a.wav", label, start_s, start_s + length_s, np.nan, np.nan]
    path = saved(tmp_path_factory.getbasetemp(), to_csv(pd.DataFrame([row], columns=PLAIN_COLUMNS[:6])))
    np.testing.assert_equal(rows(path), [row])


def test_details_of_an_export_are_not_taken_for_the_header(tmp_path):
    found = rows(saved(tmp_path, "Date,2024-01-31\nfile,owl\na.wav,1\n"))
    assert [call[:2] for call in found] == [["a.wav", "owl"]]


def test_an_empty_column_of_labels_is_not_replaced_by_another(tmp_path):
    path = saved(tmp_path, "file,label,start_s,end_s,weather\na.wav,,1,2,rain\n")
    assert read_annotations(str(path)).calls[["label", "status"]].to_numpy().tolist() == [["", "unknown"]]
