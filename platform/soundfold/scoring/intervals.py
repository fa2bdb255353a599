"""Student's intervals for an estimate whose variance is a sum of measured parts."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

LEVEL = 0.95
POWER = 0.80

ROUNDING = 1e-9
"""A standard error of AP below this is rounding, not a measurement."""

CAUTION = 0.25
"""The chance that a part of the variance is larger still than `_degrees_of_freedom` allows for."""


class Part(NamedTuple):
    """One independent contribution to an estimate's variance."""

    variance: float
    degrees_of_freedom: float


class Uncertainty(NamedTuple):
    """What the noise in a run allows it to say. All NaN where the noise could not be measured."""

    margin: float = np.nan
    """Half the interval's width."""
    p_value: float = np.nan
    smallest_effect: float = np.nan


def uncertainty(estimate: float, parts: Sequence[Part], comparisons: int) -> Uncertainty:
    """Two-sided, with Bonferroni's correction: all `comparisons` intervals hold together at `LEVEL`."""
    error = np.sqrt(sum(part.variance for part in parts))
    if not error > ROUNDING:
        return Uncertainty()
    usual, cautious = _degrees_of_freedom(parts)
    critical = special.stdtrit(cautious, 1 - (1 - LEVEL) / comparisons / 2)
    p_value = 2 * special.stdtr(cautious, -abs(estimate) / error) * comparisons
    findable = _findable_errors(round(critical, 2), round(usual, 1))
    return Uncertainty(critical * error, min(p_value, 1.0), findable * error)


def _degrees_of_freedom(parts: Sequence[Part]) -> tuple[float, float]:
    """Satterthwaite's value, and the least that it becomes if any one part was underestimated.

    When the noisiest block looks calm by luck, the usual value grows just as the standard error shrinks,
    and false findings pass the stated level.
    """
    variance, freedom = np.array(parts).T
    upper = variance * freedom / special.chdtri(freedom, 1 - CAUTION)
    cases = np.vstack([variance, variance + np.diag(upper - variance)])
    values = cases.sum(axis=1) ** 2 / (cases**2 / freedom).sum(axis=1)
    return float(values[0]), float(values.min())


@lru_cache(maxsize=4096)
def _findable_errors(critical: float, degrees_of_freedom: float) -> float:
    """The effect, in measured standard errors, that another such run finds with probability `POWER`.

    The textbook formula takes the measured error for the true one, and with three sites delivers about
    60% power. Here power is averaged over the luck of both errors: this run's, and the other run's.
    """
    quantiles = (np.arange(48) + 0.5) / 48
    luck = np.sqrt(special.chdtri(degrees_of_freedom, quantiles) / degrees_of_freedom)

    def shortfall(effect: float) -> float:
        return float(special.ndtr(effect * luck[:, None] - critical * luck).mean() - POWER)

    return float(optimize.brentq(shortfall, 0, 10 * (critical + 1), rtol=1e-4))
