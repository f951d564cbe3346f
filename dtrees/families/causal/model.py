"""A causal forest averages its leaves' moments, and then solves for the effect."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dtrees.families.causal.target import Effect, Given, Moments
from dtrees.families.causal.variance import variances_of
from dtrees.families.forest.model import Averaged
from dtrees.kernels import Array
from dtrees.kernels.distributions import normal_deviate
from dtrees.model.contents import Contents, require
from dtrees.model.formulas import Value
from dtrees.model.intervals import check_coverage
from dtrees.table.parts import Part

_LEAST_VARIANCE = 1e-9  # of the mean w², below which the treatment does not vary


@dataclass(frozen=True, eq=False)
class EffectForest(Averaged):
    target: Effect

    kind, link, own_leaves = "causal", "ratio", Moments()

    @property
    def predicts_one_column(self) -> bool:
        return False  # as no row's effect is ever seen

    def through_link(self, raw: Array) -> Array:
        covariance, variance = _centred(*raw.T)
        return (covariance / _or_infinite(variance, raw[:, -1]))[:, None]

    def exported_outputs(self, raw: list[Value]) -> list[Value]:
        covariance, variance = _centred(*raw)
        varies = (variance := variance.shared()) > raw[-1] * _LEAST_VARIANCE
        return [variance.writer.select([(varies, covariance / variance)], 0).shared()]

    def attributed(self, shap: Array) -> Array:
        """Each product and the ratio are split by exact identities, so the parts still add up."""
        parts, base, whole = shap[:, :-1], shap[:, -1:], shap.sum(axis=1, keepdims=True)
        (w, y, wy, ww), middle = np.moveaxis(parts, 2, 0), (base + whole) / 2
        of_covariance = wy - w * middle[..., 1] - y * middle[..., 0]
        of_variance, start = ww - 2 * w * middle[..., 0], self.through_link(base[:, 0])
        variance = _or_infinite(_centred(*whole[:, 0].T)[1], whole[:, 0, -1])[:, None]
        start = np.where(np.isfinite(variance), start, 0)
        return np.hstack([(of_covariance - start * of_variance) / variance, start])[..., None]

    def check_coverage(self, coverage: float) -> None:
        check_coverage(coverage)

    def bounds(self, part: Part, coverage: float) -> Array:
        moments = self.raw_scores(codes := self.quick_inputs(part))
        (w, y, _, ww), effects = moments.T, self.through_link(moments)[:, 0]
        factors = 2 * effects * w - y, -w, np.ones(len(w)), -effects, w * (y - effects * w)
        variance = _or_infinite(_centred(*moments.T)[1], ww)
        errors = np.sqrt(
            variances_of(self.predictors(), codes, np.column_stack(factors) / variance[:, None])
        )
        reach = np.where(np.isfinite(variance), errors, np.inf) * normal_deviate((1 - coverage) / 2)
        return np.column_stack([effects - reach, effects + reach])

    def pack(self) -> Contents:
        treatment = {"is_binary": self.target.is_binary, **self.target.given._asdict()}
        return super().pack() | Contents({"treatment": treatment}, {})

    @staticmethod
    def unpack_target(metadata: dict[str, Any]) -> Effect:
        treatment = metadata["treatment"]
        given = Given(treatment["propensity"], treatment["treated"])
        require(given.propensity is None or 0 < given.propensity < 1)
        require(isinstance(given.treated, str | None))
        return Effect(float(metadata["centre"]), bool(treatment["is_binary"]), given)


def _centred(w: Any, y: Any, wy: Any, ww: Any) -> tuple[Any, Any]:
    """The covariance of outcome and treatment, and the treatment's variance."""
    return wy - w * y, ww - w * w


def _or_infinite(variance: Array, squares: Array) -> Array:
    """Where the treatment does not vary, the effect is then 0, and its interval has no ends."""
    return np.where(variance <= _LEAST_VARIANCE * squares, np.inf, variance)
