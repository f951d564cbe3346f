"""The top of a tree whose rows lie in many blocks, grown from their summed tallies.

It chooses the very splits that `grow` would, with the same candidates and the same scan. A node
that is small enough is left for `grow` itself.
"""

import math
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, int64, kernel
from dtrees.kernels.hashing import mix
from dtrees.kernels.vectors import LANES
from dtrees.tree.builder import TreePlan
from dtrees.tree.draft import Draft, graft
from dtrees.tree.grow.block_histograms import Query, Tallies, n_statistics
from dtrees.tree.nodes import column_of, has_set, left_child, sends_right, with_children
from dtrees.tree.prune import prune
from dtrees.tree.rules import Layout, Rules
from dtrees.tree.split.candidates import Candidates, draw_candidates
from dtrees.tree.split.criteria import gain_of
from dtrees.tree.split.histogram import Histogram, shape_by_code
from dtrees.tree.split.node_sums import Summary, may_split
from dtrees.tree.split.rearrange import BinSorter, Searched, search
from dtrees.tree.split.scan import NO_SCORE, Split
from dtrees.tree.trees import Trees


class Bud(NamedTuple):
    """A node that is still to be grown."""

    node: int
    key: int
    depth: int
    n_rows: int


class Top:
    def __init__(
        self, plan: TreePlan, layout: Layout, code_type: np.dtype, n_rows: int, subtree_rows: int
    ) -> None:
        self.plan, self._layout, self._subtree_rows = plan, layout, subtree_rows
        self.open: dict[Bud, Array] = {}  # too large for one task; with the columns to ask for
        self.small: list[Bud] = []
        self.subtrees: dict[int, Draft] = {}
        self._nodes, self._gains, self._weights = [0], [0.0], [0]
        self._sets: dict[int, Array] = {}
        self._candidates = Candidates.allocate(len(layout.n_codes), code_type)
        self._candidates.varies[: len(layout.n_codes)] = layout.n_codes > 2
        self._add(Bud(0, plan.root_key, 0, n_rows))

    def router(self, buds: list[Bud]) -> Trees:
        """A tree that gives each row the place of its bud in this list, from 1, or else 0."""
        nodes = np.array(self._nodes, np.int64)
        nodes[[bud.node for bud in buds]] = np.arange(1, len(buds) + 1)
        return Trees.skeleton(nodes, self._draft().sets, self.plan.ranks)

    def query(self, buds: list[Bud]) -> Query:
        return Query.of([self.open[bud] for bud in buds], self._layout)

    def tally_bytes(self, bud: Bud) -> int:
        n_cells = int(self._layout.n_codes[self.open[bud]].sum()) + 1
        return 8 * n_cells * n_statistics(self.plan.rules) + 2 * self._candidates.varies.nbytes

    def learn(self, buds: list[Bud], tallies: Tallies) -> None:
        """Split these buds, or make leaves of them, from the answer to their query."""
        query = self.query(buds)
        for slot, bud in enumerate(buds):
            asked = range(*query.first_columns[slot : slot + 2])
            by_column = {
                query.columns[one]: tallies.cells[slice(*query.first_cells[one : one + 2])]
                for one in asked
            }
            self._candidates.varies[:] = tallies.ones[slot] & tallies.zeros[slot]
            highest, lowest = tallies.extremes[slot] * (1, -1)
            del self.open[bud]
            self._settle(
                bud, tallies.cells[slot], by_column, lowest if lowest == highest else math.nan
            )

    def assemble(self) -> Draft:
        """The whole tree, once `subtrees` has one for each small bud."""
        n_classes = self.plan.rules.n_classes
        whole = graft(self._draft(), self.subtrees, n_classes)
        self.subtrees.clear()
        return prune(whole, left_child(whole.nodes) > 0, n_classes)

    def _draft(self) -> Draft:
        rules = self.plan.rules
        top = Draft.allocate(len(self._nodes), 0, rules.n_classes, rules.set_words)
        top.nodes[:], top.gains[:], top.weights[:] = self._nodes, self._gains, self._weights
        for node, words in self._sets.items():
            top.sets[node] = words
        return top

    def _add(self, bud: Bud) -> None:
        """Guesses that the columns which varied in the parent still do."""
        if bud.n_rows <= self._subtree_rows:
            self.small.append(bud)
        else:
            self.open[bud] = self._draw(bud)[: None if bud.depth < self.plan.rules.max_depth else 0]

    def _draw(self, bud: Bud) -> Array:
        n_found = _draw(bud.key, self.plan.rules.max_features, self._candidates)
        return self._candidates.columns[:n_found].copy()

    def _settle(self, bud: Bud, totals: Array, by_column: dict[int, Array], shared: float) -> None:
        rules = self.plan.rules
        present = np.flatnonzero(totals[:-1]) if rules.n_classes else np.arange(2)
        weight = int(totals[:-1].sum() if rules.n_classes else totals[0])
        summary = Summary(bud.n_rows, weight, len(present), float(shared))
        columns, split, gain = self._draw(bud), 0, NO_SCORE
        if len(columns) and _may_split(summary, bud.depth, rules):
            if not by_column.keys() >= set(columns.tolist()):
                self.open[bud] = columns  # a wrong guess costs one more round
                return
            cells = self._ranked(columns, by_column).take([*present, -1], axis=2)
            histogram = Histogram.allocate(
                self._layout, rules.n_classes, self._candidates.varies.dtype
            )
            histogram.totals[: len(present)] = totals[present]
            node, sorter = Searched(bud.key, bud.n_rows, weight), BinSorter.allocate(rules)
            scratch = histogram, sorter
            split, gain = _best_split(cells, columns, node, self._layout, rules, *scratch)
        if gain < rules.min_gain:
            self.subtrees[bud.node] = _leaf(totals, summary, rules)
            return
        if has_set(split) and sorter is not None:
            self._sets[bud.node] = sorter.best_set

        left = len(self._nodes)
        self._nodes[bud.node], self._gains[bud.node] = with_children(split, left), gain
        self._weights[bud.node] = weight
        rows_by_code = cells[columns.tolist().index(column_of(split)), :, -1]
        codes = np.flatnonzero(rows_by_code)
        n_right = int(
            rows_by_code[codes[sends_right(split, self._sets.get(bud.node), codes)]].sum()
        )
        for side, n_rows in enumerate((bud.n_rows - n_right, n_right)):
            for by_node in (self._nodes, self._gains, self._weights):
                by_node.append(0)
            self._add(Bud(left + side, _child_key(bud.key, side), bud.depth + 1, n_rows))

    def _ranked(self, columns: Array, by_column: dict[int, Array]) -> Array:
        """[candidate, code, statistic], with each level at its rank."""
        layout = self._layout
        shape = len(columns), layout.n_codes[columns].max(), n_statistics(self.plan.rules)
        cells = np.zeros(shape, np.int64)
        for place, column in enumerate(columns.tolist()):
            codes = np.flatnonzero(by_column[column][:, -1])
            start = layout.level_starts[column]
            cells[place, self.plan.ranks[start + codes] if start else codes] = by_column[column][
                codes
            ]
        return cells


