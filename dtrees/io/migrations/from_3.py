"""From format version 3 to 4."""

import itertools
from typing import Any

import numpy as np

from dtrees.kernels import Array
from dtrees.model.contents import Contents
from dtrees.tree.nodes import left_child
from dtrees.tree.trees import CURVES, NODES, VALUES


def migrate(contents: Contents) -> Contents:
    metadata, arrays = contents
    if "starts" in arrays:
        starts = np.pad(arrays["starts"], [(0, 0), (0, 1)])
        arrays = arrays | {"starts": starts, "curves": np.empty(0, np.int64)}
        if metadata["target_kind"] == "survival":
            arrays |= _split_curves(starts, arrays["nodes"].copy(), arrays["values"][:, 0])
    if "schema" not in metadata:  # a checkpoint
        return Contents(metadata, arrays)
    metadata = metadata | {"kind": _kind_of(contents)}
    metadata["read_options"] = metadata.pop("spelling")
    if metadata["kind"] == "isolation":
        sampling = metadata["origin"]["sampling"]
        metadata |= {"threshold": metadata["centre"], "n_samples": int(sampling["rate"])}
        metadata["origin"] = metadata["origin"] | {"sampling": sampling | {"rate": 1.0}}
    if metadata["kind"] == "boosting":
        metadata |= _booster_keys(metadata)
    return Contents(metadata, arrays)


def _booster_keys(metadata: dict[str, Any]) -> dict[str, Any]:
    """Without `hessian_factor`, and without a holdout that is not made as folds are."""
    parameters = dict(metadata["parameters"])
    parameters.pop("hessian_factor", None)
    holdout = dict(metadata["attributes"].get("holdout") or {})
    attributes = {"holdout": holdout if holdout.pop("is_stratified", False) else None}
    keys = {"parameters": parameters, "attributes": metadata["attributes"] | attributes}
    if (n_classes := len(metadata["classes"] or ())) > 2:
        keys["loss_parameter"] = n_classes / (n_classes - 1)
    return keys


def _kind_of(contents: Contents) -> str:
    metadata, arrays = contents
    if "knots" in arrays:
        return "mars"
    if "loss" in metadata:
        return "boosting"
    if "n_estimators" not in metadata["parameters"]:
        return "tree"
    return {"survival": "survival", "anomalies": "isolation"}.get(metadata["target_kind"], "forest")


def _split_curves(starts: Array, nodes: Array, values: Array) -> dict[str, Array]:
    """Move the steps of survival curves out of `values`, where they followed each leaf's risk.

    A step has its sign bit set, and a risk does not.
    """
    new_starts, risks, curves = starts.copy(), [], []
    for index, (start, stop) in enumerate(itertools.pairwise(starts)):
        own_nodes, own = nodes[start[NODES] : stop[NODES]], values[start[VALUES] : stop[VALUES]]
        is_step, is_leaf = np.signbit(own), left_child(own_nodes) == 0
        rows = np.flatnonzero(~is_step)
        own_nodes[is_leaf] = rows.searchsorted(own_nodes[is_leaf])
        steps_before = np.append(rows, len(own)) - np.arange(len(rows) + 1)
        risks.append(own[rows])
        curves.append(np.append(len(rows) + 1 + steps_before, own[is_step].view(np.int64)))
        new_starts[index + 1, VALUES] = new_starts[index, VALUES] + len(rows)
        new_starts[index + 1, CURVES] = new_starts[index, CURVES] + len(curves[-1])
    return {
        "starts": new_starts,
        "nodes": nodes,
        "values": np.concatenate(risks)[:, None],
        "curves": np.concatenate(curves),
    }
