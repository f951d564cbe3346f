"""Learn target statistics, and give each training row those of the rows before it.

An *effect* is Newton's step from the baseline for the rows of one level, shrunk towards 0. So it
serves every loss, with weights and offsets. Rows fall into buckets, by a hash of their position or
group, or by time. A training row sees only earlier buckets, as trees would learn to undo a mean
over all the others (Prokhorenkova and others, 2018). Sums by level and bucket are integers.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dtrees.families.boosting.rounds import Round
from dtrees.families.boosting.running import run_rounds
from dtrees.families.boosting.settings import Config
from dtrees.families.boosting.shard import History, Shard
from dtrees.kernels import Array, at, kernel, named_key
from dtrees.kernels.exact import ExactSums
from dtrees.kernels.hashing import below
from dtrees.model.statistics import N_BINS, Columns, Lookup, Places, Statistics, keys_in
from dtrees.runtime.adding import total
from dtrees.runtime.runner import FEW_PARTS, Handle, Many
from dtrees.table.schema import Schema
from dtrees.table.survey.edges import find_edges
from dtrees.targets.losses.derivatives import TRAINING
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.fold_assignment import sample_of
from dtrees.training.scoring.sampling import drawn_rows
from dtrees.tree import Block, Layout
from dtrees.tree.bag import identity_of
from dtrees.tree.grow.tiles import HESSIAN, RESIDUAL
from dtrees.tree.nodes import MISSING

N_BUCKETS = 32  # one more stands for the rows that are not learnt, which see all the others
_MOST_OUTPUTS = 8  # the commonest classes, which get an effect each
_BUCKET_KEY = named_key("statistics")
_SAMPLE_ROWS = 2**18  # in which a level or a pair must occur, to have statistics
_MOST_SUMS = 2**23  # for one column or pair, at 8 bytes each. Its rarest keys get none.
_VALUES_FOR_EDGES = _RUN_ROWS = 2**16
_LIGHTEST_PRIOR = 0.5  # in rows of mean weight


class Rows(NamedTuple):
    """A block's part in the statistics."""

    inputs: Array  # [row, wanted column]: the numbers of the levels
    buckets: Array
    pairs: Array  # [row, output, hessian or residual]
    squares: ExactSums  # by output: of the training rows' residuals, weighted


class Learnt(NamedTuple):
    lookup: Lookup
    among_wanted: Places  # the same places, for `Rows.inputs`
    codes: Array  # [place, bucket, statistic], with the lookup's own as the last bucket

    def codes_of(self, inputs: Array, buckets: Array) -> Array:
        return self.codes[self.among_wanted.find(inputs), buckets]


class _Plan(NamedTuple):
    """What a worker needs, besides its blocks."""

    schema: Schema
    config: Config
    columns: list[int]  # the wanted ones
    first_times: Array  # of each bucket but the first, if they go by time

    def inputs(self, block: Block) -> Array:
        return self.schema.with_level_numbers(block.codes, block.level_numbers, self.columns)

    def buckets(self, block: Block) -> Array:
        buckets = np.empty(len(block), np.uint8)
        _draw_buckets(block.groups, block.first_row, _BUCKET_KEY, buckets)
        if len(self.first_times):  # the rows of a time that fills several buckets share them
            last = self.first_times.searchsorted(block.times, "right")
            first = np.minimum(self.first_times.searchsorted(block.times) + 1, last)
            buckets[:] = first + (last + 1 - first) * buckets // N_BUCKETS
        buckets[self.config.roles(block, False) != TRAINING] = N_BUCKETS
        return buckets


