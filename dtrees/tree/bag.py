"""Which rows a tree sees, and how much each weighs.

A row's count in a bag is a Poisson draw from a hash of the bag's key and the row's position, as in
Oza and Russell's online bagging. The bag is never stored: whoever needs it draws it again.
"""

from typing import NamedTuple

import numpy as np

from dtrees.tree.compiled import Array, helper, kernel
from dtrees.tree.hashing import uniform
from dtrees.tree.portable_math import exp
from dtrees.tree.rules import Block
from dtrees.tree.vectors import at

# A row in a bag. It carries its weight and target, so that growing reads them in sequence.
SAMPLE = np.dtype([("row", np.uint32), ("weight", np.uint32), ("target", np.float64)], align=True)

# A heavier row is drawn at this rate, and its draws weigh more. Else it would never be out of bag.
MAX_RATE = 2.0
MAX_COUNT = 15


class Sampling(NamedTuple):
    """How rows enter bags."""

    bootstrap: bool
    rate: float  # the expected count of a row of weight one
    unit: float  # the integer weight of one draw
    class_weights: Array  # empty when classes weigh the same


def draw_bag(block: Block, sampling: Sampling, key: int) -> Array:
    """The samples of a block's rows in one bag."""
    samples = np.empty(len(block) + 1, SAMPLE)
    count = _draw_bag(block.targets, block.weights, block.first_row, sampling, key, samples)
    return samples[:count]


def chances_to_be_left_out(block: Block, sampling: Sampling) -> Array:
    """A row is out of a bag when its `uniform(key, position)` is below this."""
    chances = np.empty(len(block))
    _fill_chances(block.targets, block.weights, sampling, chances)
    return chances


@helper
def _expected_count(targets: Array, weights: Array, row: int, sampling: Sampling) -> float:
    weight = weights[at(row)] if len(weights) else 1.0
    if len(sampling.class_weights):
        weight *= sampling.class_weights[at(int(targets[at(row)]))]
    return weight * sampling.rate


@helper
def _poisson(lot: float, rate: float, chance_of_none: float) -> int:
    chance = cumulative = chance_of_none
    count = 0
    for outcome in range(1, 5):  # the common counts, without a branch
        count += lot >= cumulative
        chance *= rate * (1.0 / outcome)
        cumulative += chance
    while lot >= cumulative and count < MAX_COUNT:
        count += 1
        chance *= rate / count
        cumulative += chance
    return count


@kernel
def _draw_bag(
    targets: Array, weights: Array, first_row: int, sampling: Sampling, key: int, samples: Array
) -> int:
    is_weighted = len(weights) + len(sampling.class_weights) > 0
    n_samples = draw_weight = 0
    rate = chance_of_none = 0.0
    for row in range(len(targets)):
        if is_weighted or row == 0:
            expected = _expected_count(targets, weights, row, sampling)
            rate = min(expected, MAX_RATE)
            chance_of_none = exp(-rate)
            share = max(1.0, expected / MAX_RATE) if sampling.bootstrap else expected
            draw_weight = max(1, int(share * sampling.unit + 0.5))
        if sampling.bootstrap:
            count = _poisson(uniform(key, first_row + row), rate, chance_of_none)
        else:
            count = int(rate > 0)
        sample = samples[at(n_samples)]
        sample.row = row
        sample.weight = count * draw_weight
        sample.target = targets[row]
        n_samples += count > 0
    return n_samples


@kernel
def _fill_chances(targets: Array, weights: Array, sampling: Sampling, chances: Array) -> None:
    for row in range(len(targets)):
        chances[row] = exp(-min(_expected_count(targets, weights, row, sampling), MAX_RATE))
