"""Which time was reviewed for which class. Only there does the lack of a call mean that none is there."""

from collections import Counter

import numpy as np
import pandas as pd

from soundfold.corpus.matching import Matcher
from soundfold.corpus.names import folder_of, some
from soundfold.corpus.problems import Problems
from soundfold.corpus.records import EVERY_CLASS
from soundfold.corpus.settings import DataSettings
from soundfold.corpus.sources import FOLDERS, TableFacts

NO_CLASS = -2
"""The `class_id` of a row whose label is in no class."""
SPAN = ["audio", "class_id", "start_samples", "end_samples"]


def with_classes(rows: pd.DataFrame, classes: dict[str, tuple[str, ...]]) -> pd.DataFrame:
    """Adds `class_id`, and repeats the rows of a label that is in several classes."""
    pairs = [(label, class_id) for class_id, labels in enumerate(classes.values()) for label in set(labels)]
    ids = pd.DataFrame(pairs, columns=["label", "class_id"]).astype({"label": "str", "class_id": float})
    rows = rows.merge(ids, on="label", how="left")
    return rows.assign(
        class_id=rows["class_id"].fillna(NO_CLASS).mask(rows["any_class"], EVERY_CLASS).astype(np.int64)
    )


def covered_by_tables(
    rows: pd.DataFrame,
    tables: dict[str, TableFacts],
    namesakes: dict[str, int | str],
    recordings: pd.DataFrame,
    matcher: Matcher,
    problems: Problems,
) -> pd.DataFrame:
    """`table, audio`: the recordings that each table says were gone through from end to end."""
    named_by = rows.groupby("table")["audio"].unique().to_dict()
    in_folder = {folder: index.to_numpy() for folder, index in recordings.groupby("folder").groups.items()}
    tables_near = Counter(matcher.scope(facts.file) for facts in tables.values())
    covered, guessed = {}, {}
    for name, facts in tables.items():
        named, namesake = named_by.get(name, np.empty(0, np.int64)), namesakes[name]
        if facts.only_rows or (facts.n_rows and not len(named) and facts.covers != ""):
            continue
        if facts.covers is not None and facts.names_files:
            found = [audio for folder, audio in in_folder.items() if folder.startswith(facts.covers)]
        elif isinstance(namesake, int):
            # Raven names the table of a run of files after the first one.
            ends, folder = [namesake, *named], in_folder.get(folder_of(matcher.files[namesake]), named)
            found = [
                folder[np.searchsorted(folder, min(ends)) : np.searchsorted(folder, max(ends), "right")],
                named,
            ]
        elif len(named):
            found = [in_folder[folder] for folder in {folder_of(matcher.files[audio]) for audio in named}]
            guessed[name] = np.concatenate(found)
        elif matcher.is_named_for_a_folder(facts.file) or (
            facts.names_files and (facts.label or tables_near[matcher.scope(facts.file)] == 1)
        ):
            found = [recordings.index.intersection(matcher.near(facts.file)).to_numpy()]
        else:
            found = []
        if not found and not facts.n_rows:
            problems.note("table without audio", "It has no rows, and its name matches no recording.", name)
        covered[name] = np.unique(np.concatenate([named, *found]))
    silent = np.setdiff1d(np.concatenate([np.empty(0, np.int64), *guessed.values()]), rows["audio"])
    if len(silent):
        problems.note(
            "taken as silent",
            f"No row names {some([matcher.files[audio] for audio in silent], 3)}, but a table covers their folder, "
            "so they count as reviewed and without calls. If they were not reviewed, set data.reviewed.",
        )
    return pd.DataFrame(
        {
            "table": pd.Series(
                np.repeat(list(covered), [len(audio) for audio in covered.values()]), dtype="str"
            ),
            "audio": np.concatenate([np.empty(0, np.int64), *covered.values()]),
        }
    )


