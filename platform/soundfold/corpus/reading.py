"""From settings to a corpus."""

import pandas as pd

from soundfold import storage
from soundfold.corpus.audio import Header
from soundfold.corpus.headers import read_headers
from soundfold.corpus.listing import list_audio
from soundfold.corpus.records import EVERY_CLASS, Corpus, Problem
from soundfold.corpus.settings import DataSettings
from soundfold.errors import UserError
from soundfold.samples import to_samples


def read_corpus(settings: DataSettings, *, header_cache: str | None = None) -> Corpus:
    """Reads the plain layout."""
    if settings.root is None:
        raise UserError("Set data.root to the folder that holds your audio and annotations.")
    root = storage.absolute(settings.root)
    entries = [entry for entry in list_audio(root) if entry.file.split("/")[0] not in settings.exclude]
    found, problems = [], []
    for entry, header in zip(entries, read_headers(entries, header_cache), strict=True):
        if isinstance(header, Header):
            found.append((entry.file, entry.url, entry.stamp, header.sample_rate, header.n_samples))
        else:
            problems.append(
                Problem("unreadable audio", header, entry.file, fatal=not settings.skip_unreadable)
            )
    recordings = pd.DataFrame(found, columns=["file", "url", "stamp", "sample_rate", "n_samples"])
    site = recordings["file"].str.split("/").str[0]
    recordings = recordings.assign(
        block=site, site=site, group=recordings["file"], split="", channel=0, start_utc=pd.NaT
    )
    rows = pd.read_csv(storage.join(root, "annotations.csv"), dtype={"label": str})
    rows = rows.reindex(columns=["file", "label", "start_s", "end_s", "low_hz", "high_hz", "status"])
    rows = rows.merge(recordings.reset_index(names="recording"), on="file")
    classes = settings.classes or {label: (label,) for label in rows["label"]}
    names = tuple(sorted(classes))
    rows["class_id"] = rows["label"].map({label: names.index(c) for c in names for label in classes[c]})
    rows = rows[rows["class_id"].notna() & (rows["status"] != "absent")]
    end_s = rows["end_s"].fillna(rows["n_samples"] / rows["sample_rate"])
    calls = pd.DataFrame(
        {
            "recording": rows["recording"],
            "class_id": rows["class_id"].astype(int),
            "start_samples": to_samples(rows["start_s"].fillna(0), rows["sample_rate"]),
            "end_samples": rows["n_samples"].clip(upper=to_samples(end_s, rows["sample_rate"])),
            "low_hz": rows["low_hz"],
            "high_hz": rows["high_hz"],
            "unknown": rows["status"] == "unknown",
            "whole_file": rows["start_s"].isna(),
        }
    )
    reviewed = pd.DataFrame(
        {
            "recording": recordings.index,
            "class_id": EVERY_CLASS,
            "start_samples": 0,
            "end_samples": recordings["n_samples"],
        }
    )
    calls = calls.sort_values(list(calls.columns), ignore_index=True)
    return Corpus(root, names, recordings, calls, reviewed, tuple(problems))


def require_clean(corpus: Corpus) -> None:
    """Raises one error that lists the fatal problems."""
    if fatal := [problem for problem in corpus.problems if problem.fatal]:
        raise UserError("\n".join(f"{problem.file}: {problem.message}" for problem in fatal[:20]))