class Learner:
    """Learns the statistics of some columns, and of their pairs, from a table's training rows."""

    def __init__(self, table: EncodedTable, config: Config, columns: Iterable[int]) -> None:
        runner, times = table.runner, np.empty(0)
        if "order" in table.roles:
            times = np.sort(sample_of(table, "times"))
            times = times[np.arange(1, N_BUCKETS) * len(times) // N_BUCKETS]
        self._table, self._plan = table, _Plan(table.schema, config, sorted({*columns}), times)
        strategy = "sharded" if runner.client else "replicated"
        baseline = next(run_rounds(config, [table], [], 1, strategy, runner))
        by_size = np.argsort([-tree.values[0, 0] for tree in baseline.trees], kind="stable")
        self._outputs = tuple(sorted(by_size[:_MOST_OUTPUTS].tolist()))
        self._scales, shared = baseline.scales, runner.share((self._plan, baseline, self._outputs))
        groups = table.in_groups(4 * len(self._plan.columns) + 16 * len(self._outputs))
        kept = runner.keep([(_rows_of, group, shared) for group in groups])
        self.rows = [Many([one], group.home) for one, group in zip(kept, groups, strict=True)]
        self._squares = runner.total([(_add_squares, group) for group in self.rows]).floats()
        share = _SAMPLE_ROWS / table.totals.n_rows
        self._sample = np.vstack(table.total(_sample, share, self._plan))

    def learn(self, columns: Columns) -> Learnt:
        runner, keys = self._table.runner, self._keys_of(columns)
        places = Places.of(tuple(map(self._plan.columns.index, columns)), keys)
        shared = runner.share(places)
        calls = [(_add_sums, group, shared) for group in self.rows]
        codes, edges = self._of_sums(runner.total(calls, most_parts=FEW_PARTS))
        lookup = Lookup(places._replace(columns=columns), codes[:, -1].copy(), edges)
        return Learnt(lookup, places, codes)

    def learn_all(self, sources: Sequence[Columns]) -> tuple[Statistics, EncodedTable]:
        """The statistics, and the table with their codes added."""
        learnt = [self.learn(columns) for columns in sources]  # in turn, as their sums are large
        table, statistics = (
            self._table,
            Statistics(tuple(one.lookup for one in learnt), self._outputs),
        )
        shared = table.runner.share((learnt, self._plan))
        blocks = table.runner.keep([(_with_earlier_rows, block, shared) for block in table.blocks])
        return statistics, _widened(table, statistics, blocks)

    def _keys_of(self, columns: Columns) -> Array:
        """The commonest in the sample. A level without a name has none, like a new one."""
        inputs = self._sample[:, [self._plan.columns.index(column) for column in columns]]
        levels = [self._table.schema.levels[column] for column in columns]
        inputs = inputs[(inputs != [one.rare_code for one in levels]).all(axis=1)]
        if not levels[1:]:  # those that the sample missed come last
            inputs = np.append(inputs, [*levels[0].numbered.codes.values()])[:, None]
        distinct, counts = np.unique(keys_in(inputs), return_counts=True)
        most_keys = _MOST_SUMS // N_BUCKETS // (1 + 2 * len(self._outputs))
        return np.sort(distinct[np.argsort(-counts, kind="stable")[:most_keys]])

    def _of_sums(self, sums: Array) -> tuple[Array, list[Array]]:
        """The codes and edges. `sums[place, bucket]` has the rows, and then each output's pair."""
        sums[-2:] = 0
        places, buckets = np.nonzero(sums[:, :, 0])
        own, totals = sums[places, buckets], sums.sum(axis=1)
        before = np.cumsum(sums, axis=1, out=sums)[places, buckets] - own
        scales, n_rows = self._scales, max(totals[:, 0].sum(), 1)
        statistics = []  # each for the cells that have rows, and for the places
        for output in range(len(self._outputs)):
            pair = slice(1 + 2 * output, 3 + 2 * output)
            prior = _prior(totals[:, pair].astype(float), self._squares[output], n_rows)
            by_cell, by_place = (
                one[:, RESIDUAL] / scales.residual / ((one[:, HESSIAN] + prior) / scales.hessian)
                for one in (before[:, pair], totals[:, pair])
            )
            statistics.append((by_cell, by_place))
        others = (totals[places, 0] - own[:, 0]) * (N_BUCKETS / (N_BUCKETS - 1))
        if len(self._plan.first_times):  # that a level comes again may give the target away
            others = before[:, 0].astype(float)
        statistics.append((np.rint(others), totals[:, 0].astype(float)))

        codes = np.zeros((len(sums), N_BUCKETS + 1, len(statistics)), np.uint8)
        edges = [_edges_of(by_cell, own[:, 0]) for by_cell, _ in statistics]
        for statistic, (by_cell, by_place) in enumerate(statistics):
            codes[:, :, statistic] = 1 + edges[statistic].searchsorted(by_place)[:, None]
            codes[places, buckets, statistic] = 1 + edges[statistic].searchsorted(by_cell)
        codes[-1] = MISSING
        return codes, edges


def learn(
    table: EncodedTable, config: Config, sources: Sequence[Columns]
) -> tuple[Statistics, EncodedTable]:
    """The statistics of these columns and pairs, and the table with their codes added."""
    if not sources:
        return Statistics(), table
    return Learner(table, config, itertools.chain(*sources)).learn_all(sources)


def with_statistics(table: EncodedTable, statistics: Statistics) -> EncodedTable:
    """Rows that are not learnt, with the codes of the statistics added."""
    shared = table.runner.share((statistics, table.schema))
    blocks = table.runner.keep([(_with_all_rows, block, shared) for block in table.blocks])
    return _widened(table, statistics, blocks)


def statistics_per_source(n_scores: int) -> int:
    return 1 + min(n_scores, _MOST_OUTPUTS)


def planned_layout(layout: Layout, sources: Sequence[Columns], n_scores: int) -> Layout:
    """As many columns as the trees will have, before the statistics are learnt."""
    n_added = len(sources) * statistics_per_source(n_scores)
    n_codes = np.append(layout.n_codes, np.full(n_added, 1 + N_BINS))
    return Layout.of(n_codes, np.pad(layout.level_starts > 0, (0, n_added)))


def _widened(table: EncodedTable, statistics: Statistics, blocks: list[Handle]) -> EncodedTable:
    return replace(table, schema=statistics.widened(table.schema), blocks=blocks, read_again=None)


def _prior(pairs: Array, squares: float, n_rows: int) -> float:
    """The sum of hessians at which half of a level's effect is signal.

    It follows from the levels' spread in excess of chance (DerSimonian and Laird, 1986).
    """
    hessians, residuals = pairs[pairs[:, HESSIAN] > 0].T
    whole = hessians.sum()
    if len(hessians) < 2 or not squares:
        return 1.0
    noise = squares / whole
    excess = (residuals * residuals / hessians).sum() - (len(hessians) - 1) * noise
    between = max(excess / max(whole - (hessians * hessians).sum() / whole, 1), noise / whole)
    return max(noise / between - whole / n_rows, _LIGHTEST_PRIOR * whole / n_rows)


def _edges_of(values: Array, counts: Array) -> Array:
    """The edges for values that so many rows each have."""
    order = values.argsort(kind="stable")
    ends = counts[order].cumsum()
    n_rows = int(ends.max(initial=0))
    ranks = np.arange(size := min(n_rows, _VALUES_FOR_EDGES)) * n_rows // max(size, 1)
    return find_edges(values[order[ends.searchsorted(ranks, "right")]][None], N_BINS)[0]


def _sample(block: Block, share: float, plan: _Plan) -> list[Array]:
    return [plan.inputs(block)[drawn_rows(block, share) & (plan.buckets(block) < N_BUCKETS)]]


def _rows_of(blocks: list[Block], shared: tuple[_Plan, Round, tuple[int, ...]]) -> list[Rows]:
    (plan, baseline, outputs), found = shared, []
    history = History(plan.config.n_scores, baseline.trees)
    for block in blocks:
        shard, buckets = Shard(plan.config, block, False), plan.buckets(block)
        pairs = shard.answer(history, Shard.derivatives, baseline.scales, outputs)
        is_learnt, weights = buckets < N_BUCKETS, plan.config.weights(block)
        residuals = pairs[is_learnt, :, RESIDUAL].T.astype(float)
        residuals *= residuals / (weights[is_learnt] if len(weights) else 1)
        found.append(Rows(plan.inputs(block), buckets, pairs, ExactSums.of(*residuals)))
    return found


def _add_squares(group: list[list[Rows]]) -> ExactSums:
    return total(rows.squares for rows in group[0])


def _add_sums(group: list[list[Rows]], places: Places) -> Array:
    sums = np.zeros((len(places.keys) + 2, N_BUCKETS, 1 + group[0][0].pairs[0].size), np.int64)
    for inputs, buckets, pairs, _ in group[0]:
        _add_rows(places.find(inputs), buckets, pairs.reshape(len(pairs), -1), sums)
    return sums


def _with_earlier_rows(block: Block, shared: tuple[list[Learnt], _Plan]) -> Block:
    learnt, plan = shared

    def codes_of(run: Block) -> Array:
        inputs, buckets = plan.inputs(run), plan.buckets(run)
        return np.hstack([run.codes, *(one.codes_of(inputs, buckets) for one in learnt)])

    return _with_codes(block, codes_of)


def _with_all_rows(block: Block, shared: tuple[Statistics, Schema]) -> Block:
    statistics, schema = shared

    def codes_of(run: Block) -> Array:
        return statistics.tree_codes(
            schema.with_level_numbers(run.codes, run.level_numbers), schema
        )

    return _with_codes(block, codes_of)


def _with_codes(block: Block, codes_of: Callable[[Block], Array]) -> Block:
    """A run at a time, so that only the result is large."""
    like = codes_of(block.cut(0, 1))
    codes = np.empty((len(block), like.shape[1]), like.dtype)
    for start in range(0, len(block), _RUN_ROWS):
        codes[start : start + _RUN_ROWS] = codes_of(block.cut(start, start + _RUN_ROWS))
    return replace(block, codes=codes, level_numbers=block.level_numbers[:0])


@kernel
def _draw_buckets(groups: Array, first_row: int, key: int, buckets: Array) -> None:
    for row in range(len(buckets)):
        buckets[row] = below(key, identity_of(groups, first_row, row), N_BUCKETS)


@kernel
def _add_rows(places: Array, buckets: Array, pairs: Array, sums: Array) -> None:
    for row, bucket in enumerate(buckets):
        if bucket < N_BUCKETS:
            own = sums[at(places[row]), bucket]
            own[0] += 1
            for place in range(pairs.shape[1]):
                own[1 + place] += pairs[row, place]
