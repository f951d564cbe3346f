"""The curves that turn a classifier's own probabilities into calibrated ones."""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, logarithms
from dtrees.kernels.portable_math import exponentials

MOST_LOG_ODDS = 16.0  # so that no probability is 0 or 1, even as a float32


class Calibration(NamedTuple):
    """For each class, or of two for one, a rising broken line from its `stretched` probability to
    the calibrated log odds."""

    classes: Array
    margins: Array
    intercepts: Array
    slopes: Array  # below the first knot
    knots: Array  # [curve, knot]
    bends: Array  # [curve, knot]: the change of the slope there

    def apply(self, outputs: Array) -> Array:
        chances = self.chances(outputs[:, self.classes])
        if len(self.classes) > 1:
            return chances / chances.cumsum(axis=1)[:, -1:]
        return np.hstack([1 - chances, chances] if self.classes[0] else [chances, 1 - chances])

    def chances(self, own: Array) -> Array:
        """[row, curve]: each class's chance against the rest. NaN stays NaN."""
        places = stretched(own, self.margins)
        log_odds = self.intercepts + self.slopes * places
        for knots, bends in zip(self.knots.T, self.bends.T, strict=True):
            log_odds += bends * np.maximum(places - knots, 0)
        return np.where(np.isnan(own), np.nan, logistic(log_odds))


def stretched(probabilities: Array, margins: Array | float) -> Array:
    """Log odds that stay finite at 0 and 1, where many of a forest's probabilities lie."""
    odds = (probabilities + margins) / (1 - probabilities + margins)
    return logarithms(odds.ravel()).reshape(odds.shape)


def logistic(log_odds: Array) -> Array:
    return 1 / (1 + exponentials(-log_odds.clip(-MOST_LOG_ODDS, MOST_LOG_ODDS)))
