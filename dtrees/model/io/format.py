"""An ensemble as JSON and flat arrays, and back. `docs/model-format.md` describes the fields."""

from typing import Any

import numpy as np

from dtrees.kernels import Array
from dtrees.model.boosted import LOSSES, Booster, count_outputs
from dtrees.model.ensemble import Ensemble, Origin
from dtrees.model.io.container import FORMAT_VERSION, Contents
from dtrees.model.quantiles import LeafTargets
from dtrees.table.schema import Schema
from dtrees.tree.bag import Sampling
from dtrees.tree.nodes import column_of, has_set, left_child
from dtrees.tree.rules import Layout
from dtrees.tree.trees import UNEVEN, Trees

_OF_TREES = [name for name in Trees._fields if name != "gains"]  # those serve only a fit
_TYPES = {  # of each array, with its number of dimensions
    "starts": (np.int64, 2),
    "nodes": (np.int64, 1),
    "sets": (np.int64, 2),
    "values": (np.float64, 2),
    "leaf_weights": (np.float32, 1),
    "split_columns": (np.uint32, 1),
    "column_shares": (np.float64, 1),
    "ranks": (np.uint16, 2),
    "bags": (np.int64, 2),
    "edges": (np.float64, 1),
    "edge_starts": (np.int64, 1),
    "class_weights": (np.float64, 1),
    "baseline": (np.float64, 1),
    "points": (np.float64, 1),
    "first_entries": (np.int64, 1),
    "places": (np.uint16, 1),
    "shares": (np.float32, 1),
}


def pack(model: Ensemble) -> Contents:
    schema, schema_arrays = model.schema.to_plain()
    sampling = model.origin.sampling._asdict()
    arrays = {"class_weights": sampling.pop("class_weights"), **schema_arrays}
    classes = model.classes
    metadata = {
        "format_version": FORMAT_VERSION,
        "schema": schema,
        "classes": None if classes is None else classes.tolist(),
        "class_type": None if classes is None else classes.dtype.str,
        "centre": model.centre,
        "votes_hard": model.votes_hard,
        "origin": vars(model.origin) | {"sampling": sampling},
    }
    if model.leaf_targets is not None:
        arrays |= model.leaf_targets._asdict()
    if model.booster is not None:
        metadata["loss"], arrays["baseline"], metadata["quantile"] = model.booster
    return Contents(metadata, arrays | pack_trees(model.trees))


def pack_trees(trees: Trees) -> dict[str, Array]:
    return {name: getattr(trees, name) for name in _OF_TREES}


def unpack(contents: Contents) -> Ensemble:
    """Raises ValueError, LookupError or TypeError unless kernels can safely use the arrays."""
    metadata, arrays = contents.metadata, _typed(contents.arrays)
    schema = Schema.from_plain(metadata["schema"], arrays)
    _check_schema(schema)
    labels, origin = metadata["classes"], metadata["origin"]
    classes = None if labels is None else np.array(labels, metadata["class_type"])
    n_classes = 0 if classes is None else len(classes)
    sampling = Sampling(**origin["sampling"], class_weights=arrays["class_weights"])
    _require(len(sampling.class_weights) in (0, n_classes))
    booster = None
    if "loss" in metadata:
        booster = Booster(metadata["loss"], arrays["baseline"], metadata["quantile"])
        _require(booster.loss in LOSSES and len(booster.baseline) == count_outputs(n_classes))
        _require((booster.loss == "log_loss") == bool(n_classes))
    return Ensemble(
        schema,
        classes,
        float(metadata["centre"]),
        bool(metadata["votes_hard"]),
        unpack_trees(arrays, schema.layout, 0 if booster else n_classes),
        Origin(**origin | {"sampling": sampling}),
        _unpack_leaf_targets(arrays) if "points" in arrays else None,
        booster,
    )


def _unpack_leaf_targets(arrays: dict[str, Array]) -> LeafTargets:
    targets = LeafTargets(*(arrays[name] for name in LeafTargets._fields))
    starts = targets.first_entries
    _require(len(starts) == len(arrays["nodes"]) + 1 and (np.diff(starts, prepend=0) >= 0).all())
    _require(starts[-1] == len(targets.places) == len(targets.shares))
    _require(targets.places.max() < len(targets.points))
    return targets


def unpack_trees(arrays: dict[str, Array], layout: Layout, n_classes: int) -> Trees:
    stored = _typed({name: arrays[name] for name in _OF_TREES})
    trees = Trees(**stored, gains=np.empty((len(stored["nodes"]), 0)))
    n_trees, n_columns = trees.n_trees, len(layout.n_codes)
    _require(n_trees > 0 and not trees.starts[0].any() and (np.diff(trees.starts.T) >= 0).all())
    for name, part in UNEVEN.items():
        _require(len(getattr(trees, name)) == trees.starts[-1, part])
    _require(trees.ranks.shape == (n_trees, layout.n_levels) and trees.bags.shape == (n_trees, 3))
    _require(trees.values.shape[1] == max(n_classes, 1) and (trees.split_columns < n_columns).all())
    for index in range(n_trees):
        _check_tree(trees.one(index), n_columns, n_classes)
    return trees


def _typed(arrays: dict[str, Array]) -> dict[str, Array]:
    for name, array in arrays.items():
        _require((array.dtype, array.ndim) == _TYPES[name])
    # A read-only array would make Numba compile each kernel a second time.
    return {name: np.require(array, requirements=["C", "A", "W"]) for name, array in arrays.items()}


def _check_schema(schema: Schema) -> None:
    n_columns, starts, selection = len(schema.kinds), schema.edge_starts, schema.selection
    _require(0 < n_columns == len(schema.names) == len(selection.positions) == len(starts) - 1)
    _require(all(0 <= position < selection.n_columns for position in selection.positions))
    _require(starts[0] == 0 and starts[-1] == len(schema.edges) and (np.diff(starts) >= 0).all())
    for column, levels in schema.levels.items():
        _require(0 <= column < n_columns and all(code > 0 for code in levels.codes.values()))
    _require(schema.layout.n_codes.max() <= 2**16)


def _check_tree(tree: Trees, n_columns: int, n_classes: int) -> None:
    children = left_child(tree.nodes)
    splits = np.flatnonzero(children)
    _require(len(tree.nodes) == 2 * len(splits) + 1 == 2 * len(tree.leaf_weights) - 1)
    # Every node but the root has one parent, which comes before it.
    _require(np.array_equal(np.sort(children[splits]), np.arange(1, len(children), 2)))
    _require((children[splits] > splits).all())
    _require((column_of(tree.nodes[splits]) < n_columns).all())
    _require((tree.nodes[children == 0] < n_classes + len(tree.values)).all())
    _require(tree.sets.shape[1] or not has_set(tree.nodes).any())


def _require(condition: Any) -> None:
    if not condition:
        raise ValueError("an index or a size is out of range")
