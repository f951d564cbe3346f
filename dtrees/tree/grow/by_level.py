"""Grow a tree from summed histograms, a batch of nodes at a time, wherever its rows lie.

The grower keeps the nodes and the order of their splits. A split rule says which histograms it
needs of the open nodes, and which splits it makes of them:

    while (request := grower.request) is not None:
        grower.learn(the sum of all blocks' answers to that request)
"""

import heapq
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from dtrees.kernels import Array, helper, kernel, mix, plain_helper
from dtrees.tree.draft import too_many_nodes
from dtrees.tree.nodes import MAX_NODES, with_children
from dtrees.tree.rules import UNBOUNDED, UNLIMITED, Rules
from dtrees.tree.split.criteria import by_class
from dtrees.tree.split.monotonic import bounds_of_side, value_of

_INITIAL_NODES = 127


class NodeTable(NamedTuple):
    """The state of each node of the growing tree. The arrays have spare capacity."""

    nodes: Array
    splits: Array  # the nodes that were split, in that order
    keys: Array
    depths: Array
    slots: Array  # its index in the batch of histograms that it was searched in
    best: Array  # the split that it would make, whose set is in `best_sets`
    sets: Array
    best_sets: Array
    sums: Array  # [statistic]
    right_sums: Array  # of that split's right side
    gains: Array
    bounds: Array  # [low or high], under a monotonic constraint

    @staticmethod
    def allocate(n_nodes: int, set_words: int, n_statistics: int) -> "NodeTable":
        shapes = [()] * 6 + [(set_words,)] * 2 + [(n_statistics,)] * 2
        arrays = [np.zeros((n_nodes, *shape), np.int64) for shape in shapes]
        return NodeTable._make([*arrays, np.zeros(n_nodes), np.zeros((n_nodes, 2))])

    def start(self, key: int, root_sums: Array) -> None:
        self.nodes[:], self.sets[:], self.best_sets[:] = 0, 0, 0
        self.keys[0], self.sums[0], self.bounds[0] = key, root_sums, UNBOUNDED

    def with_room(self, n_nodes: int) -> "NodeTable":
        if n_nodes > MAX_NODES:
            raise too_many_nodes()
        if n_nodes <= len(self.nodes):
            return self
        roomy = NodeTable.allocate(2 * n_nodes, self.sets.shape[1], self.sums.shape[1])
        for new, old in zip(roomy, self, strict=True):
            new[: len(old)] = old
        return roomy


class Found(NamedTuple):
    """The nodes that are worth splitting. Their best splits are in the node table."""

    nodes: Array
    batch_size: int  # how many of them may be split at a time
    kept: Any  # the rule's own state, handed back when their children are opened


class SplitRule(Protocol):
    def open(self, grower: "LevelGrower[Any]", nodes: Array, kept: Any) -> bool:
        """Take the root, or a batch's children. Returns whether it now needs histograms."""

    def request(self, grower: "LevelGrower[Any]") -> Any:
        """The histograms that the blocks should sum next, or None if the tree is done."""

    def search(self, grower: "LevelGrower[Any]", answer: Any) -> Found: ...


Rule = TypeVar("Rule", bound=SplitRule)


class LevelGrower(Generic[Rule]):
    def __init__(self, rule: Rule, rules: Rules, key: int, root_sums: Array) -> None:
        """`root_sums` has a cell for each statistic. The rule fills in those that are unknown."""
        self.rule, self.rules, self.n_splits = rule, rules, 0
        self.table = NodeTable.allocate(_INITIAL_NODES, rules.set_words, len(root_sums))
        self.table.start(key, root_sums)
        self._plain_rules = rules._replace(multi_output=None)  # saves compiling `_split` again
        self._frontier: list[tuple[float, int, Array, Any]] = []
        rule.open(self, np.zeros(1, np.int64), None)
        self.request = rule.request(self)

    @property
    def n_nodes(self) -> int:
        return 2 * self.n_splits + 1

    def learn(self, answer: Any) -> None:
        """Search the open nodes, and split until the rule needs more histograms."""
        self.queue(self.rule.search(self, answer))
        while self._frontier and self.n_splits + 1 < self.rules.max_leaves:
            *_, parents, kept = heapq.heappop(self._frontier)
            children = np.arange(self.n_nodes, self.n_nodes + 2 * len(parents))
            self.table = self.table.with_room(self.n_nodes + len(children))
            self.n_splits = _split(self.table, self.n_splits, parents, self._plain_rules)
            if self.n_splits + 1 < self.rules.max_leaves and self.rule.open(self, children, kept):
                break
        self.request = self.rule.request(self)

    def queue(self, found: Found) -> None:
        """The best split goes first if leaves are limited, else the deepest, to bound memory."""
        is_best_first = self.rules.max_leaves != UNLIMITED
        priority = self.table.gains if is_best_first else self.table.depths
        size = 1 if is_best_first else found.batch_size
        for start in range(0, len(found.nodes), size):
            batch = found.nodes[start : start + size]
            heapq.heappush(self._frontier, (-priority[batch[0]], batch[0], batch, found.kept))


@plain_helper
def make_splits(table: NodeTable, n_splits: int, parents: Array, rules: Rules) -> int:
    """Make each parent's best split, and return the new count of splits."""
    for parent in parents:
        left = 2 * n_splits + 1
        table.nodes[parent] = with_children(table.best[parent], left)
        table.splits[n_splits] = parent
        for word in range(table.sets.shape[1]):
            table.sets[parent, word] = table.best_sets[parent, word]
        for statistic, on_right in enumerate(table.right_sums[parent]):
            table.sums[left + 1, statistic] = on_right
            table.sums[left, statistic] = table.sums[parent, statistic] - on_right
        for side in range(2):
            table.keys[left + side] = mix(table.keys[parent], side)
            table.depths[left + side] = table.depths[parent] + 1
        if len(rules.directions):
            _bound_children(table, parent, left, rules)
        n_splits += 1
    return n_splits


_split = kernel(make_splits)


@helper
def _bound_children(table: NodeTable, parent: int, left: int, rules: Rules) -> None:
    both, bounds = 0.0, (table.bounds[parent, 0], table.bounds[parent, 1])
    for child in range(left, left + 2):
        second = table.sums[child, 1]
        both += value_of(table.sums[child, 0] + second * by_class(rules), second, rules)
    for side in range(2):
        low, high = bounds_of_side(table.nodes[parent], side, bounds, both / 2, rules)
        table.bounds[left + side, 0], table.bounds[left + side, 1] = low, high
