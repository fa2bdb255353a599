"""Decides which column of a table holds what. Where that is not clear it asks, and never guesses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from soundfold.corpus.cells import HERTZ, MISSING, SECONDS
from soundfold.corpus.names import fold, some
from soundfold.corpus.settings import ColumnSettings
from soundfold.corpus.tables import Table, TableError, names_audio
from soundfold.errors import suggestion

# Folded names. A role takes the first group, between bars, that the table has a column of.
_NAMES = {
    "file": "file | beginfile | filename audiofile audiofilename soundfile wavfile inputfile infile"
    " | recording clip audio wav fname",
    "folder": "beginpath | filepath audiopath path relativepath | folder directory",
    "end_file": "endfile",
    "label": "label labels | annotation | manualid | species | class | commonname | speciescode"
    " | scientificname | primarylabel | classification category | calltype | soundtype | tag tags | call",
    "status": "status | present presence",
    "start": "start starttime begin begintime onset onsettime tstart timestart tmin mint"
    " | startdatetime begindatetime datetimestart startutc starttimeutc",
    "end": "end endtime stop stoptime tend timeend tmax maxt | enddatetime datetimeend endutc endtimeutc",
    "duration": "duration deltatime dur length",
    "date": "date startdate",
    "offset": "fileoffset | offset offsettime",
    "start_sample": "begfilesampsamples beginfilesampsamples begfilesamp",
    "end_sample": "endfilesampsamples endfilesamp",
    "low": "low lowfreq lowfrequency freqlow flow | fmin minf minfreq freqmin minfrequency frequencymin",
    "high": "high highfreq highfrequency freqhigh fhigh | fmax maxf maxfreq freqmax maxfrequency frequencymax",
    "channel": "channel",
    "score": "score | confidence probability",
    "site": "site | siteid sitename sitecode | siteyear | block",
    "split": "split subset partition",
    "selection": "selection",
    "view": "view",
    "dataset": "dataset",
}
_UNITS = {
    **dict.fromkeys(("start", "end", "duration", "offset"), SECONDS),
    **dict.fromkeys(("low", "high"), HERTZ),
}
_KNOWN = {
    name + unit: (role, rank)
    for role, groups in _NAMES.items()
    for rank, group in enumerate(groups.split("|"))
    for name in group.split()
    for unit in ("", *_UNITS.get(role, ()))
}
_TIME_WORD = re.compile(r"(?<![a-z])(start|begin|onset|end(?![a-z])|stop|t[012](?!\d))", re.IGNORECASE)
_MEASUREMENT = re.compile(r"\(.+\)|\bRel(\.|ative)|^(Beg|Begin|End|PFC) ", re.IGNORECASE)
_ABOUT_THE_ROW = re.compile(
    r"annotator|analyst|observer|reviewer|software|quality|rating|verified|checked|reviewed|fold|index"
    r"|unnamed\d*|id|"
)
_REMARKS = re.compile(r"(note|comment|remark|description)s?")
_SCORE = re.compile(r"0?[.,]\d+|1[.,]0+|\d([.,]\d+)?e-\d+", re.IGNORECASE)
_FRACTION = re.compile(r"0?[.,]\d*[1-9]\d*")
_NUMERIC = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)

YES = frozenset({"1", "1.0", "1,0", "true", "yes", "y"})
NO = frozenset({"0", "0.0", "0,0", "false", "no", "n"})


@dataclass
class Columns:
    """Positions in a table's header."""

    roles: dict[str, int] = field(default_factory=dict)
    labels: list[int] = field(default_factory=list)
    classes: list[int] = field(default_factory=list)
    """Columns of 0 and 1."""
    passed_over: list[int] = field(default_factory=list)
    """Other columns that look like labels."""


def count_known(settings: ColumnSettings, row: Sequence[str]) -> int:
    """How many roles a row would fill as a header."""
    named = {fold(name): role for role, value in settings for name in _listed(value)}
    return len({named.get(key) or _KNOWN[key][0] for key in map(fold, row) if key in named or key in _KNOWN})


def unit_of(role: str, name: str) -> str:
    """The unit that ends a column's name, or empty text."""
    key, units = fold(name), _UNITS.get(role, {})
    if key in _KNOWN:
        return max((unit for unit in units if key.endswith(unit) and key[: -len(unit)] in _KNOWN), default="")
    last = re.findall(r"[a-z]+", name.lower())[-1:]
    return last[0] if last and last[0] in units else ""


def holds_scores(table: Table, column: int) -> bool:
    return any(map(_FRACTION.fullmatch, _values(table, column)))


