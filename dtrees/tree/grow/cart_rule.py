"""The split rule for the top of a forest's tree, whose rows lie in many blocks.

It chooses the very splits that the depth-first grower would, with the same candidates and the same
scan. A node that is small enough is left for that grower itself.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, kernel
from dtrees.tree.builder import TreePlan
from dtrees.tree.draft import Draft, graft
from dtrees.tree.grow.block_histograms import Histograms, Query
from dtrees.tree.grow.by_level import Found, LevelGrower, NodeTable
from dtrees.tree.grow.summed import Scratch, Summed, find_split
from dtrees.tree.levels import weights_in
from dtrees.tree.nodes import left_child
from dtrees.tree.predict.walk import Predictor
from dtrees.tree.prune import prune
from dtrees.tree.rules import UNLIMITED, Rules
from dtrees.tree.split.candidates import Candidates, draw_candidates
from dtrees.tree.split.criteria import count_pure, gain_of
from dtrees.tree.split.node_sums import Summary, may_split, summarise_statistics
from dtrees.tree.trees import Trees

QUESTION_BYTES = 2**24  # of the histograms that one block returns


class SmallNode(NamedTuple):
    """The root of a subtree that is still to be grown."""

    node: int
    key: int
    depth: int
    n_rows: int


class Question(NamedTuple):
    plan: TreePlan
    router: Predictor
    query: Query
    n_bytes: int  # of the answer


class CartRule:
    def __init__(self, plan: TreePlan, scratch: Scratch, most_rows: int) -> None:
        """A node of at most `most_rows` is small. Trees may share the scratch space."""
        self.plan, self._most_rows = plan, most_rows
        self.small: list[SmallNode] = []
        self.subtrees: dict[int, Draft] = {}
        self._open: dict[int, Array] = {}  # with the columns to ask for
        self._scratch = scratch._replace(ranks=plan.ranks)

    def start(self, n_rows: int) -> "LevelGrower[CartRule]":
        """`max_leaves` is left to pruning, as it takes the subtrees' gains too."""
        rules = self.plan.rules._replace(max_leaves=UNLIMITED)
        return LevelGrower(self, rules, self.plan.root_key, np.array([0] * rules.n_sums + [n_rows]))

    def open(self, grower: LevelGrower[Any], nodes: Array, kept: dict[int, Array]) -> bool:
        """Guesses that the columns which varied in the parent still do."""
        table, layout = grower.table, self._scratch.layout
        for node in nodes.tolist():
            one = SmallNode(node, table.keys[node], table.depths[node], int(table.sums[node, -1]))
            varies = kept[table.splits[(node - 1) // 2]] if node else layout.n_codes > 2
            self._scratch.candidates.varies[: len(varies)] = varies
            if one.n_rows <= self._most_rows:
                self.small.append(one)
            else:
                self._open[node] = self._draw(one.key, one.depth)
        return bool(self._open)

    def question(self, grower: LevelGrower[Any]) -> Question | None:
        """About as many of the first open nodes as there is room for."""
        layout, asked, n_bytes = self._scratch.layout, list[Array](), 0
        for columns in self._open.values():
            n_cells = int(layout.n_codes[columns].sum()) + 1
            n_bytes += n_cells * grower.table.sums[0].nbytes + 4 * len(layout.n_codes)
            asked.append(columns)
            if n_bytes > QUESTION_BYTES:
                break
        if not asked:
            return None
        router = self.router(grower, list(self._open)[: len(asked)])
        return Question(self.plan, router, Query.of(asked, layout), n_bytes)

    def search(self, grower: LevelGrower[Any], answer: Histograms) -> Found:
        table, scratch, query, varying = grower.table, self._scratch, grower.question.query, {}
        for slot, node in enumerate(list(self._open)[: len(answer.bits)]):
            asked, table.sums[node] = self._open.pop(node), answer.cells[slot]
            scratch.candidates.varies[:] = varies = answer.bits[slot, 0] & answer.bits[slot, 1]
            highest, lowest = answer.extremes[slot] * (1, -1)
            shared_target = float(lowest) if lowest == highest else math.nan
            summary, splits = _summarise(table, node, shared_target, grower.rules, scratch)
            columns = self._draw(table.keys[node], table.depths[node])[: None if splits else 0]
            if not np.isin(columns, asked).all():
                self._open[node] = columns  # a wrong guess costs one more round
                continue
            scratch.first_cells[asked] = query.first_cells[slice(*query.first_columns[slot:][:2])]
            gain = _search(
                table, Summed(node, answer.cells, columns, summary), grower.rules, scratch
            )
            if gain < grower.rules.min_gain:
                self.subtrees[node] = _leaf(table.sums[node, :-1], summary, grower.rules)
            else:
                table.gains[node], varying[node] = gain, varies
        return Found(np.array(list(varying), np.int64), UNLIMITED, varying)

    def router(self, grower: LevelGrower[Any], ends: list[int]) -> Predictor:
        """A tree that gives each row the place of its node in this list, from 1, or else 0."""
        nodes, sets = grower.table.nodes[: grower.n_nodes].copy(), grower.table.sets
        nodes[ends] = np.arange(1, len(ends) + 1)
        tree = Trees.skeleton(nodes, sets[: len(nodes)].copy(), self.plan.ranks)
        return Predictor(tree, self._scratch.layout)

    def assemble(self, grower: LevelGrower[Any]) -> Draft:
        """The whole tree, once `subtrees` has one for each small node."""
        table, n_pure = grower.table, count_pure(grower.rules)
        weights, no_leaves = weights_in(table.sums, grower.rules), Draft.allocate(0, 0, n_pure, 0)
        top = Draft(table.nodes, table.gains, weights, table.sets, *no_leaves[-2:])
        whole = graft(top.first(grower.n_nodes, 0), self.subtrees, n_pure)
        self.subtrees.clear()
        return prune(whole, left_child(whole.nodes) > 0, n_pure)

    def _draw(self, key: int, depth: int) -> Array:
        rules, candidates = self.plan.rules, self._scratch.candidates
        n_wanted = rules.max_features if depth < rules.max_depth else 0
        return candidates.columns[: _draw(key, n_wanted, candidates)].copy()


def _leaf(sums: Array, summary: Summary, rules: Rules) -> Draft:
    is_pure, n_pure = summary.n_sums == 1, count_pure(rules)
    leaf = Draft.allocate(1, int(not is_pure), n_pure, rules.set_words)
    leaf.nodes[0] = summary.shared_target if is_pure else n_pure
    leaf.gains[0], leaf.weights[0] = 0.0, summary.weight
    leaf.sums[:], leaf.shared_targets[:] = sums[-leaf.sums.shape[1] :], summary.shared_target
    return leaf


@kernel
def _draw(key: int, wanted: int, candidates: Candidates) -> int:
    return draw_candidates(key, wanted, candidates)[0]


@kernel
def _summarise(
    table: NodeTable, node: int, shared_target: float, rules: Rules, scratch: Scratch
) -> tuple[Summary, bool]:
    """Also whether the node may split."""
    summary = summarise_statistics(table.sums[node], shared_target, scratch.histogram, rules)
    return summary, may_split(summary, table.depths[node], rules)


@kernel
def _search(table: NodeTable, summed: Summed, rules: Rules, scratch: Scratch) -> float:
    score, summary = find_split(table, summed, rules, scratch), summed.summary
    return gain_of(score, scratch.histogram.totals[: summary.n_sums], summary.weight, rules)
