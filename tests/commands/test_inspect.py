import json
import subprocess
import sys

import pytest

from soundfold.commands.inspect import inspect, inspect_text
from soundfold.errors import UserError
from tests.corpus.trees import PLAIN, RAVEN, audio, table
from tests.support import command

WINDOWS = "features.window_s=5", "features.hop_s=5"


@pytest.fixture
def root(tmp_path):
    audio(tmp_path / "corpus", "A/a.wav", "A/b.wav", "B/c.wav")
    rows = (
        "A/a.wav,fin,1,2,15,30,",
        "A/b.wav,fin,6,9,20,40,",
        "B/c.wav,=1+1,1,2,,,",
        "B/c.wav,fin,6,7,,,unknown",
    )
    table(tmp_path, "corpus/annotations.csv", f"{PLAIN},status", *rows)
    return tmp_path / "corpus"


def test_each_block_has_its_hours_calls_and_windows(root):
    found = inspect(root, *WINDOWS)
    assert found["blocks"][0] == {
        "block": "A",
        "recordings": 2,
        "hours": pytest.approx(20 / 3600),
        "windows": 4,
        "calls": {"=1+1": 0, "fin": 2},
        "positive_windows": {"=1+1": 0, "fin": 2},
        "unknown_windows": {"=1+1": 0, "fin": 0},
    }
    assert found["blocks"][1]["unknown_windows"] == {"=1+1": 0, "fin": 1}
    fin = found["labels"][1]
    assert (fin["present"], fin["unknown"], fin["length_s"]["median"], fin["high_hz"]["median"]) == (
        2,
        1,
        2,
        35,
    )
    assert (found["problems"], found["ok"]) == ([], True)


def test_the_text_gives_the_positive_share(root):
    lines = [
        line.split()
        for line in inspect_text(inspect(root, *WINDOWS, "data.classes={fin: [fin]}")).splitlines()
    ]
    assert ["total", "3", "0.01", "6", "2", "2", "(33.3%)", "1", "(16.7%)"] in lines


def test_the_calls_file_is_a_plain_table_that_reads_back_the_same(root, tmp_path):
    table(root, "annotations.csv", PLAIN, "A/a.wav,=1+1,1,2,15,30", "A/a.wav,n,6,7,,", "B/c.wav,u,1,2,,")
    meanings = "data.absent_labels=[n]", "data.unknown_labels=[u]"
    before = inspect(root, *WINDOWS, *meanings, calls=tmp_path / "calls.csv")
    assert (tmp_path / "calls.csv").read_text().splitlines()[:2] == [
        f"{PLAIN},status",
        "A/a.wav,'=1+1,1.0,2.0,15.0,30.0,present",
    ]
    (tmp_path / "calls.csv").replace(root / "annotations.csv")
    assert inspect(root, *WINDOWS)["blocks"] == before["blocks"]


def test_the_calls_file_never_replaces_the_annotations(root):
    before = (root / "annotations.csv").read_text()
    with pytest.raises(UserError, match="would replace"):
        inspect(root, calls=root / "annotations.csv")
    assert (root / "annotations.csv").read_text() == before


def test_tables_without_audio_are_counted(tmp_path):
    for site in ("North2015", "South2015"):
        table(
            tmp_path,
            f"{site}/a.Table.1.selections.txt",
            f"{RAVEN}|Species",
            "1|Spectrogram 1|1|1|4|15|30|fin",
        )
    found = inspect(tmp_path)
    counts = [(block["block"], block["recordings"], block["calls"]) for block in found["blocks"]]
    assert (counts, found["ok"]) == ([("North", 0, {"fin": 1}), ("South", 0, {"fin": 1})], True)
    assert "Note: no audio" in inspect_text(found)


def test_a_header_alone_gives_negative_windows(tmp_path):
    audio(tmp_path, "a.wav")
    table(tmp_path, "a.txt", RAVEN)
    assert inspect(tmp_path, *WINDOWS)["blocks"][0]["windows"] == 2
    (block,) = inspect(tmp_path, *WINDOWS, "data.classes={fin: [fin]}")["blocks"]
    assert (block["windows"], block["positive_windows"], block["unknown_windows"]) == (
        2,
        {"fin": 0},
        {"fin": 0},
    )


def test_features_that_cannot_be_made_are_one_more_problem(root):
    found = inspect(root, "features.sample_rate=250", "features.high_hz=200")
    assert ([problem["kind"] for problem in found["problems"]], found["ok"]) == (["features"], False)
    assert found["blocks"][0]["calls"]["fin"] == 2


def test_a_folder_with_nothing_to_read_is_told_so(tmp_path):
    assert "holds no table of calls" in inspect_text(inspect(tmp_path))


def test_the_command_prints_everything_and_fails_if_a_run_would(root):
    assert json.loads(command("inspect", root, "--json", check=True).stdout)["ok"]
    table(root, "annotations.csv", PLAIN, "A/a.wav,fin,1,2,,", "A/a.wav,fin,2,2,,", "B/[b]x.wav,fin,1,2,,")
    done = command("inspect", root)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    for expected in ("total", "annotations.csv, row 3: It ends", "row 4: There is no recording 'B/[b]x.wav'"):
        assert expected in done.stdout


def test_inspecting_loads_neither_torch_nor_ray(root):
    code = f"import sys, soundfold; soundfold.inspect({str(root)!r}); print({{'torch', 'ray'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_call_across_two_files_counts_once_with_its_whole_length(tmp_path):
    audio(tmp_path, "20200101_000000.wav", "20200101_000010.wav")
    table(tmp_path, "annotations.csv", PLAIN, "20200101_000000.wav,fin,8,13,,")
    (fin,) = inspect(tmp_path)["labels"]
    assert (fin["present"], fin["length_s"]["median"]) == (1, 5)
