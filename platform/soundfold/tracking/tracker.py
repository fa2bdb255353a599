"""A run in MLflow: run > variant > test block > fold. Only the driver writes, from the run folder's contents."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from soundfold import storage
from soundfold.experiment.loading import EXPERIMENT_FILE
from soundfold.experiment.settings import TrackingSettings
from soundfold.experiment.trials import FoldKey
from soundfold.hashing import digest
from soundfold.results.folder import TABLES, RunFolder
from soundfold.tracking.courier import Courier
from soundfold.tracking.metrics import flattened, fold_metrics, safe, scope_metrics
from soundfold.tracking.tree import Node, Tree, Update
from soundfold.training import files

DATABASE = "mlflow.db"
PATIENCE_WHEN_INTERRUPTED_S = 5


class Tracker:
    """No method waits for MLflow but `close`."""

    def __init__(self, folder: RunFolder, settings: TrackingSettings) -> None:
        self._folder, self._settings, self._manifest = folder, settings, folder.manifest
        home = folder.url if storage.is_local(folder.url) else str(storage.cache_folder() / folder.id)
        self._database = Path(home, DATABASE)
        self.uri = settings.uri or f"sqlite:///{self._database}"
        manifest = self._manifest
        self._tags = {"code_version": manifest.code_version, "data_fingerprint": manifest.data_fingerprint}
        shared = [flattened(variant.settings) for variant in manifest.variants]
        self._root = Node(
            digest(folder.id, manifest.base_key), manifest.name, None, tags=self._tags | {"level": "run"}
        )
        self._variants = {
            variant.name: self._child(self._root, variant.name, "variant", params, variant.key)
            for variant, params in zip(manifest.variants, shared, strict=True)
        }
        self._courier = Courier(self._connect)
        self._courier.send(Update(self._root))

    @property
    def command(self) -> str:
        """What opens the run in a browser."""
        if self.uri.startswith("http"):
            return self.uri
        return f"mlflow ui --backend-store-uri {shlex.quote(self.uri)}"

    def progressed(self, key: FoldKey, trial_id: str, history: list[dict[str, float]]) -> None:
        self._courier.send(Update(self._fold(key, trial_id), history=history))

    def finished(self, key: FoldKey, result: Mapping[str, Any], rows: Iterable[Mapping[str, Any]]) -> None:
        """Given the trial's `result.json` and its rows of `trials.csv`."""
        metrics = fold_metrics(rows) | {"best_epoch": result["best_epoch"]}
        weights = self._folder.path("trials", result["id"], files.WEIGHTS)
        node, tags = self._fold(key, result["id"]), {"device": result["device"]}
        self._courier.send(
            Update(node, "FINISHED", digest(metrics), result["history"], metrics, tags, [weights])
        )

    def failed(self, key: FoldKey, trial_id: str, error: str) -> None:
        self._courier.send(Update(self._fold(key, trial_id), "FAILED", tags={"error": error[-4000:]}))

    def conclude(self) -> None:
        """Gives the parents their means and deviations, from the folder's tables."""
        folder, best = self._folder, {}
        trials, summary, efficiency = (
            folder.trials,
            folder.summary,
            folder.table("efficiency").set_index("variant"),
        )
        broken = set(
            trials.loc[trials["status"] != "done", ["variant", "test_block"]].itertuples(index=False)
        )
        scopes = {key: scope_metrics(rows) for key, rows in summary.groupby(["variant", "scope"])}
        for name, node in self._variants.items():
            for block in self._manifest.sites:
                self._end(self._block(name, block), scopes.get((name, block), {}), (name, block) in broken)
            macro, micro = (scopes.get((name, scope), {}) for scope in ("macro", "micro"))
            costs = pd.to_numeric(efficiency.loc[name].drop(["block", "device"])).dropna().to_dict()
            metrics = macro | {f"micro/{key}": value for key, value in micro.items()} | costs
            self._end(node, metrics, any(variant == name for variant, _ in broken))
            best |= {
                f"{safe(name)}/{key}": macro[key] for key in ("window_ap", "window_ap_std") if key in macro
            }
        tables = [folder.path(name) for name in (EXPERIMENT_FILE, *(f"{table}.csv" for table in TABLES))]
        self._end(self._root, best, bool(broken), tables)

    def close(self, *, interrupted: bool = False) -> Exception | None:
        """The error that kept MLflow from being brought up to date, if there was one."""
        error = self._courier.close(PATIENCE_WHEN_INTERRUPTED_S if interrupted else None)
        if not (self._settings.uri or storage.is_local(self._folder.url)) and self._database.exists():
            storage.write(self._folder.path(DATABASE), self._database.read_bytes())
        return error

    def _connect(self) -> Tree:
        artifacts = None
        if not self._settings.uri:
            if not self._database.exists() and (kept := storage.read(self._folder.path(DATABASE))):
                storage.write(str(self._database), kept)
            self._database.parent.mkdir(parents=True, exist_ok=True)
            artifacts = str(self._database.with_name("mlartifacts"))
            if self._folder.url.startswith(("s3://", "gs://")):  # The stores that MLflow can write to.
                artifacts = self._folder.path("mlartifacts")
        return Tree(self.uri, self._settings.experiment, artifacts, self._root.key)

    def _end(
        self, node: Node, metrics: dict[str, float], failed: bool, artifacts: Iterable[str] = ()
    ) -> None:
        state = digest(metrics, self._manifest.key if node is self._root else None)
        status = "FAILED" if failed else "FINISHED"
        self._courier.send(Update(node, status, state, metrics=metrics, artifacts=list(artifacts)))

    def _block(self, variant: str, block: str) -> Node:
        return self._child(self._variants[variant], block, "test_block")

    def _fold(self, key: FoldKey, trial_id: str) -> Node:
        name = f"fold {key.inner_fold}" + (f", repeat {key.repeat}" if key.repeat else "")
        node = self._child(self._block(key.variant, key.test_block), name, "fold", identity=trial_id)
        node.tags.update(inner_fold=str(key.inner_fold), repeat=str(key.repeat), trial=trial_id)
        return node

    def _child(
        self, parent: Node, name: str, level: str, params: dict[str, str] | None = None, identity: str = ""
    ) -> Node:
        tags = parent.tags | {"level": level} | ({} if level == "fold" else {level: name})
        return Node(digest(parent.key, name, identity), name, parent, params or parent.params, tags)
