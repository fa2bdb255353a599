"""From a loss's settings to a loss."""

from dataclasses import dataclass

from torch import nn

from soundfold.losses.base import TrainingSet
from soundfold.losses.bce import Bce
from soundfold.plugins import Plugin, PluginSettings
from soundfold.settings import Settings


@dataclass(frozen=True)
class Objective:
    """All that is needed to build a loss on any node."""

    settings: Settings
    plugin: Plugin | None = None

    def build(self, training_set: TrainingSet) -> nn.Module:
        if self.plugin and isinstance(self.settings, PluginSettings):
            return self.plugin.build(training_set, **self.settings.options)  # type: ignore[no-any-return]
        return Bce()
