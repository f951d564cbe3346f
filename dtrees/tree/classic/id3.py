"""ID3 (Quinlan, 1986): a branch for each code of the column of highest information gain."""

import math

from dtrees.kernels import Array, plain_helper
from dtrees.tree.classic.information import gain_by_level
from dtrees.tree.classic.learner import Bins, Learner, Limits, Work


@plain_helper
def _assess(bins: Bins, limits: Limits, work: Work) -> tuple[float, float]:
    return gain_by_level(bins, 0, work), math.nan


@plain_helper
def _compare(findings: Array, limits: Limits, work: Work) -> None:
    """Keep every column: even a split of zero gain may let the next column gain."""


@plain_helper
def _divide(bins: Bins, limits: Limits, work: Work) -> int:
    for place in range(len(bins.codes)):
        work.branches[place] = place
    return len(bins.codes)


ID3 = Learner(_assess, _compare, _divide)
