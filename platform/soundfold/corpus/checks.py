"""Faults that show only when tables or recordings are compared with each other."""

import re

import pandas as pd

from soundfold.corpus.blocks import join_groups
from soundfold.corpus.names import name_of, some
from soundfold.corpus.problems import Problems
from soundfold.corpus.sources import DEFAULT_LABEL, TableFacts

_SAME_S = 0.005  # Raven prints some times to three decimals, and bands to one.
_SAME_HZ = 0.1


def mark_repeats(rows: pd.DataFrame, problems: Problems) -> pd.DataFrame:
    """Adds `repeat` to rows that give an earlier row's call again, and drops those from another table."""
    keys = ["audio", "label", "status"]
    ordered = rows.sort_values([*keys, "start_s", "end_s", "low_hz"], kind="stable")
    first = _first_alike(ordered, keys)
    repeat = (first != ordered.index).reindex(rows.index)
    earlier = rows.loc[first[rows.index], ["table", "row"]].set_axis(rows.index).add_prefix("first_")
    elsewhere = repeat & (earlier["first_table"] != rows["table"])
    told = pd.concat([rows, earlier], axis=1)[repeat & ~rows["continued"]].drop_duplicates(["table", "row"])
    message = "It gives the same call as {first_table}, row {first_row}, and counts once."
    problems.note_rows("same call twice", told, message)

    calls = rows[~repeat & (rows["status"] == "present") & rows["high_hz"].notna() & ~rows["continued"]]
    ordered = calls.sort_values(["audio", "start_s", "end_s", "low_hz"], kind="stable")
    other = rows.loc[_first_alike(ordered, ["audio"]), ["table", "row", "label"]].set_axis(ordered.index)
    told = pd.concat([ordered, other.add_prefix("first_")], axis=1)[other["table"] != ordered["table"]]
    message = (
        "Its box is {label!r} here and {first_label!r} in {first_table}, row {first_row}. Both are kept."
    )
    problems.note_rows("same call with two labels", told, message)
    return rows.assign(repeat=repeat)[~elsewhere]


def _first_alike(ordered: pd.DataFrame, keys: list[str]) -> pd.Series:
    """For each of the sorted rows, the index of the earliest one with the same keys and box."""
    alike = (ordered[keys] == ordered[keys].shift()).all(axis=1)
    for name, tolerance in (
        ("start_s", _SAME_S),
        ("end_s", _SAME_S),
        ("low_hz", _SAME_HZ),
        ("high_hz", _SAME_HZ),
    ):
        alike &= ordered[name].fillna(-1).diff().abs() <= tolerance
    # Clicks can be shorter than the tolerance, and still be two.
    alike &= ~(ordered["start_s"].diff() > (ordered["end_s"] - ordered["start_s"]) / 10)
    return ordered.index.to_series().groupby((~alike).cumsum()).transform("min")


def join_copies(recordings: pd.DataFrame, problems: Problems) -> pd.DataFrame:
    """The same audio in two blocks is a leak. Within a block its copies become one group."""
    fingerprint = recordings["fingerprint"].replace("", None)
    first: dict[str, tuple[str, str]] = {}
    copies = recordings[fingerprint.notna() & fingerprint.duplicated(keep=False)]
    for copy in copies.itertuples():
        twin, twin_block = first.setdefault(copy.fingerprint, (copy.file, copy.block))
        if twin == copy.file:
            continue
        if copy.block != twin_block:
            message = (
                f"It is the same audio as {twin}, so the blocks {copy.block} and {twin_block} would "
                "test on each other's training data. Remove one, or leave its folder out with data.exclude."
            )
            problems.add("same audio in two blocks", message, copy.file)
        else:
            problems.note(
                "same audio twice", f"It is the same audio as {twin}. No split parts them.", copy.file
            )
    return recordings.assign(group=join_groups(recordings["group"], [recordings["block"], fingerprint]))


def check_unlabelled(tables: dict[str, TableFacts], namesakes: dict[str, str], problems: Problems) -> None:
    """Tables without labels are all about one kind of call, unless something suggests otherwise."""
    bare = [name for name, facts in tables.items() if facts.unlabelled]
    if not bare:
        return
    # What a table's name says beyond the name of its recording.
    extras = {
        frozenset(
            _words(name_of(tables[name].file))
            - _words(namesakes.get(name, ""))
            - _words("table selections label labels txt csv tsv")
        )
        for name in bare
    }
    labelled = any(facts.n_rows and not facts.unlabelled for facts in tables.values())
    if labelled or len(extras) > 1:
        reason = "other tables have labels" if labelled else f"the names of {some(bare, 3)} differ"
        message = (
            f"It has no column of labels, and {reason}. Take labels from the names with data.label_pattern, "
            "such as '_([a-z]+)\\.txt', or give them one with data.label."
        )
        problems.add("no labels", message, bare[0])
    else:
        problems.note(
            "no labels",
            f"Its rows have no label, and get {DEFAULT_LABEL!r}. Set data.label for another.",
            bare[0],
        )


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name.lower()))
