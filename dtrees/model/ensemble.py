"""A fitted ensemble: all that prediction needs, and where it came from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dtrees.kernels import Array
from dtrees.model.boosted import Booster
from dtrees.model.quantiles import LeafTargets
from dtrees.model.tree_view import TreeView
from dtrees.table.schema import Schema
from dtrees.table.search import Cuts
from dtrees.tree.bag import Sampling
from dtrees.tree.builder import BAG_VERSION, KERNEL_VERSION
from dtrees.tree.nodes import column_of, cut_of, left_child
from dtrees.tree.predict.traverse import add_outputs, find_leaves
from dtrees.tree.trees import NODES, Trees

_NODES_WORTH_A_COLUMN = 8


@dataclass(frozen=True)
class Origin:
    """What it takes to recognise the training rows and to draw their bags again."""

    seed: int
    n_rows: int
    checksum: int
    sampling: Sampling
    target: str | None = None  # its name
    bag_version: int = BAG_VERSION
    kernel_version: int = KERNEL_VERSION


@dataclass(frozen=True, eq=False)
class Ensemble:
    schema: Schema
    classes: Array | None  # None for regression
    centre: float  # a typical target; sums of squares are taken around it
    votes_hard: bool
    trees: Trees
    origin: Origin
    leaf_targets: LeafTargets | None = None
    booster: Booster | None = None

    def __sizeof__(self) -> int:
        return (
            self.trees.nbytes
            + self.schema.edges.nbytes
            + sum(one.nbytes for one in self.leaf_targets or ())
        )

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def n_leaf_classes(self) -> int:
        """0 if the leaves hold numbers."""
        return 0 if self.booster else self.n_classes

    @property
    def trees_per_round(self) -> int:
        return len(self.booster.baseline) if self.booster else 1

    @property
    def n_rounds(self) -> int:
        return self.trees.n_trees // self.trees_per_round

    @cached_property
    def few_cuts(self) -> Cuts | None:
        """With few splits to a column, it is quicker to test each than to encode each column."""
        nodes = self.trees.nodes
        if len(nodes) > _NODES_WORTH_A_COLUMN * len(self.schema.names):
            return None
        splits = nodes[left_child(nodes) > 0]
        return self.schema.cuts_at(column_of(splits), cut_of(splits))

    def outputs(self, codes: Array) -> Array:
        """[row, output]: the probability of each class, or the one predicted value."""
        raw = self.raw_scores(codes)
        return self.booster.outputs(raw, self.n_classes) if self.booster else raw

    def log_outputs(self, codes: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.outputs(codes))

    def raw_scores(self, codes: Array) -> Array:
        """The mean of a forest's trees, or the sum of a booster's."""
        sums = self._before_any_tree(len(codes))
        self._add(self.trees, codes, sums)
        if not self.booster:
            sums /= self.trees.n_trees
        return sums

    def staged_raw_scores(self, codes: Array) -> Iterator[Array]:
        """A booster's, after each round."""
        sums, step = self._before_any_tree(len(codes)), self.trees_per_round
        for first in range(0, self.trees.n_trees, step):
            self._add(self.trees.cut(first, first + step), codes, sums)
            yield sums.copy()

    def _before_any_tree(self, n_rows: int) -> Array:
        if self.booster:
            return np.tile(self.booster.baseline, (n_rows, 1))
        return np.zeros((n_rows, max(self.n_classes, 1)))

    def _add(self, trees: Trees, codes: Array, sums: Array) -> None:
        add_outputs(trees, self.schema.layout, codes, self.n_leaf_classes, self.votes_hard, sums)

    def predictions(self, codes: Array) -> Array:
        return self.decide(self.outputs(codes))

    def decide(self, outputs: Array) -> Array:
        return outputs[:, 0] if self.classes is None else self.classes[outputs.argmax(axis=1)]

    def leaves(self, codes: Array) -> Array:
        return find_leaves(self.trees, self.schema.layout, codes)

    def quantiles(self, codes: Array, levels: Array) -> Array:
        assert self.leaf_targets is not None
        # In runs, since the leaves of all rows in all trees could outgrow the table.
        step, first_nodes = 1 + 2**21 // self.trees.n_trees, self.trees.starts[:-1, NODES]
        runs = (codes[start : start + step] for start in range(0, max(len(codes), 1), step))
        found = (self.leaves(run) + first_nodes for run in runs)
        return np.vstack([self.leaf_targets.quantiles(leaves, levels) for leaves in found])

    def view(self, tree: int) -> TreeView:
        return TreeView(self.trees.one(tree), self.n_leaf_classes)

    def leaf_outputs(self, view: TreeView) -> Array:
        """[leaf, output]: what each adds to the raw scores."""
        values = view.leaf_values
        if not self.votes_hard:
            return values
        return 1.0 * (np.arange(self.n_classes) == values.argmax(axis=1)[:, None])

    def without_trees(self) -> "Ensemble":
        return replace(self, trees=self.trees.cut(0, 0), leaf_targets=None)

    def importances(self) -> Array:
        return self.trees.importances(len(self.schema.names))
