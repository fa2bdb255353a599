"""The base of every part's settings."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from soundfold.errors import suggestion


class Settings(BaseModel):
    """Typed, frozen settings in which an unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,  # YAML reads a block named 2017 as a number
        validate_default=True,  # so that a default of 60 and a saved 60.0 have one digest
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, values: Any) -> Any:
        if isinstance(values, dict) and cls.model_config["extra"] == "forbid":
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}. {suggestion(str(key), cls.model_fields)}")
        return values
