"""Which rows a tree sees, and how much each weighs.

A row's count in a bag is a Poisson draw from a hash of the bag's key and the row's position, as in
Oza and Russell's online bagging. The bag is never stored: whoever needs it draws it again.
"""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.kernels.hashing import uniform
from dtrees.kernels.portable_math import exp
from dtrees.tree.block import Block

# A row in a bag. It carries its weight and target, so that growing reads them in sequence.
SAMPLE = np.dtype([("row", np.uint32), ("weight", np.uint32), ("target", np.float64)], align=True)

# A heavier row is drawn at this rate, and its draws weigh more. Else it would never be out of bag.
MAX_RATE = 2.0
MAX_COUNT = 15
_FOLD_MASK = 7
ALL_ROWS = np.empty(0, np.uint32)


class Sampling(NamedTuple):
    """How rows enter bags."""

    bootstrap: bool
    rate: float  # the expected count of a row of weight one
    unit: float  # the integer weight of one draw
    class_weights: Array  # empty when classes weigh the same
    group_rate: float = 0.0  # if not 0, whole groups are drawn at this rate, and weights only weigh
    n_folds: int = 0  # if not 0, a bag lacks the block's fold that its key names


class _Rows(NamedTuple):
    targets: Array
    weights: Array
    groups: Array
    folds: Array
    first_row: int
    among: Array  # the rows to consider, or empty for all


class _Odds(NamedTuple):
    """Poisson probabilities of the common counts, so that drawing those needs no branch."""

    rate: float
    at_most: tuple[float, float, float, float]
    of_four: float


def bag_buffer(block: Block) -> Array:
    """A buffer for a block's bag, with a spare sample, as rows are written before the test."""
    return np.empty(len(block) + 1, SAMPLE)


def draw_bag(
    block: Block, sampling: Sampling, key: int, buffer: Array | None = None, among: Array = ALL_ROWS
) -> Array:
    """The samples of a block's rows in one bag, or of those that `among` lists.

    Sharing this block's `bag_buffer` spares paging in a new one. Each bag then overwrites the last.
    """
    samples = bag_buffer(block) if buffer is None else buffer
    rows = _Rows(
        _sample_targets(block), block.weights, block.groups, block.folds, block.first_row, among
    )
    return samples[: _draw_bag(rows, sampling, key, samples)]


def _sample_targets(block: Block) -> Array:
    """The `target` of each row's sample: its target, or for multi-output its row number."""
    return block.targets if block.targets.ndim == 1 else np.arange(float(len(block)))


def chances_to_be_left_out(block: Block, sampling: Sampling) -> Array:
    """Each row's out-of-bag probability. It is out if `uniform(key, identity)` is below that."""
    chances = np.empty(len(block))
    _fill_chances(_sample_targets(block), block.weights, sampling, chances)
    return chances


def choose_rows(block: Block, key: int, share: float) -> Array:
    """A mask of about this share of the rows, in whole groups."""
    chosen = np.empty(len(block), bool)
    _choose_rows(block.groups, block.first_row, key, share, chosen)
    return chosen


def fold_key(key: int, fold: int) -> int:
    """The key of the bag that lacks a fold. Fold -1 is empty."""
    return key & ~_FOLD_MASK | fold & _FOLD_MASK


@helper
def identity_of(groups: Array, first_row: int, row: int) -> int:
    """The position in the random stream for a row: its group's hash, or else its row number."""
    return groups[at(row)] if len(groups) else first_row + row


@helper
def _rate(expected: float, sampling: Sampling) -> float:
    return sampling.group_rate if sampling.group_rate else min(expected, MAX_RATE)


@helper
def _expected_count(targets: Array, weights: Array, row: int, sampling: Sampling) -> float:
    weight = weights[at(row)] if len(weights) else 1.0
    if len(sampling.class_weights):
        weight *= sampling.class_weights[at(int(targets[at(row)]))]
    return weight * sampling.rate


@helper
def _poisson_odds(rate: float) -> _Odds:
    none = exp(-rate)
    one = none * rate
    two = one * (rate * (1.0 / 2))
    three = two * (rate * (1.0 / 3))
    at_most = none, none + one, none + one + two, none + one + two + three
    return _Odds(rate, at_most, three * (rate * (1.0 / 4)))


@helper
def _poisson(draw: float, odds: _Odds) -> int:
    at_most, chance = odds.at_most, odds.of_four
    count = int64(draw >= at_most[0]) + (draw >= at_most[1]) + (draw >= at_most[2])
    count += draw >= at_most[3]
    cumulative = at_most[3] + chance
    while draw >= cumulative and count < MAX_COUNT:
        count += 1
        chance *= odds.rate / count
        cumulative += chance
    return count


@kernel
def _draw_bag(rows: _Rows, sampling: Sampling, key: int, samples: Array) -> int:
    targets, weights, groups, folds, first_row, among = rows
    is_weighted = len(weights) + len(sampling.class_weights) > 0
    draws_by_weight = sampling.bootstrap and not sampling.group_rate
    n_samples = draw_weight = 0
    odds = _Odds(0.0, (1.0, 1.0, 1.0, 1.0), 0.0)
    for place in range(len(among) or len(targets)):
        row = int64(among[place]) if len(among) else place
        if is_weighted or place == 0:
            expected = _expected_count(targets, weights, row, sampling)
            odds = _poisson_odds(_rate(expected, sampling) if expected else 0.0)
            share = max(1.0, expected / MAX_RATE) if draws_by_weight else expected
            draw_weight = max(1, int(share * sampling.unit + 0.5))
        identity = identity_of(groups, first_row, row)
        if sampling.bootstrap:
            count = _poisson(uniform(key, identity), odds)
        else:
            count = int(odds.rate > 0)
            if sampling.n_folds:
                count &= folds[at(row)] != key & _FOLD_MASK
        sample = samples[at(n_samples)]
        sample.row = row
        sample.weight = count * draw_weight
        sample.target = targets[at(row)]
        n_samples += count > 0
    return n_samples


@kernel
def _fill_chances(targets: Array, weights: Array, sampling: Sampling, chances: Array) -> None:
    for row in range(len(targets)):
        chances[row] = exp(-_rate(_expected_count(targets, weights, row, sampling), sampling))


@kernel
def _choose_rows(groups: Array, first_row: int, key: int, share: float, chosen: Array) -> None:
    for row in range(len(chosen)):
        chosen[row] = uniform(key, identity_of(groups, first_row, row)) < share
