"""Exact totals of an encoded table, from which the bags' rates and the integer units follow."""

from dataclasses import dataclass

import numpy as np

from dtrees.kernels import Array, ExactSums
from dtrees.runtime.adding import Each
from dtrees.table.encode import block_checksum, block_content
from dtrees.targets.fill_values import extremes_of
from dtrees.targets.target import Target
from dtrees.tree import Block


@dataclass(frozen=True)
class Totals:
    n_rows: int  # whose weight is above 0
    weights: ExactSums  # by output
    heaviest: Array  # the largest weight, by output
    deviations: ExactSums
    checksum: int
    content: int
    n_codes: int  # that are stored
    extremes: Each  # of each numeric target

    @staticmethod
    def of(block: Block, target: Target) -> "Totals":
        weights = block.all_weights()
        return Totals(
            int(np.count_nonzero(weights)),
            *target.weights_by_output(block.targets, weights),
            target.deviations(block.targets, weights),
            block_checksum(block),
            block_content(block, target.n_observed),
            block.codes.size,
            extremes_of(block, target),
        )

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.n_rows + other.n_rows,
            self.weights + other.weights,
            np.maximum(self.heaviest, other.heaviest),
            self.deviations + other.deviations,
            self.checksum ^ other.checksum,
            self.content + other.content,
            self.n_codes + other.n_codes,
            self.extremes + other.extremes,
        )
