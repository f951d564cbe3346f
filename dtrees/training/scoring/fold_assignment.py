"""Assign rows to folds, by stratum, group or time.

It serves cross-validation, pruning, a holdout and early stopping. A row's fold depends on its
position, group or time, and not on the partitioning. Fold `n_folds` has the rows that none scores.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from dtrees.kernels import Array, named_key, row_uniforms
from dtrees.kernels.permuting import shuffled_ranks
from dtrees.runtime.runner import Handle
from dtrees.targets.target import Target
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.sampling import drawn_rows
from dtrees.training.weights import count_weighted
from dtrees.tree import Block

_MOST_GROUPS_TO_BALANCE = 10_000  # with more, chance balances them
_SAMPLE_ROWS = 2**17
_MOST_ADDED = 0.05  # to a holdout, for the strata that their share would leave out


class Scheme(NamedTuple):
    """Equal folds that are scored in turn, or one that holds out a share of the rows."""

    n_folds: int
    share: float  # of each fold
    gap: float = 0.0  # by time: the span before a scored period that is not learnt
    window: float = math.inf  # and the span before that which is

    @staticmethod
    def cross_validation(n_folds: int) -> "Scheme":
        return Scheme(n_folds, 1 / n_folds)

    @staticmethod
    def holdout(share: float) -> "Scheme":
        return Scheme(1, float(share))

    @property
    def is_holdout(self) -> bool:
        return self.n_folds == 1

    @property
    def shares(self) -> Array:
        """Each fold's share of the rows, and for a holdout that of the training rows."""
        return np.array([self.share] * self.n_folds + [1 - self.share] * self.is_holdout)


Rule = Callable[[Block], Array]  # gives the folds of one block's rows


def rules_of(table: EncodedTable, scheme: Scheme, seed: int) -> list[Rule]:
    """A rule for each block. By time, the folds are the periods after the first."""
    if "order" in table.roles:
        return _by_period(table, scheme)
    return _at_random(table, scheme, named_key(seed, "folds"))


def apply(table: EncodedTable, rules: list[Rule]) -> list[Handle]:
    """For each block, its rows' folds."""
    shared = table.runner.share(rules)
    return table.runner.keep([(_folds, one, shared, at) for at, one in enumerate(table.blocks)])


def _folds(block: Block, rules: list[Rule], place: int) -> Array:
    return rules[place](block)


def assign_within_fit(table: EncodedTable, scheme: Scheme, seed: int) -> list[Handle]:
    """Each block's folds, for a fit that learns from all but one fold at a time.

    The times were given for an outer split. So where they allow no sound inner one, as when the
    latest rows have one class, it is by stratum.
    """
    if "order" in table.roles:
        periods = scheme if scheme.is_holdout else Scheme.cross_validation(scheme.n_folds - 1)
        folds = apply(table, _by_period(table, periods))
        if _are_sound(table, folds, scheme.shares):
            return folds
    return apply(table, _at_random(table, scheme, named_key(seed, "inner folds")))


def with_folds(table: EncodedTable, folds: list[Handle]) -> EncodedTable:
    """The same rows, in blocks that carry each row's fold. No codes are copied."""
    calls = [(_with_folds, *pair) for pair in zip(table.blocks, folds, strict=True)]
    return replace(table, blocks=table.runner.keep(calls))


def _with_folds(block: Block, folds: Array) -> Block:
    return replace(block, folds=folds)


def sample_of(table: EncodedTable, field: str) -> Array:
    """One field of the blocks, for a sample of the rows. The table's totals may be stale."""
    share = _SAMPLE_ROWS / table.total(count_weighted)
    return np.concatenate(table.total(_sample, field, share))


def _sample(block: Block, field: str, share: float) -> list[Array]:
    return [getattr(block, field)[drawn_rows(block, share)]]


def _at_random(table: EncodedTable, scheme: Scheme, key: int) -> list[Rule]:
    way = _by_group if "groups" in table.roles else _by_row
    return way(table, scheme, key)


def _may_add(n_strata: int, n_held_out: int) -> bool:
    """Whether a holdout can take in so many rare strata. A long tail of them would skew it."""
    return n_strata <= max(2, _MOST_ADDED * n_held_out)


# By time: periods of about as many rows. Rows of one time stay together.


