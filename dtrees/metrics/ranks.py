"""Rows ranked by one class's probability, for the ROC AUC and the average precision.

Each distinct probability has a bin of its own until there are too many. Then all probabilities
lose as few of their last bits as will do, which depends only on the set of them, and so not on
the partitioning. The bins bound the error that this causes. Where the bound is too wide, they
give finer edges for another pass.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dtrees.kernels import Array
from dtrees.metrics.curves import Curve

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
        weights: Array | None,
        most_bins: int,
        edges: Array | None,
    ) -> Self:
        """The weights are whole numbers above 0."""
        if weights is None:  # values sort several times as fast as indices
            distinct, totals = np.unique(probabilities, return_counts=True)
            places = distinct.searchsorted(np.sort(probabilities[is_class]))
            positives = np.bincount(places, minlength=len(distinct))
        else:
            order = np.argsort(probabilities)
            distinct, totals = probabilities[order], weights[order]
            positives = totals * is_class[order]
        keys, by_class = keys_of(distinct), np.array([totals - positives, positives])
        return cls(keys, keys, by_class, most_bins, edges)._binned()

    def __add__(self, other: Self) -> Self:
        lowest = np.concatenate([self.lowest, other.lowest])
        order = np.argsort(lowest, kind="stable")  # which merges sorted runs
        both = replace(
            self,
            lowest=lowest[order],
            highest=np.concatenate([self.highest, other.highest])[order],
            weights=np.hstack([self.weights, other.weights]).take(order, axis=1),
            n_dropped_bits=max(self.n_dropped_bits, other.n_dropped_bits),
        )
        return both._binned()

    def __sizeof__(self) -> int:
        return self.lowest.nbytes + self.highest.nbytes + self.weights.nbytes

    def _binned(self) -> Self:
        keys, n_bits = self.lowest, self.n_dropped_bits
        if not len(keys):
            return self
        if self.edges is None:
            differences = keys[1:] ^ keys[:-1]  # neighbours differ until these bits are dropped
            if len(differences) >= self.most_bins:
                too_many = np.partition(differences, -self.most_bins)[-self.most_bins]
                n_bits = max(n_bits, int(too_many).bit_length())
            steps = differences >> n_bits
        else:
            steps = np.diff(self.edges.searchsorted(keys, "right"))
        starts = np.append(0, np.flatnonzero(steps != 0) + 1)
        return replace(
            self,
            lowest=keys[starts],
            highest=np.maximum.reduceat(self.highest, starts),
            weights=np.add.reduceat(self.weights, starts, axis=1),
            n_dropped_bits=n_bits,
        )

    @property
    def is_defined(self) -> bool:
        """Whether some rows have the class, and some have not."""
        return bool(self.weights.any(axis=1).all())

    def roc_auc(self) -> float:
        others, positives = self.weights
        beaten = others.cumsum() - others / 2  # a tie counts half
        return _sum(positives * beaten) / int(positives.sum()) / int(others.sum())

    def average_precision(self) -> float:
        others, positives = self.weights
        precision = at_least(positives) / at_least(positives + others)
        return _sum(positives * precision) / int(positives.sum())

    def coarsened(self, most_bins: int) -> Self:
        return replace(self, most_bins=most_bins)._binned()

    def bounds(self) -> tuple[Array, Array]:
        """Each bin's lowest and highest probability."""
        return _probabilities_of(self.lowest), _probabilities_of(self.highest)

    def middles(self) -> Array:
        return _probabilities_of(self.lowest + (self.highest - self.lowest) // 2)

    def curve(self) -> Curve:
        return Curve.of(self.weights.sum(axis=0), self.weights[1], self.middles())

    def cut_by(self, errors: Array) -> Array:
        """Edges that cut each bin into more parts, the larger its error is."""
        n_cuts = np.ceil(errors / _sum(errors) * self.most_bins).astype(np.int64)
        bins = np.arange(len(n_cuts)).repeat(n_cuts)
        places = 1 + np.arange(len(bins)) - (n_cuts.cumsum() - n_cuts)[bins]
        steps = 1 + (self.highest - self.lowest)[bins] // (n_cuts[bins] + 1)
        return np.union1d(self.lowest, self.lowest[bins] + places * steps)

    def largest_errors(self) -> Array:
        """For each bin, how far the order of its rows could move either metric."""
        others, positives = self.weights
        found, flagged = at_least(positives), at_least(positives + others)
        best_precision = found / np.maximum(flagged - others, 1)
        worst_precision = (found - positives + 1) / (flagged - positives + 1)
        reach = np.maximum(best_precision - worst_precision, others / others.sum() / 2)
        return positives / positives.sum() * reach * (self.lowest < self.highest)


def finer_edges(by_class: Mapping[int, Ranks]) -> dict[int, Array]:
    """Edges for another pass, if either metric's mean over the classes could be too far off."""
    errors = {at: ranks.largest_errors() for at, ranks in by_class.items() if ranks.is_defined}
    bounds = {at: _sum(by_bin) for at, by_bin in errors.items()}
    if math.fsum(bounds.values()) <= _TOLERANCE * len(bounds):
        return {}
    return {at: by_class[at].cut_by(errors[at]) for at in errors if bounds[at] > _TOLERANCE}


def at_least(counts: Array) -> Array:
    """The sum of each count and all later ones."""
    return counts[..., ::-1].cumsum(axis=-1)[..., ::-1]


def _sum(by_bin: Array) -> float:
    """An exactly rounded sum. It skips the zeros, as most bins have no row of the class."""
    return math.fsum(by_bin[by_bin != 0].tolist())


def keys_of(probabilities: Array) -> Array:
    """Integers in their order, spaced like the log odds: as fine near 1 as near 0."""
    clipped = np.minimum(probabilities, 1.0) + 0.0  # which makes -0.0 into 0.0
    bits = np.minimum(clipped, 1 - clipped).view(np.int64)
    return np.where(clipped > 0.5, 2 * _HALF - bits, bits)


def _probabilities_of(keys: Array) -> Array:
    nearer = np.minimum(keys, 2 * _HALF - keys).view(np.float64)
    return np.where(keys > _HALF, 1 - nearer, nearer)
