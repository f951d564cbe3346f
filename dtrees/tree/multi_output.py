"""Multi-output trees. The targets' sums lie side by side, after the weight.

A number has one sum. A label has one for each class, whose squared errors add up to Gini's index.
A sample cannot carry them all, so its `target` is its row in `MultiOutput.targets`.
"""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64


class MultiOutput(NamedTuple):
    targets: Array  # [row, target], of the rows at hand
    first_sums: Array  # for each target
    are_labels: bool
    centres: Array  # for each sum after the weight
    stretches: Array  # likewise: scales each target to the widest one's range, to keep precision

    @staticmethod
    def of_numbers(centres: Array, stretches: Array) -> "MultiOutput":
        firsts = np.arange(1, len(centres) + 1)
        return MultiOutput(np.empty((0, len(firsts))), firsts, False, centres, stretches)

    @staticmethod
    def of_labels(n_classes: list[int]) -> "MultiOutput":
        firsts, zeros = np.cumsum([1, *n_classes[:-1]]), np.zeros(sum(n_classes))
        return MultiOutput(np.empty((0, len(firsts))), firsts, True, zeros, zeros + 1)

    def on(self, targets: Array) -> "MultiOutput":
        return self._replace(targets=np.require(targets, np.float64, ["C", "W"]))


@helper
def term_of(
    multi_output: MultiOutput, row: float, target: int, weight: int, scale: float
) -> tuple[int, int]:
    """Which sum one of a row's targets adds to, and how much it adds."""
    value = multi_output.targets[at(int(row)), at(target)]
    if multi_output.are_labels:
        return multi_output.first_sums[at(target)] + int(value), int64(weight)
    stretched = (value - multi_output.centres[at(target)]) * multi_output.stretches[at(target)]
    return target + 1, int(stretched * scale * weight)
