import pytest
import torch
from torch.nn import functional

from soundfold.models.pooling import pool_by_axis


@pytest.mark.parametrize("shape", [(2, 2), (1, 7), (3, 1), (13, 9), (8, 5)])
def test_pooling_by_axis_has_the_values_and_gradients_of_adaptive_pooling(shape):
    features = torch.randn(2, 3, *shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
    ours, theirs = (pool(features, (8, 2)) for pool in (pool_by_axis, functional.adaptive_max_pool2d))
    assert torch.equal(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(one.square().sum(), features) for one in (ours, theirs)))