def _by_period(table: EncodedTable, scheme: Scheme) -> list[Rule]:
    times, counts = np.unique(sample_of(table, "times"), return_counts=True)
    n_periods, ends = scheme.n_folds + 1, 1 - scheme.shares[:1]
    if not scheme.is_holdout:
        ends, counts = np.arange(1, n_periods) / n_periods, _within_a_period(counts, n_periods)
    before, starts = (counts.cumsum() - counts) / counts.sum(), [0]
    for n_left, end in zip(range(scheme.n_folds, 0, -1), ends, strict=True):
        nearest = min(np.abs(before - end).argmin(), len(times) - n_left)
        starts.append(max(nearest, starts[-1] + 1))  # each period needs a time of its own
    first_times = times[[start for start in starts[1:] if start < len(times)]]
    return [partial(_periods, first_times, scheme.n_folds)] * len(table.blocks)


def _within_a_period(counts: Array, n_periods: int) -> Array:
    """A time with more rows than a period counts as one period, so the others share the rest."""
    largest = np.sort(counts)[::-1][:n_periods]
    rests = counts.sum() - largest.cumsum() + largest
    return np.minimum(counts, (rests / (n_periods - np.arange(len(largest)))).min())


def _periods(first_times: Array, n_folds: int, block: Block) -> Array:
    periods = first_times.searchsorted(block.times, "right")
    return np.where(periods, periods - 1, n_folds).astype(np.uint16)


def _are_sound(table: EncodedTable, folds: list[Handle], shares: Array) -> bool:
    """Whether each fold has about its share of the rows, and two strata if the table has."""
    target, pairs = table.runner.share(table.target), zip(table.blocks, folds, strict=True)
    counts = table.runner.total([(_count_by_fold, *pair, target, len(shares)) for pair in pairs])
    ratios = counts.sum(axis=1) / counts.sum() / shares
    n_strata = min(2, np.count_nonzero(counts.sum(axis=0)))
    has_strata = np.count_nonzero(counts, axis=1) >= n_strata
    return bool((has_strata & (ratios >= 0.5) & (ratios <= 2)).all())


def _count_by_fold(block: Block, folds: Array, target: Target, n_folds: int) -> Array:
    """[fold, stratum]: the number of rows whose weight is above 0."""
    counts = np.zeros((n_folds, target.n_strata + 1), np.int64)
    np.add.at(counts, (folds, _strata(block, target)), 1)
    return counts[:, :-1]


# By row: each stratum is shuffled. Then its rows go to the folds in turn, from where the last
# stratum ended, or its first rows are held out.


def _by_row(table: EncodedTable, scheme: Scheme, key: int) -> list[Rule]:
    target = table.runner.share(table.target)
    counts = np.array(table.runner.gather([(_count_strata, one, target) for one in table.blocks]))
    firsts, sizes = counts.cumsum(axis=0) - counts, counts.sum(axis=0)
    return [partial(_of_rows, table.target, ranks, sizes, scheme, key) for ranks in firsts]


def _strata(block: Block, target: Target) -> Array:
    """Each row's stratum. Rows whose weight is 0 have an extra one, which is the last."""
    strata = target.strata(block.targets).astype(np.int64)
    return np.where(block.all_weights() > 0, strata, target.n_strata)


def _count_strata(block: Block, target: Target) -> Array:
    return np.bincount(_strata(block, target), minlength=target.n_strata + 1)


def _of_rows(
    target: Target, ranks: Array, sizes: Array, scheme: Scheme, key: int, block: Block
) -> Array:
    places = shuffled_ranks(key, strata := _strata(block, target), ranks, sizes)
    if scheme.is_holdout:
        return (places >= _count_held_out(sizes, scheme.share)[strata]).astype(np.uint16)
    return ((places + (sizes.cumsum() - sizes)[strata]) % scheme.n_folds).astype(np.uint16)


def _count_held_out(sizes: Array, share: float) -> Array:
    """How many rows each stratum holds out. It keeps one for training, and gives one if it can."""
    counts = np.diff(np.rint(sizes.cumsum() * share).astype(np.int64), prepend=0)
    weighty, most = counts[:-1], np.maximum(sizes[:-1] - 1, 0)
    if _may_add(int(np.count_nonzero(most[weighty == 0])), weighty.sum()):
        weighty = np.maximum(weighty, 1)
    return np.append(np.minimum(weighty, most), counts[-1])


# By group: the largest first, each to the fold that most lacks its strata. Where there are too many
# groups for that, those of the rare strata are still placed so, and the others are hashed.


