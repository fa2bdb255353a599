import json

import pandas as pd
import pytest

from soundfold.commands.predict import predict
from soundfold.commands.score import score
from soundfold.errors import UserError
from tests.detect.loudness import loudness_bundle, write_sound
from tests.support import command

PLAIN = "file,label,start_s,end_s"


@pytest.fixture
def table(tmp_path):
    def write(name, *lines):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines) + "\n")
        return path

    return write


def counts(scoring):
    return {
        (row["class"], row["scope"]): (row["tp"], row["fp"], row["fn"])
        for row in scoring.table.to_dict("records")
    }


def test_the_command_prints_json_and_draws_curves(table, tmp_path):
    truth = table("truth.csv", PLAIN, "a.wav,up,0,2", "a.wav,up,10,12", "a.wav,NA,20,22")
    found = table(
        "found.csv",
        f"{PLAIN},score",
        "a.wav,UP,0,2,0.9",
        "a.wav,up,5,7,0.8",
        "a.wav,up,10,11.1,0.7",
        "a.wav,$x^,1,2,0.5",
    )

    ran = command("score", truth, found, "--json", "--out", tmp_path / "out", check=True)

    scores = json.loads(ran.stdout)
    ap = (1 + 2 / 3) / 2
    expected = {
        "tp": 2,
        "fp": 1,
        "fn": 0,
        "precision": 2 / 3,
        "recall": 1,
        "f1": 0.8,
        "ap": ap,
        "map": (5 * ap + 4 * 0.5) / 9,
    }
    assert scores["up"] == pytest.approx(expected)
    assert (scores["NA"]["fn"], scores["$x^"]["fp"], scores["$x^"]["recall"]) == (1, 1, None)
    assert pd.read_csv(tmp_path / "out" / "precision_recall.csv")["recall"].tolist() == [0.5, 0.5, 1]
    assert (tmp_path / "out" / "precision_recall.png").read_bytes().startswith(b"\x89PNG")


def test_namesakes_at_two_sites_stay_apart_and_are_scored_by_block(table):
    truth = table("truth.csv", PLAIN, "north/wav/a.wav,up,0,2", "south/wav/a.wav,up,10,12")
    found = table("found.csv", PLAIN, r"D:\data\North\a.flac,up,0,2", r"D:\data\South\a.flac,up,0,2")
    assert counts(score(truth, found)) == {
        ("up", "all"): (1, 1, 1),
        ("up", "north"): (1, 0, 0),
        ("up", "south"): (0, 1, 1),
    }
    with pytest.raises(UserError, match="could be any of 'north/a', 'south/a'"):
        score(truth, table("bare.csv", PLAIN, "a.wav,up,0,2"))
    east = score(
        table("north.csv", PLAIN, "north/a.wav,up,0,2"), table("east.csv", PLAIN, "east/a.wav,up,0,2")
    )
    assert counts(east)["up", "all"] == (0, 1, 1)


def test_tables_of_one_recording_each_are_matched_by_their_names(table, tmp_path):
    truth = table("truth.csv", PLAIN, "north/a.wav,up,0,2", "north/b.wav,up,4,6")
    table("run-7/results/a.txt", "0\t2\tup")
    table("run-7/results/b.txt", "0\t2\tup")
    assert counts(score(truth, tmp_path / "run-7")) == {("up", "all"): (1, 1, 1)}


def test_biodcase_joins_labels_and_ignores_frequency(table):
    def row(label, start, end):
        times = (f"2014-02-18T21:00:{second:02}+00:00" for second in (start, end))
        return ",".join(["casey2014", "2014-02-18T21-00-00_000.wav", label, *times])

    header = "dataset,filename,annotation,start_datetime,end_datetime"
    truth = table("truth.csv", header, row("bma", 0, 10), row("bpd", 20, 30), row("bp20plus", 40, 50))
    found = table(
        "found.csv", header, row("bmabz", 0, 4), row("bmz", 0, 10), row("d", 20, 23), row("bp20", 40, 50)
    )
    assert counts(score(truth, found, rule="biodcase")) == {
        ("bmabz", "all"): (1, 1, 0),
        ("bp", "all"): (1, 0, 0),
        ("d", "all"): (0, 1, 1),
    }


def test_rows_with_a_time_and_no_file_meet_rows_with_a_dated_file(table):
    truth = table("log.csv", "label,start,end", "up,2024-01-01 10:00:05,2024-01-01 10:00:07")
    assert counts(score(truth, table("found.csv", PLAIN, "20240101_100000.wav,up,5,7"))) == {
        ("up", "all"): (1, 0, 0)
    }


