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
from dtrees.tree import Block, Predictor, Rules
from dtrees.tree.bag import SAMPLE, bag_buffer, draw_bag
from dtrees.tree.builder import Builder
from dtrees.tree.draft import Draft
from dtrees.tree.grow.block_histograms import sum_histograms
from dtrees.tree.grow.by_level import LevelGrower
from dtrees.tree.grow.sorting import sort_by_slot
from dtrees.tree.grow.top import QUESTION_BYTES, Question, SmallNode, TopRule
from dtrees.tree.levels import gather_ranked, level_sums
from dtrees.tree.predict.traverse import route
from dtrees.tree.rules import TreePlan

_MOST_TREES_IN_A_GROUP = 32
_BUCKETS_PER_THREAD = 8  # in one shuffle, so that little time is lost to its last ones

_Top = LevelGrower[TopRule]
_Piece = list[tuple[Array, Array]]  # for each root of a bucket: some of its codes and samples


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
        runner = self._runner
        sizes = shard_sizes(self._table, len(indices), runner)
        with runner.progress.timed("Summing bags"):
            tops = self._plan(indices, sizes.subtree_rows)
        with runner.progress.timed("Growing tops"):
            while asking := _next_round(tops):
                answers = self._on_blocks(_sum_histograms, [top.question for top in asking])
                for top, answer in zip(asking, answers.items, strict=True):
                    top.learn(answer)
        with runner.progress.timed("Growing subtrees"):
            while tops:
                self._finish(_next_wave(tops, sizes, runner.n_threads), sizes)

    def _on_blocks(self, function: Any, argument: Any) -> Each:
        shared = self._shared_builder, self._runner.share(argument)
        return self._runner.total([(function, block, *shared) for block in self._table.blocks])

    def _plan(self, indices: list[int], subtree_rows: int) -> dict[int, _Top]:
        builder = self._builder
        rule_for = builder.top_rules(self._table.schema.code_type, subtree_rows)
        tops: dict[int, _Top] = {}
        for attempt in itertools.count():
            keys = {one: builder.bag_key(one, attempt) for one in indices if one not in tops}
            if not keys:
                break
            bags = self._on_blocks(_sum_bags, list(keys.values()))
            for (index, key), bag in zip(keys.items(), bags.items, strict=True):
                if bag.n_rows:
                    plan = builder.plan(index, key, bag.n_rows, bag.sums)
                    tops[index] = rule_for(plan).start(bag.n_rows)
        return tops

    def _finish(self, wave: dict[int, _Top], sizes: ShardSizes) -> None:
        runner, builder = self._runner, self._shared_builder
        buckets: list[tuple[TopRule, list[SmallNode]]] = []
        calls = []
        for top in filter(lambda top: top.rule.small, wave.values()):
            rule, packed = top.rule, _pack(top.rule.small, sizes.bucket_rows)
            router = rule.router(top, [one.node for roots in packed for one in roots])
            routing = runner.share((rule.plan, router, list(map(len, packed))))
            senders = [(_sort_rows, block, builder, routing) for block in self._table.blocks]
            for roots, pieces in zip(packed, shuffle(senders, len(packed), runner), strict=True):
                calls.append((_grow_subtrees, builder, rule.plan.rules, roots, pieces))
                buckets.append((rule, roots))

        def on_result(bucket: int, drafts: list[Draft]) -> None:
            rule, roots = buckets[bucket]
            rule.subtrees |= {one.node: draft for one, draft in zip(roots, drafts, strict=True)}
            self._foresee(rule)

        if len(self._table.blocks) < len(runner.capacities()):
            # The scheduler may leave idle a worker that holds no block.
            kept = runner.keep([(list, call[-1]) for call in calls])
            calls = [(*call[:-1], pieces) for call, pieces in zip(calls, kept, strict=True)]
            runner.spread(calls, lambda bucket, drafts, _: on_result(bucket, drafts))
        elif calls:
            runner.run(calls, on_result)
        for index, top in wave.items():
            draft, rows = top.rule.assemble(top), range(self._table.n_rows)
            self._finished.add(index, self._builder.finish(draft, top.rule.plan, rows))

    def _foresee(self, rule: TopRule) -> None:
        """Even one tree may be too large for this process."""
        n_grown = sum(one.n_rows for one in rule.small if one.node in rule.subtrees)
        n_bytes = sum(draft.nbytes for draft in rule.subtrees.values())
        self._finished.check_room_for_draft(n_bytes / n_grown * _count_rows(rule.small))


