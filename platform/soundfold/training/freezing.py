"""A copy of a model for scoring on a CPU, in which a convolution, its batch norm and its ReLU are one step.

Only modules whose order of layers we know are changed. All else is shared with the model, and runs as it is.
"""

import copy
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from soundfold.models.arpan import Block
from soundfold.models.baselines import Own
from soundfold.training import fourier
from soundfold.training.blocks import finish_compiled

KNOWN = ("soundfold.", "torch.nn.modules.container.", "timm.models.resnet.")
"""Where the classes are from that do nothing with their layers but call them."""
CHAINS = {
    "soundfold.models.arpan.Block": ["conv norm activation"],
    "timm.models.resnet.ResNet": ["conv1 bn1 act1"],
    "timm.models.resnet.BasicBlock": ["conv1 bn1 act1", "conv2 bn2"],
    "timm.models.resnet.Bottleneck": ["conv1 bn1 act1", "conv2 bn2 act2", "conv3 bn3"],
}
"""Layers that follow one another in scoring, as those of an `nn.Sequential` do."""


def frozen(module: nn.Module, dtype: torch.dtype, compiled: bool = False) -> nn.Module:
    """It holds for as long as the weights stay as they are. With nothing to fold, it is the module itself."""
    kind = f"{type(module).__module__}.{type(module).__name__}"
    if isinstance(module, Own) or not kind.startswith(KNOWN):
        return module
    layers = {
        name: layer if layer is None else frozen(layer, dtype, compiled)
        for name, layer in module._modules.items()
    }
    chains = [chain.split() for chain in CHAINS.get(kind, ())]
    if type(module) is nn.Sequential:
        chains = [list(layers)[start : start + 3] for start in range(len(layers) - 1)]
    for names in chains:
        conv, norm, *rest = (layers[name] for name in names)
        if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d and _can_fold(conv, norm):
            relu = bool(rest) and type(rest[0]) is nn.ReLU
            layers[names[0]] = Folded(conv, norm, relu, dtype)
            layers |= dict.fromkeys(names[1 : 2 + relu], nn.Identity())
    if layers == module._modules:
        return module
    twin = copy.copy(module)
    twin._modules = layers
    if compiled and isinstance(twin, Block) and (twin.channel or twin.spatial):
        twin.finish = partial(finish_compiled, copy.copy(twin))  # type: ignore[method-assign]
    return twin


def _can_fold(conv: nn.Conv2d, norm: nn.BatchNorm2d) -> bool:
    return conv.padding_mode == "zeros" and not isinstance(conv.padding, str) and norm.track_running_stats


class Folded(nn.Module):
    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d, relu: bool, dtype: torch.dtype) -> None:
        super().__init__()
        assert norm.running_mean is not None
        assert norm.running_var is not None
        self.conv, self._relu, self._dtype = conv, relu, dtype
        self._weight, self._bias = fuse_conv_bn_weights(
            conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        self._steps: dict[torch.Size, Callable[[Tensor], Tensor]] = {}

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self._dtype)
        if inputs.shape not in self._steps:
            self._steps[inputs.shape] = self._step_for(inputs)
        return self._steps[inputs.shape](inputs)

    def _step_for(self, inputs: Tensor) -> Callable[[Tensor], Tensor]:
        """With the weights laid out, once, as it reads them."""
        conv, weight, bias = self.conv, self._weight, self._bias
        if fourier.gains(conv, inputs):
            return partial(fourier.Filters(weight, bias, self._dtype), relu=self._relu)
        # These are the operators that `torch.compile` calls when it freezes weights.
        onednn, geometry = torch.ops.mkldnn, (conv.padding, conv.stride, conv.dilation, conv.groups)
        packed = onednn._reorder_convolution_weight(weight.to(self._dtype), *geometry, inputs.shape)
        after = "relu" if self._relu else "none"
        return lambda batch: onednn._convolution_pointwise(batch, packed, bias, *geometry, after, [], "")
