"""Pretrained weights, fetched once by the driver so that the nodes may be offline."""

from safetensors.torch import save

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