def _count_rows(roots: list[SmallNode]) -> int:
    return sum(one.n_rows for one in roots)


def _next_round(tops: dict[int, _Top]) -> list[_Top]:
    """The first trees whose answers fit in one round."""
    asking = [top for top in tops.values() if top.question is not None]
    n_bytes = np.cumsum([top.question.n_bytes for top in asking])
    return asking[: max(1, int((n_bytes <= QUESTION_BYTES).sum()))]


def _next_wave(tops: dict[int, _Top], sizes: ShardSizes, n_threads: int) -> dict[int, _Top]:
    """Takes the trees of one shuffle out of `tops`."""
    wave, n_rows = {}, 0
    while tops and n_rows < _BUCKETS_PER_THREAD * n_threads * sizes.bucket_rows:
        index = min(tops)
        wave[index] = tops.pop(index)
        n_rows += _count_rows(wave[index].rule.small)
    return wave


def _pack(roots: list[SmallNode], bucket_rows: int) -> list[list[SmallNode]]:
    """Largest first, each into the first bucket with room."""
    buckets: list[list[SmallNode]] = []
    room = np.full(len(roots), bucket_rows)
    for root in sorted(roots, key=lambda root: -root.n_rows):
        place = int(np.argmax(room >= root.n_rows))
        buckets += [[]] * (place == len(buckets))
        buckets[place].append(root)
        room[place] -= root.n_rows
    return buckets


def _sum_bags(block: Block, builder: Builder, keys: list[int]) -> Each:
    bags, buffer = [], bag_buffer(block)
    for key in keys:
        samples = draw_bag(block, builder.sampling, key, buffer)
        sums = level_sums(block.codes, samples, builder.layout, builder.rules)
        bags.append(_Bag(len(samples), sums))
    return Each(bags)


def _sum_histograms(block: Block, builder: Builder, questions: list[Question]) -> Each:
    answers, buffer = [], bag_buffer(block)
    for plan, router, query, _ in questions:
        samples = builder.draw_again(block, plan, buffer)
        slots = route(router, block.codes, samples)
        answers.append(sum_histograms(block.codes, samples, slots, query, plan.rules))
    return Each(answers)


def _sort_rows(
    block: Block, builder: Builder, routing: tuple[TreePlan, Predictor, list[int]]
) -> list[_Piece]:
    plan, router, bucket_sizes = routing
    samples = builder.draw_again(block, plan)
    slots = route(router, block.codes, samples)
    samples, bounds = sort_by_slot(samples, slots, sum(bucket_sizes))
    codes = gather_ranked(block.codes, samples, builder.layout, plan.ranks)
    by_root = ((codes[a:b], samples[a:b]) for a, b in itertools.pairwise(bounds))
    return [list(itertools.islice(by_root, size)) for size in bucket_sizes]


def _grow_subtrees(
    builder: Builder, rules: Rules, roots: list[SmallNode], pieces: list[_Piece]
) -> list[Draft]:
    drafts = []
    for place, root in enumerate(roots):
        codes = np.concatenate([piece[place][0] for piece in pieces])
        samples = np.concatenate([piece[place][1] for piece in pieces], dtype=SAMPLE)
        assert len(samples) == root.n_rows, "the shuffle lost or repeated rows"
        samples["row"] = np.arange(len(samples))
        draft = builder.grow(codes, samples, rules, root.key, root.depth, root.bounds)
        drafts.append(Draft(*(array.copy() for array in draft)))
    return drafts
