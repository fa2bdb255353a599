"""Detectors on the benchmark suite, each site held out in turn. It needs neither Ray nor MLflow.

    python -m tests.benchmarks.suite comparison --part untuned --csv comparison.csv
    python -m tests.benchmarks.suite ablation --part tuning --csv ablation.csv

SOUNDFOLD_TEST_DATA names the folder of real recordings. Trials that the CSV holds are not run again, and
`--seeds` with no number only prints its tables.
"""

import argparse
import os
import tempfile
from pathlib import Path

import pandas as pd
import torch

from tests.benchmarks.suite.corpora import PARTS, SITES
from tests.benchmarks.suite.running import run
from tests.benchmarks.suite.summary import summary

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("experiment", help="comparison, ablation, or an experiment's file")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--part", choices=PARTS, required=True)
    parser.add_argument("--csv", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--sites", type=int, default=SITES, help="how many of a corpus each seed holds out")
    parser.add_argument("--share", type=float, default=1, help="of the recordings to train and validate on")
    parser.add_argument("--corpora", nargs="+")
    parser.add_argument("--variants", nargs="+")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--processes", type=int, default=min(os.cpu_count(), 12))
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir(), "soundfold-suite"))
    options = parser.parse_args()
    options.data = Path(os.environ["SOUNDFOLD_TEST_DATA"]).resolve()
    if (own := Path(__file__).parent / f"{options.experiment}.yaml").is_file():
        options.experiment = str(own)
    os.environ["OMP_NUM_THREADS"] = "1"
    variants = run(options)
    print(summary(pd.read_csv(options.csv), variants))
