"""The `loss:` section. Its `name` decides which other keys it has.

P is -log p, the cost of a call that is scored p, and N is -log(1 - p).
"""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, SerializeAsAny

from soundfold.errors import suggestion
from soundfold.plugins import PluginSettings
from soundfold.settings import Settings


class BceSettings(Settings):
    """Binary cross-entropy, in which an unknown label costs nothing."""

    name: Literal["bce"] = "bce"
    b: PositiveFloat = 1.0
    """A known negative costs b N."""


class WeakSettings(Settings):
    """A known negative costs a times what an unknown label would, plus b N."""

    name: str
    a: NonNegativeFloat = 0.0
    b: NonNegativeFloat = 1.0


class AnSettings(WeakSettings):
    """Assume negative: an unknown label costs N."""

    name: Literal["an"] = "an"


class WanSettings(WeakSettings):
    """Weak assume negative: an unknown label costs gamma N."""

    name: Literal["wan"] = "wan"
    gamma: PositiveFloat | None = None
    """By default 1 / (classes - 1), so that all unknown labels together weigh as much as the one positive."""


class LsSettings(WeakSettings):
    """Label smoothing: an unknown label is taken as epsilon / 2, and a positive as 1 - epsilon / 2."""

    name: Literal["ls"] = "ls"
    epsilon: Annotated[float, Field(ge=0, lt=1)] = 0.1


class EmSettings(WeakSettings):
    """Entropy maximisation: an unknown label earns alpha times the entropy of its score."""

    name: Literal["em"] = "em"
    alpha: PositiveFloat = 0.2


class RoleSettings(WeakSettings):
    """Regularised online label estimation: a table of labels is learned with the network."""

    name: Literal["role"] = "role"
    expected: PositiveFloat = 1.5
    """How many classes a training window is thought to hold, on average."""
    count_weight: PositiveFloat = 1.0
    """Lambda: the weight of the penalty for predicting another number."""


class LargeLossSettings(Settings):
    """The unknown labels with the largest N are rejected (r), or corrected for a step (ct) or for good (cp)."""

    name: Literal["ll-r", "ll-ct", "ll-cp"]
    delta_percent: Annotated[float, Field(gt=0, le=100)] = 0.1
    """The share of a batch's unknown labels that each epoch after the first adds to the large ones."""


class YoloLossSettings(Settings):
    """For `task: boxes`: the complete IoU of each call's boxes, and the cross-entropy of every score."""

    name: Literal["yolo"] = "yolo"
    box_weight: NonNegativeFloat = 5.0
    """Of the boxes' term against the scores'."""
    ignore_iou: Annotated[float, Field(gt=0, le=1)] = 0.7
    """A box that overlaps a call by more than this costs nothing as a false one."""


LOSSES: dict[str, type[Settings]] = {
    "bce": BceSettings,
    "an": AnSettings,
    "wan": WanSettings,
    "ls": LsSettings,
    "em": EmSettings,
    "role": RoleSettings,
    **dict.fromkeys(("ll-r", "ll-ct", "ll-cp"), LargeLossSettings),
}
"""Those for presence."""


def _by_name(values: Any) -> Any:
    if not isinstance(values, dict):
        return values
    name, known = str(values.get("name", "bce")), LOSSES | {"yolo": YoloLossSettings}
    if name not in known and ":" not in name:
        raise ValueError(
            f"no loss is called {name!r}. {suggestion(name, known)} "
            "A loss of your own is named as package.module:name or file.py:name."
        )
    return known.get(name, PluginSettings).model_validate(values)


AnyLoss = Annotated[SerializeAsAny[Settings], BeforeValidator(_by_name)]


class ConsistencySettings(Settings):
    """Terms, added to any loss, that pull each window towards its recording's running mean."""

    predictions: NonNegativeFloat = 0.0
    """The weight of R_P, the cross-entropy against the mean score."""
    predictions_rate: Annotated[float, Field(gt=0, le=1)] = 0.01
    """How far each window moves that mean."""
    embeddings: NonNegativeFloat = 0.0
    """The weight of R_E, the mean squared distance from the mean embedding."""
    embeddings_rate: Annotated[float, Field(gt=0, le=1)] = 0.01


def pushes_down(loss: Settings) -> tuple[bool, bool]:
    """Whether the loss lowers a high score where the label is absent, and where it is unknown.

    A user's own loss is trusted to do both.
    """
    absent = not isinstance(loss, WeakSettings) or loss.a + loss.b > 0
    return absent, not isinstance(loss, BceSettings)
