"""An ensemble's trees as the attributes of ONNX's operator TreeEnsemble."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble
from dtrees.model.exports.portable import Tests, description, tests_of
from dtrees.model.tree_view import TreeView
from dtrees.tree.nodes import MISSING, column_of, cut_of, has_set, missing_goes_right

_AT_MOST, _MEMBER = 0, 6
_MOST_BYTES, _BYTES_PER_LEAF = 2**31, 40  # the limit is that of Protocol Buffers
_TENSORS = ("nodes_modes", "nodes_splits", "membership_values", "leaf_weights")


def describe_trees(
    model: Ensemble, as_tensor: Callable[[Array], Any]
) -> tuple[dict[str, Any], Array]:
    """The operator's attributes, and [leaf, output]."""
    if (n_bytes := _size_of(model)) > _MOST_BYTES:
        raise InputError(
            f"ONNX holds at most 2 GiB, and this model would take {n_bytes / 2**30:,.1f} GiB. "
            "Use Treelite, or raise min_samples_leaf."
        )
    attributes, leaf_values = _attributes_of(model)
    tensors = {name: as_tensor(attributes[name]) for name in attributes.keys() & _TENSORS}
    return attributes | tensors, leaf_values


def _size_of(model: Ensemble) -> int:
    """The export's rough size in bytes, found without building it."""
    n_numbers = len(model.trees.leaf_weights) * model.leaf_target.n_outputs * gathers_leaves(model)
    if len(model.schema.layout.category_columns):
        n_numbers += sum(_count_members(model.view(index)) for index in range(model.trees.n_trees))
    return len(model.trees.leaf_weights) * _BYTES_PER_LEAF + 8 * n_numbers + len(description(model))


def _count_members(view: TreeView) -> int:
    """A split of a category lists the levels that go apart from missing values, and an end mark."""
    layout, nodes, count = view.predictor.layout, view.tree.nodes, 0
    columns = np.where(view.children > 0, column_of(nodes), -1)
    for column in np.intersect1d(layout.category_columns, columns):
        start, n_codes = layout.level_starts[column], layout.n_codes[column]
        n_by_rank = np.bincount(view.tree.ranks[0, start : start + n_codes], minlength=n_codes)
        n_by_rank[MISSING] = 0
        is_here, n_up_to = columns == column, n_by_rank.cumsum()
        cuts = nodes[is_here & (has_set(nodes) == 0)]
        n_left = n_up_to[np.minimum(cut_of(cuts), len(n_up_to) - 1)]
        count += (
            is_here.sum() + np.where(missing_goes_right(cuts), n_left, n_up_to[-1] - n_left).sum()
        )
        if len(sets := view.tree.sets[is_here & (has_set(nodes) == 1)]):
            sides = np.unpackbits(sets.astype("<i8").view(np.uint8), 1, len(n_by_rank), "little")
            count += (sides != sides[:, [MISSING]]).sum(axis=0) @ n_by_rank
    return int(count)


def gathers_leaves(model: Ensemble) -> bool:
    """A leaf can hold only one number. Where it has more, that is its row in a table of them."""
    return model.leaf_target.n_outputs > 1


def _attributes_of(model: Ensemble) -> tuple[dict[str, Any], Array]:
    pieces, leaf_values, roots = defaultdict[str, list[Any]](list), [], []
    n_splits = n_leaves = 0
    n_targets = model.trees.n_trees if gathers_leaves(model) else model.trees_per_round
    for index in range(model.trees.n_trees):
        view = model.view(index)
        tests = tests_of(view, model) if view.children[0] else _NO_TEST
        for name, values in _describe_splits(view, tests, n_splits, n_leaves).items():
            pieces[name].append(values)
        pieces["leaf_targetids"].append(np.full(len(view.leaves), index % n_targets))
        leaf_values.append(view.leaf_outputs)
        roots.append(n_splits)
        n_splits, n_leaves = n_splits + len(tests.nodes), n_leaves + len(view.leaves)
    values = np.vstack(leaf_values)
    arrays = {name: np.concatenate(parts) for name, parts in pieces.items()}
    arrays["leaf_weights"] = np.arange(float(n_leaves)) if gathers_leaves(model) else values[:, 0]
    attributes = {
        name: array if name in _TENSORS else array.astype(np.int64).tolist()
        for name, array in arrays.items()
        if len(array)
    }
    return attributes | {"n_targets": n_targets, "tree_roots": roots}, values


def _describe_splits(view: TreeView, tests: Tests, n_splits: int, n_leaves: int) -> dict[str, Any]:
    is_leaf = view.children == 0
    numbers = np.where(is_leaf, n_leaves + is_leaf.cumsum(), n_splits + (~is_leaf).cumsum()) - 1
    modes = np.full(len(tests.nodes), _AT_MOST, np.uint8)
    modes[list(tests.members)] = _MEMBER
    members = [number for levels in tests.members.values() for number in (*levels, np.nan)]
    return {
        "nodes_modes": modes,
        "nodes_featureids": tests.columns,
        "nodes_splits": tests.thresholds,
        "membership_values": np.array(members, np.float64),
        "nodes_missing_value_tracks_true": tests.passes_missing,
        "nodes_trueleafs": is_leaf[tests.if_passed],
        "nodes_truenodeids": numbers[tests.if_passed],
        "nodes_falseleafs": is_leaf[tests.if_failed],
        "nodes_falsenodeids": numbers[tests.if_failed],
    }


# A tree must start with a test. Both ways out of this one lead to the only leaf.
_ZERO = np.zeros(1, np.int64)
_NO_TEST = Tests(_ZERO, _ZERO, np.zeros(1), {}, _ZERO, _ZERO, _ZERO)
