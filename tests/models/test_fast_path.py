import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

from soundfold.models.arpan import Arpan
from soundfold.models.baselines import Own
from soundfold.models.building import Architecture
from soundfold.models.pooling import _TileMax
from soundfold.models.settings import ArpanSettings, CnnSettings, TimmSettings, TracerSettings, YoloSettings
from soundfold.training import fourier
from soundfold.training.freezing import frozen
from soundfold.training.hardware import Worker, multiplies_by_vectors
from soundfold.training.network import Network

CPU, SHAPE = Worker(torch.device("cpu")), (32, 64)
TOLERANCES = {"float32": (1e-4, 0.9999), "bfloat16": (0.02, 0.9)}
"""The most that a score may differ from eager float32's, and the least cosine between the gradients."""


@pytest.mark.parametrize("tile", [(2, 2), (2, 4), (1, 3)])
def test_pooling_by_tiles_is_max_pooling_ties_included(tile):
    features = (
        torch.randint(3, (2, 5, 4, 12), generator=torch.Generator().manual_seed(0)).float().requires_grad_()
    )
    ours, theirs = _TileMax.apply(features, tile), functional.max_pool2d(features, tile)
    upstream = torch.rand_like(theirs)
    assert torch.equal(ours, theirs)
    assert torch.equal(*(torch.autograd.grad(pooled, features, upstream)[0] for pooled in (ours, theirs)))


@pytest.mark.parametrize(("precision", "width"), [("float32", 16), ("bfloat16", 16), ("bfloat16", 64)])
@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_scores_and_gradients_match_eager_float32(precision, width, compiled):
    torch.manual_seed(0)
    plain = Arpan(
        ArpanSettings(width=width, noise=0, dropout=0, attention="both", pool_to=(16, 16)), SHAPE, 1
    )
    fast = Network(copy.deepcopy(plain), CPU, precision, compiled)
    labels = torch.arange(16.0)[:, None] % 2
    inputs = 0.3 * torch.rand(16, 1, *SHAPE)
    inputs[1::2, :, 10:14, 20:40] += 0.5
    for model in (plain, fast):
        functional.binary_cross_entropy_with_logits(model(inputs).logits, labels).backward()
    score_error, least_cosine = TOLERANCES[precision]
    for (name, ours), theirs in zip(fast.named_parameters(), plain.parameters(), strict=True):
        if name.endswith("conv.weight") and "spatial" not in name:
            cosine = functional.cosine_similarity(ours.grad.flatten(), theirs.grad.flatten(), dim=0)
            assert cosine > least_cosine, name
            assert 0.85 < ours.grad.norm() / theirs.grad.norm() < 1.15, name
    expected = plain.eval()(inputs).logits.sigmoid()
    torch.testing.assert_close(scores(fast, inputs), expected, atol=score_error, rtol=0)


MODELS = {
    "arpan": ArpanSettings(width=8, attention="both", sequence="gru"),
    "cnn": CnnSettings(width=8),
    "tracer": TracerSettings(width=8, stem="separable"),
    "resnet18": TimmSettings(name="resnet18"),
    "resnet26d": TimmSettings(name="resnet26d"),
    "yolo": YoloSettings(width=8),
}


def seasoned(settings, shape=SHAPE):
    """A model whose batch norms are far from doing nothing, and windows for it."""
    torch.manual_seed(0)
    model, inputs = Architecture(settings, shape, 2).build(), torch.rand(16, 1, *shape)
    for name, weight in model.named_parameters():
        if weight.ndim == 1 or not weight.any():
            weight.data += (0.02 if "classifier" in name else 0.1) * torch.randn_like(weight)
    Network(model, CPU, "float32", compiled=False).recalibrate([inputs])
    return model.eval(), inputs


def scores(network, inputs):
    return network.logits(lambda rows: inputs[rows], len(inputs)).sigmoid()


def relative_error(ours, theirs):
    return (ours.float() - theirs).norm() / theirs.norm()


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("name", MODELS)
def test_a_frozen_copy_scores_as_eager_float32_and_leaves_the_model_alone(name, precision):
    model, inputs = seasoned(MODELS[name])
    expected, layers = model(inputs).logits.sigmoid().detach(), list(model.named_modules())
    weights = copy.deepcopy(model.state_dict())
    found = scores(Network(model, CPU, precision, compiled=False), inputs)
    torch.testing.assert_close(found, expected, atol=TOLERANCES[precision][0], rtol=0)
    assert list(model.named_modules()) == layers
    torch.testing.assert_close(model.state_dict(), weights, atol=0, rtol=0)
    assert torch.equal(model(inputs).logits.sigmoid(), expected)


@pytest.mark.parametrize("name", ["cnn", "tracer", "resnet18"])
def test_every_batch_norm_is_folded(name):
    model, _ = seasoned(MODELS[name])
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in frozen(model, torch.float32).modules())


def test_a_model_of_ones_own_is_not_frozen():
    model = Own(nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU()))
    assert frozen(model, torch.float32) is model


@pytest.mark.parametrize("change", ["step", "recalibrate", "load"])
def test_scores_follow_a_change_of_the_model(change):
    model, inputs = seasoned(MODELS["cnn"])
    network = Network(model, CPU, "float32", compiled=False)
    before = scores(network, inputs)
    if change == "step":
        network.train()(inputs).logits.sum().backward()
        torch.optim.AdamW(network.parameters(), fused=True).step()
    elif change == "recalibrate":
        network.recalibrate([2 * inputs])
    else:
        model.load_state_dict({"embed.0.weight": -model.embed[0].weight}, strict=False)
    after = scores(network, inputs)
    assert not torch.allclose(after, before, atol=1e-3)
    torch.testing.assert_close(after, model(inputs).logits.sigmoid(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.01)])
@pytest.mark.parametrize(("size", "shape"), [(5, (32, 48)), (7, (21, 35)), (5, (128, 144))])
def test_a_fourier_convolution_and_its_gradients_match_the_direct_one(size, shape, dtype, tolerance):
    torch.manual_seed(0)
    conv, inputs = nn.Conv2d(6, 4, size, padding=size // 2), torch.randn(3, 6, *shape, requires_grad=True)
    upstream = torch.randn(3, 4, *shape)
    ours, theirs = (
        (result, *torch.autograd.grad(result, [inputs, conv.weight, conv.bias], upstream))
        for result in (fourier.convolve(conv, inputs.to(dtype)), conv(inputs))
    )
    assert max(map(relative_error, ours, theirs)) < tolerance


def test_full_width_arpan_scores_as_eager_float32():
    model, inputs = seasoned(ArpanSettings(width=64))
    takes_fourier = fourier.gains(model.blocks[1].conv, torch.empty(1, 64, *SHAPE, dtype=torch.bfloat16))
    assert takes_fourier == multiplies_by_vectors()
    found = scores(Network(model, CPU, "bfloat16", compiled=False), inputs)
    torch.testing.assert_close(found, model(inputs).logits.sigmoid(), atol=TOLERANCES["bfloat16"][0], rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.01), ("bfloat16", 0.5)])
def test_a_compiled_backward_pass_finds_the_dropout_and_the_peaks_of_its_forward_pass(precision, tolerance):
    model, inputs = seasoned(ArpanSettings(width=16, noise=0), (64, 128))
    gradients = []
    for compiled in (False, True):
        torch.manual_seed(1)
        loss = Network(model, CPU, precision, compiled).train()(inputs).logits.square().sum()
        gradients.append(
            torch.autograd.grad(loss, next(one for one in model.parameters() if one.ndim == 4))[0]
        )
    assert relative_error(*gradients) < tolerance
