"""An experiment: every part's settings, and those of the sweep and of where it runs."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from soundfold.corpus.chorus import ChorusSettings
from soundfold.corpus.settings import DataSettings
from soundfold.corpus.synthetic import SyntheticSettings
from soundfold.experiment.cluster_settings import ClusterSettings
from soundfold.features.settings import FeatureSettings, LabelSettings
from soundfold.folds.settings import FoldSettings
from soundfold.losses.settings import AnyLoss, BceSettings, YoloLossSettings
from soundfold.models.settings import AnyModel, TracerSettings, kind_of
from soundfold.scoring.settings import ScoringSettings
from soundfold.scoring.tasks import TASKS, Task, TaskName
from soundfold.settings import Settings
from soundfold.training.settings import TrainSettings

BOX_DEFAULTS = {"model": "yolo-tiny", "loss": "yolo"}


class Range(Settings):
    """The values that a search may give one setting. Exactly one of these keys is set."""

    log: tuple[float, float] | None = None
    linear: tuple[float, float] | None = None
    integer: tuple[int, int] | None = None
    choice: Annotated[list[Any], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _one_rising_range(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give exactly one of `log`, `linear`, `integer` and `choice`")
        if self.choice is None and not self.extremes[0] < self.extremes[1]:
            raise ValueError("a range is [low, high], with low below high")
        if self.log and self.log[0] <= 0:
            raise ValueError("a `log` range starts above zero")
        return self

    @property
    def extremes(self) -> list[Any]:
        """The values to validate before a search begins."""
        return list(self.log or self.linear or self.integer or self.choice or ())


def _list_is_choice(value: Any) -> Any:
    return {"choice": value} if isinstance(value, list) else value


class SweepSettings(Settings):
    variants: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Named sets of overrides."""
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    """The values of each setting. Every combination is crossed with every named variant."""
    search: dict[str, Annotated[Range, BeforeValidator(_list_is_choice)]] = Field(default_factory=dict)
    """Model, loss and training settings that Optuna chooses within each outer fold."""
    candidates: Annotated[int, Field(ge=1, le=1000)] = 12
    """How many sets of values a search tries for each variant and test block."""
    wave: PositiveInt = 4
    """How many candidates are asked for at once. Later waves learn from earlier ones."""
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    """How often each fold is trained, with another seed each time."""
    reference: str | None = None
    """The variant that the others are compared with; the first by default."""


class TrackingSettings(Settings):
    uri: str | None = None
    """An MLflow server or database. By default `mlflow.db` in the run folder."""
    experiment: str = "soundfold"
    """The MLflow experiment that runs are filed under."""


def _chorus_has_species(values: Any) -> Any:
    if not isinstance(values, dict):
        return values
    return (ChorusSettings if "species" in values else SyntheticSettings).model_validate(values)


class Experiment(Settings):
    name: str = "experiment"
    """What the run is called in MLflow. By default the name of the preset, file or corpus folder."""
    data: DataSettings = DataSettings()
    synthetic: Annotated[SyntheticSettings | ChorusSettings | None, BeforeValidator(_chorus_has_species)] = (
        None
    )
    """Generates a corpus, if `data.root` names none: of whale calls, or with the key `species` of birds."""
    labels: LabelSettings = LabelSettings()
    task: TaskName = "presence"
    """Whether a window holds a call, or where in time and frequency each call lies."""
    features: FeatureSettings = FeatureSettings()
    folds: FoldSettings = FoldSettings()
    model: AnyModel = TracerSettings()
    loss: AnyLoss = BceSettings()
    train: TrainSettings = TrainSettings()
    scoring: ScoringSettings = ScoringSettings()
    sweep: SweepSettings = SweepSettings()
    store: str | None = None
    """The folder or URL for frames, which several runs may share. By default `frames` in the run folder."""
    cluster: ClusterSettings = ClusterSettings()
    tracking: TrackingSettings = TrackingSettings()
    seed: NonNegativeInt = 0

    @model_validator(mode="before")
    @classmethod
    def _defaults_suit_task(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("task") != "boxes":
            return values
        given = {key: values.get(key, {}) for key in BOX_DEFAULTS}
        return values | {
            key: {"name": BOX_DEFAULTS[key]} | own for key, own in given.items() if isinstance(own, dict)
        }

    @model_validator(mode="after")
    def _settings_suit_task(self) -> Self:
        boxes, usual = self.task == "boxes", ScoringSettings()
        if (kind_of(self.model) == "boxes") != boxes:
            mend = "set model.name=yolo-tiny" if boxes else "set task=boxes"
            raise ValueError(f"the YOLO models, and no others, find boxes; {mend}")
        if isinstance(self.loss, YoloLossSettings) != boxes:
            raise ValueError("loss.name=yolo is the loss of task=boxes, and of no other task")
        idle = {
            "scoring.rule": not boxes and self.scoring.rule != usual.rule,
            "scoring.iou": kind_of(self.model) == "presence" and self.scoring.iou is not None,
            "scoring.most_joined": boxes and self.scoring.most_joined != usual.most_joined,
            "train.checkpoint=accuracy": boxes and self.train.checkpoint == "accuracy",
            "a weak-label regime": boxes and (self.labels.regime != "full" or not self.labels.timed),
        }
        if unused := [key for key, is_set in idle.items() if is_set]:
            raise ValueError(f"{unused[0]} has no part in task={self.task}; leave it out")
        return self

    @property
    def scorer(self) -> Task:
        return TASKS[kind_of(self.model)](self.scoring)
