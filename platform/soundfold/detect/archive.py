"""The audio to predict on, as far as names and deployment tables describe it. No audio is opened."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from soundfold import storage
from soundfold.corpus.deployments import deployments_of
from soundfold.corpus.layouts import Tree
from soundfold.corpus.listing import Entry, list_files
from soundfold.corpus.names import captured, folder_of, is_container, is_date, name_of
from soundfold.corpus.problems import Problems, describe
from soundfold.corpus.settings import DataSettings
from soundfold.errors import UserError


def list_archive(sources: Sequence[str], settings: DataSettings) -> pd.DataFrame:
    """A row for each recording in these files and folders, in order of `file`.

    - `file` is the path below the deepest folder that holds them all; `url` and `size_bytes`.
    - `key` changes when the file or the chosen `channel` (from 0) does.
    - `recorder`; `start_utc_s`, NaN where the name gives none; `deployed_utc_s` and `recovered_utc_s`.
    """
    root, entries = _listed(sources)
    tree, problems = Tree(root, entries, settings, is_file=False, trust_scores=False), Problems()
    deployments = deployments_of(tree, problems)
    if fatal := [problem for problem in problems if problem.fatal]:
        raise UserError(describe(fatal))
    files = [entry.file for entry in tree.audio]
    archive = deployments.describe(files)
    channel = archive["channel"].fillna(1) if settings.channel is None else settings.channel
    archive = archive.assign(
        file=files,
        url=[entry.url for entry in tree.audio],
        size_bytes=[entry.size_bytes for entry in tree.audio],
        channel=channel - 1,
    ).astype({"channel": "int64"})
    return archive.assign(
        key=[f"{entry.stamp}-{at}" for entry, at in zip(tree.audio, archive["channel"], strict=True)],
        recorder=_recorders(files, root, settings.site_pattern),
    )


def _listed(sources: Sequence[str]) -> tuple[str, list[Entry]]:
    found: dict[str, Entry] = {}
    folders = []
    for source in sources:
        entries = list_files(source)
        if not any(entry.is_audio for entry in entries):
            raise UserError(
                f"There is no audio in {source}. Give WAV, FLAC or AIFF files, or folders of them."
            )
        folders.append(folder_of(source) if entries[0].url == source else storage.join(source, ""))
        found |= {entry.url: entry for entry in entries}
    root = folder_of(posixpath.commonprefix(folders))
    return root.rstrip("/"), sorted(
        replace(entry, file=url.removeprefix(root)) for url, entry in found.items()
    )


def _recorders(files: list[str], root: str, pattern: str | None) -> list[str]:
    """What the pattern takes from each path, or else its folder without steps such as `wav` and `2019-03`."""
    if pattern:
        names = [captured(pattern, file) for file in files]
        if "" in names:
            raise UserError(f"data.site_pattern {pattern!r} is not in the path {files[names.index('')]}.")
        return names

    def telling(folder: str) -> str:
        return "/".join(
            step for step in folder.split("/") if step and not (is_container(step) or is_date(step))
        )

    by_folder = {folder: telling(folder) or name_of(telling(root)) for folder in set(map(folder_of, files))}
    return [by_folder[folder_of(file)] for file in files]
