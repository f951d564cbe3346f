"""The losses of raw scores, and their first and second derivatives as integers."""

import math
from collections.abc import Callable
from typing import NamedTuple

from dtrees.kernels import Array, at, helper, kernel
from dtrees.kernels.exact import add_coarsely
from dtrees.kernels.vectors import LANES, Vector, load, store, where
from dtrees.tree.grow.tiles import HESSIAN, RESIDUAL

# A row's role, which is also the sum that its loss goes to. EXTENT bounds the derivatives.
UNUSED, TRAINING, VALIDATION, EXTENT = range(4)
STRIP_ROWS = 512
_PerVector = Callable[..., tuple[Vector, Vector]]


class Scored(NamedTuple):
    """Some rows with their raw scores, which are padded to whole vectors."""

    targets: Array
    weights: Array  # empty when every row weighs one
    roles: Array
    raw: Array  # [output, row]
    normalisers: Array  # of a softmax, as they were when the round began
    parameter: float  # of the loss
    has_extent: bool


class Scales(NamedTuple):
    """What a residual and a hessian are multiplied by, to be summed as integers."""

    residual: float
    hessian: float


class LossKernels(NamedTuple):
    add_losses: Callable[..., None]
    fill_derivatives: Callable[..., None]


def compile_loss(loss_of: _PerVector, derivatives_of: _PerVector) -> LossKernels:
    """Compile the loops over all rows, from two plain helpers that handle one vector of rows.

    `loss_of(rows, row, targets)` gives the losses, and if `rows.has_extent` a bound on each one's
    derivatives. `derivatives_of(rows, output, row, targets)` gives residuals and hessians.
    """

    def add_losses(rows: Scored, strip: Array, sums: Array) -> None:
        for start in range(0, len(rows.targets), STRIP_ROWS):
            size = _take_targets(rows, start, strip)
            for offset in range(0, size, LANES):
                loss, extent = loss_of(rows, start + offset, load(strip[0], offset))
                store(strip[0], offset, loss)
                store(strip[1], offset, extent)
            for offset in range(size):
                weight, role = _weight_of(rows, start + offset), rows.roles[at(start + offset)]
                add_coarsely(sums, role, weight * strip[0, offset])
                if rows.has_extent and role == TRAINING:
                    add_coarsely(sums, EXTENT, weight * strip[1, offset])

    def fill(rows: Scored, output: int, scales: Scales, strip: Array, pairs: Array) -> None:
        """Each row's residual, which is minus its gradient, and its hessian, rounded up."""
        for start in range(0, len(rows.targets), STRIP_ROWS):
            size = _take_targets(rows, start, strip)
            for offset in range(0, size, LANES):
                targets = load(strip[0], offset)
                residuals, hessians = derivatives_of(rows, output, start + offset, targets)
                store(strip[0], offset, residuals * scales.residual)
                store(strip[1], offset, hessians * scales.hessian)
            for offset in range(size):
                weight, row = _weight_of(rows, start + offset), at(start + offset)
                pairs[row, RESIDUAL] = int(weight * strip[0, offset])
                pairs[row, HESSIAN] = max(1, math.ceil(weight * strip[1, offset]))

    return LossKernels(kernel(add_losses), kernel(fill))


@helper
def _weight_of(rows: Scored, row: int) -> float:
    return rows.weights[at(row)] if len(rows.weights) else 1.0


@helper
def _take_targets(rows: Scored, start: int, strip: Array) -> int:
    size = min(STRIP_ROWS, len(rows.targets) - start)
    for offset in range(size):
        strip[0, offset] = rows.targets[at(start + offset)]
    return size


@helper
def positive_part(values: Vector) -> Vector:
    return where(values > 0.0, values, 0.0)


@kernel
def add_squares(rows: Scored, pairs: Array, chosen: Array, sums: Array) -> None:
    """Add the squared residuals of the chosen rows to `sums`, each times its row's weight."""
    for row in range(len(chosen)):
        if chosen[row]:
            residual = float(pairs[row, RESIDUAL])
            add_coarsely(sums, 0, residual * (residual / _weight_of(rows, row)))
