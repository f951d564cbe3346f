"""The stored keys of a model, and the way between them and the types in memory.

No key is taken from the name of a field, so those are free to change. `docs/model-format.md`
describes the keys. To change one, raise `FORMAT_VERSION` and add a migration.
"""

from typing import Any

import numpy as np

import dtrees
from dtrees.errors import InputError
from dtrees.families.boosting.model import Boosted
from dtrees.families.forest.model import Averaged
from dtrees.families.forest.quantiles import LeafTargets
from dtrees.families.mars.model import Spline
from dtrees.families.mars.terms import Terms
from dtrees.io import container
from dtrees.io.checks import (
    check_leaf_targets,
    check_pieces,
    check_schema,
    check_spline,
)
from dtrees.io.container import Contents
from dtrees.io.edges import pack_edges, unpack_edges
from dtrees.io.keys import Keys, require, typed
from dtrees.io.migrations import migrated
from dtrees.io.stored_trees import Piece, Shelf, StoredTrees
from dtrees.io.targets import pack_target, unpack_target
from dtrees.io.tree_arrays import TREES, unpack_trees
from dtrees.kernels import Array
from dtrees.model.base import Model
from dtrees.model.ensemble import Ensemble
from dtrees.model.fitted import Fit
from dtrees.model.origin import Origin
from dtrees.table.levels import Levels
from dtrees.table.schema import Schema
from dtrees.table.selection import Selection
from dtrees.table.survey.advice import without_levels
from dtrees.targets.losses.catalogue import loss_for
from dtrees.tree import Sampling

_KINDS = ("empty", "number", "boolean", "text", "date", "zoned_date", "duration", "time_of_day")
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError)


_FIT = Keys(
    strategy="strategy",
    report="report",
    parameters="parameters",
    attributes="attributes",
    warnings="warnings",
    spelling="spelling",
)
_SELECTION = Keys(
    names="names", positions="positions", n_columns="n_columns", by_name="by_name", dates="dates"
)
_LEVELS = Keys(
    codes="codes",
    is_ordered="is_ordered",
    rare_code="rare_code",
    n_unnamed="n_unnamed",
    last_code="last_code",
    sketch="sketch",
    kept_spelt="spelt",
)
_ORIGIN = Keys(
    seed="seed",
    n_rows="n_rows",
    checksum="checksum",
    sampling="sampling",
    target_name="target",
    bag_version="bag_version",
    kernel_version="kernel_version",
)
_SAMPLING = Keys(
    bootstrap="bootstrap", rate="rate", unit="unit", group_rate="group_rate", n_folds="n_folds"
)
_LEAF_TARGETS = Keys(
    points="points", first_entries="first_entries", places="places", shares="shares"
)
_TERMS = Keys(starts="term_starts", columns="factor_columns", kinds="factor_kinds", knots="knots")
_SPLINE = Keys(coefficients="coefficients", shares="importances")


def pack(fit: Fit, estimator: str | None = None) -> Contents:
    """For a file, which names the estimator's class, or for a pickle."""
    model, sampling = fit.model, fit.model.origin.sampling
    schema = model.thinned_schema()
    metadata = {
        "format_version": container.FORMAT_VERSION,
        "schema": _pack_schema(schema),
        **pack_target(model.target),
        "votes_hard": isinstance(model, Ensemble) and model.predictor.votes_hard,
        "origin": _ORIGIN.pack(model.origin) | {"sampling": _SAMPLING.pack(sampling)},
    }
    arrays = {"class_weights": sampling.class_weights, **pack_edges(schema)}
    if isinstance(model, Boosted):
        metadata |= {"loss": model.loss.name, "loss_parameter": model.loss.parameter}
        metadata["offset"] = model.offset_name
        arrays["baseline"] = model.baseline
    elif isinstance(model, Averaged) and model.leaf_targets is not None:
        arrays |= _LEAF_TARGETS.pack(model.leaf_targets)
    if (errors := getattr(model, "leaf_errors", None)) is not None:
        arrays["leaf_errors"] = errors
    if isinstance(model, Ensemble) and not model.is_stored and model.trees.notes.size:
        arrays["notes"] = model.trees.notes
    metadata |= {"saved_by": dtrees.__version__} | _FIT.pack(fit)
    metadata["warnings"] = without_levels(fit.warnings, model.schema, schema)
    metadata |= {"estimator": estimator} if estimator else {}
    if isinstance(model, Spline):
        arrays["knot_digits"] = model.knot_digits()
        return Contents(metadata, arrays | _TERMS.pack(model.terms) | _SPLINE.pack(model))
    assert isinstance(model, Ensemble)
    if isinstance(trees := model.trees, StoredTrees):
        folder = None if estimator else trees.shelf.folder  # an index lies beside its pieces
        metadata["store"] = {"folder": folder, "prefix": trees.shelf.prefix}
        pieces = np.array(trees.pieces, np.int64)
        return Contents(metadata, arrays | {"pieces": pieces, "importances": trees.shares})
    return Contents(metadata, arrays | TREES.pack(model.trees))


