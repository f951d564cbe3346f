"""The stored keys of each kind of target."""

from typing import Any

import numpy as np
import pandas as pd

from dtrees.families.survival.target import Survival, Timeline
from dtrees.io.keys import require
from dtrees.metrics.concordance import N_TIME_BINS
from dtrees.targets.kinds import kind_named
from dtrees.targets.multi_output import side_by_side
from dtrees.targets.target import Target

_TIMELINE = "knots", "cumulative_hazards", "times", "middles", "edges"


def pack_target(target: Target) -> dict[str, Any]:
    labels, intervals = target.labels, getattr(target, "intervals", None)
    if intervals is not None:  # as text, since JSON has neither dates nor infinity
        sides = [list(map(str, side)) for side in (intervals.left, intervals.right)]
        intervals = {
            "type": str(intervals.dtype.subtype),
            "closed": intervals.closed,
            "sides": sides,
        }
    more: dict[str, Any] = {"target_columns": list(target.names)} if target.names else {}
    if isinstance(target, Survival):
        more["timeline"] = dict(
            zip(_TIMELINE, map(np.ndarray.tolist, target.timeline), strict=True)
        )
    if target.multi_output is not None:
        more["targets"] = list(map(pack_target, target.parts))
    return more | {
        "target_kind": target.name,
        "classes": labels.tolist() or None,
        "class_type": labels.dtype.str if len(labels) else None,
        "intervals": intervals,
        "centre": target.centre,
        "positive": target.positive,
        "constant": None if target.constant is None else target.constant.tolist(),
    }


def unpack_target(metadata: dict[str, Any]) -> Target:
    """Before version 3, the second class was the positive one, and no constant was kept."""
    target = _unpack_kind(metadata)
    if (positive := metadata.get("positive")) is not None:
        require(len(target.labels) == 2 and positive in (0, 1))
        target = target.replaced(positive=int(positive))
    if metadata.get("constant") is not None:
        constant = np.array(metadata["constant"], float)
        require(constant.shape == (target.n_outputs,) and np.isfinite(constant).all())
        target = target.replaced(constant=constant)
    return target


def _unpack_kind(metadata: dict[str, Any]) -> Target:
    if "targets" in metadata:
        parts, names = list(map(unpack_target, metadata["targets"])), metadata["target_columns"]
        require(len(parts) == len(names) > 1 and len({type(part) for part in parts}) == 1)
        return side_by_side(parts, names)
    if "timeline" in metadata:
        line = Timeline(*(np.array(metadata["timeline"][key], float) for key in _TIMELINE))
        require(len(line.knots) == len(line.cumulative_hazards) and len(line.edges) < N_TIME_BINS)
        require(len(line.times) == len(line.middles) > 0 and len(metadata["target_columns"]) == 2)
        return Survival(line, metadata["target_columns"])
    kind, intervals = kind_named(metadata["target_kind"]), metadata["intervals"]
    if metadata["classes"] is None:
        return kind(float(metadata["centre"]))
    if intervals is not None:
        sides = (pd.Index(side, object).astype(intervals["type"]) for side in intervals["sides"])
        intervals = pd.IntervalIndex.from_arrays(*sides, intervals["closed"])
        require(len(intervals) == len(metadata["classes"]))
    return kind(np.array(metadata["classes"], metadata["class_type"]), intervals)
