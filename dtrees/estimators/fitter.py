"""The steps of an estimator's fit, for `fit` and for all that drives fits in another way."""

from dataclasses import replace
from typing import Any

import numpy as np

from dtrees.errors import InputError, noting_warnings, warn
from dtrees.estimators.saving import plain_parameters
from dtrees.estimators.tables import Estimator, Handle, name_of
from dtrees.messages import Wording, listing, suggestion
from dtrees.metrics.report import Metric
from dtrees.model.fitted import Fit
from dtrees.table import rasters
from dtrees.table.container_types import has_labels
from dtrees.table.containers import as_table
from dtrees.table.leaks import named_if_column
from dtrees.table.pairing import check_indexes_in_memory
from dtrees.table.selection import declared_categories, ignored_in, select
from dtrees.table.source import Source
from dtrees.table.target_columns import (
    Names,
    is_column_name,
    names_among,
    names_of_targets,
    with_dataset_of_targets,
)
from dtrees.targets.target import Target, TargetKind
from dtrees.training.encoded import EncodedTable
from dtrees.training.fit import Trainer, run_fit
from dtrees.training.request import Request


class Fitter(Handle[Estimator]):
    """Takes an estimator, fitted or not, from a user's table to its fitted attributes."""

    @property
    def task(self) -> str:
        return self.target_type.task

    @property
    def target_type(self) -> type[Target]:
        """The kind of target that it learns by default."""
        return self.estimator._targets[0]

    @property
    def takes_offsets(self) -> bool:
        return self.estimator._takes_offsets

    def offers(self, parameter: str, choice: str) -> bool:
        """Whether it has this choice of a criterion or a loss."""
        allowed = self.estimator._allowed_values().get(parameter)
        return allowed is not None and bool(allowed.test(choice))

    @property
    def target_kind(self) -> TargetKind:
        return self.estimator._target_kind()

    @property
    def metrics(self) -> dict[str, Metric]:
        """The metrics that its reports will have."""
        return self.estimator._metrics()

    def metric(self, scoring: str) -> tuple[str, int]:
        """The report's name for a metric that ranks models, and its sign."""
        signs = {name: one.sign for name, one in self.metrics.items() if one.sign}
        if (name := "score" if scoring in ("accuracy", "r2") else str(scoring)) not in signs:
            raise InputError(f"scoring={scoring!r} is no metric. {suggestion(scoring, signs)}")
        return name, signs[name]

    def check_parameters(self) -> None:
        self.estimator._check_parameters()

    def check_as_job(self) -> None:
        self.estimator._check_as_job()

    @property
    def watches_validation_rows(self) -> bool:
        return self.estimator._watches_validation_rows()

    def set_oob_score(self, is_wanted: bool) -> bool:
        """Turn the out-of-bag score on or off, and return whether a fit will now have one."""
        return self.estimator._set_oob_score(is_wanted)

    def use_own_store(self, table: EncodedTable) -> None:
        """Keep this fit's stored trees apart from those of other candidates and folds."""
        self.estimator._use_own_store(table)

    def fit(self, *columns: Any, **extras: Any) -> Estimator:
        """Fit on X, y, weights, groups, offset and order. Those that it cannot take are refused."""
        request, train, warnings = self.prepare(*columns, **extras)
        with self.runner() as runner:
            return self.adopt(run_fit(request, train, runner), warnings)

    def prepare(
        self,
        X: Any,
        y: Any,
        weights: Any,
        groups: Any,
        offset: Any = None,
        order: Any = None,
        **extras: Any,
    ) -> tuple[Request, Trainer, list[str]]:
        """All that `run_fit` needs, and the warnings so far. It reads no data."""
        self.check_parameters()
        with noting_warnings() as warnings:
            others = {role: extras.pop(role, None) for role in self.estimator._other_columns}
            request = self.request(X, y, weights, groups, offset, order, **others)
            return *self.plan(request, **extras), warnings

    def plan(self, request: Request, **extras: Any) -> tuple[Request, Trainer]:
        """The request with this estimator's folders, and the function that fits its table."""
        request = self.estimator._with_folders(request)
        return request, self.estimator._trainer(request, **extras)

    def adopt(self, fit: Fit, warnings: list[str]) -> Estimator:
        """Give the estimator the outcome of a new fit."""
        parameters = plain_parameters(self.estimator, fit.model.origin.seed)
        fit = replace(fit, parameters=parameters, warnings=warnings + fit.warnings)
        return self.estimator._adopt(fit)

    def request(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        offset: Any = None,
        order: Any = None,
        *,
        keep_partitions: bool = False,
        **others: Any,
    ) -> Request:
        """Describe the training table. A column that gives the `order` is a feature too."""
        estimator = self.estimator
        others, options = estimator._split_off_options(others)
        others = {role: named_if_column(one, X) for role, one in others.items()}
        check_indexes_in_memory(X, others | {"order": order})
        X, y = with_dataset_of_targets(X, y)
        y = named_if_column(y, X)
        columns = (
            estimator._columns(X, y, sample_weight, groups, offset) | {"order": order} | others
        )
        y = columns.get("target")
        names = names_of_targets(y) if not rasters.is_raster(X) or isinstance(y, Names) else []
        kind = estimator._target_kind(names, **options)
        if rasters.is_raster(X):  # an ignored variable has no say in the grid
            needed = [*names_among(columns.values()), *np.atleast_1d(estimator.date_parts).tolist()]
            ignored = ignored_in(rasters.header_of(X), estimator.ignore, needed)
            X, columns = rasters.with_columns(X.assign(dict.fromkeys(ignored, 0)), columns)
        taken = columns | ({"order": None} if is_column_name(order) else {})
        table = as_table(X)
        selection = select(
            table, names_among(taken.values()), estimator.ignore, estimator.date_parts
        )
        declared = declared_categories(table, selection, estimator.categorical_features)
        table = selection.completed(table)
        features = selection.find_in(table, self.name)
        if selection.by_name and name_of(y) in selection.names:
            warn(
                f"y is named {name_of(y)!r}, and so is a feature in X. If y is made from that "
                "column, it may give the answer away: leave it out with ignore."
            )
        if has_labels(y) and (both := [name for name in names if name in selection.names]):
            warn(
                f"y has {listing(both)}, and so has X, where they may give the answer away. "
                "Leave them out with ignore."
            )
        drops_missing_targets = estimator.missing_target == "drop"
        request = Request(
            Source.of(table, features, keep_partitions, drops_missing_targets, **columns),
            selection,
            declared,
            kind,
            int(estimator.max_bins),
            ", ".join(names) or name_of(y),
            None if offset is None else offset if isinstance(offset, str) else "",
            may_stay_sparse=True,
            other_names={role: name for role, one in others.items() if (name := name_of(one))},
        )
        if name_of(y) in request.other_names.values() and is_column_name(y):
            raise InputError(
                f"{name_of(y)!r} is the target, and has another role too. Name another."
            )
        if {"groups", "order"} <= request.source.columns.keys():
            raise InputError(
                "Holding out the latest rows would cut through groups. Leave out "
                + Wording("order or groups.", "--order or --groups.")
            )
        return request._replace(**estimator._request_overrides())
