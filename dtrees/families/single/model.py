"""A single tree: a forest of one, which also knows the error in each leaf."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dtrees.families.forest.model import Averaged
from dtrees.kernels import Array
from dtrees.model.contents import Contents, require
from dtrees.model.origin import Origin
from dtrees.model.tree_view import TreeView
from dtrees.table.schema import Schema


@dataclass(frozen=True, eq=False)
class OneTree(Averaged):
    leaf_errors: Array | None = None  # mean squared ones, if the target is a number

    kind = "tree"

    def view(self, tree: int) -> TreeView:
        return TreeView(super().view(tree).predictor, self.leaf_errors)

    def first(self, n_rounds: int) -> Self:
        return replace(super().first(n_rounds), leaf_errors=None)

    def leaf_numbers(self, codes: Array) -> Array:
        """Each row's leaf, numbered as users see the nodes."""
        leaves = np.ravel(self.leaves(codes))
        return self.view(0).numbers[leaves] if self.trees.notes.size else leaves

    def pack(self) -> Contents:
        arrays = {} if self.leaf_errors is None else {"leaf_errors": self.leaf_errors}
        return super().pack() | Contents({}, arrays)

    @classmethod
    def unpack(cls, stored: Contents, schema: Schema, origin: Origin) -> Self:
        model = super().unpack(stored, schema, origin)
        errors = stored.optional_array("leaf_errors", np.float64)
        require(
            model.trees.n_trees == 1 and (errors is None or len(errors) == model.trees.n_leaves)
        )
        return replace(model, leaf_errors=errors)
