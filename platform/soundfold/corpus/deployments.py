"""When each recording began, in UTC, and what is known of the recorder that made it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np
import pandas as pd

from soundfold.corpus.clocks import date_order, epoch_s, in_zone, parse_datetime, parse_zone, time_in_name
from soundfold.corpus.layouts import Tree
from soundfold.corpus.listing import Entry
from soundfold.corpus.names import fold, folder_of, some
from soundfold.corpus.problems import Problems, describe
from soundfold.corpus.rows import tidy
from soundfold.corpus.settings import DataSettings
from soundfold.corpus.tables import TableError, open_tables
from soundfold.errors import UserError

_NAMES = {
    "folder": "folder directory",
    "name": "deployment deploymentid",
    "site": "site sitename siteid locationname location",
    "zone": "timezone tz utcoffset utcoffseth utcoffsethours",
    "channel": "channel audiochannelnumber",
    "start": "start startdate starttime deploymentdate deploymentstart deployed startutc",
    "end": "end enddate endtime recoverydate deploymentend recovered endutc",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}


@dataclass(frozen=True)
class Deployment:
    zone: tzinfo
    """Of the recorder's clock."""
    site: str = ""
    channel: float = np.nan
    start_utc_s: float = -np.inf
    end_utc_s: float = np.inf


@dataclass(frozen=True)
class Deployments:
    settings: DataSettings
    by_folder: dict[tuple[str, ...], list[Deployment]] = field(default_factory=dict)
    """By the folded steps of the folder whose audio they describe."""

    def describe(self, files: Iterable[str]) -> pd.DataFrame:
        """For each path below the root: `start_utc_s`, `clock_ahead_s`, and the fields of its `Deployment`.

        The start is NaN where the name gives none. `clock_ahead_s` is how far the name's clock is ahead of UTC.
        """
        default, by_folder, found = [Deployment(parse_zone(self.settings.timezone))], {}, []
        for file in files:
            if (folder := folder_of(file)) not in by_folder:
                by_folder[folder] = self._nearest(folder) or default
            time, options = time_in_name(file, self.settings.time_format), by_folder[folder]
            if time is None:
                found.append((np.nan, np.nan, options[0]))
                continue
            clock_s = epoch_s(time.replace(tzinfo=None))
            starts = [(in_zone(clock_s, time.tzinfo or option.zone), option) for option in options]
            start, deployment = min(
                starts, key=lambda pair: max(pair[1].start_utc_s - pair[0], pair[0] - pair[1].end_utc_s)
            )
            found.append((start, clock_s - start, deployment))
        columns = ["start_utc_s", "clock_ahead_s", "site", "channel", "deployed_utc_s", "recovered_utc_s"]
        rows = [
            (start, ahead, it.site, it.channel, it.start_utc_s, it.end_utc_s) for start, ahead, it in found
        ]
        return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns, float) | {"site": "str"})

    def start_utc(self, files: Iterable[str]) -> pd.Series:
        """When each recording began, from its path below the root. NaT where the name does not say."""
        return to_utc(self.describe(files)["start_utc_s"])

    def _nearest(self, folder: str) -> list[Deployment]:
        """The deployments of the innermost folder on the path that has any."""
        steps = _steps(folder)
        runs = (steps[first:stop] for stop in range(len(steps), 0, -1) for first in range(stop))
        return next((self.by_folder[run] for run in (*runs, ()) if run in self.by_folder), [])


def to_utc(seconds: pd.Series) -> pd.Series:
    return pd.to_datetime((seconds * 1e3).round(), unit="ms", utc=True).dt.as_unit("us")


def read_deployments(root: str, settings: DataSettings | None = None) -> Deployments:
    """The deployments tables below a folder of audio, or the one that `settings.deployments` names.

    `read_deployments(root, settings).start_utc(files)` dates any audio, annotated or not.
    """
    problems = Problems()
    deployments = deployments_of(Tree.of(root, settings or DataSettings()), problems)
    if fatal := [problem for problem in problems if problem.fatal]:
        raise UserError(describe(fatal))
    return deployments


