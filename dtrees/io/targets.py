"""The stored keys of the targets that families share: classes, numbers, or several of either."""

from typing import Any, TypeVar

import numpy as np
import pandas as pd

from dtrees.model.contents import Keys, require
from dtrees.targets.calibration import Calibration
from dtrees.targets.classes import Classes
from dtrees.targets.counts import Counts
from dtrees.targets.multi_output import side_by_side
from dtrees.targets.target import Target
from dtrees.targets.values import Values

SomeTarget = TypeVar("SomeTarget", bound=Target)
_KINDS: dict[str, Any] = {kind.name: kind for kind in (Classes, Values, Counts)}
_CURVES = Keys(
    classes="classes",
    margins="margins",
    intercepts="intercepts",
    slopes="slopes",
    knots="knots",
    bends="bends",
)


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
    if target.multi_output is not None:
        more["targets"] = list(map(pack_target, target.parts))
    if target.threshold is not None:
        more["positive_from"] = target.threshold
    if target.calibration is not None:
        more["calibration"] = {
            k: one.tolist() for k, one in _CURVES.pack(target.calibration).items()
        }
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
    return with_shared_keys(_unpack_kind(metadata), metadata)


def with_shared_keys(target: SomeTarget, metadata: dict[str, Any]) -> SomeTarget:
    """The target with its stored positive class and baseline, which any kind may have."""
    if (positive := metadata["positive"]) is not None:
        require(len(target.labels) == 2 and positive in (0, 1))
        target = target.replaced(positive=int(positive))
    if metadata["constant"] is not None:
        constant = np.array(metadata["constant"], float)
        require(constant.shape == (target.n_outputs,) and np.isfinite(constant).all())
        target = target.replaced(constant=constant)
    if (threshold := metadata.get("positive_from")) is not None:
        require(positive is not None and 0 <= threshold <= 1)
        target = target.replaced(threshold=float(threshold))
    if "calibration" in metadata:
        target = target.replaced(calibration=_unpack_curves(metadata["calibration"], target))
    return target


def _unpack_curves(stored: dict[str, Any], target: Target) -> Calibration:
    curves = Calibration(**{name: np.array(one) for name, one in _CURVES.unpack(stored).items()})
    classes = range(len(target.labels)) if target.positive is None else [target.positive]
    require(curves.classes.tolist() == [*classes] and (curves.margins > 0).all())
    require(all(len(one) == len(classes) and np.isfinite(one).all() for one in curves))
    require(curves.knots.shape == curves.bends.shape and curves.knots.ndim == 2)
    return curves


def _unpack_kind(metadata: dict[str, Any]) -> Target:
    if "targets" in metadata:
        parts, names = list(map(unpack_target, metadata["targets"])), metadata["target_columns"]
        require(len(parts) == len(names) > 1 and len({type(part) for part in parts}) == 1)
        return side_by_side(parts, names)
    kind, intervals = _KINDS[metadata["target_kind"]], metadata["intervals"]
    if metadata["classes"] is None:
        return kind(float(metadata["centre"]))
    if intervals is not None:
        sides = (pd.Index(side, object).astype(intervals["type"]) for side in intervals["sides"])
        intervals = pd.IntervalIndex.from_arrays(*sides, intervals["closed"])
        require(len(intervals) == len(metadata["classes"]))
    return kind(np.array(metadata["classes"], metadata["class_type"]), intervals)
