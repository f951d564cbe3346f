"""Rows ranked by one class's probability, for the ROC AUC and the average precision.

Each distinct probability has a bin of its own until there are too many. Then all probabilities
lose as few of their last bits as will do, which depends only on the set of them, and so not on
the partitioning. The bins bound the error that this causes. Where the bound is too wide, they
give finer edges for another pass.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dtrees.kernels import Array
from dtrees.targets.curves import Curve

_TOLERANCE = 0.001
_HALF = int(np.float64(0.5).view(np.int64))


@dataclass(frozen=True)
class Ranks:
    """The bins that hold any rows, in rising order."""

    lowest: Array  # the key of each bin's lowest probability
    highest: Array
    weights: Array  # [whether a row has the class, bin]
    most_bins: int
    edges: Array | None = None  # keys at which the bins start, if an earlier pass chose them
    n_dropped_bits: int = 0

    @classmethod
    def of(
        cls,
        probabilities: Array,
        is_class: Array,
        weights: Array,
        most_bins: int,
        edges: Array | None,
    ) -> Self:
        """The weights are whole numbers above 0."""
        keys, by_class = (
            keys_of(probabilities),
            np.array([weights * ~is_class, weights * is_class]),
        )
        return cls(keys, keys, by_class, most_bins, edges)._binned(np.argsort(keys))

    def __add__(self, other: Self) -> Self:
        both = replace(
            self,
            lowest=np.concatenate([self.lowest, other.lowest]),
            highest=np.concatenate([self.highest, other.highest]),
            weights=np.hstack([self.weights, other.weights]),
            n_dropped_bits=max(self.n_dropped_bits, other.n_dropped_bits),
        )
        return both._binned(np.argsort(both.lowest, kind="stable"))  # which merges sorted runs

    def __sizeof__(self) -> int:
        return self.lowest.nbytes + self.highest.nbytes + self.weights.nbytes

    def _binned(self, order: Array) -> Self:
        if not len(order):
            return self
        keys, n_bits = self.lowest[order], self.n_dropped_bits
        if self.edges is None:
            differences = keys[1:] ^ keys[:-1]  # neighbours part while such a bit is left
            if len(differences) >= self.most_bins:
                too_many = np.partition(differences, -self.most_bins)[-self.most_bins]
                n_bits = max(n_bits, int(too_many).bit_length())
            steps = differences >> n_bits
        else:
            steps = np.diff(self.edges.searchsorted(keys, "right"))
        starts = np.append(0, np.flatnonzero(steps) + 1)
        return replace(
            self,
            lowest=keys[starts],
            highest=np.maximum.reduceat(self.highest[order], starts),
            weights=np.add.reduceat(self.weights.take(order, axis=1), starts, axis=1),
            n_dropped_bits=n_bits,
        )

    @property
    def is_defined(self) -> bool:
        """Whether some rows have the class, and some have not."""
        return bool(self.weights.any(axis=1).all())

    def roc_auc(self) -> float:
        others, positives = self.weights
        beaten = others.cumsum() - others / 2  # a tie counts half
        return math.fsum(positives * beaten) / int(positives.sum()) / int(others.sum())

    def average_precision(self) -> float:
        others, positives = self.weights
        precision = at_least(positives) / at_least(positives + others)
        return math.fsum(positives * precision) / int(positives.sum())

    def curve(self) -> Curve:
        middles = _probabilities_of(self.lowest + (self.highest - self.lowest) // 2)
        return Curve.of(self.weights.sum(axis=0), self.weights[1], middles)

    def finer_edges(self) -> Array | None:
        """For another pass, if either figure could be off by more than the tolerance."""
        if not self.is_defined or math.fsum(errors := self._largest_errors()) <= _TOLERANCE:
            return None
        n_cuts = np.ceil(errors / math.fsum(errors) * self.most_bins).astype(np.int64)
        bins = np.arange(len(n_cuts)).repeat(n_cuts)
        places = 1 + np.arange(len(bins)) - (n_cuts.cumsum() - n_cuts)[bins]
        steps = 1 + (self.highest - self.lowest)[bins] // (n_cuts[bins] + 1)
        return np.union1d(self.lowest, self.lowest[bins] + places * steps)

    def _largest_errors(self) -> Array:
        """By bin: how far the order of its rows could move either figure."""
        others, positives = self.weights
        found, flagged = at_least(positives), at_least(positives + others)
        best_precision = found / np.maximum(flagged - others, 1)
        worst_precision = (found - positives + 1) / (flagged - positives + 1)
        reach = np.maximum(best_precision - worst_precision, others / others.sum() / 2)
        return positives / positives.sum() * reach * (self.lowest < self.highest)


def at_least(counts: Array) -> Array:
    """The sum of each count and all later ones."""
    return counts[..., ::-1].cumsum(axis=-1)[..., ::-1]


def keys_of(probabilities: Array) -> Array:
    """Integers in their order, spaced like the log odds: as fine near 1 as near 0."""
    clipped = np.minimum(probabilities, 1.0) + 0.0  # which makes -0.0 into 0.0
    bits = np.minimum(clipped, 1 - clipped).view(np.int64)
    return np.where(clipped > 0.5, 2 * _HALF - bits, bits)


def _probabilities_of(keys: Array) -> Array:
    nearer = np.minimum(keys, 2 * _HALF - keys).view(np.float64)
    return np.where(keys > _HALF, 1 - nearer, nearer)
