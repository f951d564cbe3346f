"""A count or a rate for a target, split by the Poisson deviance. A leaf holds the mean."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array, ExactSums, logarithms
from dtrees.table.parts import Part
from dtrees.table.roles import refuse
from dtrees.targets.values import Values, read_numbers
from dtrees.tree import Block
from dtrees.tree.split.criteria import POISSON

_NEEDS = "criterion='poisson' needs targets of at least 0, and some above it"


class Counts(Values):
    criteria: ClassVar = {"poisson": POISSON}
    name, zero = "counts", 0.0

    @staticmethod
    def survey(chunk: Part, sampled: Array) -> list[Array]:
        targets = read_numbers(chunk)
        refuse(
            targets < 0, chunk, f"{_NEEDS}, but it is negative", "Drop those rows, or clip them."
        )
        return [targets[sampled]]

    def check(self, deviations: ExactSums) -> None:
        if not deviations.floats().any():
            raise InputError(f"{_NEEDS}, but all are zero. Check the target and the weights.")

    def impurity(self, criterion: int, weights: Array, total: Callable[..., Any]) -> float:
        target_sum, times_logs = total(_sum_with_logs).floats() / weights[0]
        return times_logs - target_sum * logarithms(np.array([target_sum]))[0]


def _sum_with_logs(block: Block) -> ExactSums:
    weighted = block.all_weights() * block.targets
    return ExactSums.of(weighted, weighted * logarithms(np.where(weighted, block.targets, 1)))
