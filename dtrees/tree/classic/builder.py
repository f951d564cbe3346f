"""The tree builder for the classic split rules."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dtrees.kernels import Array, kernel
from dtrees.tree.builder import Builder
from dtrees.tree.classic.fork_rule import ForkRule
from dtrees.tree.classic.information import information
from dtrees.tree.classic.learner import Learner, Limits, Work
from dtrees.tree.classic.subtree import grow_forks
from dtrees.tree.draft import Draft
from dtrees.tree.grow.depth_first import Branch
from dtrees.tree.grow.top import TopRule
from dtrees.tree.nodes import left_child
from dtrees.tree.prune import prune
from dtrees.tree.rules import Rules, TreePlan
from dtrees.tree.split.criteria import ENTROPY, count_pure
from dtrees.tree.trees import Trees, finish

Pruning = Callable[[Draft, Array], Array]  # from each node's frequencies, the splits to keep


@dataclass(frozen=True, kw_only=True)
class ForkBuilder(Builder):
    learner: Learner
    limits: Limits
    pruning: Pruning | None

    def plan(self, index: int, bag_key: int, n_rows: int, sums: Array) -> TreePlan:
        return TreePlan(0, bag_key, self.rules, self.layout.unchanged_ranks(), np.empty(0))

    def grow(self, codes: Array, root: Branch, rules: Rules) -> Draft:
        return grow_forks(self.learner, self.limits, codes, root, self.layout, rules)

    def top_rules(self, code_type: np.dtype, most_rows: int) -> Callable[[TreePlan], TopRule]:
        return lambda plan: ForkRule(self.learner, self.limits, plan, self.layout, most_rows)

    def finish(self, draft: Draft, plan: TreePlan, rows: range) -> Trees:
        n_pure, unit = count_pure(self.rules), self.limits.unit
        draft = prune(draft, left_child(draft.nodes) > 0, n_pure)
        sums = np.zeros((len(draft.nodes), draft.sums.shape[1]), np.int64)
        _sum_upwards(draft, n_pure, sums)
        frequencies, work = sums / unit, Work.allocate(self.layout, self.rules)
        _fill_gains(draft, frequencies, unit, self.rules.criterion == ENTROPY, work)
        if self.pruning is not None:
            draft = prune(draft, self.pruning(draft, frequencies), n_pure)
        bag = plan.bag_key, rows.start, rows.stop
        tree = finish(draft, self.rules, unit, len(self.layout.n_codes), plan.ranks, bag)
        return tree._replace(notes=draft.notes.copy())


@kernel
def _sum_upwards(draft: Draft, n_pure: int, sums: Array) -> None:
    """Fill each node's sums, and each split's weight, from the leaves up."""
    for index in range(len(sums) - 1, -1, -1):
        node = draft.nodes[index]
        left = left_child(node)
        if left:
            draft.weights[index] = draft.weights[left] + draft.weights[left + 1]
        for output in range(sums.shape[1]):
            if left:
                sums[index, output] = sums[left, output] + sums[left + 1, output]
            elif node < n_pure:
                sums[index, output] = draft.weights[index] * (output == node)
            else:
                sums[index, output] = draft.sums[node - n_pure, output]


@kernel
def _fill_gains(draft: Draft, sums: Array, unit: float, by_entropy: bool, work: Work) -> None:
    """Set the gains behind the importances: the fall in entropy, Gini or squared error."""
    for node in range(len(sums)):
        left = left_child(draft.nodes[node])
        if not left:
            continue
        first, second, gain = draft.weights[left] / unit, draft.weights[left + 1] / unit, 0.0
        if by_entropy:
            gain = information(sums[node], first + second, work)
            gain -= information(sums[left], first, work) + information(sums[left + 1], second, work)
        else:
            for output in range(sums.shape[1]):
                difference = sums[left, output] / first - sums[left + 1, output] / second
                gain += difference * difference * first * second / (first + second)
        draft.gains[node] = max(gain, 0.0)
