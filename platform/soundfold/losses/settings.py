"""The `loss:` section. Its `name` decides which other keys it has."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, SerializeAsAny

from soundfold.plugins import PluginSettings
from soundfold.settings import Settings


class BceSettings(Settings):
    """Binary cross-entropy, in which an unknown label costs nothing."""

    name: Literal["bce"] = "bce"


def _by_name(values: Any) -> Any:
    if not isinstance(values, dict):
        return values
    return (PluginSettings if ":" in str(values.get("name")) else BceSettings).model_validate(values)


AnyLoss = Annotated[SerializeAsAny[Settings], BeforeValidator(_by_name)]
