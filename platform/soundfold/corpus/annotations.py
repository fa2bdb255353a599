"""Calls in seconds and hertz, read from tables in any layout without opening any audio."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from soundfold.corpus.cells import IN_FILE, LOCAL
from soundfold.corpus.deployments import Deployments, deployments_of
from soundfold.corpus.labels import resolve_labels
from soundfold.corpus.layouts import Tree, read_layout
from soundfold.corpus.names import folder_of
from soundfold.corpus.problems import Problems
from soundfold.corpus.records import Problem
from soundfold.corpus.settings import DataSettings
from soundfold.corpus.sources import Reading, recording_named_by

PLAIN_COLUMNS = ["file", "label", "start_s", "end_s", "low_hz", "high_hz", "status"]
CALL_COLUMNS = [*PLAIN_COLUMNS, "score", "table", "row"]

_COMMON_RATES_HZ = np.unique(
    [base * 2**power for base in (100, 125, 375, 625, 11_025) for power in range(13)]
)
_RATE_TOLERANCE = 0.01
_FEWEST_SAMPLES = 200  # Sample counts are rounded, so fewer cannot show a rate.


@dataclass(frozen=True)
class Annotations:
    calls: pd.DataFrame
    """`file, label, start_s, end_s, low_hz, high_hz, status, score, table, row`, in the tables' order.

    - `file` is as the table writes it, with forward slashes. A BioDCASE row gives `dataset/filename`. A table
      of one recording gives that recording's stem, from its own name.
    - Times count from the start of `file`, and are NaN for a whole file. Rows with date-times and no file
      have an empty `file`, and count from 1970.
    - `status` is `present`, `absent` or `unknown`. Frequencies and `score` are NaN where there are none.
    - Rows that repeat each other are all kept, but for the views of one Raven selection.
    """
    problems: tuple[Problem, ...]
    """Rows with a fatal problem are not among the calls. Pass this object to `require_clean`."""


def read_annotations(source: str, settings: DataSettings | None = None) -> Annotations:
    """Reads one table, or a folder of them in any layout: a person's annotations or a detector's output."""
    settings, problems = settings or DataSettings(), Problems()
    tree = Tree.of(source, settings, trust_scores=True)
    _, reading = read_layout(tree, problems)
    reading.rows = resolve_labels(reading.rows, settings, problems)
    rows = place_unheard(reading, deployments_of(tree, problems))
    report_faults(rows, "fault", "bad row", problems, fatal=not settings.skip_bad_rows)
    return Annotations(rows.loc[rows["fault"] == "", CALL_COLUMNS].reset_index(drop=True), tuple(problems))


def place_unheard(reading: Reading, deployments: Deployments) -> pd.DataFrame:
    """Times within each file, as far as tables and names can give them."""
    rows = reading.rows.copy()
    unnamed = (rows["file"] == "") & (rows["clock"] == IN_FILE) & (rows["fault"] == "")
    stems = {name: recording_named_by(facts.file) for name, facts in reading.tables.items()}
    rows.loc[unnamed, "file"] = rows.loc[unnamed, "table"].map(stems)

    dated = rows[(rows["clock"] != IN_FILE) & (rows["file"] != "")]
    folders = {name: folder_of(facts.file) for name, facts in reading.tables.items()}
    codes, files = (dated["table"].map(folders).astype("str") + dated["file"]).factorize()
    count_from_file(rows, deployments.describe(files).iloc[codes].set_axis(dated.index))

    sampled = rows[rows["start_sample"].notna()]
    rate = implied_rate(sampled, ["table", "file"]).fillna(implied_rate(sampled, ["table"]))
    count_from_samples(rows, rate)
    blame(rows, rate.index[rate.isna()], "Its start is in samples, and only the audio can tell their rate.")

    unsure = rows[rows["table"].isin([name for name, facts in reading.tables.items() if facts.may_run_on])]
    for _, table in unsure.groupby("table"):
        spans = table.groupby("file")["start_s"].agg(["min", "max"]).sort_values("min")
        if len(spans) > 1 and (spans["min"].to_numpy()[1:] > spans["max"].to_numpy()[:-1]).all():
            blame(rows, table.index, RUNS_ON)
    return rows


RUNS_ON = (
    "Its times may run on from earlier files. Save the table with Raven's File Offset (s), or if they start "
    "again in each file, set data.columns.offset to 'Begin Time (s)'."
)


def blame(rows: pd.DataFrame, index: pd.Index, message: str | pd.Series) -> None:
    """Gives rows a fault, unless they have one."""
    if len(index):
        rows.loc[index, "fault"] = rows.loc[index, "fault"].mask(rows.loc[index, "fault"] == "", message)


def move(rows: pd.DataFrame, by_s: pd.Series) -> None:
    """Shifts the rows of the index. Nine decimals are all that any table gives."""
    for name in ("start_s", "end_s") if len(by_s) else ():
        rows.loc[by_s.index, name] = (rows.loc[by_s.index, name] + by_s).round(9)


def count_from_file(rows: pd.DataFrame, starts: pd.DataFrame) -> None:
    """Turns date-times into seconds. `starts` describes each row's recording, as `Deployments` does."""
    local = rows.loc[starts.index, "clock"] == LOCAL
    move(rows, -(starts["start_utc_s"] + starts["clock_ahead_s"] * local))
    # A float of seconds since 1970 is good to a microsecond.
    rows.loc[starts.index, ["start_s", "end_s"]] = rows.loc[starts.index, ["start_s", "end_s"]].round(6)
    rows.loc[starts.index, "clock"] = IN_FILE
    undated = starts.index[starts["start_utc_s"].isna()]
    blame(rows, undated, "It has a date-time, but its recording's name gives no start. Set data.time_format.")


