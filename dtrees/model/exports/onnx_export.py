"""Any model for ONNX: the nodes of its family, such as its trees, and then its link function."""

from collections import defaultdict
from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.model.base import Model
from dtrees.model.ensemble import Ensemble
from dtrees.model.exports.onnx_statistics import add_statistics
from dtrees.model.exports.portable import METADATA_KEY, Tests, description, tests_of
from dtrees.model.onnx_graph import Graph
from dtrees.model.tree_view import TreeView
from dtrees.tree.nodes import MISSING, column_of, cut_of, has_set, missing_goes_right

_INVERSE_LINKS = {"identity": None, "log": "Exp", "logit": "Softmax", "softmax": "Softmax"}
_AT_MOST, _MEMBER = 0, 6
_MOST_BYTES, _BYTES_PER_LEAF = 2**31, 40  # the limit is that of Protocol Buffers
_TENSORS = ("nodes_modes", "nodes_splits", "membership_values", "leaf_weights")


def build(model: Model) -> Any:
    graph, target = Graph(), model.target
    metadata = {METADATA_KEY: description(model)}
    raw = model.add_to_onnx(graph)
    if model.link == "logit":  # the first class's raw score is 0
        raw = graph.add("Mul", raw, np.array([0.0, 1.0][-target.n_outputs :]))
    if operator := _INVERSE_LINKS[model.link]:
        graph.add(operator, raw)
    return graph.finish(len(model.schema.names), target.output_name, target.n_outputs, metadata)


def add_trees(graph: Graph, model: Ensemble) -> str:
    """Add the nodes that give an ensemble's raw scores, and return the name of those."""
    if (n_bytes := _size_of(model)) > _MOST_BYTES:
        raise InputError(
            f"ONNX holds at most 2 GiB, and this model would take {n_bytes / 2**30:,.1f} GiB. "
            "Use Treelite, or raise min_samples_leaf."
        )
    attributes, leaf_values = _describe_trees(model)
    for name in attributes.keys() & _TENSORS:
        attributes[name] = graph.onnx.numpy_helper.from_array(attributes[name])
    raw = graph.add("TreeEnsemble", add_statistics(graph, model), domain="ai.onnx.ml", **attributes)
    if _gathers(model):
        leaves = graph.add("Cast", raw, to=graph.onnx.TensorProto.INT64)
        by_tree = graph.add("Gather", leaf_values, leaves)
        raw = graph.add("ReduceMean", by_tree, np.array([1]), keepdims=0)
    elif model.divisor > 1:
        raw = graph.add("Div", raw, float(model.divisor))
    return graph.add("Add", raw, model.baseline) if model.baseline.any() else raw


def _size_of(model: Ensemble) -> int:
    """The export's rough size in bytes, found without building it."""
    n_numbers = len(model.trees.leaf_weights) * model.leaf_target.n_outputs * _gathers(model)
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


def _gathers(model: Ensemble) -> bool:
    """A leaf can hold only one number. Where it has more, that is its row in a table of them."""
    return model.leaf_target.n_outputs > 1


def _describe_trees(model: Ensemble) -> tuple[dict[str, Any], Array]:
    """The operator's attributes, and [leaf, output]."""
    pieces, leaf_values, roots = defaultdict[str, list[Any]](list), [], []
    n_splits = n_leaves = 0
    n_targets = model.trees.n_trees if _gathers(model) else model.trees_per_round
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
    arrays["leaf_weights"] = np.arange(float(n_leaves)) if _gathers(model) else values[:, 0]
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
