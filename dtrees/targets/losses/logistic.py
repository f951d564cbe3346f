"""The log loss of two classes: a softmax in which the first class's raw score stays 0."""

import numpy as np

from dtrees.kernels import Array, plain_helper
from dtrees.kernels.portable_math import LN_2, exp_of_lanes, log2
from dtrees.kernels.vectors import Vector, load, where
from dtrees.targets.losses.derivatives import Scored, compile_loss, positive_part
from dtrees.targets.losses.loss import Quantiles, TargetSums
from dtrees.targets.losses.softmax import Softmax, log_shares
from dtrees.targets.target import Target


@plain_helper
def _loss(rows: Scored, row: int, targets: Vector) -> tuple[Vector, Vector]:
    raw = load(rows.raw, row)
    against = where(targets > 0.0, 0.0 - raw, raw)
    softened = log2(1.0 + exp_of_lanes(against - 2.0 * positive_part(against))) * LN_2
    return positive_part(against) + softened, raw


@plain_helper
def _derivatives(rows: Scored, output: int, row: int, targets: Vector) -> tuple[Vector, Vector]:
    probabilities = 1.0 / (1.0 + exp_of_lanes(0.0 - load(rows.raw, row)))
    return targets - probabilities, probabilities * (1.0 - probabilities)


class Logistic(Softmax):
    kernels, link, n_scores = compile_loss(_loss, _derivatives), "logit", 1

    @classmethod
    def suits(cls, target: Target) -> bool:
        return super().suits(target) and target.n_outputs <= 2

    def terms(self, targets: Array, offsets: Array) -> tuple[Array, Array]:
        """Mantel-Haenszel terms, for the odds ratio between the targets and the offsets."""
        against, probabilities = 2 * self.outputs(offsets[:, None])[:, [0, -1]].T
        return targets * against, (1 - targets) * probabilities

    def baseline(self, sums: TargetSums, quantiles: Quantiles) -> Array:
        logs = log_shares(sums.terms.floats()[::-1][: self.target.n_outputs], sums.weight)
        return logs[-1:] - logs[0]

    def outputs(self, raw: Array) -> Array:
        return super().outputs(np.hstack([np.zeros_like(raw), raw])[:, -self.target.n_outputs :])

    def choose(self, raw: Array) -> Array:
        return raw[:, 0] > 0
