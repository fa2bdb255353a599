"""What `precision=int8` costs in held-out AP, for the first model of each variant and test block of a presence run.

python -m tests.benchmarks.int8_cost RUN
"""

import sys
import tempfile
from contextlib import redirect_stdout

import pandas as pd
from sklearn.metrics import average_precision_score

import soundfold
from soundfold.results.folder import RunFolder

PRECISIONS = ("float32", "int8")


def macro_ap(run, trial, precision):
    tested = pd.read_parquet(run.path("trials", trial, "predictions.parquet")).query("split == 'test'")
    files = [f"{run.manifest.corpus.root}/{file}" for file in sorted(tested["file"].unique())]
    settings = f"precision={precision}", "cluster.ray=false", "formats=[scores]"
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        scores = soundfold.predict(run.path("trials", trial), *files, *settings, out=folder).scores
    tested, scores = (table.sort_values(["file", "start_s", "class"]) for table in (tested, scores))
    assert tested["start_s"].tolist() == scores["start_s"].tolist()
    known = tested.assign(score=scores["score"].to_numpy()).dropna(subset="label")
    by_class = known.groupby("class")[["label", "score"]]
    return by_class.apply(lambda own: average_precision_score(own["label"].astype(int), own["score"])).mean()


if __name__ == "__main__":
    run = RunFolder.open(sys.argv[1])
    trials = run.trials.drop_duplicates(["variant", "test_block"]).set_index(["variant", "test_block"])[
        "trial"
    ]
    table = pd.DataFrame(
        {name: [macro_ap(run, trial, name) for trial in trials] for name in PRECISIONS}, trials.index
    )
    print(table.round(4), table.groupby("variant").mean().round(4), sep="\n\n")
