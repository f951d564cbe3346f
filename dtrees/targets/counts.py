"""A target of counts or rates, split by the Poisson deviance. A leaf holds the mean."""

from typing import ClassVar

from dtrees.errors import InputError
from dtrees.kernels import Array, ExactSums
from dtrees.table.parts import Part
from dtrees.table.roles import refuse
from dtrees.targets.values import Values, read_numbers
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
