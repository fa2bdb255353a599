import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

import soundfold
from soundfold.corpus.synthetic import SyntheticSettings, generate
from tests.support import REPOSITORY

RAVEN = {
    "start_s": "Begin Time (s)",
    "end_s": "End Time (s)",
    "low_hz": "Low Freq (Hz)",
    "high_hz": "High Freq (Hz)",
    "label": "Annotation",
}


def lay_out(folder):
    """Synthetic sites as the tutorial shows them. Gives the calls in the archive, which has no tables."""
    made = folder / "made"
    generate(
        SyntheticSettings(sites=4, recordings=3, duration_s=240, calls_per_hour=120, snr_db=(14, 22)),
        str(made),
    )
    calls = pd.read_csv(made / "annotations.csv")
    places = "recordings/north", "recordings/south", "recordings/west", "archive/east"
    for site, place in zip(sorted(made.glob("site-*")), places, strict=True):
        (folder / place).mkdir(parents=True)
        for hour, audio in enumerate(sorted(site.glob("*.wav"))):
            own = calls["file"] == f"{site.name}/{audio.name}"
            calls.loc[own, "file"] = (name := f"{place}/20240301_0{hour}0000") + ".wav"
            audio.rename(folder / f"{name}.wav")
            if place.startswith("recordings"):
                table = calls.loc[own, list(RAVEN)].rename(columns=RAVEN)
                table.to_csv(folder / f"{name}.Table.1.selections.txt", sep="\t", index_label="Selection")
    return calls[calls["file"].str.startswith("archive")]


def test_the_tutorials_commands_find_the_archives_calls(tmp_path):
    truth = lay_out(tmp_path)
    truth.assign(file=truth["file"].str.removeprefix("archive/")).to_csv(tmp_path / "truth.csv", index=False)
    page = (REPOSITORY / "docs/tutorial.md").read_text()
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    counts = []

    for commands in re.findall(r"```sh\n(.*?)```", page, re.DOTALL):
        ended = subprocess.run(
            ["sh", "-ec", commands], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
        )
        assert ended.returncode == 0, ended.stdout + ended.stderr
        if "predict" in commands:
            table = soundfold.score(tmp_path / "truth.csv", tmp_path / "found", rule="time", iou=0.3).table
            counts.append(table.iloc[0])

    # Five of the 23 calls overlap another and share its detection, and six epochs leave some decoys in.
    assert counts[0]["f1"] > 0.55
    assert (pd.read_csv(tmp_path / "found/detections.csv")["score"] >= 0.9).all()
    for named in re.findall(r"`((?:runs|found|model)/[\w/.]*)`", page):
        assert (tmp_path / named).exists(), named
