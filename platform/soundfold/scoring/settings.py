"""The `scoring:` section. Nothing here changes a trial's weights."""

from pydantic import PositiveInt

from soundfold.settings import Settings


class ScoringSettings(Settings):
    most_joined: PositiveInt | None = 3
    """How many neighbouring flagged windows join into one detection. Null sets no limit."""
    min_count: PositiveInt = 1
    """How many detections make an hour or a day count as present."""
    timing_block: str | None = None
    """The test block on which inference is timed; the first by default."""
