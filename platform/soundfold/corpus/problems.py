"""Gathers what is wrong with a corpus, so that all of it is told at once."""

from collections import Counter
from collections.abc import Iterable, Iterator

import pandas as pd

from soundfold.corpus.records import Problem

MOST_OF_A_KIND = 1_000


class Problems:
    """Keeps the first problems of each kind and counts the rest."""

    def __init__(self) -> None:
        self._kept: list[Problem] = []
        self._counts: Counter[tuple[str, bool]] = Counter()

    def add(
        self, kind: str, message: str, file: str | None = None, row: int | None = None, *, fatal: bool = True
    ) -> None:
        self._counts[kind, fatal] += 1
        if self._counts[kind, fatal] <= MOST_OF_A_KIND:
            self._kept.append(Problem(kind, message, file, row, fatal))

    def note(self, kind: str, message: str, file: str | None = None, row: int | None = None) -> None:
        """A problem that does not stop a run."""
        self.add(kind, message, file, row, fatal=False)

    def note_rows(self, kind: str, rows: pd.DataFrame, template: str) -> None:
        """A note for each row of a table, from a template of the frame's columns."""
        for row in rows.head(MOST_OF_A_KIND).to_dict("records"):
            self.note(kind, template.format_map(row), row["table"], row["row"] or None)
        self._counts[kind, False] += max(len(rows) - MOST_OF_A_KIND, 0)

    def __iter__(self) -> Iterator[Problem]:
        yield from self._kept
        kept = Counter((problem.kind, problem.fatal) for problem in self._kept)
        for (kind, fatal), count in (self._counts - kept).items():
            yield Problem(kind, f"{count:,} more of this kind are not listed.", fatal=fatal, count=count)


def describe(problems: Iterable[Problem], most: int = 5) -> str:
    """Problems grouped by kind, the fatal ones first, with the first few of each."""
    kinds: dict[tuple[bool, str], list[Problem]] = {}
    for problem in sorted(problems, key=lambda problem: not problem.fatal):
        kinds.setdefault((problem.fatal, problem.kind), []).append(problem)
    lines = []
    for (fatal, kind), found in kinds.items():
        total = sum(problem.count for problem in found)
        lines.append(f"{'Error' if fatal else 'Note'}: {kind} ({total:,})")
        lines += [f"  {problem}" for problem in found[:most]]
        if len(found) > most:
            lines.append(f"  ... and {total - most:,} more, which `soundfold inspect --json` lists.")
    return "\n".join(lines)