@dataclass(frozen=True)
class _Groups:
    rows: pd.Series  # by group and stratum
    crowded: frozenset[int]  # the strata that are left out, as they have too many groups

    def __add__(self, other: "_Groups") -> "_Groups":
        return _Groups.of(self.rows.add(other.rows, fill_value=0), self.crowded | other.crowded)

    @staticmethod
    def of(rows: pd.Series, crowded: frozenset[int] = frozenset()) -> "_Groups":
        strata = rows.index.get_level_values(1)
        crowded |= {*np.flatnonzero(np.bincount(strata) > _MOST_GROUPS_TO_BALANCE).tolist()}
        return _Groups(rows[~strata.isin(crowded)], crowded)

    def to_balance(self) -> pd.Series:
        if len(self.rows.index.unique(0)) <= _MOST_GROUPS_TO_BALANCE:
            return self.rows.sort_index()
        n_groups = np.bincount(strata := self.rows.index.get_level_values(1))
        rarest = n_groups.argsort(kind="stable")
        chosen = rarest[n_groups[rarest].cumsum() <= _MOST_GROUPS_TO_BALANCE]
        return self.rows[strata.isin(chosen)].sort_index()


def _count_groups(block: Block, target: Target) -> _Groups:
    pairs = pd.DataFrame({"group": block.groups, "stratum": _strata(block, target)})
    return _Groups.of(pairs[block.all_weights() > 0].value_counts(sort=False))


def _by_group(table: EncodedTable, scheme: Scheme, key: int) -> list[Rule]:
    rows = table.total(_count_groups, table.target).to_balance()
    chosen = _balanced(rows, scheme, key) if len(rows) else None
    return [partial(_of_groups, chosen, scheme, key)] * len(table.blocks)


def _balanced(rows: pd.Series, scheme: Scheme, key: int) -> tuple[Array, Array]:
    """The sorted groups, and the fold of each."""
    groups, firsts = np.unique(rows.index.get_level_values(0), return_index=True)
    strata, counts = rows.index.get_level_values(1).to_numpy(), rows.to_numpy(float)
    parts, shares = counts / np.bincount(strata, counts)[strata], scheme.shares  # of their strata
    ends, folds = np.append(firsts[1:], len(rows)), np.zeros(len(groups), np.uint16)
    filled = np.zeros((strata.max() + 1, len(shares)))
    ties, sizes = row_uniforms(key, 0, len(groups)), np.add.reduceat(counts, firsts)
    for group in (largest_first := np.lexsort((ties, -sizes))):
        own = slice(firsts[group], ends[group])
        part = parts[own, None]
        crowding = ((filled[strata[own]] + part / 2) * part).sum(axis=0) / shares
        folds[group] = fold = np.lexsort((filled.sum(axis=0), crowding))[0]
        filled[strata[own], fold] += parts[own]
    if scheme.is_holdout:
        _share_strata(folds, np.split(strata, firsts[1:]), largest_first[::-1])
    return groups, folds


def _share_strata(folds: Array, strata: list[Array], smallest_first: Array) -> None:
    """Move groups to the side of a holdout that lacks one of their strata, if they can be spared.

    `strata` are those of each group.
    """
    n_groups = np.zeros((2, max(map(max, strata)) + 1), np.int64)  # [side, stratum]
    for side, own in zip(folds, strata, strict=True):
        n_groups[side, own] += 1
    n_lacking = int(np.count_nonzero((n_groups[0] == 0) & (n_groups[1] > 1)))
    may_add = _may_add(n_lacking, n_groups[0].sum())
    for group in smallest_first:
        side, own = int(folds[group]), strata[group]
        is_wanted = may_add or side == 0 or not n_groups[0].any()
        if is_wanted and not n_groups[1 - side, own].all() and (n_groups[side, own] > 1).all():
            folds[group] = 1 - side
            n_groups[side, own] -= 1
            n_groups[1 - side, own] += 1


def _of_groups(chosen: tuple[Array, Array] | None, scheme: Scheme, key: int, block: Block) -> Array:
    uniforms = pd.util.hash_array(block.groups ^ key) / 2.0**64
    hashed = scheme.shares.cumsum()[:-1].searchsorted(uniforms).astype(np.uint16)
    if chosen is None:
        return hashed
    groups, folds = chosen
    places = groups.searchsorted(block.groups).clip(max=len(groups) - 1)
    return np.where(groups[places] == block.groups, folds[places], hashed)
