"""Shrink the levels of a category towards their node's mean before sorting, to discount noise.

Sorted by their own residuals, hundreds of rare levels always seem to gain much. So the variance of
their true effects is estimated, from their spread in excess of chance (DerSimonian and Laird,
1986). A level keeps a share of its deviation that grows with its weight and with that variance, and
a column of pure noise keeps none. This only chooses the split: leaves take the real sums.
"""

import math

from dtrees.kernels import Array, at, helper
from dtrees.kernels.vectors import LANES

# A level keeps all of its deviation once this share of it is signal. From benchmarks/accuracy.py.
_TRUSTED_SIGNAL = 0.45


@helper
def shrink_levels(cells: Array, lane: int, stride: int, n_codes: int, noise: float) -> None:
    """Shrink one lane's levels. `noise` is the variance of a residual sum per unit of hessian."""
    levels = range(stride + lane, n_codes * stride, stride)
    prior, mean = _prior(cells, levels, noise)
    if not prior:
        return
    # Deviations count from a centre at which they still cancel, so the node's total stays.
    kept_weight = kept_sum = 0.0
    for cell in levels:
        kept = _kept(cells[at(cell)], prior)
        kept_weight += kept * cells[at(cell)]
        kept_sum += kept * cells[at(cell + LANES)]
    for cell in levels:
        weight = cells[at(cell)]
        deviation = cells[at(cell + LANES)] - weight * (kept_sum / kept_weight)
        cells[at(cell + LANES)] = int(weight * mean + _kept(weight, prior) * deviation)


@helper
def _prior(cells: Array, levels: range, noise: float) -> tuple[float, float]:
    """The weight at which half a deviation is signal (0 for no shrinking), and the mean level."""
    n_levels, weight, total, squares, weights_sq = 0, 0.0, 0.0, 0.0, 0.0
    for cell in levels:
        if cells[at(cell)]:
            own, residual = float(cells[at(cell)]), float(cells[at(cell + LANES)])
            n_levels, weight, total = n_levels + 1, weight + own, total + residual
            squares, weights_sq = squares + residual * residual / own, weights_sq + own * own
    if n_levels < 3:  # there is nothing to sort
        return 0.0, 0.0
    # One degree of freedom is left out, as a cut in a numeric column also has one.
    beyond_chance = max((squares - total * total / weight) / noise - (n_levels - 2), 1e-9)
    spread = max(weight - weights_sq / weight, 0.0) * (n_levels - 2) / (n_levels - 1)
    return spread / beyond_chance, total / weight


@helper
def _kept(weight: int, prior: float) -> float:
    return math.sqrt(min(1.0, weight / (weight + prior) / _TRUSTED_SIGNAL))
