"""The `scoring:` section. Nothing here changes a trial's weights."""

from typing import Annotated

from pydantic import Field, PositiveInt

from soundfold.scoring.boxes import DEFAULT_IOU, Rule
from soundfold.settings import Settings


class ScoringSettings(Settings):
    most_joined: PositiveInt | None = 3
    """How many neighbouring flagged windows join into one detection. Null sets no limit."""
    min_count: PositiveInt = 1
    """How many detections make an hour or a day count as present."""
    rule: Rule = "boxes"
    """How boxes are matched: in time and frequency, in `time` alone, or as `biodcase` does."""
    iou: Annotated[float, Field(gt=0, le=1)] | None = None
    """The overlap that makes a box true: by default 0.5, and 0.3 for `biodcase`."""
    timing_block: str | None = None
    """The test block on which inference is timed; the first by default."""

    @property
    def least_iou(self) -> float:
        return self.iou or DEFAULT_IOU[self.rule]
