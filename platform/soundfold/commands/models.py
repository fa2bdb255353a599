"""`soundfold models`: the size and cost of each variant's network."""

from dataclasses import asdict
from typing import Any

from soundfold.commands.display import table_text
from soundfold.experiment.loading import Source, load
from soundfold.experiment.recipes import Recipes
from soundfold.experiment.study import open_corpus, with_derived_features
from soundfold.experiment.variants import expand
from soundfold.features.deriving import derive


def models(experiment: Source = None, *overrides: str) -> list[dict[str, Any]]:
    """`variant, parameters, parameters_with_statistics, gflops`, counted from the built networks.

    A corpus is read only if one is named and the settings leave the classes or the window to it.
    Without either, there is one class.
    """
    settings = load(experiment, overrides)
    classes = tuple(settings.data.classes or ["call"])
    if settings.data.root and not (
        settings.data.classes and settings.features.sample_rate and settings.features.window_s
    ):
        corpus = open_corpus(settings)
        settings, classes = with_derived_features(settings, corpus), corpus.classes
    recipes = Recipes(classes)
    return [
        {
            "variant": variant.name,
            **asdict(recipes.size(variant.settings, derive(variant.settings.features, None))),
        }
        for variant in expand(settings)
    ]


def models_text(sizes: list[dict[str, Any]]) -> str:
    rows = [
        [
            size["variant"],
            f"{size['parameters']:,}",
            f"{size['parameters_with_statistics']:,}",
            f"{size['gflops']:.3f}",
        ]
        for size in sizes
    ]
    return table_text(["variant", "parameters", "with statistics", "GFLOP a window"], rows)
