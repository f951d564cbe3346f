"""Learn target statistics, and give each training row those of the rows before it.

An *effect* is Newton's step from the baseline for the rows of one level, shrunk towards 0. So it
serves every loss, with weights and offsets. Rows fall into buckets, by a hash of their position or
group, or by time. A training row sees only earlier buckets, as trees would learn to undo a mean
over all the others (Prokhorenkova and others, 2018). Sums by level and bucket are integers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dtrees.families.boosting.rounds import Round
from dtrees.families.boosting.running import run_rounds
from dtrees.families.boosting.settings import Config
from dtrees.families.boosting.shard import History, Shard
from dtrees.kernels import Array, at, kernel, named_key
from dtrees.kernels.exact import ExactSums
from dtrees.kernels.hashing import below
from dtrees.model.statistics import Columns, Keys, Lookup, Statistics, keys_in
from dtrees.runtime.adding import total
from dtrees.runtime.runner import FEW_PARTS, Handle, Many, home_of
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
_N_BINS, _VALUES_FOR_EDGES = 255, 2**16
_LIGHTEST_PRIOR = 0.5  # in rows of mean weight


class Rows(NamedTuple):
    """A block's part in the statistics."""

    inputs: Array  # with the numbers of levels
    buckets: Array
    pairs: Array  # [row, output, hessian or residual]
    squares: Array  # [output, row]: the squared residuals of the training rows, weighted


class _Learnt(NamedTuple):
    lookup: Lookup
    codes: Array  # [place, bucket, statistic], with the lookup's own as the last bucket


