"""Rows ranked by their prediction, from which ROC, precision, calibration and lift are drawn."""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array

_STEPS = 100


class Curve(NamedTuple):
    """Running sums from the highest prediction down, at no more than 201 places."""

    weight: list[float]
    actual: list[float]  # of the targets, which for a class are 0 or 1
    predicted: list[float]

    @staticmethod
    def of(weights: Array, actual: Array, predictions: Array) -> "Curve":
        """From groups of rows, in rising order of their prediction."""
        sums = np.array([weights, actual, weights * predictions])[:, weights > 0]
        sums = sums[:, ::-1].cumsum(axis=1)
        # Even steps in the targets too, as those of a rare class crowd at the top.
        scales = sums[0], np.abs(np.diff(sums[1], prepend=0)).cumsum()
        steps = np.linspace(0, 1, _STEPS + 1)[1:]
        places = np.unique([0, *(at for one in scales for at in one.searchsorted(steps * one[-1]))])
        return Curve(*sums[:, places].tolist())

    @staticmethod
    def of_rows(weights: Array, targets: Array, predictions: Array) -> "Curve":
        distinct, groups = np.unique(predictions, return_inverse=True)
        return Curve.of(
            np.bincount(groups, weights), np.bincount(groups, weights * targets), distinct
        )
