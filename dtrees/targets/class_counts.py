"""The counts behind a classifier's scores, from one pass over its probabilities.

It is a kernel since Dask's workers hand freed arrays back to the system at once. Each of NumPy's
temporaries would be paged in afresh, which took longer than the counting.
"""

import math
from typing import NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.kernels.exact import ExactSums, add_exactly
from dtrees.kernels.portable_math import log
from dtrees.tree.predict.traverse import commonest

_STEPS = 100
THRESHOLDS = np.arange(1, _STEPS) / _STEPS
_SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)


class ClassCounts(NamedTuple):
    """The fields of a `ClassSums`, as plain arrays."""

    confusion: Array
    histograms: Array
    by_threshold: Array
    log_loss: Array  # the limbs of an exact sum


def count_classes(outputs: Array, targets: Array, weights: Array | None = None) -> ClassCounts:
    """A target is a class's index, or the number of classes for a label that the model lacks."""
    if not outputs.min(initial=0) >= 0:  # the kernel makes indices of them
        raise InputError("The model gives probabilities below 0 or NaN. Fit it again.")
    n_classes = outputs.shape[1]
    n_bins = max(2**8, min(2**14, 2**18 // n_classes))
    counts = ClassCounts(
        np.zeros((n_classes + 1, n_classes), np.int64),
        np.zeros((n_classes, 2, n_bins), np.int64),
        np.zeros((2, _STEPS), np.int64),
        ExactSums.zeros(1).limbs,
    )
    whole = np.empty(0, np.int64) if weights is None else weights.astype(np.int64)
    _count_classes(np.ascontiguousarray(outputs, float), np.asarray(targets, float), whole, counts)
    return counts


@helper
def _bin_of(probability: float, n_bins: int) -> int:
    # Bins narrow towards 0 and 1, where a rare class and its complement crowd.
    place = (1 + math.sqrt(probability) - math.sqrt(1 - probability)) / 2
    return int(place * (n_bins - 1))


def middles_of_bins(n_bins: int) -> Array:
    """The reverse of `_bin_of`."""
    gaps = np.minimum(2 * (np.arange(n_bins) + 0.5) / (n_bins - 1) - 1, 1)
    return (1 + gaps * np.sqrt(2 - gaps * gaps)) / 2


@helper
def _thresholds_reached(probability: float) -> int:
    # The product may round across a threshold, so the nearest one is compared exactly.
    nearest = min(int(probability * _STEPS + 0.5), _STEPS - 1)
    return nearest - (nearest / _STEPS > probability)


@kernel
def _count_classes(outputs: Array, targets: Array, weights: Array, counts: ClassCounts) -> None:
    n_classes, _, n_bins = counts.histograms.shape
    for row in range(len(targets)):
        target, weight = int(targets[row]), weights[row] if len(weights) else 1
        counts.confusion[at(target), at(commonest(outputs, row, 1.0))] += weight
        for label in range(n_classes):
            place = _bin_of(min(outputs[row, label], 1.0), n_bins)
            counts.histograms[label, at(int64(target == label)), at(place)] += weight
        reached = _thresholds_reached(min(outputs[row, -1], 1.0))
        counts.by_threshold[at(int64(target == n_classes - 1)), at(reached)] += weight
        of_truth = outputs[row, at(target)] if target < n_classes else 0.0
        add_exactly(counts.log_loss, int64(0), -weight * log(max(of_truth, _SMALLEST_PROBABILITY)))
