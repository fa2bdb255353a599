"""Reads weights in Darknet's format, such as YOLOv4's for COCO.

After a short header the file is bare float32 numbers, convolution by convolution: batch norm's shifts, scales,
means and variances (a head has biases alone), then the kernels. Only the network says where each begins.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from soundfold.errors import UserError
from soundfold.models.yolo import Yolo
from soundfold.models.yolo_bodies import CspDarknet53

NORM = ("bn.bias", "bn.weight", "bn.running_mean", "bn.running_var")
LAST_BEFORE_A_HEAD = ("body.neck.coarse", "body.neck.fine", "body.fine", "body.middle", "body.coarse")
COLOURS = 3
FEWEST_BLOCKS = {False: 15, True: 72}
"""The backbone's, by whether it is CSP-Darknet-53."""


def read_darknet(data: bytes, model: Yolo, name: str) -> dict[str, Tensor]:
    """The model's weights but for its heads, whatever classes the file's heads are for.

    A file may stop anywhere between the backbone and the first head, as `yolov4-tiny.conv.29` and
    `yolov4.conv.137` do.
    """
    is_csp = isinstance(model.body, CspDarknet53)
    numbers, blocks = _numbers(data), list(_blocks(model))
    blocks[0] = blocks[0][0], (blocks[0][1][0], COLOURS, *blocks[0][1][2:])
    sizes = np.array([len(NORM) * shape[0] + np.prod(shape) for _, shape in blocks])
    per_output = np.array([(shape[0] + 1) * (block in LAST_BEFORE_A_HEAD) for block, shape in blocks])
    outputs, left_over = divmod(len(numbers) - sizes.sum(), per_output.sum())
    may_stop_at = sizes.cumsum()[FEWEST_BLOCKS[is_csp] - 1 : per_output.nonzero()[0][0] + 1]
    if (outputs <= 0 or left_over) and len(numbers) not in may_stop_at:
        raise UserError(
            f"model.darknet: {name} holds {len(numbers):,} numbers, where "
            f"{'yolov4' if is_csp else 'yolov4-tiny'}.weights has {sizes.sum() + 255 * per_output.sum():,}. "
            "Check that it is the file for this model, and that it was downloaded whole."
        )
    if not np.isfinite(numbers).all():
        raise UserError(f"model.darknet: {name} holds numbers that are not finite. Download it again.")
    weights: dict[str, Tensor] = {}
    taken = sizes + max(outputs, 0) * per_output
    for (block, shape), size, start in zip(blocks, sizes, taken.cumsum() - taken, strict=True):
        if start < len(numbers):
            own = torch.tensor(numbers[start : start + size])
            *norm, kernels = own.tensor_split([shape[0] * (at + 1) for at in range(len(NORM))])
            for part, values in zip((*NORM, "conv.weight"), (*norm, kernels.view(shape)), strict=True):
                # timm makes one convolution of the two that begin a stage's two ways.
                key = f"{block}.{part}"
                weights[key] = torch.cat([weights[key], values]) if key in weights else values.clone()
    for key, kernels in weights.items():
        if key.endswith("conv_transition.conv.weight"):  # timm joins those ways in the other order.
            weights[key] = kernels.roll(kernels.shape[1] // 2, 1)
    first = f"{blocks[0][0]}.conv.weight"
    return weights | {first: weights[first].sum(1, keepdim=True)}  # The same as a grey picture would give.


def _numbers(data: bytes) -> np.typing.NDArray[np.float32]:
    major, minor = np.frombuffer(data[:8].ljust(8, b"\0"), "<i4").tolist()
    header = 20 if 10 * major + minor >= 2 else 16  # Version 0.2 widened the count of pictures seen.
    body = memoryview(data)[header:]
    return np.frombuffer(body, "<f4", len(body) // 4)


def _blocks(model: Yolo) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The name of each convolution with its batch norm, and the shape of its kernels in the file."""
    for name, module in model.named_modules():
        if isinstance(conv := getattr(module, "conv", None), nn.Conv2d):
            after, *rest = conv.weight.shape
            halves = 2 if name.endswith("conv_exp") else 1
            yield from [(name, (after // halves, *rest))] * halves
