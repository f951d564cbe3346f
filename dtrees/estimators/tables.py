"""How an estimator takes a table: to train on, to score or to predict for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import column_or_1d

from dtrees.errors import InputError, warn
from dtrees.families.boosting.model import Boosted
from dtrees.messages import Wording, listing
from dtrees.model.base import Model
from dtrees.model.fitted import Fit
from dtrees.model.maps import predict_map
from dtrees.model.prediction import Output, predict
from dtrees.runtime.current import count_threads, current_runner, equip_current_cluster
from dtrees.runtime.progress import Progress
from dtrees.runtime.runner import Runner
from dtrees.table import rasters
from dtrees.table.container_types import has_labels, is_lazy
from dtrees.table.containers import as_table
from dtrees.table.leaks import named_if_column
from dtrees.table.pairing import check_indexes_in_memory
from dtrees.table.selection import Selection, declared_categories, ignored_in, positions_of, select
from dtrees.table.source import Source
from dtrees.table.target_columns import (
    Names,
    as_targets,
    is_column_name,
    names_among,
    names_of_targets,
    with_dataset_of_targets,
)
from dtrees.targets.kinds import kinds_by_criterion
from dtrees.targets.multi_output import MultiOutputOf
from dtrees.targets.target import TargetKind
from dtrees.training.reading import Request
from dtrees.training.scoring.by_row import predict_source

_OFFSET = Wording("offset", "--offset")


@dataclass(eq=False, repr=False, kw_only=True)
class TakesTables(BaseEstimator):
    max_bins: int = 255
    categorical_features: Any = None
    date_parts: Any = False
    ignore: Any = None
    missing_target: str = "error"
    n_jobs: int | None = None
    verbose: int | None = None

    _task: ClassVar[str]
    _takes_offsets: ClassVar[bool] = False
    _is_multi_output: ClassVar[bool] = False  # targets
    _takes_sparse_codes: ClassVar[bool] = True

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in vars(self)

    @property
    def _fitted(self) -> Fit:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fit

    @property
    def _model(self) -> Model:
        return self._fitted.model

    def _runner(self) -> Runner:
        return current_runner(self.n_jobs, Progress(self.verbose))

    def _target_kind(self, names: Sequence[str] = ()) -> TargetKind:
        """`names` are those of the target's columns, if it has several."""
        kinds = kinds_by_criterion(self._task)
        kind: Any = kinds.get(getattr(self, "criterion", ""), next(iter(kinds.values())))
        if names and not self._is_multi_output:
            raise InputError(
                f"y should be a 1d array or one column's name, and it has {len(names):,} columns. "
                f"A {type(self).__name__} learns one target. For several, use a forest or a "
                "decision tree, or fit one model for each."
            )
        return MultiOutputOf(kind, list(names)) if names else kind

    def _request(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, offset: Any = None, order: Any = None
    ) -> Request:
        """The training data. A column that gives the `order` is a feature too."""
        check_indexes_in_memory(X, {"order": order})
        X, y = with_dataset_of_targets(X, y)
        y = named_if_column(y, X)
        columns = self._columns(X, y, sample_weight, groups, offset) | {"order": order}
        y = columns.get("target")
        kind = self._target_kind(
            names := names_of_targets(y) if not rasters.is_raster(X) or isinstance(y, Names) else []
        )
        if rasters.is_raster(X):  # an ignored variable has no say in the grid
            needed = [*names_among(columns.values()), *np.atleast_1d(self.date_parts).tolist()]
            ignored = ignored_in(rasters.header_of(X), self.ignore, needed)
            X, columns = rasters.with_columns(X.assign(dict.fromkeys(ignored, 0)), columns)
        taken = columns | ({"order": None} if is_column_name(order) else {})
        table = as_table(X)
        selection = select(table, names_among(taken.values()), self.ignore, self.date_parts)
        declared = declared_categories(table, selection, self.categorical_features)
        table = selection.completed(table)
        features = selection.find_in(table, type(self).__name__)
        if selection.by_name and _name_of(y) in selection.names:
            warn(
                f"y is named {_name_of(y)!r}, and so is a feature in X. If y is made from that "
                "column, it may give the answer away: leave it out with ignore."
            )
        if has_labels(y) and (both := [name for name in names if name in selection.names]):
            warn(
                f"y has {listing(both)}, and so has X, where they may give the answer away. "
                "Leave them out with ignore."
            )
        return Request(
            Source.of(
                table, features, drops_missing_targets=self.missing_target == "drop", **columns
            ),
            selection,
            declared,
            kind,
            int(self.max_bins),
            ", ".join(names) or _name_of(y),
            None if offset is None else offset if isinstance(offset, str) else "",
            may_stay_sparse=self._takes_sparse_codes,
        )

    def _source(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        offset: Any = None,
        **options: Any,
    ) -> Source:
        """Rows with a target, for a fitted model."""
        X, y = with_dataset_of_targets(X, y)
        columns = self._columns(X, y, sample_weight, groups, offset)
        if names_of_targets(columns["target"]) and not (
            self._has_target_columns() or rasters.is_raster(X)
        ):
            raise InputError(
                "y should be a 1d array or one column's name, as the fit had one target."
            )
        return self._rows(X, **options, **columns)

    def _has_target_columns(self) -> bool:
        return self._is_multi_output and bool(self._model.target.names)

    def _to_score(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None
    ) -> tuple[Model, Source]:
        self._check_scorable()
        model, offset = self._shifted(offset)
        return model, self._source(X, y, sample_weight, groups, offset)

    def _check_scorable(self) -> None:
        """Refuses, if it has no score."""

    def _rows(
        self,
        X: Any,
        selection: Selection | None = None,
        keep_partitions: bool = False,
        wording: tuple[str, ...] = (),
        **columns: Any,
    ) -> Source:
        if "target" not in columns:  # else `_columns` has, before it converted them
            check_indexes_in_memory(X, columns)
        call_rows = None if selection else self._model.rows_per_pass
        selection = selection or self._model.schema.selection
        wording = wording or (type(self).__name__,)
        X = selection.completed(X if rasters.is_raster(X) else as_table(X, selection.inputs))
        if rasters.is_raster(X):
            header, named = rasters.header_of(X), names_among(columns.values())
            features = header.columns[selection.find_in(header, *wording)]
            X, columns = rasters.with_columns(rasters.only(X, [*features, *named]), columns)
            X = as_table(X)
            selection = replace(selection, names=list(map(str, features)), by_name=True)
        drops_missing_targets = "target" in columns and self.missing_target == "drop"
        source = Source.of(
            X, selection.find_in(X, *wording), keep_partitions, drops_missing_targets, **columns
        )
        if call_rows and not source.is_lazy:
            share = -(-X.shape[0] // count_threads(self.n_jobs))
            return replace(source, call_rows=min(call_rows, share))
        return source

    def _columns(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, offset: Any
    ) -> dict[str, Any]:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Pass one value for each row, or the name of a column of X."
            )
        if offset is not None and not self._takes_offsets:
            raise self._no_offsets()
        if isinstance(offset, str) and offset == _name_of(y):
            raise InputError(_OFFSET + " is the target itself. Name the logarithm of an exposure.")
        if isinstance(offset, Real):
            raise InputError(
                f"offset={offset} is one number for all rows, of which a fit learns nothing. "
                "Pass one for each row, or the name of a column as text."
            )
        if type(y) is np.ndarray and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        columns = {"target": y, "weights": sample_weight, "groups": groups, "offset": offset}
        check_indexes_in_memory(X, columns)
        return columns | {"target": as_targets(y, X)}

    def _shifted(self, offset: Any) -> tuple[Model, Any]:
        """The model with an offset that is one number, or else with the column of the offsets."""
        model = self._model
        if offset is None and model.offset_name == "":
            raise InputError(
                "This model was fitted with an offset, and now has none. Pass offset= with one "
                "for each row, or offset=0 for the rate at an exposure of 1."
            )
        if offset is None:
            return model, model.offset_name or None
        if isinstance(offset, Real) and offset == 0:
            return model, None
        if not (isinstance(model, Boosted) and model.trees_per_round == 1):
            raise self._no_offsets()
        if model.offset_name is None:
            warn("This model was fitted without an offset, so its scores may already hold that.")
        if not isinstance(offset, Real):
            return model, offset
        if not math.isfinite(offset):
            raise InputError(f"offset={offset} is not valid. Give a finite number.")
        return model.with_offsets(np.array([offset], float)), None

    def _no_offsets(self) -> InputError:
        return InputError(
            _OFFSET + " needs a booster of values or of two classes. Leave it out of this "
            f"{type(self).__name__}, which can take an exposure as a feature or a weight."
        )

    def _predict(self, X: Any, output: Output, keep: Any = None, offset: Any = 0) -> Any:
        result = self._predict_table(X, output, keep, offset)
        if rasters.is_layer(X) and keep is None and hasattr(result, "to_dask_array"):
            return result.to_dask_array(X.chunks[0])  # it was a frame only for its bands' names
        return result

    def _predict_table(self, X: Any, output: Output, keep: Any, offset: Any) -> Any:
        model, offset = self._shifted(offset)
        if is_raster := rasters.is_raster(X):
            X, columns = rasters.with_columns(X, {"offset": offset})
            offset = columns["offset"]
        if not isinstance(offset, str | None):
            source = self._rows(X, keep_partitions=True, offset=offset)
            with self._runner() as runner:
                return predict_source(model, source, output.keeping(keep, source.table), runner)
        selection = model.schema.selection
        X = selection.completed(X if is_raster else as_table(X, selection.inputs))
        table = rasters.header_of(X) if is_raster else X
        features = selection.find_in(table, type(self).__name__)
        if offset is not None:
            hint = "For predictions without it, pass offset=0."
            features = features + positions_of([offset], table, "The offset needs", hint)
            output = output.with_offset_last()
        if is_lazy(X):
            equip_current_cluster()
        output, threads = output.keeping(keep, table), count_threads(self.n_jobs)
        return (predict_map if is_raster else predict)(model, X, features, output, threads)


def offset_of_validation(name: str | None, given: Any) -> Any:
    """`name` is that of the training rows' offset."""
    if (name is None and given is not None) or (name == "" and given is None):
        raise InputError("With validation rows, offset and offset_val come together. Pass both.")
    return name if given is None else given


def _name_of(y: Any) -> str | None:
    is_series = hasattr(y, "to_frame") or rasters.is_layer(y)  # a Dask array's name is its graph's
    name = y if is_column_name(y) else y.name if is_series else None
    return None if name is None else str(name)
