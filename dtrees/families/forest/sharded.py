"""The `sharded` strategy: the codes stay spread over the cluster, and the model is the same.

For a group of trees at once:

0. One round sums each tree's bag.
1. Rounds of summed histograms grow the tops, until each open node fits in one task.
2. Those nodes' rows are shuffled into buckets, in which the usual kernel finishes the subtrees.
3. A worker grafts each tree's subtrees on its top.
"""

import itertools
from typing import Any

import numpy as np

from dtrees.families.forest import sharded_tasks as tasks
from dtrees.runtime.buffers import Buffers
from dtrees.runtime.placing import balanced, in_groups
from dtrees.runtime.runner import FEW_PARTS, Call, Handle, Many, Runner
from dtrees.runtime.shuffle import shuffle
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.training.sizing import ShardSizes, shard_sizes
from dtrees.tree import Trees
from dtrees.tree.builder import Builder
from dtrees.tree.draft import Draft
from dtrees.tree.grow.by_level import LevelGrower
from dtrees.tree.grow.top import REQUEST_BYTES, HistogramRequest, SmallNode, TopRule
from dtrees.tree.split.criteria import count_values

_MOST_TREES_IN_A_GROUP = 32
_GRAFTING_SHARE = 0.1  # of a thread's memory, for one tree's subtrees
_BUCKETS_PER_THREAD = 8  # in one shuffle, so that little time is lost to its last ones
_GROUPS_IN_A_SUM = 4  # a task that sums histograms copies no rows, so it can take more of them

_Top = LevelGrower[TopRule]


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


