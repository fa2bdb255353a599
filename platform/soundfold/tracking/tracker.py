"""A run in MLflow: run > variant > test block > fold. Only the driver writes, from the run folder's contents."""

import shlex
from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

from soundfold import storage
from soundfold.experiment.settings import TrackingSettings
from soundfold.experiment.trials import FoldKey
from soundfold.experiment.variants import VARIED
from soundfold.hashing import digest
from soundfold.report.findings import PLACE, Findings
from soundfold.report.style import PALETTE, VERMILION
from soundfold.results.folder import RunFolder
from soundfold.results.scorebook import ERROR
from soundfold.tracking.courier import Courier
from soundfold.tracking.database import DATABASE, Database
from soundfold.tracking.metrics import fold_metrics, params
from soundfold.tracking.parents import conclusions
from soundfold.tracking.tree import COLOUR, Node, Tree, Update
from soundfold.training import files

PATIENCE_WHEN_INTERRUPTED_S = 5
ERROR_CHARACTERS = 4000


def root_key(folder: RunFolder) -> str:
    """Stays the same when the folder is moved or a variant is added."""
    return digest(folder.id, folder.manifest.base_key)


class Tracker:
    """No method waits for MLflow but `close`."""

    def __init__(self, folder: RunFolder, settings: TrackingSettings, mirror: Database | None = None) -> None:
        """A `mirror` is written in place of the run's own store, and gets no checkpoints."""
        self._folder, self._settings, self._mirror = folder, settings, mirror
        self._database = mirror or (None if settings.uri else Database.of(folder))
        self.uri = self._database.uri if self._database else str(settings.uri)
        manifest = folder.manifest
        tags = {
            "level": "run",
            "code_version": manifest.code_version,
            "data_fingerprint": manifest.data_fingerprint,
        }
        shared = {key: value for key, value in manifest.variants[0].settings.items() if key not in VARIED}
        self._root = Node(root_key(folder), manifest.name, None, params(shared), tags)
        self._variants: dict[str, Node] = {}
        self._blocks: dict[tuple[str, str], Node] = {}
        colours = cycle(colour for colour in PALETTE if colour != VERMILION)
        for variant in manifest.variants:
            colour = VERMILION if variant.name == manifest.reference else next(colours)  # As in the figures.
            own = params(variant.settings) | dict.fromkeys(variant.searched, "searched")
            node = self._variants[variant.name] = _child(
                self._root, "variant", variant.name, variant.key, own, **{COLOUR: colour}
            )
            for block, count in variant.trials.items():
                self._blocks[variant.name, block] = _child(node, "test_block", block, trials=str(count))
        self._error: Exception | None = None
        self._courier = Courier(self._connect)
        self._courier.send(Update(self._root))
        # The whole plan shows from the start, which is also how a dashboard knows what is still to come.
        for node in self._blocks.values():
            self._courier.send(Update(node, status=None))

    @property
    def command(self) -> str:
        """What opens the run in a browser."""
        return self.uri if self.uri.startswith("http") else f"soundfold ui {shlex.quote(self._folder.url)}"

    def progressed(self, key: FoldKey, trial_id: str, history: list[dict[str, float]]) -> None:
        self._courier.send(Update(self._fold(key, trial_id), history=history))

    def finished(self, key: FoldKey, result: Mapping[str, Any], rows: Iterable[Mapping[str, Any]]) -> None:
        """Given the trial's `result.json` and its rows of `trials.csv`."""
        metrics = fold_metrics(rows) | {"best_epoch": result["best_epoch"]}
        weights = [] if self._mirror else [self._folder.path("trials", result["id"], files.WEIGHTS)]
        node, tags = (
            self._fold(key, result["id"], result["settings"]),
            {"device": result["device"], "error": ""},
        )
        self._courier.send(
            Update(node, "FINISHED", digest(metrics), result["history"], metrics, tags, weights)
        )

    def failed(self, key: FoldKey, trial_id: str, error: str) -> None:
        tags = {"error": error[-ERROR_CHARACTERS:]}
        self._courier.send(Update(self._fold(key, trial_id), "FAILED", digest(tags), tags=tags))

    def conclude(self) -> None:
        """Gives the parents their means, deviations, descriptions and figures, from the folder's tables."""
        try:
            for update in conclusions(Findings(self._folder), self._root, self._variants, self._blocks):
                self._courier.send(update)
        except Exception as error:  # Like any other fault of tracking, it must not fail the run.
            self._error = error

    def replay(self) -> None:
        """Sends all that the folder holds. It needs neither the corpus nor a cluster."""
        run = Findings(self._folder)
        for place, rows in run.trials.dropna(subset="trial").groupby(PLACE, sort=False):
            key, (status, trial) = FoldKey(*place), rows.iloc[0][["status", "trial"]]
            if status == "done" and (result := run.result(trial)):
                self.finished(key, result, rows.to_dict("records"))
            elif status == "failed":
                self.failed(
                    key, trial, (storage.read(self._folder.path("trials", trial, ERROR)) or b"").decode()
                )
        self.conclude()

    def close(self, *, interrupted: bool = False) -> Exception | None:
        """The error that kept MLflow from being brought up to date, if there was one."""
        error = self._courier.close(PATIENCE_WHEN_INTERRUPTED_S if interrupted else None)
        if self._kept_at_url and self._database and (data := self._database.snapshot()):
            storage.write(self._folder.path(DATABASE), data)
        return error or self._error

    @property
    def _kept_at_url(self) -> bool:
        return not (self._mirror or storage.is_local(self._folder.url))

    def _connect(self) -> Tree:
        if (database := self._database) is None:
            return Tree(self.uri, self._settings.experiment, None, self._root.key)
        database.path.parent.mkdir(parents=True, exist_ok=True)
        if (
            self._kept_at_url
            and not database.path.exists()
            and (kept := storage.read(self._folder.path(DATABASE)))
        ):
            storage.write(str(database.path), kept)
        if database.path.exists():
            database.relocate()
        return Tree(self.uri, self._settings.experiment, database.artifacts, self._root.key)

    def _fold(self, key: FoldKey, trial_id: str, settings: Mapping[str, Any] | None = None) -> Node:
        """What a search chose is known only from a finished trial's settings, so parameters wait for them."""
        block = self._blocks[key.variant, key.test_block]
        name = f"fold {key.inner_fold}" + (f" repeat {key.repeat}" if key.repeat else "")
        tags = {"inner_fold": str(key.inner_fold), "repeat": str(key.repeat), "trial": trial_id}
        return _child(block, "fold", name, trial_id, params(settings or {}), **tags)


def _child(
    parent: Node, level: str, name: str, identity: str = "", own: dict[str, str] | None = None, **tags: str
) -> Node:
    """Its name ends in its parent's, so that it still says what it is in a filtered table or a chart."""
    inherited = {key: value for key, value in parent.tags.items() if key != "trials"}
    tags = inherited | {"level": level} | ({} if level == "fold" else {level: name}) | tags
    shown = name if parent.parent is None else f"{name}, {parent.name}"
    return Node(
        digest(parent.key, name, identity), shown, parent, parent.params if own is None else own, tags
    )
