"""ARPA-N's blocks on a CPU.

A convolution gains nothing from the compiler, and what follows it does. Compiling that part alone, a block at a
time, lets the variants of an ablation share nearly all their code.
"""

from torch import Tensor

from soundfold.models.arpan import Attended, Block
from soundfold.training import fourier
from soundfold.training.hardware import compiled_form

LEAST_COMPILED = 2048
"""Cells of a block's map. Smaller blocks take less time than compiling them would."""


def run_block(block: Block, features: Tensor, *, compiled: bool) -> Attended:
    conv = block.conv
    features = fourier.convolve(conv, features) if fourier.gains(conv, features) else conv(features)
    return finish_compiled(block, features) if compiled else block.finish(features)


def finish_compiled(block: Block, features: Tensor) -> Attended:
    large = features.shape[2:].numel() >= LEAST_COMPILED
    return (compiled_form(Block.finish, recomputing=True) if large else Block.finish)(block, features)
