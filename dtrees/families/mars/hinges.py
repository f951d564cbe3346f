"""From sums by bin to sums against every hinge, and the knots that Friedman's spans allow.

Results are [side, column, code]. Side 0 is the rising hinge at the bin's low end, or the indicator
of a level or of missing values. Side 1 is the falling hinge. Moving a knot across a bin lengthens
the hinge by the bin's width on all rows behind it, so each sum follows from its neighbour's.
"""

import numpy as np

from dtrees.families.mars.rows import Bins
from dtrees.kernels import Array, logarithms
from dtrees.kernels.portable_math import LN_2

_ALPHA, _LOG_OF_NO_RUN = 0.05, 0.05129329438755058  # the second is -ln(1 - alpha)
_ROUNDING = 1e-3  # of a count of rows
_SAFETY_FACTOR = 100  # times the most that fixed point can lose


def products(moments: Array, bins: Bins) -> Array:
    """The sums of u times each hinge, from the moments of u."""
    plain, first = moments[0] * bins.is_numeric, moments[1]
    rising = _from_here(bins.widths * (_after(plain) + first))
    falling = _before(bins.widths * (_before(plain) + (plain - first)))
    return np.stack([np.where(bins.is_numeric, rising, moments[0]), falling * bins.is_numeric])


def squares(moments: Array, counts: Array, bins: Bins, error: float) -> Array:
    """The sums of u times each hinge squared, or 0 where `error` in a moment could swamp them."""
    plain, first, second = moments * bins.is_numeric
    (rising, falling), widths = products(moments, bins) * bins.is_numeric, bins.widths
    above, below = _after(plain) + second, _before(plain) + (plain - 2 * first + second)
    rising = _from_here(widths * (2 * _next(rising) + widths * above))
    falling = _before(widths * (2 * falling + widths * below))
    sums = np.stack([np.where(bins.is_numeric, rising, moments[0]), falling * bins.is_numeric])

    counts = counts * bins.is_numeric
    up = _from_here(widths * (_from_here(counts) > 0))
    down = _before(widths * (counts.cumsum(axis=1) > 0))
    reach = np.where(bins.is_numeric, np.stack([up, down]), 1.0)
    return np.where(sums > _SAFETY_FACTOR * error * reach * reach, sums, 0.0)


def allowed_knots(counts: Array, bins: Bins, is_interaction: bool) -> Array:
    """A mask [column, code] of the knots, from the weight of the parent's rows in each bin.

    The spans are equations 43 and 45 of the paper. As in `earth`, interactions keep twice as far
    from the ends. The first bin's knot stands for the column itself, as a linear factor.
    Indicators need no span.
    """
    n_rows, n_predictors = max(counts[0].cumsum()[-1], 1.0), bins.n_predictors
    odds = np.array([n_predictors / _ALPHA, n_predictors * n_rows / _LOG_OF_NO_RUN])
    end_bits, run_bits = logarithms(odds) / LN_2
    end_span, min_span = int(3 + end_bits) * (1 + is_interaction), max(1, int(run_bits / 2.5))

    counts = counts * bins.is_numeric
    below, above = _before(counts) + _ROUNDING, _from_here(counts) + _ROUNDING
    spans = np.floor((below - end_span) / min_span)
    is_allowed = (np.diff(spans, prepend=-1) > 0) & (below >= end_span) & (above >= end_span)
    is_allowed[:, 1] = True
    return is_allowed | ~bins.is_numeric


def _from_here(values: Array) -> Array:
    return values[:, ::-1].cumsum(axis=1)[:, ::-1]


def _next(values: Array) -> Array:
    return np.hstack([values[:, 1:], np.zeros((len(values), 1))])


def _after(values: Array) -> Array:
    return _next(_from_here(values))


def _before(values: Array) -> Array:
    return np.hstack([np.zeros((len(values), 1)), values[:, :-1].cumsum(axis=1)])