def _leaf(totals: Array, summary: Summary, rules: Rules) -> Draft:
    n_classes = rules.n_classes
    is_one_class = bool(n_classes) and summary.n_sums == 1
    leaf = Draft.allocate(1, int(not is_one_class), n_classes, rules.set_words)
    leaf.nodes[0] = summary.shared_target if is_one_class else n_classes
    leaf.gains[0], leaf.weights[0] = 0.0, summary.weight
    leaf.sums[:] = totals[:-1] if n_classes else totals[1]
    leaf.shared_targets[:] = summary.shared_target
    return leaf


@kernel
def _draw(key: int, wanted: int, candidates: Candidates) -> int:
    return draw_candidates(key, wanted, candidates)[0]


@kernel
def _child_key(key: int, side: int) -> int:
    return mix(key, side)


@kernel
def _may_split(summary: Summary, depth: int, rules: Rules) -> bool:
    return may_split(summary, depth, rules)


@kernel
def _best_split(
    cells: Array,
    candidates: Array,
    node: Searched,
    layout: Layout,
    rules: Rules,
    histogram: Histogram,
    sorter: BinSorter | None,
) -> tuple[int, float]:
    n_sums = cells.shape[2] - 1
    shape = shape_by_code(cells.shape[1], n_sums, rules)
    best = Split(NO_SCORE, int64(0))
    for first in range(0, len(candidates), LANES):
        columns = candidates[first : first + LANES]
        for lane in range(len(columns)):
            for code in range(shape.n_bins):
                for statistic in range(shape.stride // LANES):
                    cell = code * shape.stride + statistic * LANES + lane
                    histogram.cells[cell] = cells[first + lane, code, statistic]
        best = search(best, histogram, shape, columns, node, layout, rules, sorter)
    return best.node, gain_of(best.score, histogram.totals[:n_sums], node.weight, rules)