def deployments_of(tree: Tree, problems: Problems) -> Deployments:
    deployments = Deployments(tree.settings)
    folders = {step for folder in {folder_of(entry.file) for entry in tree.audio} for step in _steps(folder)}
    for entry in tree.deployments:
        try:
            rows = _read_rows(entry, tree.settings)
        except TableError as error:
            problems.add("bad deployment", str(error), entry.file, error.row)
            continue
        order = tree.settings.date_order or date_order(
            cells.get(role, "") for _, cells in rows for role in ("start", "end")
        )
        for row, cells in rows:
            keys = [_steps(cells[role]) for role in ("folder", "name", "site") if cells.get(role)]
            key = next((key for key in keys if folders.issuperset(key)), None)
            if "folder" not in cells and (
                not keys or (len(rows) == 1 and (key is None or folder_of(entry.file)))
            ):
                key = _steps(folder_of(entry.file))
            if key is None:
                names = some([cells[role] for role in ("folder", "name", "site") if cells.get(role)])
                problems.note("unused deployment", f"No folder of audio is called {names}.", entry.file, row)
            elif deployment := _deployment(cells, order, tree.settings, problems, entry.file, row):
                deployments.by_folder.setdefault(key, []).append(deployment)
    return deployments


def _steps(folder: str) -> tuple[str, ...]:
    return tuple(fold(step) for step in folder.replace("\\", "/").split("/") if step not in ("", "."))


def _read_rows(entry: Entry, settings: DataSettings) -> list[tuple[int, dict[str, str]]]:
    def recognise(row: Sequence[str]) -> int:
        return len({_ROLES[key] for key in map(fold, row) if key in _ROLES})

    try:
        table = open_tables(entry, recognise, settings.encoding)[0]
    except TableError as error:
        if not error.doubtful:
            raise
        raise TableError(
            "No row names columns such as folder, site, timezone, channel, start and end."
        ) from error
    for column in table.columns[len(table.header) :]:
        for row in (row for row, cell in zip(table.rows, column, strict=True) if cell.strip()):
            raise TableError(
                "It has more cells than the header. Quote any text that holds the separator.", row
            )
    columns: dict[str, list[str]] = {}
    for at, name in enumerate(table.header):
        if (role := _ROLES.get(fold(name))) and role not in columns:
            columns[role] = table.cells(at)
            if role in ("start", "end") and "utc" in fold(name):
                columns[role] = [re.sub(r"^([^+]*:[\d.]+)$", r"\1Z", cell) for cell in columns[role]]
    return [(row, {role: cells[at] for role, cells in columns.items()}) for at, row in enumerate(table.rows)]


def _deployment(
    cells: dict[str, str], order: str | None, settings: DataSettings, problems: Problems, table: str, row: int
) -> Deployment | None:
    channel = cells.get("channel", "").removesuffix(".0")
    try:
        zone = parse_zone(cells.get("zone") or settings.timezone)
        if channel and not (channel.isdecimal() and int(channel)):
            raise ValueError(f"The channel {channel!r} is not a whole number from 1")
    except ValueError as error:
        problems.add("bad deployment", f"{error}.", table, row)
        return None
    limits = {"start": -np.inf, "end": np.inf}
    for role in (role for role in limits if cells.get(role)):
        try:
            time = parse_datetime(cells[role], order)
        except ValueError as error:
            message = f"The {role}, {cells[role]!r}, {error}. It is ignored, so no audio is left out for it."
            problems.note("bad deployment date", message, table, row)
            continue
        whole_day = role == "end" and time.time() == time.min.time() and len(cells[role]) <= 11
        limits[role] = in_zone(epoch_s(time.replace(tzinfo=None)) + 86_400 * whole_day, time.tzinfo or zone)
    if limits["end"] <= limits["start"]:
        problems.add("bad deployment", "It ends before it starts.", table, row)
        return None
    return Deployment(zone, tidy(cells.get("site", "")), float(channel or "nan"), *limits.values())
