"""What headers, deployments and rows say of each recording: its length, its channel, its time in the water."""

import numpy as np
import pandas as pd

from soundfold.corpus.audio import Header
from soundfold.corpus.headers import read_headers
from soundfold.corpus.listing import Entry
from soundfold.corpus.names import some
from soundfold.corpus.problems import Problems
from soundfold.corpus.records import EVERY_CLASS
from soundfold.corpus.settings import DataSettings
from soundfold.samples import to_samples


def with_headers(
    files: pd.DataFrame, entries: list[Entry], cache: str | None, settings: DataSettings, problems: Problems
) -> pd.DataFrame:
    """The files that can be read, with their headers. `files` is indexed by positions in `entries`."""
    found = {}
    for audio, header in zip(
        files.index, read_headers([entries[at] for at in files.index], cache), strict=True
    ):
        entry = entries[audio]
        if isinstance(header, Header):
            found[audio] = (
                entry.url,
                entry.stamp,
                header.fingerprint,
                header.sample_rate,
                header.n_samples,
                header.channels,
            )
        else:
            mend = (
                "It is left out."
                if settings.skip_unreadable
                else "Mend it, or set data.skip_unreadable=true."
            )
            message = f"{header[0].upper()}{header[1:]}. {mend}"
            problems.add("unreadable audio", message, entry.file, fatal=not settings.skip_unreadable)
    kinds = dict.fromkeys(("url", "stamp", "fingerprint"), "str") | dict.fromkeys(
        ("sample_rate", "n_samples", "channels"), "int64"
    )
    headers = pd.DataFrame(found.values(), pd.Index(list(found), dtype=np.int64), list(kinds)).astype(kinds)
    return files.join(headers.assign(length_s=headers["n_samples"] / headers["sample_rate"]), how="inner")


def in_the_water(recordings: pd.DataFrame, problems: Problems) -> pd.DataFrame:
    """Leaves out recordings that were made wholly before a deployment or after its recovery."""
    start = recordings["start_utc_s"]
    dry = (start + recordings["length_s"] <= recordings["deployed_utc_s"]) | (
        start >= recordings["recovered_utc_s"]
    )
    for file in recordings.loc[dry, "file"]:
        problems.note(
            "outside its deployment",
            "It lies outside its deployment's dates, and is left out with its rows.",
            file,
        )
    return recordings[~dry]


def dry_stretches(recordings: pd.DataFrame) -> pd.DataFrame:
    """The starts and ends of recordings that lie outside their deployment, where every class is unknown."""
    dated = recordings.dropna(subset="start_utc_s")
    deployed, recovered = (
        to_samples((dated[name] - dated["start_utc_s"]).clip(0, dated["length_s"]), dated["sample_rate"])
        for name in ("deployed_utc_s", "recovered_utc_s")
    )
    spans = pd.concat(
        pd.DataFrame(
            {"audio": dated.index, "class_id": EVERY_CLASS, "start_samples": start, "end_samples": end}
        )
        for start, end in ((0, deployed), (recovered, dated["n_samples"].to_numpy()))
    )
    return spans[spans["start_samples"] < spans["end_samples"]]


def choose_channels(
    recordings: pd.DataFrame, rows: pd.DataFrame, settings: DataSettings, problems: Problems
) -> tuple[pd.Series, pd.Series]:
    """Each recording's channel, from 0, and which rows were marked on another one.

    A file of one channel was often cut from a file of many, so the channel that its rows name is ignored.
    """
    several = recordings[recordings["channels"] > 1]
    marked = rows[rows["audio"].isin(several.index) & (rows["channel"] > 0)]
    chosen = (
        several["channel"] if settings.channel is None else pd.Series(float(settings.channel), several.index)
    )
    own = marked.groupby("audio")["channel"].agg(["min", "max"]).reindex(several.index)
    low, high = (
        own[end].fillna(own[end].groupby(several["folder"]).transform(end)) for end in ("min", "max")
    )
    if torn := list(several.loc[chosen.isna() & (low < high), "file"]):
        message = (
            f"Calls were marked on several channels of {some(torn, 3)}, or of their folder. "
            "Choose one with data.channel, or in a deployments table."
        )
        problems.add("several channels", message)
    chosen = chosen.fillna(low).fillna(1)
    for audio in several.index[chosen > several["channels"]]:
        count = several.at[audio, "channels"]
        message = f"It has {count} channels, and no channel {chosen[audio]:g}. Set data.channel."
        problems.add("no such channel", message, several.at[audio, "file"])
    others = marked[marked["channel"] != chosen[marked["audio"]].to_numpy()]
    message = "It was marked on channel {channel:g}, which is not the one read, so its time there is unknown."
    problems.note_rows("call on another channel", others[others["status"] == "present"], message)
    channel = (chosen - 1).reindex(recordings.index, fill_value=0).astype(np.int64)
    return channel, rows.index.to_series().isin(others.index)
