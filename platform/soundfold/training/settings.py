"""The `train:` section."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from soundfold.losses.settings import ConsistencySettings
from soundfold.settings import Settings

Precision = Literal["float32", "bfloat16", "float16"]
Share = Annotated[float, Field(ge=0, le=1)]


class TrainSettings(Settings):
    epochs: PositiveInt = 30
    batch_size: Annotated[int, Field(ge=2)] | None = None
    """Windows in one step, over all workers. By default 64, or fewer where an epoch would be a few steps."""
    fewest_steps: PositiveInt | None = None
    """That default shrinks, down to 8, until an epoch has so many steps. By default the model's own, or 8."""
    lr: PositiveFloat = 0.003
    """The highest learning rate."""
    optimizer: Literal["adam", "sgd", "rmsprop"] = "adam"
    """`sgd` has a momentum of 0.9, and `rmsprop` a decay of 0.9."""
    head_lr_factor: PositiveFloat = 1.0
    """The last layer learns at this multiple of the rate."""
    weight_decay: NonNegativeFloat = 0.01
    """Decoupled from the gradient, as in AdamW."""
    schedule: Literal["cosine", "one-cycle", "halving", "constant"] = "cosine"
    """`cosine` warms up over the first tenth and falls to zero, and `one-cycle` over the first 30%.
    `halving` halves the rate every 5 epochs."""
    negatives: Share = 0.5
    """The share of windows without a call that is drawn anew for each epoch."""
    hard_negatives: Share | None = None
    """The share of those that is not drawn, but taken from the top of the model's scores. By default its own."""
    mix_noise: Share | None = None
    """The share of windows that get the sound of a training window without calls. By default the model's own."""
    mixup: Share | None = None
    """The share of windows that get any other training window, with its labels. By default the model's own."""
    pitch: Annotated[float, Field(ge=0, le=0.5)] | None = None
    """Stretches each window's frequency axis by up to this share either way. By default the model's own."""
    average: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Validates and keeps a moving average of each epoch's weights, with this decay."""
    patience: PositiveInt | None = None
    """Ends training once so many epochs have not improved on the best."""
    bag_windows: Annotated[int, Field(ge=2, le=1024)] = 8
    """How many windows are pooled at once, where a label names a whole recording."""
    consistency: ConsistencySettings = ConsistencySettings()
    shift: bool = True
    """Moves each window by up to half a hop, and labels it anew."""
    flip: bool = False
    """Reverses time in half of the windows."""
    mask: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Blanks a random band of up to this share of each window's bins."""
    recalibrate: bool = True
    """Estimates batch norm's statistics afresh, without dropout, before each validation."""
    checkpoint: Literal["ap", "accuracy", "loss", "last"] = "ap"
    """The validation score that picks the epoch to keep. A lower validation loss breaks ties. Where no
    validation window is fully labelled, a score by recording stands in."""
    threshold: Literal["f1"] | Annotated[float, Field(gt=0, lt=1)] = "f1"
    """`f1` takes, for each class, the threshold with the best F1 over validation windows or boxes."""
    start: str | None = None
    """A model bundle or a trial's folder to fine-tune from. It must not have been trained on a test block."""
    precision: Literal["auto"] | Precision = "auto"
    """`auto` takes the fastest that the hardware has, and then fixes it for the run."""
    compile: Literal["auto"] | bool = "auto"
    """`auto` uses `torch.compile` where the planned work repays it, and then fixes that for the run."""
    cuda_graphs: bool = False
    """Replays a step as one CUDA graph, where the model, loss and optimiser allow it."""
