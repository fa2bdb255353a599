"""Weights to start from. The driver puts them in the store once, so that the nodes may be offline."""

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import nn

from soundfold import storage
from soundfold.errors import UserError
from soundfold.hashing import digest
from soundfold.models.baselines import Timm
from soundfold.models.settings import TimmSettings


def fetch(settings: TimmSettings, folder: str) -> str:
    """The URL in `folder` of the backbone's weights, adapted to one channel and to the input's size."""
    url = storage.join(folder, f"{digest(settings.name, settings.size)}.safetensors")
    if not storage.exists(url):
        try:
            model = Timm(settings, n_classes=1, download=True)
        except (OSError, RuntimeError) as error:
            raise UserError(
                f"Cannot fetch the pretrained weights of {settings.name}: {error} The machine that starts the "
                "run needs the model hub, or a Hugging Face cache that holds them."
            ) from error
        weights = {
            f"backbone.{name}": value.contiguous() for name, value in model.backbone.state_dict().items()
        }
        storage.write(url, save(weights))
    return url


def adopt(source: str, model: nn.Module, folder: str) -> str:
    """The URL in `folder` of a trained model's weights, without its last layer if the classes differ."""
    try:
        theirs = load(storage.read(source) or b"")
    except SafetensorError:
        raise UserError(f"train.start: {source} is missing or damaged. Name a trial or one model.") from None
    ours = model.state_dict()
    fitting = {name: theirs[name] for name in ours if name in theirs and theirs[name].shape == ours[name].shape}
    last_layer = list(dict(model.named_parameters()))[-1].rpartition(".")[0]
    if others := [name for name in ours.keys() - fitting.keys() if name.rpartition(".")[0] != last_layer]:
        raise UserError(
            f"train.start: {source} is of another network; it has nothing that fits {min(others)}. "
            "Give the `model` and `features` settings that it was trained with."
        )
    data = save(fitting)
    url = storage.join(folder, f"{digest(data)}.safetensors")
    if not storage.exists(url):
        storage.write(url, data)
    return url
