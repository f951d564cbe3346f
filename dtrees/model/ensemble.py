"""A fitted ensemble: all that prediction needs."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from dtrees.io.stored_trees import StoredTrees
from dtrees.kernels import Array
from dtrees.model import thinning
from dtrees.model.base import Model
from dtrees.model.origin import Origin
from dtrees.model.scorer import ScoreSums
from dtrees.model.tree_view import TreeView
from dtrees.table.parts import MOST_DENSE_COLUMNS, Part
from dtrees.table.schema import Schema
from dtrees.table.search import Cuts
from dtrees.targets.target import Target
from dtrees.tree import (
    Block,
    Predictor,
    Trees,
    add_outputs,
    find_leaves,
)
from dtrees.tree.nodes import column_of, cut_of, left_child

_NODES_WORTH_A_COLUMN = 8
_PASS_CELLS = 2**25


@dataclass(frozen=True, eq=False)
class Ensemble(Model):
    """Its outputs are `link((baseline + the trees' sum) / divisor)`. Subclasses supply those."""

    schema: Schema
    target: Target
    trees: Trees  # or `StoredTrees`, which have only their counts and methods
    origin: Origin
    baseline: Array  # a raw score for each output of the sum

    weights_are_rows: ClassVar[bool]  # those of its leaves
    raw_total: ClassVar[float]  # what the raw scores of two classes add up to

    def __sizeof__(self) -> int:
        return self.trees.nbytes + self.schema.edges.nbytes

    @property
    @abstractmethod
    def leaf_target(self) -> Target:
        """What one tree predicts."""

    @property
    @abstractmethod
    def divisor(self) -> int: ...

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.trees, self.schema.layout, self.leaf_target.n_pure)

    def predictors(self) -> Iterator[Predictor]:
        """For all trees in order, as many at a time as are in memory."""
        return (self.predictor._replace(trees=batch) for batch in self.trees.batches())

    @property
    def is_stored(self) -> bool:
        return isinstance(self.trees, StoredTrees)

    @property
    def rows_per_pass(self) -> int | None:
        """Each pass reads the whole store."""
        n_codes = MOST_DENSE_COLUMNS if self.schema.is_sparse else len(self.schema.names)
        width = max(n_codes, 8 * self.target.n_outputs, 32)
        return max(1, _PASS_CELLS // width) if self.is_stored else None

    def in_memory(self, purpose: str, n_copies: int = 2) -> Self:
        if not isinstance(self.trees, StoredTrees):
            return self
        return replace(self, trees=self.trees.whole(purpose, n_copies))

    @property
    def trees_per_round(self) -> int:
        return len(self.baseline) // self.leaf_target.n_outputs

    @property
    def n_rounds(self) -> int:
        return self.trees.n_trees // self.trees_per_round

    @cached_property
    def few_cuts(self) -> Cuts | None:
        """With few splits to a column, it is quicker to test each than to encode each column."""
        if self.is_stored or len(nodes := self.trees.nodes) > _NODES_WORTH_A_COLUMN * len(
            self.schema.names
        ):
            return None
        splits = nodes[left_child(nodes) > 0]
        return self.schema.cuts_at(column_of(splits), cut_of(splits))

    def thinned_schema(self) -> Schema:
        if not isinstance(self.trees, StoredTrees):
            return thinning.for_trees(self.schema, self.trees)
        cells = self.trees.used_cells
        return self.schema if cells is None else thinning.for_cells(self.schema, cells)

    def inputs(self, part: Part) -> Array:
        return self.schema.encode_new_rows(part)

    def quick_inputs(self, part: Part) -> Array:
        return self.schema.encode_new_rows(part, None if part.stays_sparse else self.few_cuts)

    def reads_sparsely(self, part: Part) -> bool:
        return self.schema.reads_sparsely(part)

    def starting_scores(self, n_rows: int) -> Array:
        return np.full((n_rows, len(self.baseline)), self.baseline)

    def raw_scores(self, codes: Array) -> Array:
        sums = self.starting_scores(len(codes))
        for predictor in self.predictors() if len(codes) else ():
            add_outputs(predictor, codes, sums)
        sums /= self.divisor
        return sums

    def leaves(self, codes: Array) -> Array:
        if not len(codes):  # as for the type of a lazy result, which should read no store
            return np.empty((0, self.trees.n_trees), np.int64)
        found = [find_leaves(predictor, codes) for predictor in self.predictors()]
        return np.hstack(found) if found[1:] else found[0]

    @abstractmethod
    def score(self, block: Block) -> ScoreSums:
        """On rows that every tree has a say on."""

    @property
    def steps_per_row(self) -> int:
        return self.trees.n_trees

    @property
    def sizes(self) -> dict[str, int]:
        n_leaves = self.trees.n_leaves
        return {"trees": self.trees.n_trees, "leaves": n_leaves, "rounds": self.n_rounds}

    def view(self, tree: int) -> TreeView:
        return TreeView(self.predictor._replace(trees=self.trees.one(tree)))

    def views(self) -> Iterator[TreeView]:
        for batch in self.trees.batches():
            yield from map(replace(self, trees=batch).view, range(batch.n_trees))

    def first(self, n_rounds: int) -> Self:
        return replace(self, trees=self.trees.cut(0, n_rounds * self.trees_per_round))

    def without_bulk(self) -> Self:
        return self.first(0)

    def importances(self) -> Array:
        return self.trees.importances(len(self.schema.names))
