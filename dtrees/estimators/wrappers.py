"""Score a scikit-learn pipeline, search or calibrated model that wraps a dtrees estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from dtrees.errors import InputError, InputTypeError
from dtrees.estimators.base import TreeEstimator
from dtrees.estimators.fitted import Fitted
from dtrees.model.base import Model
from dtrees.model.precomputed import PrecomputedOutputs
from dtrees.model.shaping import in_graph_once
from dtrees.table.container_types import has_labels, is_dask_frame, is_lazy
from dtrees.table.containers import as_table
from dtrees.table.pairing import check_indexes_in_memory
from dtrees.table.selection import positions_of
from dtrees.table.source import Source
from dtrees.table.target_columns import Names, as_targets, is_column_name, names_among
from dtrees.targets.classes import Classes
from dtrees.targets.target import Target


def estimator_in(model: Any) -> TreeEstimator:
    """The dtrees estimator inside a model. If it was calibrated in folds, the first fold's."""
    if isinstance(model, TreeEstimator):
        return model
    if isinstance(model, Pipeline):
        return estimator_in(model[-1])
    if isinstance(model, FrozenEstimator):
        return estimator_in(model.estimator)
    if hasattr(model, "calibrated_classifiers_"):
        return estimator_in(model.calibrated_classifiers_[0].estimator)
    if hasattr(model, "best_estimator_") and hasattr(model, "predict"):
        return estimator_in(model.best_estimator_)
    raise InputTypeError(
        f"Expected a fitted dtrees estimator, got a {type(model).__name__}. Pass one, or a fitted "
        "pipeline or calibrated model around one, or read its file with dtrees.load."
    )


def is_calibrated(model: Any) -> bool:
    """Whether a wrapper may change the predictions of the estimator in it."""
    while isinstance(model, Pipeline):
        model = model[-1]
    return not isinstance(model, TreeEstimator)


@dataclass(frozen=True)
class Wrapper:
    """A fitted wrapper, which gives outputs like those of the model in it."""

    outer: Any
    target: Target

    @staticmethod
    def of(model: Any, offset: Any) -> "Wrapper":
        inner = Fitted(estimator_in(model))
        if offset is not None or inner.model.offset_name == "":
            raise InputError(
                f"A {type(model).__name__} passes on no offset. Fit with the name of a column as "
                "offset, or take the booster out of it."
            )
        target = inner.model.target
        if len(target.labels) and len(model.classes_) > len(target.labels):
            target = Classes(np.asarray(model.classes_))  # as the first fold lacked a class
        return Wrapper(model, target)

    def outputs(self, rows: Any) -> pd.DataFrame:
        is_empty = not (rows.shape[0] if hasattr(rows, "shape") else len(rows))
        found = np.empty(0) if is_empty else self._predict(rows)
        values = np.asarray(np.hstack(found) if isinstance(found, list) else found, float)
        index = rows.index if isinstance(rows, pd.DataFrame | pd.Series) else None
        return pd.DataFrame(values.reshape(-1, self.target.n_outputs), index)

    def _predict(self, rows: Any) -> Any:
        if not self.target.is_supervised:
            return -self.outer.score_samples(rows)
        return (self.outer.predict_proba if self.target.has_classes else self.outer.predict)(rows)

    def split(self, X: Any, *columns: Any) -> list[Any]:
        """X as the wrapper takes it, and the values of these columns, which may be names."""
        columns = tuple(as_targets(column, X) for column in columns)
        named = names_among(columns)
        known = list(getattr(self.outer, "feature_names_in_", ()))
        if not (named or (known and has_labels(X))):
            return [X, *columns]
        X = as_table(X)
        labels = dict(
            zip(named, X.columns[positions_of(named, X, "An argument names")], strict=True)
        )
        values = [X[labels[one]] if is_column_name(one) else one for one in columns]
        values = [X[[*map(labels.get, one)]] if isinstance(one, Names) else one for one in values]
        fitted = Fitted(estimator_in(self.outer)).model
        if known == fitted.schema.names and (fitted.schema.selection.dates or fitted.offset_name):
            known = [*fitted.schema.selection.inputs, *filter(None, [fitted.offset_name])]
        if known:
            return [X.iloc[:, positions_of(known, X, "The model needs")], *values]
        return [X.drop(columns=list(labels.values())), *values]


def to_score(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    by: Any = None,
) -> tuple[Model, Source]:
    """The model and rows to score. A wrapper's outputs take the place of X in the pairing."""
    if isinstance(model, TreeEstimator):
        return Fitted(model).to_score(X, y, sample_weight, groups, offset, by=by)
    wrapper, inner = Wrapper.of(model, offset), Fitted(estimator_in(model))
    inner.check_scorable()
    X, y, sample_weight, _, by = wrapper.split(X, y, sample_weight, groups, by)
    width, shared = wrapper.target.n_outputs, in_graph_once(wrapper)
    if not is_lazy(X):
        check_indexes_in_memory(X, {"target": y, "weights": sample_weight, "by": by})
        outputs = wrapper.outputs(X).to_numpy()  # without an index, which may not be X's own
    elif is_dask_frame(X):
        outputs = X.map_partitions(_outputs, shared, meta=dict.fromkeys(range(width), float))
    else:
        shape = {"chunks": (X.chunks[0], width), "meta": np.empty((0, width))}
        outputs = as_table(X).map_blocks(_outputs_as_array, shared, **shape)
    source = inner.outputs_with_targets(outputs, y, sample_weight, by)
    return PrecomputedOutputs(inner.model.without_bulk(), wrapper.target), source


def _outputs(rows: Any, wrapper: Wrapper) -> pd.DataFrame:
    return wrapper.outputs(rows)


def _outputs_as_array(rows: Any, wrapper: Wrapper) -> Any:
    return wrapper.outputs(rows).to_numpy()
