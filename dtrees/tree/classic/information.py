"""Entropy times weight, in bits, for ID3 and C4.5."""

from dtrees.kernels import Array, at, helper
from dtrees.kernels.portable_math import LN_2, log
from dtrees.tree.classic.bins import add_up
from dtrees.tree.classic.learner import Bins, Work


@helper
def x_log_x(value: float, work: Work) -> float:
    if 0 <= value < len(work.x_log_x) and value == int(value):
        return work.x_log_x[at(int(value))]
    return value * log(value) / LN_2 if value > 1e-300 else 0.0


@helper
def information(by_class: Array, weight: float, work: Work) -> float:
    total = x_log_x(weight, work)
    for label in range(len(by_class)):
        total -= x_log_x(by_class[label], work)
    return total


@helper
def gain_by_level(bins: Bins, first: int, work: Work) -> float:
    """The information gain, times the weight, of a branch for each bin from `first` on."""
    gain = information(work.vectors[0], add_up(bins, first, work.vectors[0]), work)
    for place in range(first, len(bins.codes)):
        gain -= information(bins.sums[at(place)], bins.weights[at(place)], work)
    return gain
