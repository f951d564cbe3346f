"""The `sharded` strategy: the codes stay spread over the cluster, and the model is the same.

For a group of trees at once:

0. One round sums each tree's bag.
1. Rounds of summed histograms grow the tops, until each open node fits in one task.
2. Those nodes' rows are shuffled into buckets, in which the usual kernel finishes the subtrees.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from dtrees.kernels import Array
from dtrees.runtime.adding import Additive, Each
from dtrees.runtime.runner import Runner
from dtrees.runtime.shuffle import shuffle
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.training.sizing import ShardSizes, shard_sizes
from dtrees.tree.bag import SAMPLE, bag_buffer, draw_bag
from dtrees.tree.builder import Builder, TreePlan
from dtrees.tree.draft import Draft
from dtrees.tree.grow.block_histograms import Query, tally
from dtrees.tree.grow.cart_rule import Bud, Top
from dtrees.tree.grow.depth_first import grow
from dtrees.tree.grow.sorting import sort_by_slot
from dtrees.tree.levels import gather_ranked, level_sums
from dtrees.tree.predict.traverse import route
from dtrees.tree.rules import Block, Rules
from dtrees.tree.trees import Trees

_MOST_TREES_IN_A_GROUP = 32
_ROUND_BYTES = 2**24  # of the histograms that one block returns
_BUCKETS_PER_THREAD = 8  # in one shuffle, so that little time is lost to its last ones

_Piece = list[tuple[Array, Array]]  # for each bud of a bucket: some of its codes and samples


def grow_sharded(
    builder: Builder, table: EncodedTable, finished: FinishedTrees, runner: Runner
) -> None:
    missing = [index for run in finished.missing() for index in run]
    coordinator = _Coordinator(builder, table.on(runner), finished, runner)
    # A small first group shows early progress, and a forest that is too large.
    size = _MOST_TREES_IN_A_GROUP // 4
    while missing:
        coordinator.grow(missing[:size])
        missing, size = missing[size:], _MOST_TREES_IN_A_GROUP


@dataclass(frozen=True)
class _Bag(Additive):
    n_rows: int
    sums: Array


class _Coordinator:
    def __init__(
        self, builder: Builder, table: EncodedTable, finished: FinishedTrees, runner: Runner
    ) -> None:
        self._builder, self._table, self._finished, self._runner = builder, table, finished, runner
        self._shared_builder = runner.share(builder)

    def grow(self, indices: list[int]) -> None:
        sizes, timed = (
            shard_sizes(self._table, len(indices), self._runner),
            self._runner.progress.timed,
        )
        with timed("Summing bags"):
            tops = self._plan(indices, sizes.subtree_rows)
        with timed("Growing tops"):
            while asked := _next_round(tops):
                self._grow_tops(asked)
        with timed("Growing subtrees"):
            while tops:
                self._finish(_next_wave(tops, sizes, self._runner.n_threads), sizes)

    def _on_blocks(self, function: Any, argument: Any) -> Each:
        shared = self._shared_builder, self._runner.share(argument)
        return self._runner.total([(function, block, *shared) for block in self._table.blocks])

    def _plan(self, indices: list[int], subtree_rows: int) -> dict[int, Top]:
        builder, code_type = self._builder, self._table.coding.schema.code_type
        tops: dict[int, Top] = {}
        for attempt in itertools.count():
            keys = {
                index: builder.bag_key(index, attempt) for index in indices if index not in tops
            }
            if not keys:
                break
            bags = self._on_blocks(_sum_bags, list(keys.values()))
            for (index, key), bag in zip(keys.items(), bags.items, strict=True):
                if bag.n_rows:
                    plan = builder.plan(index, key, bag.n_rows, bag.sums)
                    tops[index] = Top(plan, builder.layout, code_type, bag.n_rows, subtree_rows)
        return tops

    def _grow_tops(self, asked: dict[Top, list[Bud]]) -> None:
        queries = [(top.plan, top.router(buds), top.query(buds)) for top, buds in asked.items()]
        answers = self._on_blocks(_tally_nodes, queries)
        for (top, buds), tallies in zip(asked.items(), answers.items, strict=True):
            top.learn(buds, tallies)

    def _finish(self, wave: dict[int, Top], sizes: ShardSizes) -> None:
        runner, builder = self._runner, self._shared_builder
        buckets: list[tuple[Top, list[Bud]]] = []
        calls = []
        for top in filter(lambda top: top.small, wave.values()):
            packed = _pack(top.small, sizes.bucket_rows)
            router = top.router([bud for buds in packed for bud in buds])
            routing = runner.share((top.plan, router, list(map(len, packed))))
            senders = [(_sort_rows, block, builder, routing) for block in self._table.blocks]
            for buds, pieces in zip(packed, shuffle(senders, len(packed), runner), strict=True):
                calls.append((_grow_subtrees, builder, top.plan.rules, buds, pieces))
                buckets.append((top, buds))

        def on_result(bucket: int, drafts: list[Draft]) -> None:
            top, buds = buckets[bucket]
            top.subtrees |= {bud.node: draft for bud, draft in zip(buds, drafts, strict=True)}
            self._foresee(top)

        if len(self._table.blocks) < len(runner.capacities()):
            # The scheduler may leave idle a worker that holds no block.
            kept = runner.keep([(list, call[-1]) for call in calls])
            calls = [(*call[:-1], pieces) for call, pieces in zip(calls, kept, strict=True)]
            runner.spread(calls, lambda bucket, drafts, _: on_result(bucket, drafts))
        elif calls:
            runner.run(calls, on_result)
        for index, top in wave.items():
            rows = range(self._table.n_rows)
            self._finished.add(index, self._builder.finish(top.assemble(), top.plan, rows))

    def _foresee(self, top: Top) -> None:
        """Even one tree may be too large for this process."""
        n_grown = sum(bud.n_rows for bud in top.small if bud.node in top.subtrees)
        share = n_grown / sum(bud.n_rows for bud in top.small)
        self._finished.check_room_for_draft(
            sum(one.nbytes for one in top.subtrees.values()) / share
        )


def _next_round(tops: dict[int, Top]) -> dict[Top, list[Bud]]:
    asked: dict[Top, list[Bud]] = {}
    n_bytes = 0
    for top in tops.values():
        for bud in top.open:
            n_bytes += top.tally_bytes(bud)
            if asked and n_bytes > _ROUND_BYTES:
                return asked
            asked.setdefault(top, []).append(bud)
    return asked


def _next_wave(tops: dict[int, Top], sizes: ShardSizes, n_threads: int) -> dict[int, Top]:
    """Takes the trees of one shuffle out of `tops`."""
    wave, n_rows = {}, 0
    while tops and n_rows < _BUCKETS_PER_THREAD * n_threads * sizes.bucket_rows:
        index = min(tops)
        wave[index] = tops.pop(index)
        n_rows += sum(bud.n_rows for bud in wave[index].small)
    return wave


def _pack(buds: list[Bud], bucket_rows: int) -> list[list[Bud]]:
    """Largest first, each into the first bucket with room."""
    buckets: list[list[Bud]] = []
    room = np.full(len(buds), bucket_rows)
    for bud in sorted(buds, key=lambda bud: -bud.n_rows):
        place = int(np.argmax(room >= bud.n_rows))
        buckets += [[]] * (place == len(buckets))
        buckets[place].append(bud)
        room[place] -= bud.n_rows
    return buckets


def _sum_bags(block: Block, builder: Builder, keys: list[int]) -> Each:
    bags, buffer = [], bag_buffer(block)
    for key in keys:
        samples = draw_bag(block, builder.sampling, key, buffer)
        sums = level_sums(block.codes, samples, builder.layout, builder.rules)
        bags.append(_Bag(len(samples), sums))
    return Each(bags)


def _tally_nodes(
    block: Block, builder: Builder, queries: list[tuple[TreePlan, Trees, Query]]
) -> Each:
    answers, buffer = [], bag_buffer(block)
    for plan, router, query in queries:
        samples = builder.draw_again(block, plan, buffer)
        slots = route(router, builder.layout, block.codes, samples)
        answers.append(tally(block.codes, samples, slots, query, plan.rules))
    return Each(answers)


def _sort_rows(
    block: Block, builder: Builder, routing: tuple[TreePlan, Trees, list[int]]
) -> list[_Piece]:
    plan, router, bucket_sizes = routing
    samples = builder.draw_again(block, plan)
    slots = route(router, builder.layout, block.codes, samples)
    samples, bounds = sort_by_slot(samples, slots, sum(bucket_sizes))
    codes = gather_ranked(block.codes, samples, builder.layout, plan.ranks)
    by_bud = ((codes[a:b], samples[a:b]) for a, b in itertools.pairwise(bounds))
    return [list(itertools.islice(by_bud, size)) for size in bucket_sizes]


def _grow_subtrees(
    builder: Builder, rules: Rules, buds: list[Bud], pieces: list[_Piece]
) -> list[Draft]:
    drafts = []
    for place, bud in enumerate(buds):
        codes = np.concatenate([piece[place][0] for piece in pieces])
        samples = np.concatenate([piece[place][1] for piece in pieces], dtype=SAMPLE)
        assert len(samples) == bud.n_rows, "the shuffle lost or repeated rows"
        samples["row"] = np.arange(len(samples))
        draft = grow(codes, samples, builder.layout, rules, bud.key, bud.depth)
        drafts.append(Draft(*(array.copy() for array in draft)))
    return drafts