@dataclass(frozen=True)
class Learner:
    """Learns statistics from a table's training rows."""

    table: EncodedTable
    config: Config
    baseline: Round
    outputs: tuple[int, ...]
    first_times: Array  # of each bucket but the first, if they go by time

    @staticmethod
    def of(table: EncodedTable, config: Config) -> "Learner":
        strategy = "sharded" if table.runner.client else "replicated"
        baseline = next(run_rounds(config, [table], [], 1, strategy, table.runner))
        by_size = np.argsort([-tree.values[0, 0] for tree in baseline.trees], kind="stable")
        times = np.empty(0)
        if "order" in table.roles:
            times = np.sort(sample_of(table, "times"))
            times = times[np.arange(1, N_BUCKETS) * len(times) // N_BUCKETS]
        outputs = tuple(sorted(by_size[:_MOST_OUTPUTS].tolist()))
        return Learner(table, config, baseline, outputs, times)

    def rows(self) -> list[Many]:
        """The `Rows` of the blocks, in groups that one task takes."""
        runner, n_bytes = self.table.runner, 4 * self.table.width + 24 * len(self.outputs)
        shared = runner.share((self.table.schema, self._without_table()))
        calls = [(_rows_of, group, shared) for group in self.table.in_groups(n_bytes)]
        kept = runner.keep(calls)
        return [Many([one], home_of(call)) for one, call in zip(kept, calls, strict=True)]

    def learn(self, sources: Sequence[Columns]) -> tuple[Statistics, EncodedTable]:
        """The statistics of these columns and pairs, and the table with their codes added."""
        table, runner, rows = self.table, self.table.runner, self.rows()
        share = _SAMPLE_ROWS / table.totals.n_rows
        wanted = sorted({column for columns in sources for column in columns})
        sample = np.vstack(table.total(_sample, share, table.schema, self.config, wanted))
        squares = runner.total([(_add_squares, group) for group in rows]).floats()
        most_keys = _MOST_SUMS // N_BUCKETS // (1 + 2 * len(self.outputs))
        learnt = []
        for columns in sources:  # one at a time, as their sums may be large
            found = keys_in(sample, tuple(map(wanted.index, columns)))
            shared = runner.share(keys := Keys.of(columns, _commonest(found, most_keys)))
            calls = [(_add_sums, group, shared) for group in rows]
            learnt.append(self._of_sums(keys, runner.total(calls, most_parts=FEW_PARTS), squares))
        statistics = Statistics(tuple(one.lookup for one in learnt), self.outputs)
        shared = runner.share((learnt, table.schema, self.config, self.first_times))
        blocks = runner.keep([(_with_earlier_rows, block, shared) for block in table.blocks])
        return statistics, _widened(table, statistics, blocks)

    def _without_table(self) -> "Learner":
        return replace(self, table=None)  # type: ignore[arg-type]

    def _of_sums(self, keys: Keys, sums: Array, squares: Array) -> _Learnt:
        """`sums[place, bucket]` has the rows, and then each output's pair."""
        sums[len(keys.keys) :] = 0
        places, buckets = np.nonzero(sums[:, :, 0])
        own, totals = sums[places, buckets], sums.sum(axis=1)
        before = np.cumsum(sums, axis=1, out=sums)[places, buckets] - own
        scales, n_rows = self.baseline.scales, max(totals[:, 0].sum(), 1)
        statistics = []  # each for the cells that have rows, and for the places
        for output in range(len(self.outputs)):
            pair = slice(1 + 2 * output, 3 + 2 * output)
            prior = _prior(totals[:, pair].astype(float), squares[output], n_rows)
            by_cell, by_place = (
                one[:, RESIDUAL] / scales.residual / ((one[:, HESSIAN] + prior) / scales.hessian)
                for one in (before[:, pair], totals[:, pair])
            )
            statistics.append((by_cell, by_place))
        others = (totals[places, 0] - own[:, 0]) * (N_BUCKETS / (N_BUCKETS - 1))
        statistics.append((np.rint(others), totals[:, 0].astype(float)))

        codes = np.zeros((keys.n_places, N_BUCKETS + 1, len(statistics)), np.uint8)
        edges = [_edges_of(by_cell, own[:, 0]) for by_cell, _ in statistics]
        for statistic, (by_cell, by_place) in enumerate(statistics):
            codes[:, :, statistic] = 1 + edges[statistic].searchsorted(by_place)[:, None]
            codes[places, buckets, statistic] = 1 + edges[statistic].searchsorted(by_cell)
        codes[-1] = MISSING
        return _Learnt(Lookup(keys, codes[:, -1].copy(), edges), codes)


def with_statistics(table: EncodedTable, statistics: Statistics) -> EncodedTable:
    """Rows that are not learnt, with the codes of the statistics added."""
    shared = table.runner.share((statistics, table.schema))
    blocks = table.runner.keep([(_with_all_rows, block, shared) for block in table.blocks])
    return _widened(table, statistics, blocks)


def count_statistics(sources: Sequence[Columns], n_scores: int) -> int:
    return len(sources) * (1 + min(n_scores, _MOST_OUTPUTS))


def planned_layout(layout: Layout, sources: Sequence[Columns], n_scores: int) -> Layout:
    """As many columns as the trees will have, before the statistics are learnt."""
    n_added = count_statistics(sources, n_scores)
    n_codes = np.append(layout.n_codes, np.full(n_added, 1 + _N_BINS))
    return Layout.of(n_codes, np.pad(layout.level_starts > 0, (0, n_added)))


def _widened(table: EncodedTable, statistics: Statistics, blocks: list[Handle]) -> EncodedTable:
    return replace(table, schema=statistics.widened(table.schema), blocks=blocks, read_again=None)


def _commonest(keys: Array, most: int) -> Array:
    distinct, counts = np.unique(keys, return_counts=True)
    return np.sort(distinct[np.argsort(-counts, kind="stable")[:most]])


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
    return find_edges(values[order[ends.searchsorted(ranks, "right")]][None], _N_BINS)[0]


def _sample(
    block: Block, share: float, schema: Schema, config: Config, columns: list[int]
) -> list[Array]:
    is_drawn = drawn_rows(block, share) & (config.roles(block, False) == TRAINING)
    block = block.take(is_drawn, 0)
    return [schema.with_numbers(block.codes, block.numbers)[:, columns]]


def _buckets(block: Block, config: Config, first_times: Array) -> Array:
    buckets = np.empty(len(block), np.uint8)
    if len(first_times):
        buckets[:] = first_times.searchsorted(block.times, "right")
    else:
        _draw_buckets(block.groups, block.first_row, _BUCKET_KEY, buckets)
    buckets[config.roles(block, False) != TRAINING] = N_BUCKETS
    return buckets


def _rows_of(blocks: list[Block], shared: tuple[Schema, Learner]) -> list[Rows]:
    (schema, learner), found = shared, []
    config, baseline = learner.config, learner.baseline
    for block in blocks:
        shard, history = Shard(config, block, False), History(config.n_scores, baseline.trees)
        pairs = shard.answer(history, Shard.derivatives, baseline.scales, learner.outputs)
        buckets, weights = _buckets(block, config, learner.first_times), config.weights(block)
        residuals = pairs[buckets < N_BUCKETS, :, RESIDUAL].T.astype(float)
        squares = residuals * (residuals / (weights[buckets < N_BUCKETS] if len(weights) else 1))
        found.append(Rows(schema.with_numbers(block.codes, block.numbers), buckets, pairs, squares))
    return found


def _add_squares(group: list[list[Rows]]) -> ExactSums:
    return total(ExactSums.of(*rows.squares) for rows in group[0])


def _add_sums(group: list[list[Rows]], keys: Keys) -> Array:
    sums = np.zeros((keys.n_places, N_BUCKETS, 1 + group[0][0].pairs[0].size), np.int64)
    for inputs, buckets, pairs, _ in group[0]:
        _add_rows(keys.places(inputs), buckets, pairs.reshape(len(pairs), -1), sums)
    return sums


def _with_earlier_rows(block: Block, shared: tuple[list[_Learnt], Schema, Config, Array]) -> Block:
    learnt, schema, config, first_times = shared
    inputs = schema.with_numbers(block.codes, block.numbers)
    buckets = _buckets(block, config, first_times)
    found = [one.codes[one.lookup.keys.places(inputs), buckets] for one in learnt]
    return replace(block, codes=np.hstack([block.codes, *found]), numbers=block.numbers[:0])


def _with_all_rows(block: Block, shared: tuple[Statistics, Schema]) -> Block:
    statistics, schema = shared
    codes = statistics.tree_codes(schema.with_numbers(block.codes, block.numbers), schema)
    return replace(block, codes=codes, numbers=block.numbers[:0])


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
