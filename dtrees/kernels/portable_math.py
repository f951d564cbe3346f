"""exp and log from + - * / alone, since the system's versions differ by processor."""

import math

import numpy as np

from dtrees.kernels.compiling import Array, helper, kernel
from dtrees.kernels.vectors import (
    LANES,
    Vector,
    lane_of,
    load_padded,
    reinterpret,
    spread,
    store,
    to_float,
    where,
)

LN_2 = 0.6931471805599453
_LOG2_E = 1.4426950408889634
_ROUNDER = 1.5 * 2**52
_BITS_OF_SQRT_HALF = 0x3FE6A09E667F3BCD
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_EXP_FOURS = tuple(_EXP_SERIES[start : start + 4] for start in (2, 6, 10))
_ATANH_PAIRS = tuple((1 / power, 1 / (power - 2)) for power in range(19, 0, -4))


@helper
def exp(value: float) -> float:
    """e ** value, for a value within ±700."""
    twos = math.floor(value * _LOG2_E + 0.5)
    rest = value - twos * LN_2
    total = 0.0
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    return total * reinterpret((twos + 1023) << 52)


@helper
def exp_of_lanes(values: Vector) -> Vector:
    """e ** value in each lane, with values clipped to ±700."""
    values = where(values > 700.0, 700.0, where(values > -700.0, values, spread(-700.0)))
    # The addition rounds to a whole number, and leaves that in the lowest bits.
    shifted = values * _LOG2_E + _ROUNDER
    rest = values - (shifted - _ROUNDER) * LN_2
    square, total = rest * rest, spread(0.0)
    for third, second, first, constant in _EXP_FOURS:  # four independent terms at a time
        total = total * (square * square) + (
            (third * rest + second) * square + (first * rest + constant)
        )
    return total * reinterpret((reinterpret(shifted) + 1023) << 52)


@helper
def log2(values: Vector) -> Vector:
    """The binary logarithm of positive numbers."""
    # With value = 2**twos * m and m near 1, ln m = 2 atanh((m - 1) / (m + 1)).
    bits = reinterpret(values)
    twos = (bits - _BITS_OF_SQRT_HALF) >> 52
    mantissa = reinterpret(bits - (twos << 52))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    total = spread(0.0)
    for higher, lower in _ATANH_PAIRS:
        total = total * (square * square) + (higher * square + lower)
    return to_float(twos) + total * ratio * (2 * _LOG2_E)


@helper
def log(value: float) -> float:
    """The natural logarithm of a positive number."""
    return lane_of(log2(spread(value)), 0) * LN_2


def logarithms(values: Array) -> Array:
    results = np.empty(len(values) + LANES)
    _fill_logarithms(np.array(values, np.float64), results)
    return results[: len(values)]


@kernel
def _fill_logarithms(values: Array, results: Array) -> None:
    for start in range(0, len(values), LANES):
        store(results, start, log2(load_padded(values, start)) * LN_2)


def exponentials(values: Array) -> Array:
    results = np.empty(values.size + LANES)
    _fill_exponentials(np.array(values, np.float64).ravel(), results)
    return results[: values.size].reshape(values.shape)


@kernel
def _fill_exponentials(values: Array, results: Array) -> None:
    for start in range(0, len(values), LANES):
        store(results, start, exp_of_lanes(load_padded(values, start)))
