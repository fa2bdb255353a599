import numpy as np
import pytest

from soundfold.report import learning

EPOCHS = np.arange(1, 31)
FALLING = 0.05 + 0.6 * np.exp(-EPOCHS / 4)


@pytest.mark.parametrize(
    ("train", "val", "shape"),
    [
        (FALLING, FALLING + 0.1, learning.SETTLED),
        (FALLING, FALLING + 0.01 * EPOCHS, learning.OVERFITS),
        (0.7 - 0.015 * EPOCHS, 0.75 - 0.015 * EPOCHS, learning.UNDERFITS),
        (0.69 + 0 * EPOCHS, 0.69 + 0.01 * np.sin(EPOCHS), learning.FLAT),
        (FALLING[:3], FALLING[:3], learning.TOO_SHORT),
    ],
)
def test_the_shape_of_the_losses_is_named(train, val, shape):
    history = [{"train_loss": one, "val_loss": other} for one, other in zip(train, val, strict=True)]
    assert learning.shape(history) == shape