def find_reviewed(
    rows: pd.DataFrame,
    stretches: pd.DataFrame | None,
    covered: pd.DataFrame,
    tables: dict[str, TableFacts],
    recordings: pd.DataFrame,
    settings: DataSettings,
) -> pd.DataFrame:
    """Spans of `SPAN`. `covered` has a `class_id`, which is `EVERY_CLASS` unless its table is for one label."""
    decided = rows[rows["status"] != "unknown"]
    only_rows = decided["table"].isin([name for name, facts in tables.items() if facts.only_rows])
    parts = [decided.loc[(decided["status"] == "absent") | only_rows, SPAN]]
    if settings.reviewed == "rows":
        # Whoever checked a row for one class would have marked another, unless the user doubts that.
        heard = decided[~only_rows & (decided["status"] == "present")]
        parts.append(
            heard[SPAN] if settings.unlisted == "unknown" else heard[SPAN].assign(class_id=EVERY_CLASS)
        )
    elif stretches is not None and settings.reviewed != "all":
        parts.append(stretches[SPAN])
    else:
        if settings.reviewed == "all":
            covered = pd.DataFrame({"audio": recordings.index, "class_id": EVERY_CLASS})
        if settings.unlisted == "absent":
            covered = covered.assign(class_id=EVERY_CLASS)
        elif settings.unlisted == "unknown":
            every = covered["class_id"] == EVERY_CLASS
            listed = decided[(decided["class_id"] >= 0) & decided["audio"].isin(covered.loc[every, "audio"])]
            silent = (
                covered["table"].isin([name for name, facts in tables.items() if not facts.n_rows])
                if "table" in covered
                else False
            )
            covered = pd.concat([covered[~every | silent], listed[["audio", "class_id"]]])
        whole = covered[["audio", "class_id"]].drop_duplicates()
        parts.append(
            whole.assign(start_samples=0, end_samples=recordings.loc[whole["audio"], "n_samples"].to_numpy())
        )
    if settings.unlisted == "absent":
        parts.append(decided.loc[only_rows, SPAN].assign(class_id=EVERY_CLASS))
    reviewed = pd.concat(parts)
    return reviewed[reviewed["class_id"] != NO_CLASS].drop_duplicates()


def check_review(
    rows: pd.DataFrame,
    reviewed: pd.DataFrame,
    tables: dict[str, TableFacts],
    recordings: pd.DataFrame,
    classes: tuple[str, ...],
    settings: DataSettings,
    problems: Problems,
) -> None:
    """Reports what is left unknown, and asks where the rows can be taken in two ways."""
    if unheard := list(recordings.loc[~recordings.index.isin(pd.concat([reviewed, rows])["audio"]), "file"]):
        message = (
            f"No table covers {some(unheard, 3)}, so no time there counts as free of calls. "
            "If all the audio was reviewed, set data.reviewed=all."
        )
        problems.add("not reviewed", message, fatal=False)
    block_of = recordings["block"]
    for block, ids in reviewed["class_id"].groupby(block_of[reviewed["audio"]].to_numpy()).unique().items():
        if (
            EVERY_CLASS not in ids
            and settings.unlisted is None
            and (left := sorted(set(classes) - {classes[at] for at in ids}))
        ):
            message = (
                f"{block} has no table for {some(left)}, so all its time is unknown for that. "
                "If no such call was found there, set data.unlisted=absent."
            )
            problems.note("not reviewed", message)

    listed = rows[~rows["table"].isin([name for name, facts in tables.items() if facts.only_rows])]
    tagged = listed[listed["start_s"].isna() & (listed["class_id"] >= 0)]
    partly = (tagged.groupby("audio")["class_id"].nunique() < len(classes)).any()
    if settings.unlisted is None and partly and (tagged["status"] == "present").any():
        problems.add(
            "unlisted classes",
            f"Whole recordings are labelled with some of the classes {some(list(classes))}. Say what holds for the "
            "others: data.unlisted=absent if they were listened for, or data.unlisted=unknown if they may be there."
            + " If these folders are sites and not labels, add annotations.csv."
            * (FOLDERS in tables),
            tagged["table"].iloc[0],
        )
    whole = reviewed[
        (reviewed["start_samples"] == 0)
        & (reviewed["end_samples"] == recordings.loc[reviewed["audio"], "n_samples"].to_numpy())
    ]
    checked = listed[
        listed["start_s"].notna() & (listed["status"] == "absent") & listed["audio"].isin(whole["audio"])
    ]
    finds = listed[listed["table"].isin([name for name, facts in tables.items() if facts.from_detector])]
    if settings.reviewed is None and len(finds := finds[finds["audio"].isin(whole["audio"])]):
        problems.add(
            "a detector's rows",
            "It holds a detector's scores. Say what was checked: data.reviewed=rows if only its rows were, or "
            "data.reviewed=all if someone went through all the audio.",
            finds["table"].iloc[0],
        )
    elif settings.reviewed is None and len(checked):
        problems.note(
            "rows marked absent",
            f"{len(checked):,} rows mark stretches without calls, and so far the time outside all rows counts as "
            "such too. If only the rows were checked, set data.reviewed=rows.",
            checked["table"].iloc[0],
        )
