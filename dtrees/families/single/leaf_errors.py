"""The mean squared error in each leaf of a single tree, from which views give its impurities."""

from dataclasses import replace

import numpy as np

from dtrees.families.single.model import OneTree
from dtrees.kernels import Array
from dtrees.model.fitted import Fit
from dtrees.training.encoded import EncodedTable
from dtrees.training.settings import ROOM_FOR_A_SUM
from dtrees.tree import Block
from dtrees.tree.bag import draw_bag
from dtrees.tree.nodes import left_child
from dtrees.tree.rules import FINE_STEPS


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
