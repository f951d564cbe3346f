"""What workers do for the `sharded` strategy, each task on a group of the blocks that they hold."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array
from dtrees.runtime.adding import Additive, Each, total
from dtrees.runtime.buffers import Buffers
from dtrees.tree import Block, Predictor, Rules, Trees
from dtrees.tree.bag import ALL_ROWS, SAMPLE
from dtrees.tree.builder import Builder
from dtrees.tree.draft import Draft
from dtrees.tree.grow.assembling import assemble
from dtrees.tree.grow.block_histograms import add_samples, blank_histograms
from dtrees.tree.grow.depth_first import Branch
from dtrees.tree.grow.open_rows import blank_bits, list_rows, note_rows
from dtrees.tree.grow.sampled_top import sampled_rows
from dtrees.tree.grow.sorting import Sorted, place_rows, taken_by_node
from dtrees.tree.grow.top import HistogramRequest, SmallNode
from dtrees.tree.predict.traverse import route
from dtrees.tree.rules import TreePlan
from dtrees.tree.sparse import SparseCodes, joined
from dtrees.tree.split.criteria import count_pure

RUN_ROWS = 2**17  # whose samples stay in cache
Piece = list[tuple[Any, ...]]  # for each root of a bucket: its rows' codes, weights and targets


class Workspace:
    """The rows that each top still needs. It is only a cache, so a copy of it starts empty.

    Bits are replaced whole, and those of any round cover all later ones. So Dask may run an old
    round again beside a new one.
    """

    def __init__(self, blocks: list[Block], n_trees: int) -> None:
        self._n_bytes = sum(map(len, blocks)) * n_trees // 8
        # By the tree, the run's first row, and whether they are only those of the sample.
        self.open_rows: dict[tuple[int, int, bool], Array] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"open_rows": {}}

    def __sizeof__(self) -> int:
        return self._n_bytes


def _runs(blocks: list[Block]) -> tuple[list[Block], Array]:
    """The blocks cut into runs, and a buffer for the samples of any one run."""
    runs = [run for block in blocks for run in block.runs(RUN_ROWS)]
    return runs, np.empty(max(map(len, runs)) + 1, SAMPLE)


@dataclass(frozen=True)
class Bag(Additive):
    n_rows: int
    sums: Array


def sum_bags(blocks: list[Block], builder: Builder, keys: list[int]) -> Each:
    runs, buffer = _runs(blocks)

    def bag_of(run: Block, key: int) -> Bag:
        samples = builder.draw(run, key, buffer)
        return Bag(len(samples), builder.sum_levels(run, samples))

    return total(Each([bag_of(run, key) for key in keys]) for run in runs)


def sum_histograms(
    blocks: list[Block],
    workspace: Workspace,
    builder: Builder,
    requests: dict[int, HistogramRequest],
) -> Each:
    """Answer each tree's histogram request. They are keyed by the tree's index."""
    runs, buffer = _runs(blocks)
    answers = [
        blank_histograms(runs[0].codes, one.query, one.plan.rules) for one in requests.values()
    ]
    listed = np.empty(len(buffer), np.uint32)
    for run, (answer, index) in itertools.product(runs, zip(answers, requests, strict=True)):
        (plan, router, query, _, is_sampled), among = requests[index], ALL_ROWS
        known = workspace.open_rows.get(which := (index, run.first_row, is_sampled))
        if known is not None or is_sampled:
            among = sampled_rows(run, plan) if known is None else listed[: list_rows(known, listed)]
            if not len(among):
                continue
        samples = builder.draw_again(run, plan, buffer, among)
        slots = route(router, run.codes, samples)
        note_rows(bits := blank_bits(len(run)), samples, slots, len(answer.bits))
        workspace.open_rows.pop((index, run.first_row, not is_sampled), None)
        workspace.open_rows[which] = bits
        add_samples(run.codes, samples, slots, query, plan.rules.on(run.targets), answer)
    return Each(answers)


def sort_rows(
    blocks: list[Block],
    builder: Builder,
    buffers: Buffers,
    routing: tuple[TreePlan, Predictor, list[int]],
) -> list[Piece]:
    (plan, router, bucket_sizes), (runs, buffer) = routing, _runs(blocks)
    # Drawing each bag twice costs less than paging in a second copy of its rows.
    slots = [route(router, run.codes, builder.draw_again(run, plan, buffer)) for run in runs]
    bags = ((run, builder.draw_again(run, plan, buffer)) for run in runs)
    is_sparse, n_roots = isinstance(runs[0].codes, SparseCodes), sum(bucket_sizes)
    if is_sparse or plan.rules.multi_output is not None:
        by_root = taken_by_node(bags, slots, n_roots, builder.layout, plan.ranks)
    else:
        result = Sorted.allocate(slots, n_roots, runs[0].codes, buffers.empty)
        for (run, samples), own in zip(bags, slots, strict=True):
            place_rows(run.codes, samples, own, builder.layout, plan.ranks, result)
        by_root = result.by_node()
    slim = (_slim(plan.rules, *one) for one in by_root)
    return [list(itertools.islice(slim, size)) for size in bucket_sizes]


def _slim(rules: Rules, codes: Any, samples: Array, targets: Any = None) -> tuple[Any, ...]:
    """A node's rows in few bytes, as the shuffle copies them several times."""
    if rules.multi_output is None:
        n_classes = count_pure(rules)
        targets = samples["target"].astype(np.min_scalar_type(n_classes) if n_classes else float)
    return codes, samples["weight"].copy(), targets


def grow_subtrees(
    builder: Builder, buffers: Buffers, rules: Rules, roots: list[SmallNode], pieces: list[Piece]
) -> dict[int, Draft]:
    drafts = {}
    for place, root in enumerate(roots):
        by_sender, weights, targets = zip(*(piece[place] for piece in pieces), strict=True)
        is_dense = isinstance(by_sender[0], np.ndarray)
        codes = buffers.joined(by_sender) if is_dense else joined(by_sender)
        assert len(codes) == root.n_rows or not root.is_counted, "the shuffle lost or added rows"
        samples = buffers.empty((len(codes),), SAMPLE)
        samples["row"] = np.arange(len(samples), dtype=np.uint32)
        np.concatenate(weights, out=samples["weight"])
        if rules.multi_output is None:
            np.concatenate(targets, out=samples["target"])
        else:
            samples["target"], rules = samples["row"], rules.on(joined(targets))
        draft = builder.grow(codes, Branch(samples, root.key, root.depth, root.bounds), rules)
        del codes, samples  # so that the next root gets their memory
        drafts[root.node] = Draft(*(array.copy() for array in draft))
    return drafts


def count_bytes(drafts: dict[int, Draft]) -> int:
    return sum(draft.nbytes for draft in drafts.values())


class Top(NamedTuple):
    plan: TreePlan
    draft: Draft
    leaves: dict[int, Draft]
    n_rows: int  # of the table


def graft_tree(builder: Builder, top: Top, buckets: list[dict[int, Draft]]) -> Trees:
    subtrees = top.leaves | {node: draft for drafts in buckets for node, draft in drafts.items()}
    draft = assemble(top.draft, subtrees, count_pure(top.plan.rules))
    return builder.finish(draft, top.plan, range(top.n_rows))