def test_unknown_time_absent_rows_and_repeated_calls_are_no_calls(table):
    rows = [
        "a.wav,up,0,2,",
        "a.wav,up,0,2,",
        "a.wav,up,10,12,absent",
        "a.wav,up,20,22,unknown",
        "a.wav,?,30,32,",
        "b.wav,up,,,",
    ]
    found = table("found.csv", PLAIN, *(f"a.wav,up,{at},{at + 2}" for at in (0, 10, 20, 30)), "b.wav,up,5,6")
    assert counts(score(table("truth.csv", f"{PLAIN},status", *rows), found)) == {("up", "all"): (1, 1, 0)}


def test_classes_join_the_labels_of_both_tables(table, capsys):
    truth, found = (
        table("truth.csv", PLAIN, "a.wav,BmD,0,2", "a.wav,ship,5,9"),
        table("found.csv", PLAIN, "a.wav,dcall,0,2"),
    )
    assert counts(score(truth, found))["BmD", "all"] == (0, 0, 1)
    assert "no class is in both tables" in capsys.readouterr().err
    assert counts(score(truth, found, "data.classes={dcall: [BmD]}")) == {("dcall", "all"): (1, 0, 0)}


def test_our_own_prediction_is_scored_on_the_recordings_that_it_covers(table, tmp_path):
    truth = table("truth.csv", PLAIN, "north/a.wav,call,4,8", "north/b.wav,call,0,4", "south/a.wav,call,0,4")
    write_sound(tmp_path / "north" / "a.wav", 12, [5])
    write_sound(tmp_path / "north" / "b.wav", 12)
    folder = predict(
        loudness_bundle(tmp_path / "model"), tmp_path / "north", out=tmp_path / "out", trust=True
    )
    for detections in (folder.url, folder.path("detections.csv")):
        assert counts(score(truth, detections))["call", "all"] == (1, 0, 1)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.wav,up,,,0.5", "row 3.*no times"),
        ("a.wav,up,3,4,", "row 3.*no score"),
        ("a.wav,up,4,3,0.5", "row 3"),
        ("a.wav,,3,4,0.5", "row 3.*no label"),
    ],
)
def test_a_detection_that_cannot_be_matched_is_named(table, row, message):
    found = table("found.csv", f"{PLAIN},score", "a.wav,up,0,2,0.5", row)
    with pytest.raises(UserError, match=message):
        score(table("truth.csv", PLAIN, "a.wav,up,0,2"), found)


def test_a_detector_that_found_nothing_misses_every_call(table):
    scores = score(table("truth.csv", PLAIN, "a.wav,up,0,2"), table("found.csv", f"{PLAIN},score")).by_class
    assert (scores["up"]["fn"], scores["up"]["f1"]) == (1, 0)


def test_a_densenet_against_an_analyst_gets_the_counts_of_the_published_table(test_data, tmp_path):
    both = pd.read_csv(next((test_data / "atbfl-clips" / "casey2019").glob("*.csv")))
    both.columns = both.columns.str.replace(r"_table\d$", "", regex=True)
    both[both["detect_t1"] == 1].iloc[:, :17].to_csv(analyst := tmp_path / "analyst.csv", index=False)
    both[both["detect_t2"] == 1].iloc[:, 30:39].to_csv(densenet := tmp_path / "densenet.csv", index=False)

    def counted(**options):
        return counts(score(analyst, densenet, "data={label: Bm-D, columns: {label: false}}", **options))[
            "Bm-D", "all"
        ]

    published = both["result"].value_counts()
    # Its authors pair boxes that overlap at all. Seven of the analyst's 1,572 rows repeat another.
    assert counted(rule="time", iou=0.01) == (published["tp"], published["fp"], 1565 - published["tp"])
    assert counted(rule="biodcase") == (1097, 707, 468)
    assert counted(rule="boxes", iou=0.1) == (1100, 704, 465)


def test_the_folders_of_a_library_are_its_blocks(table, tmp_path):
    table("library/north/calls.csv", PLAIN, "a.wav,up,0,2")
    table("library/south/calls.csv", PLAIN, "b.wav,up,0,2")
    scored = counts(score(tmp_path / "library", table("found.csv", PLAIN, "a.wav,up,0,2")))
    assert scored == {("up", "all"): (1, 0, 1), ("up", "north"): (1, 0, 0), ("up", "south"): (0, 0, 1)}
