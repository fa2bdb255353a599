"""From labels as they were written to statuses and classes."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

import pandas as pd

from soundfold.corpus.names import fold, some
from soundfold.corpus.problems import Problems
from soundfold.corpus.rows import tidy
from soundfold.corpus.settings import DataSettings
from soundfold.errors import suggestion

MAX_CLASSES = 20_000
MOST_LABELS_COMPARED = 1_000

_LONGEST_CODE = 2


def resolve_labels(rows: pd.DataFrame, settings: DataSettings, problems: Problems) -> pd.DataFrame:
    """Gives each row its meant `label`, a `status`, and `any_class` where it is about no class in particular."""
    counts = rows["label"].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    aliases = {tidy(written): tidy(meant) for written, meant in settings.aliases.items()}
    in_classes = [tidy(label) for labels in (settings.classes or {}).values() for label in labels]
    statuses = {
        **{tidy(label): "absent" for label in settings.absent_labels},
        **{tidy(label): "unknown" for label in settings.unknown_labels},
        **dict.fromkeys(in_classes, ""),
    }
    alias_of, setting_of = _Spellings(aliases), _Spellings([*in_classes, *statuses])
    spelling: dict[str, str] = {}
    meanings = {}
    for written in counts.index:
        label, unsure = written, False
        if len(label) > 1 and label.endswith("?") and label not in aliases and label not in statuses:
            label, unsure = label.rstrip("? ") or "?", True
        label = aliases[found] if (found := alias_of(label)) else label
        if found := setting_of(label):
            label = found
        elif (usual := spelling.setdefault(_essence(label), label)) != label:
            problems.note("labels that look alike", f"{label!r} is read as {usual!r}.")
            label = usual
        status = statuses.get(label, "")
        meanings[written] = (label, "unknown" if unsure else status, bool(status) or not label)
    meant = pd.DataFrame(meanings.values(), list(meanings), ["label", "status", "any_class"])
    meant = (
        meant.reindex(rows["label"])
        .set_axis(rows.index)
        .astype({"label": "str", "status": "str", "any_class": bool})
    )
    status = meant["status"].where(meant["status"] != "", rows["status"])
    # A 0 in a column of 0 and 1 that is called noise or unknown says nothing about calls.
    void = meant["any_class"] & (rows["status"] == "absent")
    if void.any():
        void &= rows.duplicated(["table", "row"], keep=False)
    blank = (meant["label"] == "") & (status == "")
    status = status.mask(blank, "unknown").mask(blank & rows["start_s"].isna(), "absent")
    status = status.mask((meant["label"] == "") & (status == "present"), "unknown").replace("", "present")
    return rows.assign(label=meant["label"], status=status, any_class=meant["any_class"])[~void]


def _essence(label: str) -> str:
    """What two spellings of one label share. Bird song has syllables a and A, so one letter keeps its case."""
    plain = unicodedata.normalize("NFKC", label).removesuffix(".") or label
    return plain.casefold() if len(plain) > 1 else plain


class _Spellings:
    """Finds the label in a setting that is meant: the very one, or else one in another case."""

    def __init__(self, labels: Iterable[str]) -> None:
        self._exact = dict.fromkeys(labels)
        self._folded = {_essence(label).casefold(): label for label in reversed(self._exact)}

    def __call__(self, label: str) -> str | None:
        return label if label in self._exact else self._folded.get(_essence(label).casefold())


def find_classes(
    rows: pd.DataFrame, settings: DataSettings, problems: Problems
) -> dict[str, tuple[str, ...]]:
    """Each class and its labels, sorted by name. Reports labels that are likely mistakes."""
    named = rows[~rows["any_class"]]
    counts = named["label"].value_counts().sort_index()
    if settings.classes is not None:
        classes = {name: tuple(map(tidy, labels)) for name, labels in settings.classes.items()}
    else:
        classes = {label: (label,) for label in named.loc[named["status"] == "present", "label"].unique()}
    if len(classes) > MAX_CLASSES:
        message = f"{len(classes):,} classes are over the limit of {MAX_CLASSES:,}. Check data.columns.label."
        problems.add("too many classes", message)
        return {}
    used = {label for labels in classes.values() for label in labels}
    for label in sorted(used - set(counts.index)) if len(counts) else ():
        message = f"No row has the label {label!r} of data.classes. {suggestion(label, counts.index)}"
        problems.note("label never used", message)
    if settings.classes is not None and (left := [label for label in counts.index if label not in used]):
        message = (
            f"{counts[left].sum():,} rows count as background, as data.classes leaves out {some(left, 10)}."
        )
        problems.note("labels of no class", message)
    blank = rows[(rows["label"] == "") & (rows["status"] == "unknown") & (rows["fault"] == "")]
    problems.note_rows("no label", blank, "It has no label, so every class is unknown there.")
    if len(counts) <= MOST_LABELS_COMPARED:
        _report_look_alikes(counts, used if settings.classes else set(), problems)
    return dict(sorted(classes.items()))


def _report_look_alikes(counts: pd.Series, settled: set[str], problems: Problems) -> None:
    commoner: dict[str, str] = {}
    for label, count in counts.sort_values(ascending=False, kind="stable").items():
        key = fold(label)
        near = [key] if key in commoner else get_close_matches(key, commoner, n=3, cutoff=0.75)
        for other in (
            commoner[found] for found in near if _is_slip(key, found, count, counts[commoner[found]])
        ):
            if not {label, other} <= settled and not _differ_in_a_code(label, other):
                problems.note(
                    "labels that look alike",
                    f"{label!r} ({count:,} rows) looks like {other!r} ({counts[other]:,}). If they are one, "
                    f"set data.aliases to {{{label!r}: {other!r}}}.",
                )
            break
        commoner.setdefault(key, label)


def _differ_in_a_code(label: str, other: str) -> bool:
    """Such as `A call` and `B call`."""
    own, others = (set(re.findall(r"[^\W_]+", text.casefold())) for text in (label, other))
    return fold(label) != fold(other) and all(len(word) <= _LONGEST_CODE for word in own ^ others)


def _is_slip(key: str, other: str, count: int, other_count: int) -> bool:
    """One slip of the finger apart. Codes such as Abw-A and Abw-B, or type1 and type2, differ on purpose."""
    if key == other:
        return True
    shorter, longer = sorted((key, other), key=len)
    if len(longer) < 4 or [*filter(str.isdigit, key)] != [*filter(str.isdigit, other)]:
        return False
    if len(shorter) < len(longer):
        return any(longer[:at] + longer[at + 1 :] == shorter for at in range(len(longer)))
    differing = [at for at, pair in enumerate(zip(key, other, strict=True)) if pair[0] != pair[1]]
    if len(differing) == 1:
        return differing[0] < len(key) - 1 and (len(key) > 4 or 10 * count <= other_count)
    return len(differing) == 2 and differing[1] == differing[0] + 1 and sorted(key) == sorted(other)
