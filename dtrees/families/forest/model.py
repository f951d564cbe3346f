"""A forest: the mean of trees that each predict the target."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from dtrees.families.forest.quantiles import LeafTargets
from dtrees.families.forest.stored_trees import StoredTrees
from dtrees.io.targets import pack_target, unpack_target
from dtrees.io.tree_arrays import pack_trees, unpack_trees
from dtrees.kernels import Array
from dtrees.model import thinning
from dtrees.model.base import Model
from dtrees.model.contents import ArrayKeys, Contents, require
from dtrees.model.ensemble import Ensemble
from dtrees.model.origin import Origin
from dtrees.model.scorer import Scorer, ScoreSums
from dtrees.table.parts import MOST_DENSE_COLUMNS
from dtrees.table.schema import Schema
from dtrees.targets.target import Target
from dtrees.tree import NODES, Block, Predictor

_PASS_CELLS = 2**25
_LEAF_TARGETS = ArrayKeys(
    points=("points", np.float64, 1),
    first_entries=("first_entries", np.int64, 1),
    places=("places", np.uint16, 1),
    shares=("shares", np.float32, 1),
)


@dataclass(frozen=True, eq=False)
class Averaged(Ensemble):
    votes_hard: bool = False
    leaf_targets: LeafTargets | None = None

    kind, weights_are_rows, raw_total = "forest", True, 1.0
    own_leaves: ClassVar[Target | None] = None  # what its leaves hold, if that is not the target

    @classmethod
    def of(cls, forest: Model, **more: Any) -> Self:
        """A fitted forest as one of this subclass, with the fields that it adds."""
        return cls(**{one.name: getattr(forest, one.name) for one in fields(Averaged)}, **more)

    def __sizeof__(self) -> int:
        return super().__sizeof__() + sum(one.nbytes for one in self.leaf_targets or ())

    @property
    def leaf_target(self) -> Target:
        return self.own_leaves or self.target

    @property
    def divisor(self) -> int:
        return self.trees.n_trees

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.trees, self.schema.layout, self.target.n_pure, self.votes_hard)

    def first(self, n_rounds: int) -> Self:
        return replace(super().first(n_rounds), leaf_targets=None)

    def scorer(self, is_out_of_bag: bool = True) -> Scorer:
        sampling = self.origin.sampling if is_out_of_bag else None
        light = self.without_bulk()
        return Scorer(light.predictor, self.leaf_target, sampling, light.outputs_of)

    def voter(self) -> Scorer:
        """A scorer that only predicts, out of bag."""
        return replace(self.scorer(), tracks_errors=False)

    def score(self, block: Block) -> ScoreSums:
        scorer = self.scorer(is_out_of_bag=False)
        sums = scorer.conclude(block, votes := scorer.vote_all(block, self.trees))
        if self.intervals is None:
            return sums
        return replace(sums, scores=self.with_coverage(sums.scores, votes.means(), block))

    def out_of_bag_outputs(self, block: Block) -> Array:
        scorer = self.voter()
        return scorer.outputs(scorer.vote_all(block, self.trees))

    def quantiles(self, codes: Array, levels: Array) -> Array:
        assert self.leaf_targets is not None
        # In runs, since the leaves of all rows in all trees could outgrow the table.
        step, first_nodes = 1 + 2**21 // self.trees.n_trees, self.trees.starts[:-1, NODES]
        runs = (codes[start : start + step] for start in range(0, max(len(codes), 1), step))
        found = (self.leaves(run) + first_nodes for run in runs)
        return np.vstack([self.leaf_targets.quantiles(leaves, levels) for leaves in found])

    @property
    def stored_trees(self) -> StoredTrees | None:
        return self.trees if isinstance(self.trees, StoredTrees) else None

    @property
    def is_stored(self) -> bool:
        return self.stored_trees is not None

    @property
    def rows_per_pass(self) -> int | None:
        """A stored forest takes many rows at a time, since each pass reads the whole store."""
        n_codes = MOST_DENSE_COLUMNS if self.schema.is_sparse else len(self.schema.names)
        width = max(n_codes, 8 * self.leaf_target.n_outputs, 32)
        return max(1, _PASS_CELLS // width) if self.is_stored else None

    def in_memory(self, purpose: str, n_copies: int = 2) -> Self:
        stored = self.stored_trees
        return replace(self, trees=stored.whole(purpose, n_copies)) if stored else self

    def thinned_schema(self) -> Schema:
        if (stored := self.stored_trees) is None:
            return super().thinned_schema()
        cells = stored.used_cells
        return self.schema if cells is None else thinning.for_cells(self.schema, cells)

    def pack(self) -> Contents:
        metadata = pack_target(self.target) | {"votes_hard": self.votes_hard}
        arrays = _LEAF_TARGETS.pack(self.leaf_targets) if self.leaf_targets else {}
        trees = self.stored_trees.pack() if self.stored_trees else pack_trees(self.trees)
        return Contents(metadata, arrays) | trees

    @classmethod
    def unpack(cls, stored: Contents, schema: Schema, origin: Origin) -> Self:
        target, leaf_targets = cls.unpack_target(stored.metadata), None
        unpack: Any = StoredTrees.unpack if "store" in stored.metadata else unpack_trees
        leaves = cls.own_leaves or target
        trees = unpack(stored, schema.layout, leaves)
        if "points" in stored.arrays:
            leaf_targets = LeafTargets(**_LEAF_TARGETS.unpack(stored))
            _check_leaf_targets(leaf_targets, len(trees.nodes))
        zeros, votes_hard = np.zeros(leaves.n_outputs), bool(stored.metadata["votes_hard"])
        return cls(schema, target, trees, origin, zeros, votes_hard, leaf_targets)

    @staticmethod
    def unpack_target(metadata: dict[str, Any]) -> Target:
        """A forest with a target of its own overrides this."""
        return unpack_target(metadata)


def _check_leaf_targets(targets: LeafTargets, n_nodes: int) -> None:
    starts = targets.first_entries
    require(len(starts) == n_nodes + 1 and (np.diff(starts, prepend=0) >= 0).all())
    require(starts[-1] == len(targets.places) == len(targets.shares))
    require(targets.places.max() < len(targets.points))
