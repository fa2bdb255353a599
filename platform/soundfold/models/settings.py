"""The `model:` section. Its `name` decides which other keys it has."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt, SerializeAsAny, model_validator

from soundfold.plugins import PluginSettings
from soundfold.scoring.tasks import Kind
from soundfold.settings import Settings

Width = Annotated[int, Field(ge=1, le=512)]

COARSEST_STRIDE, TINY_WIDTH = 32, 32
Side = Annotated[int, Field(ge=COARSEST_STRIDE, le=2048, multiple_of=COARSEST_STRIDE)]


class TracerSettings(Settings):
    """A small residual CNN that scores each frame."""

    name: Literal["tracer"] = "tracer"
    width: Width = 16
    """Channels of the first layer."""
    stem: Literal["strided", "separable"] = "strided"
    """How the first layer halves the window: by its stride, or by a depthwise convolution after it."""
    head: Literal["frames", "window"] = "frames"
    """`frames` also learns when calls start and end, so that detections get their own times."""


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


class YoloSettings(Settings):
    """YOLOv4, for `task: boxes`."""

    name: Literal["yolo-tiny", "yolo-cspdarknet53", "yolo-resnet50"] = "yolo-tiny"
    width: Width = TINY_WIDTH
    """Channels of the first layer of `yolo-tiny`, which all the others follow."""
    size: tuple[Side, Side] | None = None
    """Resizes windows to this height and width. By default each side is rounded up to a multiple of 32."""
    anchors: Annotated[int, Field(ge=1, le=60)] = 8
    """How many box shapes are fitted to the training calls. It is rounded up to a multiple of the heads."""
    pretrained: bool = False
    """Starts the backbone from timm's ImageNet weights, which the driver fetches once."""
    darknet: str | None = None
    """The path or URL of weights in Darknet's format to start from, such as `yolov4-tiny.weights`."""
    nms_iou: Annotated[float, Field(gt=0, lt=1)] = 0.4
    """Within a window, a box that overlaps a better one of its class by more than this is dropped."""
    most_boxes: Annotated[int, Field(ge=1, le=256)] = 32
    """How many boxes a window can give."""

    @property
    def n_anchors(self) -> int:
        heads = 3 if self.name == "yolo-cspdarknet53" else 2
        return -(-self.anchors // heads) * heads

    @model_validator(mode="after")
    def _keys_suit_network(self) -> Self:
        if self.width != TINY_WIDTH and (self.name != "yolo-tiny" or self.darknet):
            raise ValueError("`width` is for yolo-tiny alone, and not with `darknet` weights; leave it out")
        if self.pretrained and (self.name == "yolo-tiny" or self.darknet):
            raise ValueError(
                "timm has no yolo-tiny; for it, and in place of `pretrained`, give `darknet` alone"
            )
        if self.darknet and self.name == "yolo-resnet50":
            raise ValueError("Darknet has no yolo-resnet50; set `pretrained: true` for ImageNet weights")
        return self


ARPAN_KEYS = ArpanSettings.model_fields.keys() - TracerSettings.model_fields.keys()


def _by_name(values: Any) -> Any:
    if not isinstance(values, dict):
        return values
    name = str(values.get("name", "tracer"))
    if name == "tracer" and (theirs := values.keys() & ARPAN_KEYS):
        raise ValueError(f"{min(theirs)!r} is a key of ARPA-N; add model.name=arpan")
    if name.lower().startswith("yolo") and ":" not in name:
        return YoloSettings.model_validate(values)
    own: dict[str, type[Settings]] = {"tracer": TracerSettings, "arpan": ArpanSettings, "cnn": CnnSettings}
    return own.get(name, PluginSettings if ":" in name else TimmSettings).model_validate(values)


def kind_of(model: Settings) -> Kind:
    if isinstance(model, TracerSettings) and model.head == "frames":
        return "events"
    return "boxes" if isinstance(model, YoloSettings) else "presence"


AnyModel = Annotated[SerializeAsAny[Settings], BeforeValidator(_by_name)]
