"""From settings to a corpus: list, read the tables, find their audio, and join the two."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from soundfold.corpus import blocks, checks, l48, placing, review
from soundfold.corpus.annotations import Annotations, place_unheard, report_faults
from soundfold.corpus.deployments import Deployments, deployments_of, to_utc
from soundfold.corpus.labels import find_classes, resolve_labels
from soundfold.corpus.layouts import Tree, read_layout
from soundfold.corpus.matching import NO_AUDIO, Matcher, match_rows
from soundfold.corpus.names import folder_of, name_of
from soundfold.corpus.problems import Problems, describe
from soundfold.corpus.recordings import choose_channels, dry_stretches, in_the_water, with_headers
from soundfold.corpus.records import Corpus
from soundfold.corpus.settings import ColumnSettings, DataSettings
from soundfold.corpus.sources import Reading, Source, read_sources
from soundfold.errors import UserError, suggestion

NO_AUDIO_KIND, NO_CALLS_KIND = "no audio", "no calls"
"""The problems of data that are sound, but too little to train on."""

_RECORDING = [
    "file",
    "url",
    "stamp",
    "sample_rate",
    "n_samples",
    "block",
    "site",
    "group",
    "split",
    "channel",
]
_CALL = [
    "recording",
    "class_id",
    "start_samples",
    "end_samples",
    "low_hz",
    "high_hz",
    "unknown",
    "whole_file",
]
_ROW = [
    "file",
    "label",
    "start_s",
    "end_s",
    "low_hz",
    "high_hz",
    "status",
    "block",
    "any_class",
    "repeat",
    "continued",
]


@dataclass(frozen=True)
class Survey:
    """A corpus, and how it was read."""

    corpus: Corpus
    layout: str
    labels: dict[str, tuple[str, ...]]
    """Each class's labels."""
    rows: pd.DataFrame
    """Every row that was used, of any label: the plain layout's columns, `status` and `block`, and flags.

    `any_class` is about no class in particular, `repeat` gives an earlier row's call again, and `continued`
    is the part of a call that lies in the next recording.
    """
    tables: dict[str, str]
    """The URL of each table that was read, by its name."""
    unread: tuple[str, ...]
    """Files that could be tables, and that the layout passes over."""


def read_corpus(settings: DataSettings, *, header_cache: str | None = None) -> Corpus:
    """Reads any layout. What is wrong with the data is in `problems`; only wrong settings raise.

    With `header_cache`, a folder's URL, audio that has not changed is opened only once.
    """
    return survey(settings, header_cache=header_cache).corpus


def require_clean(read: Corpus | Annotations) -> None:
    """Raises one error that lists the fatal problems."""
    if fatal := [problem for problem in read.problems if problem.fatal]:
        raise UserError(f"The data cannot be used as they are.\n{describe(fatal)}")


def survey(settings: DataSettings, *, header_cache: str | None = None) -> Survey:
    if settings.root is None:
        raise UserError("Set data.root to the folder that holds your audio and annotations.")
    if l48.is_l48(settings):
        return _survey_of_images(l48.read_l48(settings))
    problems, tree = Problems(), Tree.of(settings.root, settings)
    layout, reading = read_layout(tree, problems)
    deployments = deployments_of(tree, problems)
    reading.rows = resolve_labels(reading.rows, settings, problems).assign(continued=False)
    if tree.audio:
        matcher = Matcher([entry.file for entry in tree.audio], atbfl=layout == "atbfl")
        join = _Join(tree, matcher, problems)
        corpus, labels, rows = join.with_audio(reading, deployments, header_cache)
    else:
        corpus, labels, rows = _Join(tree, Matcher([]), problems).without_audio(reading, deployments)
    corpus = replace(corpus, problems=tuple(problems))
    return Survey(
        corpus,
        layout,
        labels,
        rows[_ROW].reset_index(drop=True),
        {name: facts.url for name, facts in reading.tables.items()},
        tuple(reading.unread),
    )


def _survey_of_images(corpus: Corpus) -> Survey:
    calls = corpus.calls.join(corpus.recordings[["file", "block"]], on="recording")
    rows = calls.assign(
        label=np.array(corpus.classes)[calls["class_id"]],
        start_s=calls["start_samples"] / l48.SAMPLE_RATE,
        end_s=calls["end_samples"] / l48.SAMPLE_RATE,
        status="present",
        **dict.fromkeys(("any_class", "repeat", "continued"), False),
    )
    tables = {name: f"{corpus.root}/{name}" for name in (l48.ASSETS, l48.CLIPS, l48.TAXA)}
    return Survey(corpus, "l48", {name: (name,) for name in corpus.classes}, rows[_ROW], tables, ())


_Joined = tuple[Corpus, dict[str, tuple[str, ...]], pd.DataFrame]


