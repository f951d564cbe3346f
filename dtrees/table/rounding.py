"""Round numbers for display, such as a split's threshold in a rule."""

import numpy as np

from dtrees.kernels import Array

_POWERS = np.array([float(f"1e{exponent}") for exponent in range(-290, 309)])
_ALL_DIGITS, _MOST_TRIED = 17, 15


def digits_within(numbers: Array, tolerances: Array) -> Array:
    """The fewest significant digits that move each number by at most its tolerance."""
    digits = np.full(len(numbers), _ALL_DIGITS, np.uint8)
    leading = _POWERS.searchsorted(np.abs(numbers), "right") - 1
    with np.errstate(invalid="ignore", over="ignore"):
        for count in range(_MOST_TRIED, 0, -1):
            unit = _POWERS[np.maximum(leading + 1 - count, 0)]
            digits[np.abs(np.round(numbers / unit) * unit - numbers) <= tolerances] = count
    return digits


def rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")