def pieces_in(contents: Contents) -> tuple[str | None, list[Piece]]:
    """Of a store's index: how their names start, and the pieces."""
    if "store" not in contents.metadata:
        return None, []
    return contents.metadata["store"]["prefix"], [
        *map(Piece._make, contents.arrays["pieces"].tolist())
    ]


def unpack(contents: Contents, subject: str, folder: str = "") -> tuple[Fit, str | None, str]:
    """Also the estimator's class if it is named, and the release that stored it.

    `folder` is that of a file.
    """
    try:
        metadata, arrays = migrated(contents, subject)
        fit = Fit(_unpack_model(metadata, typed(arrays), folder), **_FIT.unpack(metadata))
        return fit, metadata.get("estimator"), metadata["saved_by"]
    except InputError:
        raise
    except _DAMAGE as error:
        raise container.damaged(subject) from error


def _pack_schema(schema: Schema) -> dict[str, Any]:
    no_missing = schema.had_no_missing
    return {
        "selection": _SELECTION.pack(schema.selection),
        "kinds": [_KINDS[kind] for kind in schema.kinds],
        "levels": {str(column): _LEVELS.pack(one) for column, one in schema.levels.items()},
        "is_sparse": schema.is_sparse,
        "with_gaps": None if no_missing is None else np.flatnonzero(~no_missing).tolist(),
    }


def _unpack_schema(metadata: dict[str, Any], arrays: dict[str, Array]) -> Schema:
    stored, units = metadata["schema"], metadata["spelling"].get("units", {})
    selection = Selection(**_SELECTION.unpack(stored["selection"]))
    kinds = np.array([_KINDS.index(kind) for kind in stored["kinds"]], np.int8)
    levels = {int(at): Levels(**_LEVELS.unpack(one)) for at, one in stored["levels"].items()}
    with_gaps = stored["with_gaps"]
    schema = Schema(
        selection,
        kinds,
        levels=levels,
        is_sparse=bool(stored["is_sparse"]),
        had_no_missing=None if with_gaps is None else ~np.isin(np.arange(len(kinds)), with_gaps),
        percentages=tuple(at for at, name in enumerate(selection.names) if units.get(name) == "%"),
        **unpack_edges(arrays),
    )
    check_schema(schema)
    return schema


def _unpack_model(metadata: dict[str, Any], arrays: dict[str, Array], folder: str) -> Model:
    schema, target = _unpack_schema(metadata, arrays), unpack_target(metadata)
    rates, by_class = _SAMPLING.unpack(metadata["origin"]["sampling"]), arrays["class_weights"]
    require(len(by_class) in (0, len(target.labels)))
    sampling = Sampling(**rates, class_weights=by_class)
    origin = Origin(**_ORIGIN.unpack(metadata["origin"] | {"sampling": sampling}))
    if "knots" in arrays:
        terms = Terms(**_TERMS.unpack(arrays))
        fitted, digits = _SPLINE.unpack(arrays), arrays.get("knot_digits")
        check_spline(spline := Spline(schema, target, origin, terms, kept_digits=digits, **fitted))
        return spline
    if "loss" in metadata:
        loss = loss_for(metadata["loss"], target)(target, metadata["loss_parameter"])
        require(len(arrays["baseline"]) == loss.n_scores)
        trees = unpack_trees(arrays, schema.layout, Boosted.leaf_target)
        return Boosted(schema, target, trees, origin, arrays["baseline"], loss, metadata["offset"])
    zeros, votes_hard = np.zeros(target.n_outputs), bool(metadata["votes_hard"])
    if "store" in metadata:
        prefix, pieces = pieces_in(Contents(metadata, arrays))
        check_pieces(prefix, pieces, arrays["importances"], len(schema.names))
        shelf = Shelf(metadata["store"]["folder"] or folder, str(prefix), schema.layout, target)
        stored: Any = StoredTrees(shelf, pieces, arrays["importances"])
        return Averaged(schema, target, stored, origin, zeros, votes_hard)
    trees, leaf_targets = unpack_trees(arrays, schema.layout, target), None
    if "points" in arrays:
        check_leaf_targets(leaf_targets := LeafTargets(**_LEAF_TARGETS.unpack(arrays)), trees)
    errors = arrays.get("leaf_errors")
    require(errors is None or (trees.n_trees == 1 and len(errors) == len(trees.leaf_weights)))
    return Averaged(schema, target, trees, origin, zeros, votes_hard, leaf_targets, errors)