def without_scores(cells: list[str], *, always: bool) -> list[str]:
    """Blanks the scores that a detector left in a column of labels. `1.0` alone may be a label."""
    distinct = set(cells)
    if not always and not any(map(_FRACTION.fullmatch, distinct)):
        return cells
    scores = set(filter(_SCORE.fullmatch, distinct))
    if any(map(_FRACTION.fullmatch, scores)):
        scores |= {"0", "1"}  # as a spreadsheet saves 0.0 and 1.0
    return ["" if cell in scores else cell for cell in cells]


def find_columns(table: Table, settings: ColumnSettings, *, has_label: bool, guess: bool = True) -> Columns:
    """`has_label` says that rows without a label of their own have one from elsewhere.

    Without `guess`, a column of an unknown name is never taken for labels.
    """
    found: dict[str, list[tuple[int, int]]] = {}
    for at, name in enumerate(table.header):
        if known := _KNOWN.get(fold(name)):
            found.setdefault(known[0], []).append((known[1], at))
    named = {role: _named(table, role, value) for role, value in settings if value is not None}
    columns = Columns({role: at[0] for role, at in named.items() if at and role not in ("label", "classes")})
    taken = {at for role, positions in named.items() for at in positions if role != "offset"}
    options = {
        role: [(rank, at) for rank, at in ranked if at not in taken]
        for role, ranked in found.items()
        if role not in named
    }
    if "file" in named:
        options.pop("folder", None)
    if named.get("offset") or named.get("start_sample"):
        options.pop("offset", None)
        options.pop("start_sample", None)
    doubts = []
    for role, ranked in options.items():
        if ranked and role != "label":
            columns.roles[role], *rivals = _best(table, ranked)
            if rivals:
                doubts.append(str(_ambiguous(table, role, [columns.roles[role], *rivals])))
    try:
        doubts += _settle_file(table, columns.roles, settings)
        _settle_times(table, columns.roles, settings)
    except TableError as error:
        raise TableError(" ".join([str(error), *doubts]), doubtful=error.doubtful) from None
    if doubts:
        raise TableError(" ".join(doubts))
    columns.labels, columns.classes = named.get("label", []), named.get("classes", [])
    if settings.label is None and not columns.classes:
        spare = [at for at, name in enumerate(table.header) if fold(name) not in _KNOWN and at not in taken]
        _settle_labels(table, columns, options.get("label", []), spare if guess else [], settings, has_label)
    return columns


def _listed(value: object) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value if isinstance(value, tuple) else ()


def _named(table: Table, role: str, value: object) -> list[int]:
    positions = []
    for name in _listed(value):
        matches = [at for at, own in enumerate(table.header) if own == name]
        matches = matches or [at for at, own in enumerate(table.header) if fold(own) == fold(name)]
        if len(matches) > 1:
            raise TableError(
                f"It has {len(matches)} columns called {name!r} (data.columns.{role}). Rename one."
            )
        if not matches and table.rows:
            message = f"It has no column {name!r} (data.columns.{role}). {suggestion(name, table.header)}"
            raise TableError(message, doubtful=not any(map(_TIME_WORD.search, table.header)))
        positions += matches
    return positions


def _values(table: Table, at: int) -> set[str]:
    return {cell.strip().lower() for cell in set(table.columns[at])} - {""}


def _best(table: Table, ranked: list[tuple[int, int]]) -> list[int]:
    """The filled columns of the first rank that has any, without copies."""
    if len(ranked) > 1:
        ranked = [(rank, at) for rank, at in ranked if _values(table, at)] or ranked[:1]
    first, *others = (at for rank, at in ranked if rank == min(ranked)[0])
    return [first, *(at for at in others if table.columns[at] != table.columns[first])]


def _only(table: Table, role: str, ranked: list[tuple[int, int]]) -> int:
    if len(best := _best(table, ranked)) > 1:
        raise _ambiguous(table, role, best)
    return best[0]


def _ambiguous(table: Table, role: str, positions: list[int]) -> TableError:
    names = some([table.header[at] for at in positions])
    return TableError(f"Any of the columns {names} could be the {role}. Name one with data.columns.{role}.")


def _settle_file(table: Table, roles: dict[str, int], settings: ColumnSettings) -> list[str]:
    """A column of any name that holds the names of audio files is the file. Returns any doubt."""
    if "file" in roles or settings.file is False:
        return []
    named = enumerate(table.columns[: len(table.header)])
    audio = [at for at, cells in named if any(map(names_audio, cells[:20]))]
    if "folder" in roles and (roles["folder"] in audio or not audio):
        roles["file"] = roles.pop("folder")
        return []
    audio = [
        at for at in audio if at not in roles.values() and not _REMARKS.fullmatch(fold(table.header[at]))
    ]
    if not audio:
        return []
    best = _best(table, [(0, at) for at in audio])
    roles["file"] = best[0]
    return [str(_ambiguous(table, "file", best))] if len(best) > 1 else []


