"""Which rows could have had another treatment, and so tell of its effect."""

import math
from typing import NamedTuple

import numpy as np

from dtrees.families.causal.centring import Centred
from dtrees.families.causal.target import BALANCE, TREATMENT, Effect
from dtrees.kernels import Array
from dtrees.tree import Block

# A propensity is extreme below this share of the mean one, and likewise near 1. A dose's variance
# is, below this share of the mean variance.
_EXTREME = 0.02
_BINS, _BY_CHANCE = 64, 4  # of propensities; and the rows that may be lacking from some by chance


class Bounds(NamedTuple):
    """Of the `BALANCE`, within which a row has overlap."""

    is_binary: bool
    low: float
    high: float

    @staticmethod
    def of(centred: Centred, effect: Effect) -> "Bounds":
        if not effect.is_binary:
            return Bounds(False, _EXTREME * centred.dose_variance, math.inf)
        low, rest = _EXTREME * centred.mean_treatment, _EXTREME * (1 - centred.mean_treatment)
        if centred.has_estimated_propensities:
            others, treated = centred.table.total(_count_by_propensity)
            low = max(low, _lacking(treated, others, low, centred.design_effect))
            rest = max(rest, _lacking(others[::-1], treated[::-1], rest, centred.design_effect))
        return Bounds(True, low, 1 - rest)

    def exclude(self, balances: Array) -> Array:
        return (balances < self.low) | (balances > self.high)


def _count_by_propensity(block: Block) -> Array:
    """[whether treated, bin]"""
    targets = block.targets[block.all_weights() > 0]
    bins = np.minimum(targets[:, BALANCE] * _BINS, _BINS - 1).astype(np.int64)
    is_treated = targets[:, TREATMENT] + targets[:, BALANCE] > 0.5
    return np.bincount(is_treated * _BINS + bins, minlength=2 * _BINS).reshape(2, _BINS)


def _lacking(rare: Array, usual: Array, least: float, design_effect: float) -> float:
    """The estimate up to which under the share `least` of the rows really are of the rare kind.

    A forest ranks rows well, but stays far from 0 and 1 where many features together decide.
    """
    counts = rare + usual
    n_bins = int(np.argmax(rare > least * counts))
    is_sure = rare[:n_bins].sum() + _BY_CHANCE * design_effect <= least * counts[:n_bins].sum()
    return n_bins / _BINS if is_sure else 0.0
