"""Small linear systems in a fixed order of operations. The results of BLAS differ by processor."""

import math

import numpy as np

from dtrees.kernels.compiling import Array, helper, kernel
from dtrees.kernels.intrinsics import at

_LEAST_PIVOT = 1e-13  # of its diagonal entry; anything less is rounding


def dot(first: Array, second: Array) -> float:
    return math.fsum((first * second).ravel().tolist())


def solve(matrix: Array, sides: Array) -> Array:
    """The solution for each row of `sides`. Reads the lower half of a positive definite matrix."""
    solutions = np.array(sides, np.float64, order="C")
    _solve(np.array(matrix, np.float64, order="C"), solutions)
    return solutions


@kernel
def _solve(lower: Array, sides: Array) -> None:
    """Solve in place by Cholesky decomposition. The factor overwrites the matrix."""
    size = len(lower)
    for row in range(size):
        own = lower[row]
        for column in range(row):
            own[column] = (
                _minus_dot(own[column], own, lower[column], column) / lower[column, column]
            )
        own[row] = math.sqrt(max(_minus_dot(own[row], own, own, row), _LEAST_PIVOT * own[row]))
    for index in range(len(sides)):
        side = sides[index]
        for row in range(size):
            side[row] = _minus_dot(side[row], lower[row], side, row) / lower[row, row]
        for row in range(size - 1, -1, -1):
            side[row] /= lower[row, row]
            for column in range(row):
                side[at(column)] -= lower[at(row), at(column)] * side[at(row)]


@helper
def _minus_dot(value: float, first: Array, second: Array, length: int) -> float:
    for place in range(length):
        value -= first[at(place)] * second[at(place)]
    return value
