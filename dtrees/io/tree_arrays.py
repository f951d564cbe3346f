"""Trees as stored arrays, and the checks that make those safe for the kernels."""

import numpy as np

from dtrees.kernels import Array
from dtrees.model.contents import ArrayKeys, Contents, require
from dtrees.targets.target import Target
from dtrees.tree import Layout, Trees
from dtrees.tree.draft import IS_LINK, N_NOTES
from dtrees.tree.nodes import column_of, has_set, left_child
from dtrees.tree.trees import CURVES

_TREES = ArrayKeys(
    starts=("starts", np.int64, 2),
    nodes=("nodes", np.int64, 1),
    sets=("sets", np.int64, 2),
    values=("values", np.float64, 2),
    leaf_weights=("leaf_weights", np.float32, 1),
    split_columns=("split_columns", np.uint32, 1),
    column_shares=("column_shares", np.float64, 1),
    curves=("curves", np.int64, 1),
    ranks=("ranks", np.uint16, 2),
    bags=("bags", np.int64, 2),
)


def pack_trees(trees: Trees) -> Contents:
    return Contents({}, _TREES.pack(trees) | ({"notes": trees.notes} if trees.notes.size else {}))


def unpack_trees(stored: Contents, layout: Layout, leaves: Target) -> Trees:
    arrays, notes = _TREES.unpack(stored), stored.optional_array("notes", np.float64, 2)
    trees = Trees(**arrays, notes=np.empty((len(arrays["nodes"]), 0)) if notes is None else notes)
    _check_trees(trees, layout, leaves)
    return trees


def _check_trees(trees: Trees, layout: Layout, leaves: Target) -> None:
    n_columns = len(layout.n_codes)
    require(
        trees.n_trees > 0 and not trees.starts[0].any() and (np.diff(trees.starts.T) >= 0).all()
    )
    require(trees.starts.shape[1] == CURVES + 1 and list(map(len, trees[1:])) == trees.lengths)
    require(trees.ranks.shape[1] == layout.n_levels and trees.bags.shape[1] == 3)
    require(trees.values.shape[1] == leaves.n_outputs and (trees.split_columns < n_columns).all())
    for index in range(trees.n_trees):
        _check_tree(tree := trees.one(index), layout.n_codes, leaves.n_pure)
        require(leaves.has_curves == bool(len(tree.curves)))


def _check_tree(tree: Trees, n_codes: Array, n_pure: int) -> None:
    children = left_child(tree.nodes)
    splits = np.flatnonzero(children)
    require(len(tree.nodes) == 2 * len(splits) + 1 == 2 * len(tree.leaf_weights) - 1)
    # Every node but the root has one parent, which comes before it.
    require(np.array_equal(np.sort(children[splits]), np.arange(1, len(children), 2)))
    require((children[splits] > splits).all())
    require((column_of(tree.nodes[splits]) < len(n_codes)).all())
    require((tree.nodes[children == 0] < n_pure + len(tree.values)).all())
    with_sets = column_of(tree.nodes[has_set(tree.nodes) > 0])
    require((n_codes[with_sets] <= 64 * tree.sets.shape[1]).all())
    if len(tree.curves):
        firsts = tree.curves[: len(tree.values) + 1]
        require(firsts[0] == len(tree.values) + 1 == len(firsts) and firsts[-1] == len(tree.curves))
        require((firsts[1:] >= firsts[:-1]).all())
    if tree.notes.shape[1]:  # a link is a split, and not the root
        require(tree.notes.shape[1] == N_NOTES and not tree.notes[0, IS_LINK])
        require(not tree.notes[children == 0, IS_LINK].any())
