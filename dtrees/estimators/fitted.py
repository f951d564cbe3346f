"""What the rest of dtrees does with a fitted estimator."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any
from warnings import catch_warnings

import numpy as np

from dtrees.errors import InputError, warn
from dtrees.estimators.tables import Handle, TakesTables, check_single_target
from dtrees.kernels import Array
from dtrees.model.base import Model
from dtrees.model.ensemble import Ensemble
from dtrees.model.fitted import Fit
from dtrees.model.maps import as_map, predict_map
from dtrees.model.prediction import Output, compute_for_records
from dtrees.model.shaping import predict, predict_source
from dtrees.runtime.current import count_threads, equip_current_cluster
from dtrees.table import rasters
from dtrees.table.container_types import is_lazy
from dtrees.table.containers import as_table
from dtrees.table.pairing import check_indexes_in_memory
from dtrees.table.selection import Selection, positions_of
from dtrees.table.source import Source
from dtrees.table.target_columns import as_targets, names_among, with_dataset_of_targets
from dtrees.training.measuring import align
from dtrees.training.request import Request
from dtrees.training.scoring.oob_prediction import predict_out_of_bag
from dtrees.training.scoring.training_rows import with_whole_schema


class Fitted(Handle[TakesTables]):
    """A fitted estimator's model, and the way from a user's table to that model's results."""

    @property
    def fit(self) -> Fit:
        return self.estimator._fitted

    @property
    def model(self) -> Model:
        return self.fit.model

    @property
    def details(self) -> dict[str, Any]:
        """What only its family knows, such as a spline's `terms` or a tree's `criterion`."""
        return self.estimator._details()

    @property
    def learning_curves(self) -> tuple[str | None, dict[str, Array]]:
        """The name of what the fit monitored, and its values by round. Empty for most families."""
        return self.estimator._learning_curves()

    def remember_read_options(self, options: dict[str, Any]) -> None:
        """Keep with the model how the command read its training files."""
        self.estimator._keep(replace(self.fit, read_options=options))

    def with_trees(self, purpose: str) -> Ensemble:
        """Its model, or an error that starts with `purpose` if that has no trees."""
        if not isinstance(model := self.model, Ensemble):
            raise InputError(
                f"{purpose} needs trees, and a {self.name} has none. It serves single "
                "trees, forests and boosters. For this model, use its terms_, partial_dependence, "
                "report or to_onnx."
            )
        return model

    def with_offset(self, offset: Any) -> tuple[Model, Any]:
        """The model and the column of offsets to read. A single number goes into the model."""
        model = self.model
        if offset is None and model.offset_name == "":
            raise InputError(
                "This model was fitted with an offset, and now has none. Pass offset= with one "
                "for each row, or offset=0 for the rate at an exposure of 1."
            )
        if offset is None:
            return model, model.offset_name or None
        if isinstance(offset, Real) and offset == 0:
            return model, None
        if not model.takes_offsets:
            raise self.estimator._no_offsets()
        if model.offset_name is None:
            warn("This model was fitted without an offset, so its scores may already hold that.")
        if not isinstance(offset, Real):
            return model, offset
        if not math.isfinite(offset):
            raise InputError(f"offset={offset} is not valid. Give a finite number.")
        return model.with_offsets(np.array([offset], float)), None

    def with_whole_schema(self, source: Source) -> Model:
        """The model, with its unsaved edges and level names restored from the training rows."""
        model, schema = self.model, self.model.schema
        if schema.kept_edges is None:
            return model
        with self.runner() as runner, catch_warnings(action="ignore"):  # as the fit warned
            return with_whole_schema(model, self.request_for(source), runner)

    def request_for(self, source: Source) -> Request:
        """That of a fit on the model's own features in these rows."""
        model, schema = self.model, self.model.schema
        return Request(
            source,
            schema.selection,
            declared_categories=schema.layout.level_starts > 0,
            target_kind=self.estimator._target_kind(model.target.names),
            max_bins=self.fit.parameters.get("max_bins", self.estimator.max_bins),
            target_name=None,
            max_levels=max((one.n_codes - 1 for one in schema.levels.values()), default=None),
            may_stay_sparse=schema.is_sparse,
        )

    def predict_out_of_bag(
        self, arguments: tuple[Any, ...], output: Output, keep: Any, **others: Any
    ) -> Any:
        """`arguments` are the fit's X, y, weights and groups."""
        X, y, weights, groups = arguments
        source = self.rows_with_targets(X, y, weights, groups, keep_partitions=True, **others)
        model, columns = self.with_whole_schema(source), (y, weights, groups, *others.values())
        with self.runner() as runner:
            predict = functools.partial(predict_out_of_bag, model, source, runner=runner)
            return results_like(X, columns, model.schema.selection, source, output, predict, keep)

    def rows(self, X: Any, keep_partitions: bool = False, **columns: Any) -> Source:
        """The model's features in X, paired with other columns such as `weights` or `offset`."""
        source = self.estimator._rows(X, self.model.schema.selection, keep_partitions, **columns)
        if (most_rows := self.model.rows_per_pass) and not source.is_lazy:
            share = -(-source.table.shape[0] // count_threads(self.estimator.n_jobs))
            return replace(source, call_rows=min(most_rows, share))
        return source

    def rows_with_targets(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        offset: Any = None,
        keep_partitions: bool = False,
        **others: Any,
    ) -> Source:
        X, y = with_dataset_of_targets(X, y)
        columns = self.estimator._columns(X, y, sample_weight, groups, offset)
        if not self.model.target.names:
            check_single_target(X, columns)
        check_indexes_in_memory(X, others)
        return self.rows(X, keep_partitions, **columns, **others)

    def to_score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        offset: Any = None,
        **others: Any,
    ) -> tuple[Model, Source]:
        """The model and the rows, as the functions of `training.scoring` take them."""
        self.check_scorable()
        model, offset = self.with_offset(offset)
        return model, self.rows_with_targets(X, y, sample_weight, groups, offset, **others)

    def outputs_with_targets(self, outputs: Any, y: Any, sample_weight: Any, by: Any) -> Source:
        """A table of outputs that were computed elsewhere, paired with the rows' targets."""
        columns = self.estimator._columns(outputs, y, sample_weight, None, None) | {"by": by}
        positions, drops = list(range(outputs.shape[1])), self.estimator.missing_target == "drop"
        return Source.of(outputs, positions, drops_missing_targets=drops, **columns)

    def predict(self, X: Any, output: Output, keep: Any = None, offset: Any = 0) -> Any:
        """An output for each row, in X's own kind of container."""
        model, offset = self.with_offset(offset)
        table = X
        is_plain = keep is None and isinstance(offset, str | None)
        if is_plain and (found := compute_for_records(model, X, output, offset)) is not None:
            return found
        if rasters.is_raster(X):
            table, columns = rasters.with_columns(X, {"offset": offset})
            offset = columns["offset"]
        if isinstance(offset, str | None):
            result = self._predict_table(model, table, output, keep, offset)
        else:
            source = self.rows(table, keep_partitions=True, offset=offset)
            output = output.keeping(keep, source.table)
            with self.runner() as runner:
                source = align(source, runner.beside(source))
                result = predict_source(model, source, output, runner.local.n_threads)
        if rasters.is_layer(X) and keep is None and hasattr(result, "to_dask_array"):
            return result.to_dask_array(X.chunks[0])  # it was a frame only for its bands' names
        return result

    def _predict_table(
        self, model: Model, X: Any, output: Output, keep: Any, offset: str | None
    ) -> Any:
        selection, is_raster = model.schema.selection, rasters.is_raster(X)
        X = selection.completed(X if is_raster else as_table(X, selection.inputs))
        table = rasters.header_of(X) if is_raster else X
        features = selection.find_in(table, self.name)
        if offset is not None:
            hint = "For predictions without it, pass offset=0."
            features = features + positions_of([offset], table, "The offset needs", hint)
            output = output.with_offset_last()
        if is_lazy(X):
            equip_current_cluster()
        output, threads = output.keeping(keep, table), count_threads(self.estimator.n_jobs)
        return (predict_map if is_raster else predict)(model, X, features, output, threads)


def results_like(
    X: Any,
    columns: tuple[Any, ...],
    selection: Selection,
    source: Source,
    output: Output,
    predict: Callable[[Output], Any],
    keep: Any,
) -> Any:
    """The results for a source of X and these `columns`, y first, in X's kind of container."""
    if not rasters.is_raster(X):
        return predict(output.keeping(keep, source.table))
    named = names_among([as_targets(columns[0], X), *columns[1:]])
    grid = rasters.bands_of(rasters.only(X, [*selection.inputs, *named]))[0]
    results = rasters.to_grid(predict(output), grid)
    return as_map(results, grid, X, output.keeping(keep, rasters.header_of(X)))
