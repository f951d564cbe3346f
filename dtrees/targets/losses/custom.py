"""A custom loss, given as a function that returns derivatives. It is not saved with a model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array, kernel
from dtrees.kernels.exact import add_coarsely
from dtrees.metrics.report import Scores
from dtrees.targets.losses.derivatives import EXTENT, TRAINING, LossKernels, Scales, Scored
from dtrees.targets.losses.logistic import Logistic
from dtrees.targets.losses.loss import Loss, Quantiles, TargetSums
from dtrees.tree.grow.tiles import HESSIAN, RESIDUAL


@dataclass(frozen=True)
class Custom(Loss):
    function: Callable[[Array, Array], object] | None = field(default=None, compare=False)

    name, has_value = "custom", False
    metrics: ClassVar = {}

    @property
    def kernels(self) -> LossKernels:  # type: ignore[override]
        return LossKernels(self._add_extents, self._fill_derivatives)

    def baseline(self, sums: TargetSums, quantiles: Quantiles) -> Array:
        return np.zeros(1)

    def bounds(self, weight: float, losses: list[float]) -> tuple[float, float]:
        return losses[EXTENT], losses[EXTENT]

    def scores(self, outputs: Array, targets: Array, weights: Array | None = None) -> Scores:
        return self.target.scores(outputs, targets, weights)

    def _add_extents(self, rows: Scored, strip: Array, sums: Array) -> None:
        _, residuals, hessians = self._derivatives(rows)
        _add_all(np.abs(residuals) + hessians, sums)

    def _fill_derivatives(
        self, rows: Scored, output: int, scales: Scales, strip: Array, pairs: Array
    ) -> None:
        training, residuals, hessians = self._derivatives(rows)
        pairs[training, RESIDUAL] = residuals * scales.residual
        pairs[training, HESSIAN] = np.ceil(hessians * scales.hessian).clip(1)

    def _derivatives(self, rows: Scored) -> tuple[Array, Array, Array]:
        """The training rows, and their weighted residuals and hessians."""
        assert self.function is not None
        training = np.flatnonzero(rows.roles == TRAINING)
        if not len(training):
            return training, np.empty(0), np.empty(0)
        result = self.function(rows.targets[training].astype(float), rows.raw[0, training])
        gradients, hessians = _checked(result, len(training))
        weights = rows.weights[training] if len(rows.weights) else 1.0
        return training, -gradients * weights, hessians.clip(0) * weights


class CustomLogistic(Custom, Logistic):  # type: ignore[override]
    """A custom loss for two classes. The raw score is the log odds of the second."""


def _checked(result: Any, n_rows: int) -> list[Array]:
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    if not is_pair or any(np.shape(one) not in ((), (n_rows,)) for one in result):
        raise InputError(
            "A function as loss must return a pair, the gradients and the hessians, each with one "
            "value for each of the rows that it was given."
        )
    arrays = [np.broadcast_to(np.asarray(one, float), n_rows) for one in result]
    if not np.isfinite(arrays).all():
        raise InputError(
            "The function given as loss returned NaN or infinity. Clip the raw scores in it, or "
            "lower learning_rate."
        )
    return arrays


@kernel
def _add_all(extents: Array, sums: Array) -> None:
    for extent in extents:
        add_coarsely(sums, EXTENT, extent)
