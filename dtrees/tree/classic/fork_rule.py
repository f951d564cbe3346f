"""The split rule for the top of a classic tree, whose rows lie in many blocks."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, kernel
from dtrees.tree.classic.bins import bins_of_cells
from dtrees.tree.classic.fork import Fork, find_fork, halve, middle_of
from dtrees.tree.classic.learner import Learner, Limits, Work
from dtrees.tree.draft import N_NOTES, Draft
from dtrees.tree.grow.block_histograms import Histograms
from dtrees.tree.grow.by_level import Found, LevelGrower
from dtrees.tree.grow.top import TopRule
from dtrees.tree.layout import Layout
from dtrees.tree.rules import UNLIMITED, Rules, TreePlan
from dtrees.tree.split.levels import weights_in


class _Branches(NamedTuple):
    """The branches of a fork that lie below one of its binary nodes."""

    fork: Fork
    sums_before: Array  # [branch, statistic], and one more
    depth: int  # of the fork
    first: int
    stop: int


class ForkRule(TopRule):
    n_notes = N_NOTES

    def __init__(
        self, learner: Learner, limits: Limits, plan: TreePlan, layout: Layout, most_rows: int
    ) -> None:
        super().__init__(plan, layout, most_rows)
        self._find, self._limits = _finder(learner), limits
        self._work, self._notes = Work.allocate(layout, plan.rules), dict[int, Array]()

    def open(self, grower: LevelGrower[Any], nodes: Array, kept: dict[int, _Branches]) -> bool:
        """Open the nodes. No histograms are requested until all forks are laid out as splits."""
        table, links = grower.table, {}
        for node in nodes.tolist():
            if node:
                above = kept[table.splits[(node - 1) // 2]]
                middle = middle_of(above.first, above.stop)
                own = above._replace(stop=middle) if node % 2 else above._replace(first=middle)
                table.depths[node] = own.depth + 1
                if own.stop - own.first > 1:
                    links[node] = own
                    continue
            if not self.set_aside(grower, node):
                n_columns = len(self.layout.n_codes) * (table.depths[node] < grower.rules.max_depth)
                self.open_nodes[node] = np.arange(n_columns)
        grower.queue(self._halved(grower, links))
        return False

    def search(self, grower: LevelGrower[Any], histograms: Histograms) -> Found:
        query, rules, limits, forks = grower.request.query, grower.rules, self._limits, {}
        for slot, node, columns in self.answered(grower, histograms):
            shared_target, fork = histograms.shared_target(slot), Fork.allocate(self._work)
            cells = histograms.cells[query.first_cells[query.first_columns[slot]] :]
            is_heavy = weights_in(histograms.cells[slot], rules) >= limits.min_split * limits.unit
            if len(columns) and is_heavy and np.isnan(shared_target):
                fork = Fork._make([*self._find(cells, rules, limits, self._work, fork), *fork[-2:]])
            if not fork.n_branches:
                self.make_leaf(grower, node, shared_target)
                continue
            start, stop = self._work.first_cells[fork.column :][:2]
            sums = np.zeros((fork.n_branches + 1, cells.shape[1]), np.int64)
            np.add.at(sums, fork.by_code[: stop - start] + 1, cells[start:stop])
            depth = int(grower.table.depths[node])
            forks[node] = _Branches(fork, sums.cumsum(axis=0), depth, 0, fork.n_branches)
        return self._halved(grower, forks)

    def top(self, grower: LevelGrower[Any]) -> Draft:
        top = super().top(grower)
        for node, notes in self._notes.items():
            top.notes[node] = notes
        return top

    def _halved(self, grower: LevelGrower[Any], splits: dict[int, _Branches]) -> Found:
        table = grower.table
        for node, (fork, sums, _, first, stop) in splits.items():
            self._notes[node] = notes = np.zeros(N_NOTES)
            n_codes, words = self.layout.n_codes[fork.column], table.best_sets[node]
            table.best[node] = _halve(fork, first, stop, n_codes, words, notes)
            table.right_sums[node] = sums[stop] - sums[middle_of(first, stop)]
        return Found(np.array(list(splits), np.int64), UNLIMITED, splits)


@functools.cache
def _finder(learner: Learner) -> Callable[..., tuple[Any, ...]]:
    assess, compare, divide = learner

    @kernel
    def find(
        cells: Array, rules: Rules, limits: Limits, work: Work, blank: Fork
    ) -> tuple[Any, ...]:
        """The fields of the best fork, without its arrays, which a kernel cannot return."""
        steps = bins_of_cells, assess, compare, divide
        fork = find_fork(steps, cells, rules, limits, work, blank)
        column, n_branches, has_sets, own_level, saw_missing, log_p, _, _ = fork
        return column, n_branches, has_sets, own_level, saw_missing, log_p

    return find


@kernel
def _halve(fork: Fork, first: int, stop: int, n_codes: int, words: Array, notes: Array) -> int:
    return halve(fork, first, stop, n_codes, words, notes)
