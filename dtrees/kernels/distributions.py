"""Logarithms of p-values, which round alike on every processor and never underflow."""

import math

from dtrees.kernels.compiling import helper, kernel
from dtrees.kernels.portable_math import exp, log

_HALF_LOG_TWO_PI = 0.9189385332046728
_STIRLING = (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_PRECISION, _TINY, _MOST_TERMS = 1e-15, 1e-300, 100_000
_LOWEST_POWER = -700.0


@helper
def from_log(value: float) -> float:
    """exp(value), or 0 where that would underflow."""
    return exp(value) if value > _LOWEST_POWER else 0.0


@helper
def log_of_sum(first: float, second: float) -> float:
    """log(exp(first) + exp(second)), without overflow."""
    high = max(first, second)
    return high + log(1 + from_log(min(first, second) - high)) if high > -math.inf else high


@helper
def log_gamma(value: float) -> float:
    """The log of the gamma function, by Stirling's series after shifting the value to 15."""
    product = 1.0
    while value < 15:
        product *= value
        value += 1
    series = 0.0
    for coefficient in _STIRLING:
        series = series / (value * value) + coefficient
    return (value - 0.5) * log(value) - value + _HALF_LOG_TWO_PI + series / value - log(product)


@helper
def log_choices(n: float, k: float) -> float:
    """The log of the binomial coefficient."""
    if k < 0 or k > n:
        return -math.inf
    return log_gamma(n + 1) - log_gamma(k + 1) - log_gamma(n - k + 1) if 0 < k < n else 0.0


@helper
def log_chi_square_tail(statistic: float, freedom: float) -> float:
    """The log p of a chi-square statistic, by the incomplete gamma function (DLMF 8.7, 8.9)."""
    shape, x = freedom / 2, statistic / 2
    if not (x > _TINY and freedom > 0):
        return 0.0
    front = shape * log(x) - x - log_gamma(shape)
    if x < shape + 1:
        term = total = 1 / shape
        while term > total * _PRECISION:
            shape += 1
            term *= x / shape
            total += term
        return log(max(1 - from_log(front) * total, _TINY))
    denominator = x + 1 - shape
    fraction, ahead, behind = denominator, denominator, 0.0
    for step in range(1, _MOST_TERMS):
        denominator += 2
        ahead, behind = _next_convergent(step * (shape - step), denominator, ahead, behind)
        fraction *= ahead * behind
        if abs(ahead * behind - 1) < _PRECISION:
            break
    return front - log(fraction)


@helper
def log_f_tail(between: float, within: float, first_freedom: float, second_freedom: float) -> float:
    """The log p of an F test on sums of squares, by the incomplete beta function (DLMF 8.17)."""
    if not (between > 0 and first_freedom > 0 and second_freedom > 0):
        return 0.0
    a, b = second_freedom / 2, first_freedom / 2
    x, rest = max(within / (within + between), _TINY), max(between / (within + between), _TINY)
    front = a * log(x) + b * log(rest) + log_gamma(a + b) - log_gamma(a) - log_gamma(b)
    is_tail = x < (a + 1) / (a + b + 2)
    if not is_tail:
        a, b, x = b, a, rest
    fraction, ahead, behind = 1.0, 1.0, 0.0
    for step in range(1, _MOST_TERMS):
        half = step // 2
        numerator = -(a + half) * (a + b + half) if step % 2 else half * (b - half)
        numerator *= x / ((a + step - 1) * (a + step))
        ahead, behind = _next_convergent(numerator, 1.0, ahead, behind)
        fraction *= ahead * behind
        if step % 2 and abs(ahead * behind - 1) < _PRECISION:
            break
    share = front - log(a * fraction)
    return share if is_tail else log(max(1 - from_log(share), _TINY))


@helper
def _next_convergent(
    numerator: float, denominator: float, ahead: float, behind: float
) -> tuple[float, float]:
    """A step of Lentz's method. The product of the results is the change in the fraction."""
    ahead, behind = denominator + numerator / ahead, denominator + numerator * behind
    return ahead if ahead else _TINY, 1 / (behind if behind else _TINY)


@kernel
def normal_deviate(tail: float) -> float:
    """The value that a standard normal exceeds with probability `tail`, at most one half."""
    low, high, wanted = 0.0, 40.0, log(2 * tail)
    for _ in range(60):
        middle = (low + high) / 2
        is_short = log_chi_square_tail(middle * middle, 1.0) > wanted
        low, high = (middle, high) if is_short else (low, middle)
    return low
