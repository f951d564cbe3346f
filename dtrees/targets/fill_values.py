"""Refuse a target with a few values, such as 1e20, that lie too far out to be measurements.

Sums in fixed point and least squares would both lose the other rows beside them.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.messages import Wording
from dtrees.runtime.adding import Each
from dtrees.targets.target import Target
from dtrees.tree import Block
from dtrees.tree.split.criteria import SQUARED_ERROR

_MOST_FAR = 16  # distinct values on each side
_FAR = 1e11  # times the range of the other values
_HUGE, _FAR_IF_HUGE = 1e18, 1e6  # the usual fill values of floats and of int64 lie past this size
_RESIDUE = 1e-6  # a few values that lie this close may differ by rounding alone
_DROPPING = Wording("missing_target='drop'", "--drop-missing-target")


@dataclass(frozen=True)
class Extremes:
    values: Array  # the lowest and the highest distinct ones, rising

    @staticmethod
    def of(values: Array) -> "Extremes":
        distinct, n_kept = np.unique(values), 2 * _MOST_FAR
        return Extremes(np.union1d(distinct[:n_kept], distinct[-n_kept:]))

    def __add__(self, other: "Extremes") -> "Extremes":
        return Extremes.of(np.append(self.values, other.values))

    def far_value(self) -> tuple[float, float, float] | None:
        """The farthest outlying value, and the range of the ordinary ones. None if none is far."""
        values, counts = self.values.tolist(), range(_MOST_FAR + 1)
        are_many = len(values) == 4 * _MOST_FAR
        for n_low, n_high in sorted(itertools.product(counts, counts), key=sum, reverse=True):
            if not 0 < n_low + n_high < len(values) - 1:
                continue
            low, high = values[n_low], values[-1 - n_high]
            if not are_many and high - low < max(_RESIDUE, abs(high) * _RESIDUE**2):
                continue
            nearest = [values[n_low - 1]] * bool(n_low) + [values[-n_high]] * bool(n_high)
            if all(_is_far(value, low, high) for value in nearest):
                ends = [values[0]] * bool(n_low) + [values[-1]] * bool(n_high)
                return max(ends, key=abs), low, high
        return None


def _is_far(value: float, low: float, high: float) -> bool:
    ratio = _FAR_IF_HUGE if abs(value) >= _HUGE else _FAR
    return max(value - high, low - value) > ratio * (high - low)


def extremes_of(block: Block, target: Target) -> Each:
    """The `Extremes` of each numeric target, among the rows whose weight is above 0."""
    if target.error != SQUARED_ERROR:
        return Each([])
    targets = block.targets[block.weights > 0] if len(block.weights) else block.targets
    return Each([Extremes.of(column) for column in np.atleast_2d(targets.T)])


def refuse_fill_values(extremes: Each, target: Target) -> None:
    for index, column in enumerate(extremes.items):
        if found := column.far_value():
            name = f" {target.names[index]!r}" if target.names else ""
            raise InputError(
                f"The target{name} has the value {found[0]:g}, while its ordinary values lie from "
                f"{found[1]:g} to {found[2]:g}. A fit would lose those beside it. If it stands for "
                "a missing value, make it NaN and pass " + _DROPPING + ". If it is real, clip it "
                "or fit the target's logarithm."
            )
