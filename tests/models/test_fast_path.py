import copy

import pytest
import torch
from torch.nn import functional

from soundfold.models.arpan import Arpan
from soundfold.models.pooling import _TileMax
from soundfold.models.settings import ArpanSettings
from soundfold.training.hardware import Worker
from soundfold.training.network import Network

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


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_scores_and_gradients_match_eager_float32(precision, compiled):
    torch.manual_seed(0)
    plain = Arpan(
        ArpanSettings(width=16, noise=0, dropout=0, attention="both", pool_to=(16, 16)), (32, 64), 1
    )
    fast = Network(copy.deepcopy(plain), Worker(torch.device("cpu")), precision, compiled)
    labels = torch.arange(16.0)[:, None] % 2
    inputs = 0.3 * torch.rand(16, 1, 32, 64)
    inputs[1::2, :, 10:14, 20:40] += 0.5
    for model in (plain, fast):
        functional.binary_cross_entropy_with_logits(model(inputs).logits, labels).backward()
    score_error, least_cosine = TOLERANCES[precision]
    for (name, ours), theirs in zip(fast.named_parameters(), plain.parameters(), strict=True):
        if name.endswith("conv.weight") and "spatial" not in name:
            cosine = functional.cosine_similarity(ours.grad.flatten(), theirs.grad.flatten(), dim=0)
            assert cosine > least_cosine, name
            assert 0.85 < ours.grad.norm() / theirs.grad.norm() < 1.15, name
    with torch.no_grad():
        scores = [model.eval()(inputs).logits.sigmoid() for model in (plain, fast)]
    torch.testing.assert_close(*scores, atol=score_error, rtol=0)
