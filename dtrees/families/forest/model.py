"""A forest or a single tree: the mean of trees that each predict the target."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dtrees.families.forest.quantiles import LeafTargets
from dtrees.kernels import Array
from dtrees.kernels.portable_math import exponentials
from dtrees.model.ensemble import Ensemble
from dtrees.model.scorer import Scorer, ScoreSums
from dtrees.model.tree_view import TreeView
from dtrees.targets.target import Target
from dtrees.tree import NODES, Block, Predictor


@dataclass(frozen=True, eq=False)
class Averaged(Ensemble):
    votes_hard: bool = False
    leaf_targets: LeafTargets | None = None
    leaf_errors: Array | None = None  # of a single tree of values: the mean squared ones

    weights_are_rows, raw_total = True, 1.0

    def __sizeof__(self) -> int:
        return super().__sizeof__() + sum(one.nbytes for one in self.leaf_targets or ())

    @property
    def leaf_target(self) -> Target:
        return self.target

    @property
    def divisor(self) -> int:
        return self.trees.n_trees

    @property
    def link(self) -> str:
        return self.target.link

    def through_link(self, raw: Array) -> Array:
        return exponentials(raw) if self.link == "log" else raw

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.trees, self.schema.layout, self.target.n_pure, self.votes_hard)

    def view(self, tree: int) -> TreeView:
        return TreeView(super().view(tree).predictor, self.leaf_errors)

    def scorer(self, is_out_of_bag: bool = True) -> Scorer:
        sampling = self.origin.sampling if is_out_of_bag else None
        return Scorer(self.first(0).predictor, self.target, sampling)

    def score(self, block: Block) -> ScoreSums:
        scorer = self.scorer(is_out_of_bag=False)
        return scorer.conclude(block, scorer.vote_all(block, self.trees))

    def first(self, n_rounds: int) -> Self:
        return replace(super().first(n_rounds), leaf_targets=None, leaf_errors=None)

    def quantiles(self, codes: Array, levels: Array) -> Array:
        assert self.leaf_targets is not None
        # In runs, since the leaves of all rows in all trees could outgrow the table.
        step, first_nodes = 1 + 2**21 // self.trees.n_trees, self.trees.starts[:-1, NODES]
        runs = (codes[start : start + step] for start in range(0, max(len(codes), 1), step))
        found = (self.leaves(run) + first_nodes for run in runs)
        return np.vstack([self.leaf_targets.quantiles(leaves, levels) for leaves in found])