class _Coordinator:
    def __init__(
        self, builder: Builder, table: EncodedTable, finished: FinishedTrees, runner: Runner
    ) -> None:
        self._builder, self._table, self._finished, self._runner = builder, table, finished, runner
        self._shared_builder, self._buffers = runner.share(builder), runner.share(Buffers())

    def grow(self, indices: list[int]) -> None:
        runner = self._runner
        self._groups = self._table.in_groups()  # anew, as workers may have come or gone
        sizes = shard_sizes(self._table, len(indices), runner)
        with runner.progress.timed("Summing bags"):
            tops = self._plan(indices, sizes.subtree_rows)
        with runner.progress.timed("Growing tops"):
            self._grow_tops(tops)
        with runner.progress.timed("Growing subtrees"):
            while tops:
                self._finish(_next_wave(tops, sizes, runner.n_threads), sizes)

    def _plan(self, indices: list[int], subtree_rows: int) -> dict[int, _Top]:
        builder, shared = self._builder, self._shared_builder
        rule_for = builder.top_rules(self._table.schema.code_type, subtree_rows)
        tops: dict[int, _Top] = {}
        for attempt in itertools.count():
            keys = {one: builder.bag_key(one, attempt) for one in indices if one not in tops}
            if not keys:
                break
            calls = [(tasks.sum_bags, group, shared, [*keys.values()]) for group in self._groups]
            bags = self._runner.total(calls, most_parts=FEW_PARTS)
            for (index, key), bag in zip(keys.items(), bags.items, strict=True):
                if bag.n_rows:
                    plan = builder.plan(index, key, bag.n_rows, bag.sums)
                    tops[index] = rule_for(plan).start(bag.n_rows)
        return tops

    def _grow_tops(self, tops: dict[int, _Top]) -> None:
        runner = self._runner
        homes, sizes = [group.home for group in self._groups], [1] * len(self._groups)
        groups = [
            Many((block for place in places for block in self._groups[place]), homes[places[0]])
            for places in in_groups(homes, sizes, runner.homes(), _GROUPS_IN_A_SUM)
        ]
        workspaces = runner.keep([(tasks.Workspace, group, len(tops)) for group in groups])
        while requests := _next_round(tops):
            shared = self._shared_builder, runner.share(requests)
            pairs = zip(groups, workspaces, strict=True)
            calls = [(tasks.sum_histograms, *pair, *shared) for pair in pairs]
            answers = runner.total(calls, most_parts=FEW_PARTS)
            for index, answer in zip(requests, answers.items, strict=True):
                tops[index].learn(answer)

    def _finish(self, wave: dict[int, _Top], sizes: ShardSizes) -> None:
        runner, finished, indices, calls = self._runner, self._finished, [], []
        for index, buckets in self._grow_subtrees(wave, sizes).items():
            rule = wave[index].rule
            top = tasks.Top(rule.plan, rule.top(wave[index]), rule.subtrees, self._table.n_rows)
            if self._fits_a_worker(rule, buckets):
                indices.append(index)
                graft = tasks.graft_tree, self._shared_builder, top, Many(buckets)
                calls.append(finished.saving(index, self._with_leaves(graft)))
            else:
                drafts = runner.gather([(dict, bucket) for bucket in buckets])
                function, *arguments = finished.saving(index, (self._graft_here, top, drafts))
                finished.add(index, function(*arguments))
        trees = runner.keep(calls)
        runner.fetch(trees, lambda place, tree: finished.add(indices[place], tree, trees[place]))

    def _with_leaves(self, graft: Call) -> Call:
        """The graft, and one more round over the blocks if the leaves are refitted."""
        if not self._builder.refit:
            return graft
        [tree] = self._runner.keep([graft])
        tallies = self._runner.keep(self._tallies(tree))
        return Builder.fill_leaves, self._shared_builder, tree, Many(tallies)

    def _graft_here(self, top: tasks.Top, drafts: list[dict[int, Draft]]) -> Trees:
        tree, runner = tasks.graft_tree(self._builder, top, drafts), self._runner
        if not self._builder.refit:
            return tree
        return self._builder.fill_leaves(tree, runner.gather(self._tallies(runner.share(tree))))

    def _tallies(self, tree: Handle) -> list[Call]:
        return [(Builder.tally, self._shared_builder, group, tree) for group in self._groups]

    def _grow_subtrees(self, wave: dict[int, _Top], sizes: ShardSizes) -> dict[int, list[Handle]]:
        """Each tree's buckets of subtrees, which stay where they grow."""
        runner, builder = self._runner, self._shared_builder
        packed = {index: _pack(top.rule.small, sizes.bucket_rows) for index, top in wave.items()}
        n_rows = [_count_rows(roots) for buckets in packed.values() for roots in buckets]
        homes, calls = iter(balanced([()] * len(n_rows), n_rows, runner.homes())), []
        for index in filter(packed.get, wave):
            rule, buckets = wave[index].rule, packed[index]
            router = rule.router(wave[index], [one.node for roots in buckets for one in roots])
            routing = runner.share((rule.plan, router, list(map(len, buckets))))
            senders = [
                (tasks.sort_rows, group, builder, self._buffers, routing) for group in self._groups
            ]
            received = shuffle(senders, list(itertools.islice(homes, len(buckets))), runner)
            for roots, pieces in zip(buckets, received, strict=True):
                calls.append(
                    (tasks.grow_subtrees, builder, self._buffers, rule.plan.rules, roots, pieces)
                )
        grown = iter(
            self._keep_here(calls, packed) if runner is runner.local else runner.keep(calls)
        )
        return {index: list(itertools.islice(grown, len(packed[index]))) for index in wave}

    def _keep_here(self, calls: list[Call], packed: dict[int, list[list[SmallNode]]]) -> list[Any]:
        """As `keep` on threads, but it stops at the first sign of a tree too large to graft."""
        results: list[Any] = [None] * len(calls)
        sizes = [[_count_rows(roots) for roots in buckets] for buckets in packed.values()]
        shares = [n_rows / sum(own) for own in sizes for n_rows in own]

        def on_result(place: int, drafts: dict[int, Draft]) -> None:
            self._finished.check_room_for_draft(tasks.count_bytes(drafts) / shares[place])
            results[place] = drafts

        self._runner.run(calls, on_result)
        return results

    def _fits_a_worker(self, rule: TopRule, buckets: list[Handle]) -> bool:
        """Whether a worker can graft this tree. If not, the client does, or refuses it."""
        runner, rules = self._runner, rule.plan.rules
        room = _GRAFTING_SHARE * min(one.memory / one.threads for one in runner.capacities())
        leaf_bytes = Draft.allocate(2, 1, count_values(rules), rules.set_words, rule.n_notes).nbytes
        most_bytes = leaf_bytes * _count_rows(rule.small) / max(1, rules.min_leaf_rows)
        if runner is runner.local or most_bytes <= room:
            return True
        sizes: list[int] = []

        def on_result(_: int, n_bytes: int) -> None:
            sizes.append(n_bytes)
            if sum(sizes) > room:
                self._finished.check_room_for_draft(sum(sizes))

        runner.run([(tasks.count_bytes, bucket) for bucket in buckets], on_result)
        return sum(sizes) <= room


def _count_rows(roots: list[SmallNode]) -> int:
    return sum(one.n_rows for one in roots)


def _next_round(tops: dict[int, _Top]) -> dict[int, HistogramRequest]:
    """The requests of the first trees, as many as one round has room to answer."""
    asking = [(index, top.request) for index, top in tops.items() if top.request is not None]
    n_bytes = np.cumsum([request.n_bytes for _, request in asking])
    return dict(asking[: max(1, int((n_bytes <= REQUEST_BYTES).sum()))])


def _next_wave(tops: dict[int, _Top], sizes: ShardSizes, n_threads: int) -> dict[int, _Top]:
    """Takes the trees of one shuffle out of `tops`."""
    wave, n_rows = {}, 0
    while tops and n_rows < _BUCKETS_PER_THREAD * n_threads * sizes.bucket_rows:
        index = min(tops)
        wave[index] = tops.pop(index)
        n_rows += _count_rows(wave[index].rule.small)
    return wave


def _pack(roots: list[SmallNode], bucket_rows: int) -> list[list[SmallNode]]:
    """Pack the nodes into buckets: largest first, each into the first with room, or empty."""
    buckets: list[list[SmallNode]] = []
    room = np.full(len(roots), bucket_rows)
    for root in sorted(roots, key=lambda root: -root.n_rows):
        place = int(np.argmax(room >= min(root.n_rows, bucket_rows)))
        buckets += [[]] * (place == len(buckets))
        buckets[place].append(root)
        room[place] -= root.n_rows
    return buckets
