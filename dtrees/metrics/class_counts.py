"""The counts behind a classifier's scores, from one pass over its probabilities.

It is a kernel since Dask's workers hand freed arrays back to the system at once. Each of NumPy's
temporaries would be paged in afresh, which took longer than the counting.
"""

from typing import NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.kernels.exact import ExactSums, add_exactly
from dtrees.kernels.portable_math import log
from dtrees.tree.predict.traverse import commonest

_STEPS = 100
THRESHOLDS = np.arange(1, _STEPS) / _STEPS
SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)


class ClassCounts(NamedTuple):
    """Fields of a `ClassSums`, as plain arrays."""

    confusion: Array
    by_threshold: Array
    losses: Array  # the limbs of two exact sums


def count_classes(
    outputs: Array,
    targets: Array,
    positive: int,
    weights: Array | None = None,
    threshold: float | None = None,
) -> ClassCounts:
    """A target is a class's index, or the number of classes for a label that the model lacks."""
    if not outputs.min(initial=0) >= 0:  # the kernel makes indices of them
        raise InputError("The model gives probabilities below 0 or NaN. Fit it again.")
    n_classes = outputs.shape[1]
    counts = ClassCounts(
        np.zeros((n_classes + 1, n_classes), np.int64),
        np.zeros((2, _STEPS), np.int64),
        ExactSums.zeros(2).limbs,
    )
    whole = np.empty(0, np.int64) if weights is None else weights.astype(np.int64)
    rows = np.ascontiguousarray(outputs, float), np.asarray(targets, float), whole
    _count_classes(*rows, positive, -1.0 if threshold is None else threshold, counts)
    return counts


@helper
def _thresholds_reached(probability: float) -> int:
    # The product may round across a threshold, so the nearest one is compared exactly.
    nearest = min(int(probability * _STEPS + 0.5), _STEPS - 1)
    return nearest - (nearest / _STEPS > probability)


@kernel
def _count_classes(
    outputs: Array,
    targets: Array,
    weights: Array,
    positive: int,
    threshold: float,
    counts: ClassCounts,
) -> None:
    n_classes = outputs.shape[1]
    for row in range(len(targets)):
        target, weight = int(targets[row]), weights[row] if len(weights) else 1
        chosen = commonest(outputs, row, 1.0)
        if threshold >= 0:
            chosen = positive if outputs[row, at(positive)] >= threshold else 1 - positive
        counts.confusion[at(target), at(chosen)] += weight
        reached = _thresholds_reached(min(outputs[row, at(positive)], 1.0))
        counts.by_threshold[at(int64(target == positive)), at(reached)] += weight
        of_truth = outputs[row, at(target)] if target < n_classes else 0.0
        add_exactly(counts.losses, int64(0), -weight * log(max(of_truth, SMALLEST_PROBABILITY)))
        squares = 1.0 * (target == n_classes)  # of a label that had no probability
        for label in range(n_classes):
            error = outputs[row, label] - (target == label)
            squares += error * error
        add_exactly(counts.losses, int64(1), weight * squares)
