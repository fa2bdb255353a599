"""Joins rows to the headers of their recordings: each call gets its samples, or a reason why it has none."""

import numpy as np
import pandas as pd

from soundfold.corpus.annotations import (
    RUNS_ON,
    blame,
    count_from_file,
    count_from_samples,
    implied_rate,
    move,
)
from soundfold.corpus.cells import IN_FILE, LOCAL
from soundfold.corpus.matching import NO_AUDIO, Matcher
from soundfold.corpus.names import fold
from soundfold.corpus.problems import Problems
from soundfold.corpus.sources import TableFacts
from soundfold.samples import to_samples

MAX_EARLY_S = 1.0
"""A call that starts this long before its file was drawn a little wide. An earlier one is a mistake."""
MAX_GAP_S = 1.0
"""Names give starts to the second, so recordings this far apart may follow without a break."""

_ROUNDING_S = 0.001
_OTHER_RATE = 0.05


def neighbours(recordings: pd.DataFrame) -> pd.DataFrame:
    """Adds `next_audio`, the next recording of the folder, and `joined`: whether it starts as this one ends."""
    ordered = recordings.assign(audio=recordings.index).sort_values(["folder", "start_utc_s", "file"])
    following = ordered.groupby("folder")[["audio", "start_utc_s"]].shift(-1)
    gap_s = following["start_utc_s"] - ordered["start_utc_s"] - ordered["length_s"]
    next_audio = following["audio"].fillna(NO_AUDIO).astype(np.int64)
    return recordings.assign(next_audio=next_audio, joined=gap_s.abs() <= MAX_GAP_S)


def count_in_files(
    rows: pd.DataFrame, tables: dict[str, TableFacts], recordings: pd.DataFrame, matcher: Matcher
) -> pd.DataFrame:
    """Makes every row's times seconds into its recording. `recordings` is indexed as `rows.audio` is."""
    rows = _find_by_time(rows, tables, recordings, matcher).reset_index(drop=True)
    placed = rows[rows["audio"] != NO_AUDIO]
    dated = placed[placed["clock"] != IN_FILE]
    count_from_file(
        rows, recordings.loc[dated["audio"], ["start_utc_s", "clock_ahead_s"]].set_axis(dated.index)
    )

    sampled = placed[placed["start_sample"].notna()]
    own, implied = _of(recordings, sampled, "sample_rate"), implied_rate(sampled, ["table", "file"])
    # The audio may have been resampled since it was annotated.
    count_from_samples(rows, own.astype(float).mask((implied / own - 1).abs() > _OTHER_RATE, implied))

    unsure = placed[placed["table"].isin([name for name, facts in tables.items() if facts.may_run_on])]
    late = (
        (unsure["start_s"] >= _of(recordings, unsure, "length_s")).groupby(unsure["table"]).transform("any")
    )
    several = unsure.groupby("table")["audio"].transform("nunique") > 1
    folders = recordings.groupby("folder")["length_s"]
    for _, table in unsure[late | several].groupby("table"):
        _undo_running_on(
            rows,
            table,
            pd.concat(
                [folders.get_group(name) for name in _of(recordings, table, "folder").unique()]
            ).sort_index(),
        )
    return rows


def _of(recordings: pd.DataFrame, rows: pd.DataFrame, column: str) -> pd.Series:
    return recordings.loc[rows["audio"], column].set_axis(rows.index)


def _undo_running_on(rows: pd.DataFrame, table: pd.DataFrame, lengths_s: pd.Series) -> None:
    """Tries each set of files that Raven may have had open, and takes the times on which all that fit agree."""
    named = lengths_s.index.isin(table["audio"])
    sequences = (0 * lengths_s, lengths_s, lengths_s * named.cumsum().astype(bool), lengths_s * named)
    fitting = []
    for sequence in sequences:
        before_s = (sequence.cumsum() - sequence)[table["audio"]].to_numpy()
        start_s = table["start_s"].to_numpy() - before_s
        if ((start_s > -_ROUNDING_S) & (start_s < lengths_s[table["audio"]].to_numpy())).all():
            fitting.append(before_s)
    if fitting and all(np.allclose(before_s, fitting[0], rtol=0, atol=_ROUNDING_S) for before_s in fitting):
        move(rows, pd.Series(-fitting[0], table.index))
    elif fitting or named.sum() > 1:
        blame(rows, table.index, RUNS_ON)


