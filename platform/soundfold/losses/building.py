"""From settings to a loss, and to the regularisers that go with it."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from soundfold.losses.base import TrainingSet
from soundfold.losses.bce import Bce
from soundfold.losses.consistency import EmbeddingConsistency, PredictionConsistency
from soundfold.losses.large_loss import LargeLoss
from soundfold.losses.role import Role
from soundfold.losses.settings import (
    BceSettings,
    ConsistencySettings,
    LargeLossSettings,
    RoleSettings,
    WeakSettings,
    YoloLossSettings,
)
from soundfold.losses.single_positive import SinglePositive
from soundfold.losses.yolo import YoloLoss
from soundfold.plugins import Plugin, PluginSettings
from soundfold.settings import Settings


@dataclass(frozen=True)
class Objective:
    """All that is needed to build a loss on any node."""

    settings: Settings
    plugin: Plugin | None = None

    def build(self, training_set: TrainingSet) -> nn.Module:
        match self.settings:
            case BceSettings():
                return Bce(self.settings.b)
            case RoleSettings():
                return Role(self.settings, training_set)
            case WeakSettings():
                return SinglePositive(self.settings)
            case LargeLossSettings():
                return LargeLoss(self.settings, training_set)
            case YoloLossSettings():
                return YoloLoss(self.settings.box_weight, self.settings.ignore_iou)
            case PluginSettings() if self.plugin:
                return self.plugin.build(training_set, **self.settings.options)  # type: ignore[no-any-return]
        raise TypeError(f"{self.settings!r} describes no loss")


def regularizers(
    settings: ConsistencySettings, training_set: TrainingSet, embedding_size: Callable[[], int]
) -> list[nn.Module]:
    terms: list[nn.Module] = []
    if settings.predictions:
        terms.append(PredictionConsistency(settings.predictions, settings.predictions_rate, training_set))
    if settings.embeddings:
        weight, rate = settings.embeddings, settings.embeddings_rate
        terms.append(EmbeddingConsistency(weight, rate, training_set, embedding_size()))
    return terms