class _Join:
    """The steps that lead from a tree's rows to its corpus. Frames of files are indexed by `rows.audio`."""

    def __init__(self, tree: Tree, matcher: Matcher, problems: Problems) -> None:
        self.tree, self.settings, self.matcher, self.problems = tree, tree.settings, matcher, problems

    def with_audio(self, reading: Reading, deployments: Deployments, header_cache: str | None) -> _Joined:
        settings, problems, tables = self.settings, self.problems, reading.tables
        rows, namesakes = self.match(reading)
        named = {
            name: name_of(self.matcher.files[at]) for name, at in namesakes.items() if isinstance(at, int)
        }
        checks.check_unlabelled(tables, named, problems)
        files = self.locate(list(self.matcher.files), rows, deployments)
        recordings = with_headers(files, self.tree.audio, header_cache, settings, problems)
        recordings = placing.neighbours(checks.join_copies(in_the_water(recordings, problems), problems))
        if recordings.empty:
            problems.add("no recordings", f"None of the {len(self.tree.audio):,} audio files is left to use.")

        rows, lost = self.place(rows, reading, recordings)
        recordings["channel"], elsewhere = choose_channels(recordings, rows, settings, problems)
        rows.loc[elsewhere & (rows["status"] == "present"), "status"] = "unknown"
        classes = self.classes(pd.concat([rows, lost]), reading)
        self.report(pd.concat([rows, lost]), classes)
        covered = review.covered_by_tables(
            rows,
            tables,
            namesakes,
            recordings,
            self.matcher,
            problems if settings.reviewed is None and not self.tree.stretches else Problems(),
        )
        doubts = review.with_classes(rows[rows["fault"] != ""], classes)
        rows = checks.mark_repeats(rows[rows["fault"] == ""], problems)

        marks = review.with_classes(rows[~rows["repeat"]], classes)
        stretches = self.stretches(recordings, classes)
        reviewed = review.find_reviewed(
            marks, stretches, self.classes_of(covered, reading, classes), tables, recordings, settings
        )
        if tables:
            review.check_review(marks, reviewed, tables, recordings, tuple(classes), settings, problems)
        # A row that could not be placed is a call somewhere in its recording.
        doubts = doubts[doubts["status"] != "absent"]
        doubts = doubts[review.SPAN].assign(
            start_samples=0, end_samples=recordings.loc[doubts["audio"], "n_samples"].to_numpy()
        )
        corpus = self.corpus(
            recordings, marks, pd.concat([doubts, dry_stretches(recordings)]), reviewed, classes
        )
        return corpus, classes, rows.assign(block=recordings.loc[rows["audio"], "block"].to_numpy())

    def without_audio(self, reading: Reading, deployments: Deployments) -> _Joined:
        """The tables can still be counted. Each recording is taken to lie beside the table that names it."""
        rows = place_unheard(reading, deployments)
        folders = rows["table"].map({name: folder_of(facts.file) for name, facts in reading.tables.items()})
        relative = rows["file"].str.replace(r"^([a-zA-Z]:|/|\.\./).*/", "", regex=True)
        audio, paths = (folders.astype("str") + relative).factorize(sort=True)
        rows = rows.assign(audio=audio, missing="")
        files = self.locate(list(paths), rows, deployments, heard=False)
        rows = rows[rows["audio"].isin(files.index)]
        checks.check_unlabelled(reading.tables, {name: name for name in reading.tables}, self.problems)
        classes = self.classes(rows, reading)
        self.report(rows, classes)
        # Tables in several folders of one site may name one recording.
        same = files["site"] + "/" + files["file"].map(name_of).astype("str")
        good = rows[rows["fault"] == ""].assign(
            block=lambda rows: files.loc[rows["audio"], "block"].to_numpy()
        )
        good = checks.mark_repeats(
            good.assign(audio=same.factorize()[0][files.index.get_indexer(good["audio"])]), self.problems
        )
        reason = (
            "A table was named, and not its folder"
            if self.tree.is_file
            else f"{self.tree.root} holds no audio"
        )
        self.problems.add(NO_AUDIO_KIND, f"{reason}, so no call was checked against a recording.")
        nothing = pd.DataFrame(columns=review.SPAN, dtype=np.int64)
        recordings = with_headers(files[:0], [], None, self.settings, self.problems).assign(channel=0)
        marks = good[:0].assign(**nothing)
        return self.corpus(recordings, marks, nothing, nothing, classes), classes, good

    def match(self, reading: Reading) -> tuple[pd.DataFrame, dict[str, int | str]]:
        namesakes = {name: self.matcher.namesake(facts.file) for name, facts in reading.tables.items()}
        return match_rows(reading, self.matcher, namesakes), namesakes

    def locate(
        self, paths: list[str], rows: pd.DataFrame, deployments: Deployments, *, heard: bool = True
    ) -> pd.DataFrame:
        """The files that are not excluded, with their starts, sites, groups and blocks."""
        names, settings = self.settings.exclude, self.settings
        files = deployments.describe(paths).assign(
            file=pd.Series(paths, dtype="str"), folder=pd.Series(map(folder_of, paths), dtype="str")
        )
        out, used = blocks.excluded(names, files["file"])
        files = blocks.add_sites(files[~out], rows, settings, self.problems)
        out, by_site = blocks.excluded(names, files["file"], files["site"], files["site_year"])
        files = blocks.add_blocks(files[~out], settings, self.problems, split_one_site=heard)
        out, by_block = blocks.excluded(names, files["file"], files["block"])
        used |= (
            by_site
            | by_block
            | blocks.excluded(names, pd.Series([entry.file for entry in self.tree.tables], dtype="str"))[1]
        )
        for name in (name for name in names if name not in used):
            advice = suggestion(name, {*files["block"], *files["site_year"]} - {""}) if len(files) else ""
            self.problems.note(
                "nothing to exclude", f"data.exclude: no block or folder is called {name!r}. {advice}"
            )
        return files[~out]

    def place(
        self, rows: pd.DataFrame, reading: Reading, recordings: pd.DataFrame, problems: Problems | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The rows of these recordings, in samples, and the rows for which no audio was found."""
        absent = rows["audio"] == NO_AUDIO
        unwanted, _ = blocks.excluded(self.settings.exclude, rows["path"][absent], rows["site"][absent])
        rows = rows[absent | rows["audio"].isin(recordings.index)].drop(unwanted.index[unwanted])
        rows = placing.count_in_files(rows, reading.tables, recordings, self.matcher)
        absent = rows["audio"] == NO_AUDIO
        placed = placing.fit_to_files(rows[~absent], reading.tables, recordings, problems or self.problems)
        return placed, rows[absent]

    def classes(self, rows: pd.DataFrame, reading: Reading) -> dict[str, tuple[str, ...]]:
        found = rows[rows["missing"] == ""] if self.settings.skip_bad_rows else rows
        classes = find_classes(found, self.settings, self.problems)
        if not classes and reading.tables and self.tree.audio:
            self.problems.add(NO_CALLS_KIND, "The tables mark no call, so there is no class to learn.")
        return classes

    def report(self, rows: pd.DataFrame, classes: dict[str, tuple[str, ...]] | None) -> None:
        """A bad row stops a run unless the user has left its label out, or skips such rows."""
        rows = rows[(rows["fault"] != "") | (rows["missing"] != "")]
        unused = pd.Series(False, rows.index)
        if self.settings.classes is not None and classes is not None:
            unused = (
                ~rows["label"].isin([label for labels in classes.values() for label in labels])
                & ~rows["any_class"]
            )
        for harmless, part in rows.groupby((unused | self.settings.skip_bad_rows).to_numpy()):
            report_faults(part, "fault", "bad row", self.problems, fatal=not harmless)
            report_faults(
                part[part["fault"] == ""], "missing", "row without audio", self.problems, fatal=not harmless
            )

    def classes_of(
        self, covered: pd.DataFrame, reading: Reading, classes: dict[str, tuple[str, ...]]
    ) -> pd.DataFrame:
        """A table of one label reviews its recordings for that label's classes, and any other for all."""
        labels = [facts.label or "" for facts in reading.tables.values()]
        tables = pd.DataFrame({"table": list(reading.tables), "label": labels}, dtype="str")
        tables = resolve_labels(tables.assign(status="", start_s=0.0), self.settings, Problems())
        return covered.merge(review.with_classes(tables, classes)[["table", "class_id"]], on="table")

    def stretches(self, recordings: pd.DataFrame, classes: dict[str, tuple[str, ...]]) -> pd.DataFrame | None:
        """The stretches that a table lists as reviewed, for one label or for all."""
        if not self.tree.stretches or self.settings.reviewed in ("all", "rows"):
            return None
        settings = self.settings.model_copy(
            update={
                "columns": ColumnSettings(),
                "label": "?",
                "label_pattern": None,
                "unknown_labels": ("?",),
            }
        )
        reading = read_sources(
            [Source(entry, guess_labels=False) for entry in self.tree.stretches], settings, self.problems
        )
        reading.rows = resolve_labels(reading.rows, settings, Problems()).assign(continued=False)
        rows, lost = self.place(self.match(reading)[0], reading, recordings, Problems())
        self.report(pd.concat([rows, lost]), None)
        # A stretch may name a class as well as a label.
        return review.with_classes(
            rows[rows["fault"] == ""], {name: (name, *labels) for name, labels in classes.items()}
        )

    def corpus(
        self,
        recordings: pd.DataFrame,
        marks: pd.DataFrame,
        doubts: pd.DataFrame,
        reviewed: pd.DataFrame,
        classes: dict[str, tuple[str, ...]],
    ) -> Corpus:
        marks = marks[marks["status"] != "absent"]
        calls = pd.concat(
            [
                marks.assign(unknown=marks["status"] == "unknown", whole_file=marks["start_s"].isna()),
                doubts.assign(unknown=True, whole_file=False),
            ]
        )

        def numbered(spans: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
            spans = spans[spans["class_id"] != review.NO_CLASS]
            spans = spans.assign(recording=recordings.index.get_indexer(spans["audio"]))[columns]
            return (
                spans.astype(dict.fromkeys(columns[:4], np.int64))
                .drop_duplicates()
                .sort_values(columns, ignore_index=True)
            )

        table = (
            recordings[_RECORDING].assign(start_utc=to_utc(recordings["start_utc_s"])).reset_index(drop=True)
        )
        return Corpus(
            self.tree.root, tuple(classes), table, numbered(calls, _CALL), numbered(reviewed, _CALL[:4])
        )
