"""The `data:` section of an experiment."""

from typing import Literal

from soundfold.settings import Settings


class DataSettings(Settings):
    root: str | None = None
    """The folder or fsspec URL that holds the audio and its annotations."""
    layout: Literal["auto", "plain"] = "auto"
    classes: dict[str, tuple[str, ...]] | None = None
    exclude: tuple[str, ...] = ()
    unlisted: Literal["absent", "unknown"] | None = None
    block_by: Literal["site", "site-year", "month", "day"] = "site"
    skip_unreadable: bool = False
