"""Saved views for MLflow's table of runs, which shows no metric until a view or the user picks some."""

import json
import time

STABILITY, IN_USE = ("window_ap", "window_ap_std"), ("call_recall", "call_fp_per_hour")
LEVELS = {
    "run": ("Runs", (*STABILITY, *IN_USE), ("recommended",)),
    "variant": ("Variants", STABILITY, ("role", "on_these_sites", "at_a_new_site")),
    "test_block": ("Test blocks", (*STABILITY, *IN_USE), ()),
    "fold": ("Folds", ("window_ap", "window_val_ap", *IN_USE, "best_epoch"), ()),
}
"""A view's title, metrics and tags: the five columns that a laptop has room for."""


def view(key: str, title: str, level: str, query: str = "", task: str = "presence") -> dict[str, str]:
    """The experiment's tag that holds a view of one level, which `?viewStateShareKey=KEY` opens."""
    _, metrics, tags = LEVELS[level]
    if task == "boxes":
        metrics = tuple(f"box_{name.partition('_')[2]}" for name in metrics)
    state = {
        "searchFilter": f"tags.level = '{level}'" + (f" and {query}" if query else ""),
        "orderByKey": f"metrics.`{metrics[0]}`",
        "orderByAsc": False,
        "selectedColumns": [*(f"metrics.`{name}`" for name in metrics), *(f"tags.`{name}`" for name in tags)],
    }
    saved = {"name": title, "createdAt": int(time.time() * 1000), "state": json.dumps(state)}
    return {f"mlflow.sharedViewState.{key}": json.dumps(saved)}


def experiment_tags() -> dict[str, str]:
    """A view of each level. Without its kind, MLflow opens an experiment on its pages for language models."""
    tags = {"mlflow.experimentKind": "custom_model_development"}
    for level, (title, _, _) in LEVELS.items():
        tags |= view(level, title, level) | view(f"box_{level}", f"{title}, for boxes", level, task="boxes")
    return tags