def _find_by_time(
    rows: pd.DataFrame, tables: dict[str, TableFacts], recordings: pd.DataFrame, matcher: Matcher
) -> pd.DataFrame:
    """Gives rows that have date-times and no file to each recording that they overlap."""
    loose = (rows["audio"] == NO_AUDIO) & (rows["missing"] == "") & (rows["fault"] == "")
    parts = [rows[~loose]]
    for (name, site, clock), table in rows[loose].groupby(["table", "site", "clock"]):
        near = recordings[recordings.index.isin(matcher.near(tables[name].file))].dropna(subset="start_utc_s")
        if site:
            near = near[
                near["site"].map(fold).eq(fold(site))
                | near["site_year"].map(fold).eq(fold(site))
                | near["site"].eq("")
            ]
        begin = (near["start_utc_s"] + near["clock_ahead_s"] * (clock == LOCAL)).sort_values()
        end = (begin + near["length_s"]).reindex(begin.index).to_numpy()
        first = np.searchsorted(np.maximum.accumulate(end), table["start_s"], side="right")
        counts = np.maximum(np.searchsorted(begin, table["end_s"]) - first, 0)
        at = np.repeat(first - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        pairs = table.loc[table.index.repeat(counts)].assign(
            audio=begin.index[at], begin=begin.to_numpy()[at], end=end[at]
        )
        pairs = pairs[pairs["end"] > pairs["start_s"]]
        places = _of(near, pairs, "folder").groupby(level=0).nunique()
        overlap_s = pairs["end"].groupby(level=0).shift() - pairs["begin"]
        crowded = (overlap_s > MAX_GAP_S).groupby(level=0).any() & (places > 1)
        reasons = pd.Series(
            "No recording's name gives a time that covers it. Check data.timezone and data.time_format.",
            table.index,
        )
        reasons[crowded.index[crowded]] = "Several recorders ran at its time. Add a column of files or sites."
        pairs = pairs.drop(crowded.index[crowded])
        pairs = pairs.assign(
            start_s=np.maximum(pairs["start_s"], pairs["begin"]),
            end_s=np.minimum(pairs["end_s"], pairs["end"]),
            continued=pairs.index.duplicated(),
        )
        parts += [pairs.drop(columns=["begin", "end"]), table.assign(missing=reasons).drop(pairs.index)]
    return pd.concat(parts).sort_index(kind="stable")


def fit_to_files(
    rows: pd.DataFrame, tables: dict[str, TableFacts], recordings: pd.DataFrame, problems: Problems
) -> pd.DataFrame:
    """Checks rows against their recordings, cuts them at the ends of files, and adds their samples.

    The part of a call that lies in the next recording becomes a row of its own, marked `continued`.
    """
    rows = rows.assign(file=_of(recordings, rows, "file"))
    length_s, nyquist_hz = _of(recordings, rows, "length_s"), _of(recordings, rows, "sample_rate") / 2
    outside = rows[(rows["start_s"] >= length_s) | (rows["start_s"] < -MAX_EARLY_S) | (rows["end_s"] <= 0)]
    blame(rows, outside.index, _outside(outside.assign(length_s=length_s), tables))
    unheard = rows[(rows["low_hz"] >= nyquist_hz) & (rows["status"] == "present")].assign(
        nyquist_hz=nyquist_hz
    )
    unheard = unheard.dropna(subset="row")
    blame(
        rows,
        unheard.index,
        _told(
            unheard,
            "Its band starts at {low_hz:g} Hz, above the Nyquist frequency of {file}, {nyquist_hz:g} Hz.",
        ),
    )

    good = (rows["fault"] == "") & rows["start_s"].notna()
    problems.note_rows(
        "call clipped",
        rows[good & (rows["start_s"] < -_ROUNDING_S)],
        "It starts before {file} does, and is clipped.",
    )
    tall = rows[good & (rows["high_hz"] > nyquist_hz + 1) & (rows["low_hz"].fillna(0) < nyquist_hz)]
    problems.note_rows(
        "band clipped",
        tall,
        "Its band reaches {high_hz:g} Hz, above the Nyquist frequency of {file}, and is clipped.",
    )
    rows = pd.concat([rows, *_carry_over(rows[good], tables, recordings, problems)]).sort_index(kind="stable")
    rows = rows.reset_index(drop=True)

    length_s, rate, n_samples = (
        _of(recordings, rows, name) for name in ("length_s", "sample_rate", "n_samples")
    )
    banded = (rows["low_hz"].notna() | rows["high_hz"].notna()) & ~(rows["low_hz"] >= rate / 2)
    rows = rows.assign(
        start_s=rows["start_s"].clip(0, length_s),
        end_s=rows["end_s"].clip(0, length_s),
        low_hz=rows["low_hz"].fillna(0).where(banded),
        high_hz=np.fmin(rows["high_hz"], rate / 2).where(banded),
    )
    start = np.minimum(to_samples(rows["start_s"].fillna(0), rate), n_samples - 1)
    end = np.clip(to_samples(rows["end_s"].fillna(length_s), rate), start + 1, n_samples)
    return rows.assign(start_samples=start, end_samples=end)


def _told(rows: pd.DataFrame, template: str) -> pd.Series:
    return pd.Series([template.format_map(row) for row in rows.to_dict("records")], rows.index, dtype="str")


def _outside(rows: pd.DataFrame, tables: dict[str, TableFacts]) -> pd.Series:
    rows = rows.dropna(subset="row")[["table", "start_s", "file", "length_s"]]
    advice = " If the table spans several files, save it with Raven's Begin File and File Offset (s)."
    spanning = [name for name, facts in tables.items() if facts.raven and not facts.names_files]
    told = _told(rows, "It starts at {start_s:.10g} s, outside {file}, which is {length_s:.10g} s long.")
    return told.mask(rows["table"].isin(spanning), told + advice)


def _carry_over(
    rows: pd.DataFrame, tables: dict[str, TableFacts], recordings: pd.DataFrame, problems: Problems
) -> list[pd.DataFrame]:
    """The parts of rows that lie in later recordings. Overhang with nowhere to go is reported."""
    spanning = rows.groupby("table")["audio"].transform("nunique") > 1
    raven = [name for name, facts in tables.items() if facts.raven and facts.names_files]
    # Raven lays the files of a table end to end, whatever time lies between them.
    rows = rows.assign(in_sequence=spanning & rows["table"].isin(raven) & (rows["end_file"] == ""))
    parts: list[pd.DataFrame] = []
    while True:
        over_s = (rows["end_s"] - _of(recordings, rows, "length_s")).round(9)
        rows = rows.assign(over_s=over_s)[
            over_s > np.maximum(_ROUNDING_S, 2 / _of(recordings, rows, "sample_rate"))
        ]
        if rows.empty:
            return parts
        named = rows["end_audio"].isin(recordings.index)
        following = _of(recordings, rows, "next_audio")
        # A call of many files goes through those between, on its way to the one that it ends in.
        direct = named & (
            rows["over_s"] <= recordings["length_s"].reindex(rows["end_audio"]).to_numpy() + _ROUNDING_S
        )
        goes_on = named | _of(recordings, rows, "joined") | rows["in_sequence"]
        target = rows["end_audio"].where(direct, following.where(goes_on, NO_AUDIO))
        problems.note_rows(
            "call clipped",
            rows[target == NO_AUDIO],
            "It ends {over_s:.6g} s past the end of {file}, and is clipped.",
        )
        rows = rows.assign(audio=target)[target != NO_AUDIO]
        rows = rows.assign(
            before=rows["file"],
            file=_of(recordings, rows, "file"),
            start_s=0.0,
            end_s=rows["over_s"],
            continued=True,
        )
        problems.note_rows(
            "call across files",
            rows[~direct[rows.index]],
            "It is clipped at the end of {before}, and its last {over_s:.6g} s are put in {file}.",
        )
        parts.append(rows.drop(columns=["before", "over_s", "in_sequence"]))
        rows = rows.assign(end_audio=rows["end_audio"].mask(direct[rows.index], NO_AUDIO))
