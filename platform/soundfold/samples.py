"""Time is counted in integer samples. These are the only rules that convert it."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def to_samples(seconds: ArrayLike, sample_rate: ArrayLike) -> NDArray[np.int64]:
    """The nearest sample; a half rounds up.

    >>> to_samples([0.002, 70_000.25], 250).tolist()
    [1, 17500063]
    """
    return np.asarray(np.floor(np.multiply(seconds, sample_rate, dtype=np.float64) + 0.5), dtype=np.int64)


def at_rate(samples: ArrayLike, source_rate: ArrayLike, target_rate: int) -> NDArray[np.int64]:
    """The same instant counted at another rate, rounded as `to_samples` does but without floats."""
    source = np.asarray(source_rate, dtype=np.int64)
    return (2 * np.asarray(samples, dtype=np.int64) * target_rate + source) // (2 * source)