def implied_rate(rows: pd.DataFrame, keys: list[str]) -> pd.Series:
    """The sample rate that the lengths of calls in samples and in seconds show, for each row's group."""
    within = ((rows["end_file"] == "") | (rows["end_file"] == rows["file"])) & (
        rows["end_sample"] > rows["start_sample"]
    )
    lengths = pd.DataFrame(
        {"samples": rows["end_sample"] - rows["start_sample"], "s": rows["end_s"] - rows["start_s"]}
    )
    sums = lengths.where(within).groupby([rows[key] for key in keys]).transform("sum")
    rate = (sums["samples"] / sums["s"]).where(sums["samples"] >= _FEWEST_SAMPLES)
    common = _COMMON_RATES_HZ[np.searchsorted((_COMMON_RATES_HZ[1:] + _COMMON_RATES_HZ[:-1]) / 2, rate)]
    return rate.round().mask((rate / common - 1).abs() < _RATE_TOLERANCE, common)


def count_from_samples(rows: pd.DataFrame, rate: pd.Series) -> None:
    by_s = rows.loc[rate.index, "start_sample"] / rate - rows.loc[rate.index, "start_s"]
    # In a table's first file the seconds are right already, and finer.
    move(rows, by_s[by_s.abs() * rate > 2])


def report_faults(rows: pd.DataFrame, column: str, kind: str, problems: Problems, *, fatal: bool) -> None:
    """One problem for each fault of each table, at the first row that has it."""
    faulty = rows[rows[column] != ""].drop_duplicates(["table", "row", "file"])
    for (table, fault), (row, count) in (
        faulty.groupby(["table", column], sort=False)["row"].agg(["min", "size"]).iterrows()
    ):
        more = f" The same goes for {count - 1:,} more {'rows' if count > 2 else 'row'}." if count > 1 else ""
        mend = " Mend it, or set data.skip_bad_rows=true." if fatal else " It is left out."
        problems.add(kind, fault + more + mend, table, int(row) or None, fatal=fatal)
