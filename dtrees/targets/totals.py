"""Exact totals of an encoded table, from which the bags' rates and the integer units follow."""

from dataclasses import dataclass

import numpy as np

from dtrees.kernels import Array
from dtrees.kernels.exact import ExactSums
from dtrees.table.encode import block_checksum
from dtrees.tree.rules import Block


@dataclass(frozen=True)
class Totals:
    n_rows: int  # that weigh anything
    weights: ExactSums  # by class; a regression has one
    heaviest: Array  # the largest weight, by class
    deviations: ExactSums  # of a regression, from its centre: the sums of |d|, w |d| and w d
    checksum: int

    @staticmethod
    def of(block: Block, n_classes: int, centre: float) -> "Totals":
        weights = block.weights if len(block.weights) else np.ones(len(block))
        labels = block.targets if n_classes else np.zeros(len(block), np.uint16)
        heaviest = np.zeros(max(n_classes, 1))
        np.maximum.at(heaviest, labels, weights)
        deviations = ExactSums.zeros(3)
        if not n_classes:
            signed = np.where(weights > 0, block.targets - centre, 0)
            deviations = ExactSums.of(np.abs(signed), weights * np.abs(signed), weights * signed)
        by_class = ExactSums.by_label(labels, weights, len(heaviest))
        n_rows = int(np.count_nonzero(weights))
        return Totals(n_rows, by_class, heaviest, deviations, block_checksum(block))

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.n_rows + other.n_rows,
            self.weights + other.weights,
            np.maximum(self.heaviest, other.heaviest),
            self.deviations + other.deviations,
            self.checksum ^ other.checksum,
        )
