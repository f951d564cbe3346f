"""The parameters that several families of estimators share."""

from dataclasses import field
from typing import Any, cast

from dtrees.errors import InputError, warn
from dtrees.estimators.base import TreeEstimator
from dtrees.model.ensemble import Ensemble


class OfTrees(TreeEstimator):
    """An estimator whose model is made of trees."""

    @property
    def _model(self) -> Ensemble:
        return cast(Ensemble, self._fitted.model)


class Limited(OfTrees):
    """The limits on growth of single trees and forests."""

    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float | str = 0.0


class Resumable(OfTrees):
    """An estimator of many trees, which can go on from finished ones."""

    n_estimators: int = field(default=100, kw_only=False)
    warm_start: bool = False
    checkpoint: Any = None

    def _earlier_model(self) -> Any:
        """That of a warm start."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        n_trees = self._model.n_rounds
        if self.n_estimators < n_trees:
            raise InputError(
                f"n_estimators={self.n_estimators} is below the {n_trees} trees that warm_start "
                "keeps. Raise it, or set warm_start=False."
            )
        if self.n_estimators == n_trees:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        return self._model
