"""Each row's fold. It depends on the row's place, group or time, and not on the partitioning."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pandas as pd

from dtrees.kernels import Array, at, kernel, named_key, row_uniforms
from dtrees.kernels.hashing import below
from dtrees.runtime.runner import Call, Handle
from dtrees.targets.target import Target
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.sampling import drawn_rows
from dtrees.tree import Block

_MOST_GROUPS_TO_BALANCE = 10_000  # with more, chance balances them
_SAMPLE_ROWS, _LEAST = 2**17, Fraction(1, 10**6)


class Scheme(NamedTuple):
    """Rows are dealt to so many equal slots, and each fold scores `width` of them."""

    n_slots: int
    width: int
    n_folds: int

    @staticmethod
    def cross_validation(n_folds: int) -> "Scheme":
        return Scheme(n_folds, 1, n_folds)

    @staticmethod
    def holdout(share: float) -> "Scheme":
        ratio = min(max(Fraction(share).limit_denominator(10**6), _LEAST), 1 - _LEAST)
        return Scheme(ratio.denominator, ratio.numerator, 1)

    @property
    def shares(self) -> Array:
        """Of each fold, and of the rows that none scores."""
        rest = self.n_slots - self.n_folds * self.width
        return np.array([self.width] * self.n_folds + [rest] * bool(rest)) / self.n_slots


def deal(table: EncodedTable, scheme: Scheme, seed: int) -> list[Handle]:
    """For each block, its rows' folds, or by time their periods."""
    if "order" in table.roles:
        return table.runner.keep(_by_period(table, scheme))
    way = _by_group if "groups" in table.roles else _by_row
    return table.runner.keep(way(table, scheme, named_key(seed, "folds")))


def with_folds(table: EncodedTable, folds: list[Handle]) -> EncodedTable:
    """The same rows, in blocks that carry each row's fold. No codes are copied."""
    calls = [(_with_folds, *pair) for pair in zip(table.blocks, folds, strict=True)]
    return replace(table, blocks=table.runner.keep(calls))


def _with_folds(block: Block, folds: Array) -> Block:
    return replace(block, folds=folds)


def sample_of(table: EncodedTable, field: str) -> Array:
    share = _SAMPLE_ROWS / table.total(_count_weighty)
    return np.concatenate(table.total(_sample, field, share))


def _count_weighty(block: Block) -> int:
    return int(np.count_nonzero(block.all_weights()))


def _sample(block: Block, field: str, share: float) -> list[Array]:
    return [getattr(block, field)[drawn_rows(block, share)]]


# By time: periods of about as many rows. Rows of one time stay together.


def _by_period(table: EncodedTable, scheme: Scheme) -> list[Call]:
    n_periods = scheme.n_folds + 1
    ends = np.arange(1, n_periods) / n_periods if n_periods > 2 else 1 - scheme.shares[:1]
    times, counts = np.unique(sample_of(table, "times"), return_counts=True)
    before = (counts.cumsum() - counts) / counts.sum()
    before[0] = np.inf  # the first period needs rows
    starts = times[[np.abs(before - end).argmin() for end in ends]]
    return [(_periods, block, starts) for block in table.blocks]


def _periods(block: Block, starts: Array) -> Array:
    return starts.searchsorted(block.times, "right").astype(np.uint16)


# By row: each class is dealt out in runs of one row to a slot, each run from a random slot on.


def _by_row(table: EncodedTable, scheme: Scheme, key: int) -> list[Call]:
    target = table.runner.share(table.target)
    counts = np.array(table.runner.gather([(_count_strata, one, target) for one in table.blocks]))
    firsts = counts.cumsum(axis=0) - counts
    return [
        (_dealt, block, target, ranks, scheme, key)
        for block, ranks in zip(table.blocks, firsts, strict=True)
    ]


def _strata(block: Block, target: Target) -> Array:
    """Rows that weigh nothing have one of their own."""
    strata = target.strata(block.targets).astype(np.int64)
    return np.where(block.all_weights() > 0, strata, target.n_strata)


def _count_strata(block: Block, target: Target) -> Array:
    return np.bincount(_strata(block, target), minlength=target.n_strata + 1)


def _dealt(block: Block, target: Target, ranks: Array, scheme: Scheme, key: int) -> Array:
    labels = np.empty(len(block), np.uint16)
    _deal(_strata(block, target), ranks.copy(), scheme, key, labels)
    return labels


@kernel
def _deal(strata: Array, ranks: Array, scheme: Scheme, key: int, labels: Array) -> None:
    n_slots, width, n_folds = scheme
    for row, stratum in enumerate(strata):
        rank = ranks[at(stratum)]
        shift = below(key, rank // n_slots * len(ranks) + stratum, n_slots)
        labels[row] = min((rank + shift) * width % n_slots // width, n_folds)
        ranks[at(stratum)] += 1


# By group: the largest first, each to the fold that most lacks its classes.


@dataclass(frozen=True)
class _Groups:
    rows: pd.Series | None  # by group and stratum, unless there are too many groups

    def __add__(self, other: "_Groups") -> "_Groups":
        if self.rows is None or other.rows is None:
            return _Groups(None)
        return _Groups.within_limit(self.rows.add(other.rows, fill_value=0))

    @staticmethod
    def within_limit(rows: pd.Series) -> "_Groups":
        return _Groups(rows if len(rows.index.unique(0)) <= _MOST_GROUPS_TO_BALANCE else None)


def _count_groups(block: Block, target: Target) -> _Groups:
    pairs = pd.DataFrame({"group": block.groups, "stratum": target.strata(block.targets)})
    return _Groups.within_limit(pairs[block.all_weights() > 0].value_counts(sort=False))


def _by_group(table: EncodedTable, scheme: Scheme, key: int) -> list[Call]:
    if (rows := table.total(_count_groups, table.target).rows) is None:
        return [(_hashed, block, scheme, key) for block in table.blocks]
    chosen = table.runner.share(_balanced(rows.sort_index(), scheme.shares, key))
    return [(_looked_up, block, chosen) for block in table.blocks]


def _balanced(rows: pd.Series, shares: Array, key: int) -> tuple[Array, Array]:
    """The sorted groups, and the fold of each."""
    groups, firsts = np.unique(rows.index.get_level_values(0), return_index=True)
    strata, counts = rows.index.get_level_values(1).to_numpy(), rows.to_numpy(float)
    parts = counts / np.bincount(strata, counts)[strata]  # of their classes
    ends, folds = np.append(firsts[1:], len(rows)), np.zeros(len(groups), np.uint16)
    filled = np.zeros((strata.max() + 1, len(shares)))
    ties, sizes = row_uniforms(key, 0, len(groups)), np.add.reduceat(counts, firsts)
    for group in np.lexsort((ties, -sizes)):
        own = slice(firsts[group], ends[group])
        part, is_filled = parts[own, None], filled.any(axis=0)
        crowding = ((filled[strata[own]] + part / 2) * part).sum(axis=0) / shares
        folds[group] = fold = np.lexsort((filled.sum(axis=0), crowding, is_filled))[0]
        filled[strata[own], fold] += parts[own]
    return groups, folds


def _looked_up(block: Block, chosen: tuple[Array, Array]) -> Array:
    groups, folds = chosen
    return folds[groups.searchsorted(block.groups).clip(max=len(groups) - 1)]


def _hashed(block: Block, scheme: Scheme, key: int) -> Array:
    slots = pd.util.hash_array(block.groups ^ key) % np.uint64(scheme.n_slots)
    return np.minimum(slots // np.uint64(scheme.width), scheme.n_folds).astype(np.uint16)