def _settle_times(table: Table, roles: dict[str, int], settings: ColumnSettings) -> None:
    if (
        "offset" in roles
        and settings.offset is None
        and fold(table.header[roles["offset"]]).startswith("offset")
    ):
        # A bare offset is the end beside an onset, and the start beside a duration.
        offset = roles.pop("offset")
        if "start" in roles and "end" not in roles:
            roles["end"] = offset
        elif "start" not in roles and settings.start is None:
            roles["start"] = offset
    if "start" not in roles and "offset" in roles and "duration" in roles:
        roles["start"] = roles["offset"]
    if "start" in roles:
        rivals = [at for at, name in enumerate(table.header) if re.match("(begin|start)time", fold(name))]
        if settings.start is None and "date" in fold(table.header[roles["start"]]) and rivals:
            raise TableError(
                f"{_ambiguous(table, 'start', [roles['start'], *rivals])} Likewise data.columns.end."
            )
        if "end" not in roles and "duration" not in roles:
            raise TableError("It has starts but no ends. Name a column with data.columns.end or duration.")
        if settings.start and settings.offset is None and {"offset", "start_sample"} <= roles.keys():
            raise TableError(
                "It gives the time in the file both in seconds and in samples. Name the column that goes "
                "with your start: data.columns.offset or data.columns.start_sample."
            )
        return
    timelike = [name for name in table.header if _TIME_WORD.search(name)]
    timed = timelike or {"end", "offset", "start_sample"} & roles.keys()
    if timed and settings.start is None:
        raise TableError(
            f"No column is known to hold the start of a call, among {some(timelike or list(table.header), 8)}. "
            "Name it with data.columns.start and the end with data.columns.end, or set data.columns.start=false "
            "if rows label whole files.",
            doubtful="file" not in roles,
        )
    if "file" not in roles:
        raise TableError(
            f"None of its columns, {some(list(table.header), 8)}, is known to hold files or times. "
            "Name them with data.columns.file, start and end.",
            doubtful=True,
        )


def _settle_labels(
    table: Table,
    columns: Columns,
    known: list[tuple[int, int]],
    spare: list[int],
    settings: ColumnSettings,
    has_label: bool,
) -> None:
    if filled := [(rank, at) for rank, at in known if _values(table, at)]:
        best = _only(table, "label", filled)
        values = _values(table, best)
        yes_or_no = "file" in columns.roles and _is_flag(table, best) and values & YES and values & NO
        if yes_or_no and not {"selection", "status"} & columns.roles.keys() and len(filled) == 1:
            columns.roles["status"] = best
        else:
            columns.labels = [best]
            columns.passed_over = [at for _, at in filled if table.columns[at] != table.columns[best]]
        return
    spare = [
        at
        for at in spare
        if at not in columns.roles.values()
        and not _ABOUT_THE_ROW.fullmatch(fold(table.header[at]))
        and not ("selection" in columns.roles and _MEASUREMENT.search(table.header[at]))
        and _values(table, at) - MISSING
        and not any(map(names_audio, table.columns[at][:20]))
    ]
    if "selection" not in columns.roles and settings.classes is None:
        columns.classes = [at for at in spare if _is_flag(table, at)]
    if columns.classes or not table.rows:
        return
    if not known or min(known)[0] > 0:  # Raven adds an empty Annotation, but a column called label is meant.
        _settle_unnamed_labels(table, columns, spare, has_label)
    if known and not columns.labels:
        columns.labels = [min(known)[1]]


def _is_flag(table: Table, at: int) -> bool:
    return _values(table, at) <= YES | NO | MISSING | {"?"}


def _settle_unnamed_labels(table: Table, columns: Columns, spare: list[int], has_label: bool) -> None:
    """In a table of times, a lone column of words is the label whatever it is called."""
    remarks = [at for at in spare if _REMARKS.fullmatch(fold(table.header[at]))]
    worded = [
        at for at in spare if at not in remarks and not all(map(_NUMERIC.fullmatch, _values(table, at)))
    ]
    scored = [at for at in spare if holds_scores(table, at)]
    timed = "start" in columns.roles
    if timed and len(worded) > 1:
        raise _ambiguous(table, "label", worded)
    if timed and worded and (has_label or worded[0] not in scored):
        columns.labels = worded
    elif has_label or (not timed and "status" in columns.roles):
        return
    elif timed and scored:
        raise TableError(
            f"Its column {table.header[scored[0]]!r} holds scores, which are no labels. Take the label from "
            "the table's name with data.label_pattern, or give one with data.label. If words in that column "
            "overrule it, see data.aliases, data.absent_labels, data.unknown_labels and data.reviewed."
        )
    elif spare or not timed:
        names = some([table.header[at] for at in spare] or list(table.header))
        raise TableError(
            f"No column is known to hold labels, among {names}."
            " Name it with data.columns.label, or give all rows one with data.label.",
            doubtful=not timed,
        )
