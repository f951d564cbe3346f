"""A single tree: a forest of one, which also knows the error in each leaf."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dtrees.families.forest.model import Averaged
from dtrees.kernels import Array
from dtrees.model.contents import Contents, require
from dtrees.model.fitted import Fit
from dtrees.model.origin import Origin
from dtrees.model.tree_view import TreeView
from dtrees.table.schema import Schema
from dtrees.training.encoded import EncodedTable
from dtrees.training.settings import ROOM_FOR_A_SUM
from dtrees.tree import Block
from dtrees.tree.bag import draw_bag
from dtrees.tree.nodes import left_child
from dtrees.tree.rules import FINE_STEPS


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


def as_one_tree(fit: Fit, table: EncodedTable) -> Fit:
    """The fit with its leaves' errors. Classes need none, as their shares tell the impurity."""
    model = OneTree.of(fit.model)
    if model.target.has_classes:
        return replace(fit, model=model)
    sampling, zero = model.origin.sampling, np.array([part.zero for part in model.target.parts])
    # In units of the reach, the squares about the leaves' means are below the distances from zero.
    plain, weighted, _ = table.totals.deviations.floats()
    reach = max(table.total(_farthest, zero)) or 1.0
    bound = (plain + weighted * sampling.rate * sampling.unit) / reach
    scale = ROOM_FOR_A_SUM / max(bound, 1.0)
    whole, fine, weights = table.total(_sum_by_leaf, model, reach, scale)
    squares = whole + fine / FINE_STEPS
    return replace(fit, model=replace(model, leaf_errors=squares / scale / weights * reach * reach))


def _farthest(block: Block, centre: Array) -> list[float]:
    return [float(np.abs(block.targets[block.all_weights() > 0] - centre).max(initial=0))]


def _sum_by_leaf(block: Block, model: OneTree, reach: float, scale: float) -> Array:
    samples, nodes = draw_bag(block, model.origin.sampling, 0), model.trees.nodes
    leaves = model.leaves(block.codes)[samples["row"], 0]
    means = model.trees.values[nodes[leaves]]
    errors = (block.targets[samples["row"]].reshape(means.shape) - means) / reach
    squares = sum(errors.T * errors.T) / means.shape[1]
    places = (np.cumsum(left_child(nodes) == 0) - 1)[leaves]
    sums = np.zeros((3, len(model.trees.leaf_weights)), np.int64)
    fractions, whole = np.modf(squares * samples["weight"] * scale)
    for totals, terms in zip(sums, (whole, fractions * FINE_STEPS, samples["weight"]), strict=True):
        np.add.at(totals, places, terms.astype(np.int64))
    return sums
