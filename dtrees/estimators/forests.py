"""Forests. `docs/api.md` describes the parameters."""

from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from dtrees.errors import InputError, warn
from dtrees.estimators.base import Classifier, Regressor, TreeEstimator
from dtrees.estimators.parameters import Allowed, check_parameters, draw_seed, one_of
from dtrees.model.ensemble import Ensemble
from dtrees.model.prediction import Output
from dtrees.table.source import Source
from dtrees.training.fit import Fit
from dtrees.training.forest import fit_forest
from dtrees.training.oob_prediction import OobPredictions, oob_outputs, predict_out_of_bag
from dtrees.training.runner import Runner
from dtrees.training.settings import Settings


@dataclass(eq=False, repr=False)
class Forest(TreeEstimator):
    n_estimators: int = 100
    _: KW_ONLY
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: Any = "auto"
    warm_start: bool = False
    checkpoint: Any = None

    _criteria: ClassVar[Allowed]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees, on the current Dask client if there is one, else on threads.

        X is a pandas or Dask DataFrame, a NumPy or Dask array, or a SciPy sparse matrix. `y` and
        `sample_weight` have a value for each row, or name a column of X, which is then no feature.
        """
        settings, earlier = self._settings(), self._earlier_model()
        request = self._request(X, y, sample_weight)
        if callable(self.oob_score) and request.source.is_lazy:
            raise InputError(
                "A function as oob_score needs all rows in memory. With Dask input, set "
                "oob_score=True and read oob_report_, or score the result of oob_predict."
            )

        def train(runner: Runner) -> Fit:
            fit = fit_forest(request, settings, runner, earlier)
            return (
                _rescored(fit, request.source, self.oob_score) if callable(self.oob_score) else fit
            )

        return self._train(train)

    def oob_predict(self, X: Any, y: Any, sample_weight: Any = None, *, keep: Any = None) -> Any:
        """Predict each training row with the trees whose bags left it out; NaN if none did.

        Takes the arguments that `fit` took, and refuses other data. Otherwise as `predict`.
        """
        report = self._fitted.report
        output = Output(OobPredictions(may_have_gaps=not report or report["rows_unscored"] > 0))
        return self._predict_out_of_bag(X, y, sample_weight, output, keep)

    def _predict_out_of_bag(self, X: Any, y: Any, weights: Any, output: Output, keep: Any) -> Any:
        source = self._source(X, y, weights, keep_partitions=True)
        output = output.keeping(keep, source.table)
        with self._runner() as runner:
            return predict_out_of_bag(self._model, source, output, runner)

    def _earlier_model(self) -> Ensemble | None:
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        n_trees = self._model.trees.n_trees
        if self.n_estimators < n_trees:
            raise InputError(
                f"n_estimators={self.n_estimators} is below the {n_trees} trees that warm_start "
                "keeps. Raise it, or set warm_start=False."
            )
        if self.n_estimators == n_trees:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        return self._model

    def _settings(self) -> Settings:
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        check_parameters(given, self._criteria)
        oob_score = self.bootstrap if self.oob_score == "auto" else self.oob_score
        if not self.bootstrap and (oob_score or self.max_samples is not None):
            name = "oob_score" if oob_score else "max_samples"
            raise InputError(f"{name} needs bootstrap=True. Set that, or leave {name} unset.")
        given |= {"seed": draw_seed(self.random_state), "oob_score": bool(oob_score)}
        given["seed_is_drawn"] = self.random_state is None
        names = given.keys() & {field.name for field in fields(Settings)}
        return Settings(**{name: given[name] for name in names})


def _rescored(fit: Fit, source: Source, metric: Any) -> Fit:
    """With the user's own function for the score."""
    assert fit.oob_outputs is not None
    assert fit.report is not None
    rows = source.whole()
    is_scored = ~np.isnan(fit.oob_outputs[:, 0])
    if rows.weights is not None:
        is_scored &= np.asarray(rows.weights) > 0
    predictions = fit.model.decide(fit.oob_outputs[is_scored])
    score = float(metric(np.asarray(rows.target)[is_scored], predictions))
    return replace(fit, report=fit.report | {"score": score if np.isfinite(score) else None})


@dataclass(eq=False, repr=False, kw_only=True)
class ForestClassifier(Classifier, Forest):
    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: Any = None
    voting: str = "soft"

    _criteria = one_of("gini", "entropy", "log_loss", "misclassification")

    def oob_predict_proba(
        self, X: Any, y: Any, sample_weight: Any = None, *, keep: Any = None
    ) -> Any:
        """As `oob_predict`, with the probability of each of `classes_`."""
        output = Output(oob_outputs, self._class_columns())
        return self._predict_out_of_bag(X, y, sample_weight, output, keep)


@dataclass(eq=False, repr=False, kw_only=True)
class ForestRegressor(Regressor, Forest):
    criterion: str = "squared_error"
    max_features: float | str | None = 1 / 3

    _criteria = one_of("squared_error")


class RandomForestClassifier(ForestClassifier):
    """Bootstrapped trees, with a random subset of the columns at each split (Breiman, 2001).

    One seed gives one forest, bit for bit, on threads and on any Dask cluster. Parameters keep
    scikit-learn's names and meanings. Text, dates and gaps need no preparation.
    """


class RandomForestRegressor(ForestRegressor):
    """As `RandomForestClassifier`, for a numeric target. A split tries a third of the columns."""
