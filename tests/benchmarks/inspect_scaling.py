"""Times `soundfold inspect` on synthetic corpora of two sizes, as a user runs it: one process, no kept headers.

python tests/benchmarks/inspect_scaling.py [--files 2000] [--layouts plain raven atbfl biodcase]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import wave
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

SITES = 10
CALLS_PER_FILE = 50
FILE_S, RATE = 60, 100
LABELS = ("Abw-A", "Abw-Z", "BmD", "Bp20")
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
HEADERS = {
    "plain": "file,label,start_s,end_s,low_hz,high_hz",
    "raven": f"{RAVEN}\tSpecies",
    "atbfl": f"{RAVEN}\tBegin File\tEnd File\tBeg File Samp (samples)\tEnd File Samp (samples)",
    "biodcase": "dataset,filename,annotation,low_frequency,high_frequency,start_datetime,end_datetime",
}


def row_of(layout, site, name, began, before_s, number, label, start_s, end_s):
    """The table that holds a call, and its line there."""
    if layout == "plain":
        return "annotations.csv", f"{site}/{name},{label},{start_s:.3f},{end_s:.3f},20,40"
    if layout == "biodcase":
        times = ",".join((began + timedelta(seconds=s)).isoformat() + "+00:00" for s in (start_s, end_s))
        return f"train/annotations/{site}.csv", f"{site},{name},{label},20,40,{times}"
    before_s *= layout == "atbfl"
    box = f"{number}\tSpectrogram 1\t1\t{before_s + start_s:.9f}\t{before_s + end_s:.9f}\t20.0\t40.0"
    if layout == "raven":
        return f"{site}/{name[:-4]}.Table.1.selections.txt", f"{box}\t{label}"
    samples = f"{round(start_s * RATE)}\t{round(end_s * RATE)}"
    return f"{site}/{site}.{label}.selections.txt", f"{box}\t{name}\t{name}\t{samples}"


def write_corpus(root, layout, n_files):
    rng, tables = np.random.default_rng(0), defaultdict(list)
    for at in range(n_files):
        site, began = f"Site{chr(65 + at % SITES)}2015", datetime(2015, 1, 1) + timedelta(hours=at // SITES)
        name = f"{began:%Y%m%d_%H%M%S}.wav"
        folder = root / {"atbfl": f"{site}/wav", "biodcase": f"train/audio/{site}"}.get(layout, site)
        folder.mkdir(parents=True, exist_ok=True)
        with wave.open(str(folder / name), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(rng.bytes(2 * FILE_S * RATE))
        for call, start_s in enumerate((np.arange(CALLS_PER_FILE) + rng.random(CALLS_PER_FILE) / 2).tolist()):
            details = at // SITES * FILE_S, at * CALLS_PER_FILE + call, LABELS[call % len(LABELS)]
            table, line = row_of(layout, site, name, began, *details, start_s, start_s + 2)
            tables[table].append(line)
    for table, lines in tables.items():
        (root / table).parent.mkdir(exist_ok=True)
        (root / table).write_text("\n".join([HEADERS[layout], *lines]))


def measure(layout, n_files):
    """Seconds on the clock and of the processor, which other work on the machine disturbs less; and peak MB."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        write_corpus(Path(folder), layout, n_files)
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "soundfold", "inspect", folder, "--json"], stdout=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        output.seek(0)
        found = json.load(output)
    calls = sum(sum(block["calls"].values()) for block in found["blocks"])
    assert (status, calls, found["problems"]) == (0, n_files * CALLS_PER_FILE, []), found["problems"][:3]
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--layouts", nargs="+", choices=HEADERS, default=list(HEADERS))
    arguments = parser.parse_args()
    print(
        f"{arguments.files:,} files with {arguments.files * CALLS_PER_FILE:,} calls, then ten times as many"
    )
    for layout in arguments.layouts:
        small, large = (measure(layout, arguments.files * n) for n in (1, 10))
        figures = "  ".join("{:5.1f} s ({:5.1f} s CPU) {:5.0f} MB".format(*one) for one in (small, large))
        print(f"{layout:9} {figures}  x{large[0] / small[0]:.1f} (x{large[1] / small[1]:.1f})", flush=True)


if __name__ == "__main__":
    main()
