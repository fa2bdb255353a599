"""Weights to start from. The driver puts them in the store once, so that the nodes may be offline."""

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from soundfold import storage
from soundfold.errors import UserError
from soundfold.hashing import digest
from soundfold.models.baselines import Timm
from soundfold.models.building import Architecture
from soundfold.models.darknet import read_darknet
from soundfold.models.output import Shape
from soundfold.models.settings import TimmSettings, YoloSettings
from soundfold.models.yolo import Yolo


def fetch(architecture: Architecture, folder: str) -> str | None:
    """The URL in `folder` of the published weights that the model's settings ask for, if any."""
    settings = architecture.settings
    if isinstance(settings, YoloSettings) and settings.darknet:
        fs, path = storage.filesystem(url := storage.absolute(settings.darknet))
        if fs.isdir(path) or (data := storage.read(url)) is None:
            raise UserError(f"model.darknet: there is no file {settings.darknet}.")
        return _keep(read_darknet(data, Yolo(settings, architecture.shape, 1), settings.darknet), folder)
    if not (isinstance(settings, TimmSettings | YoloSettings) and settings.pretrained):
        return None
    url = storage.join(folder, f"{digest(settings.name, settings.size)}.safetensors")
    if not storage.exists(url):
        storage.write(url, save(_backbone(settings, architecture.shape)))
    return url


def adopt(source: str, model: nn.Module, folder: str) -> str:
    """The URL in `folder` of a trained model's weights, without its last layer if the classes differ."""
    try:
        theirs = load(storage.read(source) or b"")
    except SafetensorError:
        raise UserError(f"train.start: {source} is missing or damaged. Name a trial or one model.") from None
    ours = model.state_dict()
    fitting = {
        name: theirs[name] for name in ours if name in theirs and theirs[name].shape == ours[name].shape
    }
    last_layer = list(dict(model.named_parameters()))[-1].rpartition(".")[0]
    renewed = ("heads.", "anchors") if isinstance(model, Yolo) else f"{last_layer}."
    if others := [name for name in ours.keys() - fitting.keys() if not name.startswith(renewed)]:
        raise UserError(
            f"train.start: {source} is of another network; it has nothing that fits {min(others)}. "
            "Give the `model` and `features` settings that it was trained with."
        )
    return _keep(fitting, folder)


def _backbone(settings: TimmSettings | YoloSettings, shape: Shape) -> dict[str, Tensor]:
    """The model hub's weights, adapted to one channel and to the input's size."""
    try:
        model = (
            Timm(settings, 1, download=True)
            if isinstance(settings, TimmSettings)
            else Yolo(settings, shape, 1, download=True)
        )
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"Cannot fetch the pretrained weights of {settings.name}: {error} The machine that starts the "
            "run needs the model hub, or a Hugging Face cache that holds them."
        ) from error
    return {name: value.contiguous() for name, value in model.state_dict().items() if "backbone." in name}


def _keep(weights: dict[str, Tensor], folder: str) -> str:
    """They are named by their contents."""
    data = save(weights)
    url = storage.join(folder, f"{digest(data)}.safetensors")
    if not storage.exists(url):
        storage.write(url, data)
    return url
