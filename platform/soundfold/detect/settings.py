"""The settings of `soundfold predict`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt, model_validator

from soundfold.corpus.settings import DataSettings
from soundfold.errors import UserError, suggestion
from soundfold.experiment.settings import TrackingSettings
from soundfold.scoring.settings import ScoringSettings
from soundfold.settings import Settings
from soundfold.training.settings import Precision

Format = Literal["raven", "audacity", "biodcase", "scores"]
ScoringPrecision = Literal[Precision, "int8"]
Threshold = Annotated[float, Field(ge=0, le=1)]

DATA_KEYS = ("timezone", "time_format", "channel", "deployments", "site_pattern", "date_order", "encoding")
"""The rest of `data` is about annotations, which prediction does not read."""


class PoolSettings(Settings):
    """The processes that score."""

    ray: bool | None = None
    """By default Ray is used if `RAY_ADDRESS` names a cluster, or if there is more than a little to score."""
    workers: PositiveInt | None = None
    """By default as many as the cluster has room for."""
    cpus_per_worker: PositiveInt = 1
    gpus_per_worker: Literal[0] | Annotated[float, Field(ge=0.01, le=1)] | None = None
    """By default a quarter where there are GPUs, as one process cannot decode audio as fast as a GPU scores it."""
    storage_wait_s: NonNegativeFloat = 900
    """How long a worker waits for the storage of `--out` when that has stopped answering."""


class PredictSettings(Settings):
    threshold: Threshold | dict[str, Threshold] | None = None
    """For all classes, or for some by name. By default the model's own."""
    scoring: ScoringSettings = ScoringSettings()
    """What is left out is the model's own."""
    formats: Annotated[
        tuple[Format, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)
    ] = ("raven", "audacity", "biodcase", "scores")
    """What is written besides the tables of detections, recordings and presence."""
    data: DataSettings = DataSettings()
    precision: ScoringPrecision | None = None
    """By default the one that the model was validated in, or float32 on hardware that lacks it.
    `int8` is for CPUs, and is calibrated on the audio."""
    compile: bool = False
    """Uses `torch.compile`, which costs each worker about a minute and repays it on an archive."""
    cluster: PoolSettings = PoolSettings()
    tracking: TrackingSettings = TrackingSettings()
    """Its `uri` is the MLflow whose registry holds a `models:/` address."""

    @model_validator(mode="after")
    def _no_idle_keys(self) -> Self:
        idle = [f"data.{key}" for key in self.data.model_fields_set.difference(DATA_KEYS)]
        idle += [f"scoring.{key}" for key in self.scoring.model_fields_set & {"timing_block", "rule", "iou"}]
        if idle:
            raise ValueError(f"{min(idle)} has no part in prediction")
        return self

    @model_validator(mode="after")
    def _int8_is_for_cpus(self) -> Self:
        if self.precision == "int8" and (self.compile or self.cluster.gpus_per_worker):
            raise ValueError("precision=int8 runs in ONNX Runtime on CPUs, so leave out compile and GPUs")
        return self

    @property
    def gpus_per_worker(self) -> float | None:
        return 0 if self.precision == "int8" else self.cluster.gpus_per_worker

    def thresholds(self, classes: tuple[str, ...], own: tuple[float, ...]) -> tuple[float, ...]:
        if not isinstance(self.threshold, dict):
            return own if self.threshold is None else (self.threshold,) * len(classes)
        for name in self.threshold:
            if name not in classes:
                raise UserError(f"threshold: the model has no class {name!r}. {suggestion(name, classes)}")
        return tuple(self.threshold.get(name, cut) for name, cut in zip(classes, own, strict=True))
