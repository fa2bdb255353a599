"""The `model:` section. Its `name` decides which other keys it has."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt, SerializeAsAny

from soundfold.plugins import PluginSettings
from soundfold.settings import Settings

Width = Annotated[int, Field(ge=1, le=512)]


class ArpanSettings(Settings):
    """ARPA-N. The letters are those of the paper's ablation."""

    name: Literal["arpan"] = "arpan"
    width: Width = 16
    """Channels of the first layer. The paper's network has 64."""
    noise: NonNegativeFloat = 0.05
    """G: the deviation of the noise whose absolute value is added to the input in training."""
    second_conv: bool = True
    """D: a second block at full resolution."""
    large_kernels: bool = True
    """K: 7x7 and 5x5 kernels in the stem, in place of 3x3."""
    pool_to: tuple[PositiveInt, PositiveInt] | None = (64, 64)
    """M: the grid that the stem is pooled to, or half of the input where that is less. Null pools 2x2."""
    last_activation: Literal["sigmoid", "relu"] = "sigmoid"
    """S: the activation of the last block."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """The share of channels that spatial dropout silences."""
    dropout_in: Literal["all", "stem"] = "all"
    """B: `stem` leaves the later blocks without dropout."""
    attention: Literal["none", "spatial", "channel", "both"] = "spatial"
    """SA, CA, or both (MP)."""
    attention_in: Literal["all", "last"] = "all"
    """F: `last` puts attention in the last block alone."""
    sequence: Literal["none", "gru", "transformer"] = "none"
    """A layer over the last map's 4x4 cells: CRNN or CANN."""


class CnnSettings(Settings):
    """A plain CNN, the paper's simplest baseline."""

    name: Literal["cnn"] = "cnn"
    width: Width = 64
    """Channels of the first layer."""


class TimmSettings(Settings):
    """Any model of timm, with one input channel and a new last layer."""

    name: str
    pretrained: bool = False
    """Starts from the model hub's weights, which the driver fetches once."""
    freeze: bool = False
    """Trains the last layer alone."""
    size: tuple[PositiveInt, PositiveInt] | None = None
    """Resizes windows to this height and width. Models of one fixed size, such as ViTs, default to theirs."""


def _by_name(values: Any) -> Any:
    if not isinstance(values, dict):
        return values
    name = str(values.get("name", "arpan"))
    own: dict[str, type[Settings]] = {"arpan": ArpanSettings, "cnn": CnnSettings}
    return own.get(name, PluginSettings if ":" in name else TimmSettings).model_validate(values)


AnyModel = Annotated[SerializeAsAny[Settings], BeforeValidator(_by_name)]
