"""The split rule for the top of a forest's tree, whose rows lie in many blocks.

It chooses the same splits as the depth-first grower, from the same candidates and scan.
"""

from typing import Any

import numpy as np

from dtrees.kernels import Array, kernel
from dtrees.tree.grow.block_histograms import Histograms
from dtrees.tree.grow.by_level import Found, LevelGrower, NodeTable
from dtrees.tree.grow.summed import Scratch, Summed, find_split
from dtrees.tree.grow.top import TopRule
from dtrees.tree.rules import UNLIMITED, Rules, TreePlan
from dtrees.tree.split.candidates import Candidates, draw_candidates
from dtrees.tree.split.criteria import gain_of
from dtrees.tree.split.node_sums import Summary, may_split, summarise_statistics


class CartRule(TopRule):
    def __init__(self, plan: TreePlan, scratch: Scratch, most_rows: int) -> None:
        """Trees may share the scratch space."""
        super().__init__(plan, scratch.layout, most_rows)
        self._scratch = scratch._replace(ranks=plan.ranks)

    def open(self, grower: LevelGrower[Any], nodes: Array, kept: dict[int, Array]) -> bool:
        """Draw each node's candidates, guessing that columns that varied in its parent still do."""
        for node in nodes.tolist():
            varied = kept[grower.table.splits[(node - 1) // 2]] if node else self.layout.may_vary
            if not self.set_aside(grower, node):
                self.ask_about(grower, node, varied)
        return bool(self.open_nodes)

    def ask_about(self, grower: LevelGrower[Any], node: int, may_vary: Array) -> None:
        self._scratch.candidates.varies[: len(may_vary)] = may_vary
        self.open_nodes[node] = self._draw(grower.table.keys[node], grower.table.depths[node])

    def search(self, grower: LevelGrower[Any], answer: Histograms) -> Found:
        table, scratch, query, varying = grower.table, self._scratch, grower.request.query, {}
        for slot, node, asked in self.answered(grower, answer):
            if self.set_aside(grower, node):  # it may have fewer rows than were estimated
                continue
            scratch.candidates.varies[:] = varies = answer.bits[slot, 0] & answer.bits[slot, 1]
            shared_target = answer.shared_target(slot)
            summary, splits = _summarise(table, node, shared_target, grower.rules, scratch)
            columns = self._draw(table.keys[node], table.depths[node])[: None if splits else 0]
            if not np.isin(columns, asked).all():
                self.open_nodes[node] = columns  # a wrong guess costs one more round
                continue
            scratch.first_cells[asked] = query.first_cells[slice(*query.first_columns[slot:][:2])]
            summed = Summed(node, answer.cells, columns, summary)
            gain = _search(table, summed, grower.rules, scratch) * self.stride
            if gain < grower.rules.min_gain:
                self.make_leaf(grower, node, shared_target)
            else:
                table.gains[node], varying[node] = gain, varies
        return Found(np.array(list(varying), np.int64), UNLIMITED, varying)

    def _draw(self, key: int, depth: int) -> Array:
        rules, candidates = self.plan.rules, self._scratch.candidates
        n_wanted = rules.max_features if depth < rules.max_depth else 0
        return candidates.columns[: _draw(key, n_wanted, candidates)].copy()


@kernel
def _draw(key: int, wanted: int, candidates: Candidates) -> int:
    return draw_candidates(key, wanted, candidates)[0]


@kernel
def _summarise(
    table: NodeTable, node: int, shared_target: float, rules: Rules, scratch: Scratch
) -> tuple[Summary, bool]:
    """The node's summary, and whether it may split."""
    summary = summarise_statistics(table.sums[node], shared_target, scratch.histogram, rules)
    return summary, may_split(summary, table.depths[node], rules)


@kernel
def _search(table: NodeTable, summed: Summed, rules: Rules, scratch: Scratch) -> float:
    score, summary = find_split(table, summed, rules, scratch), summed.summary
    return gain_of(score, scratch.histogram.totals[: summary.n_sums], summary.weight, rules)
