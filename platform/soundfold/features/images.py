"""Windows that come as spectrogram images, each decoded when a batch asks for it."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from soundfold import storage
from soundfold.errors import UserError

REMOTE_THREADS = 16


def read_images(root: str, files: NDArray[np.bytes_], shape: tuple[int, int]) -> torch.Tensor:
    """Grey levels in uint8, of shape (files, 1, bins, frames), with low frequencies first."""

    def decode(file: bytes) -> NDArray[np.uint8]:
        url = storage.join(root, file.decode())
        data = storage.read(url) or b""
        try:
            with Image.open(io.BytesIO(data), formats=["JPEG", "PNG"]) as image:
                image.draft(
                    "L", shape[::-1]
                )  # A JPEG decodes several times as fast at a fraction of its size.
                return np.asarray(image.convert("L").resize(shape[::-1], Image.Resampling.BILINEAR))[::-1]
        except (OSError, Image.DecompressionBombError) as error:
            raise UserError(f"{url} is not a whole JPEG or PNG image. Fetch it again.") from error

    threads = torch.get_num_threads() if storage.is_local(root) else REMOTE_THREADS
    with ThreadPoolExecutor(threads) as pool:
        return torch.from_numpy(np.stack(list(pool.map(decode, files))))[:, None]
