"""Forests."""

import functools
import os
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.fitter import Fitter
from dtrees.estimators.functions import importance_table
from dtrees.estimators.mixins import GrowthLimits, Resumable
from dtrees.estimators.parameters import whole
from dtrees.estimators.saving import family_of, plain_parameters
from dtrees.estimators.supervised import Classifier, Regressor
from dtrees.families.forest.building import ForestSettings
from dtrees.families.forest.fit import fit_forest
from dtrees.families.forest.model import Averaged
from dtrees.families.forest.store import write_index
from dtrees.io.storage import absolute, within
from dtrees.messages import Wording
from dtrees.model.base import Model
from dtrees.model.fitted import Fit
from dtrees.model.prediction import Output
from dtrees.table.source import Source
from dtrees.training.constraints import refuse_constrained_quantiles
from dtrees.training.encoded import EncodedTable
from dtrees.training.fit import Trainer
from dtrees.training.identity import subfolder_for
from dtrees.training.request import Request
from dtrees.training.scoring.importance import permutation_importances
from dtrees.training.scoring.oob_prediction import oob_outputs, oob_predictions

_MOST_COARSE_BINS = 255  # whoever asks for more wants each node searched exactly


class Storable(Resumable):
    """A forest whose trees can go to a folder."""

    store: Any = None

    _model_type: ClassVar[type[Averaged]] = Averaged

    def _use_own_store(self, table: EncodedTable) -> None:
        if self.store is not None:
            parameters = plain_parameters(self, 0)
            if parameters.get("threshold") is None:  # as in the names that are stored
                parameters.pop("threshold", None)
            self.store = within(self.store, subfolder_for(parameters, table))

    def _with_folders(self, request: Request) -> Request:
        if self.store is None:
            return super()._with_folders(request)
        folder = absolute(self.store)
        if "::" in os.fspath(self.store) and "://" not in os.fspath(self.store):
            raise InputError("store has '::' in it, which would chain two URLs. Rename the folder.")
        if self.checkpoint is not None:
            raise InputError("A store is a checkpoint too. Leave out checkpoint.")
        if getattr(self, "keep_quantiles", False):
            raise InputError(
                "keep_quantiles needs the whole forest in memory. Leave out either it or store."
            )
        if self.warm_start and self.__sklearn_is_fitted__():
            trees = self._model.stored_trees
            if trees is None or trees.files.folder != folder:
                raise InputError(
                    "warm_start cannot move trees into a store. Set it to False to start again."
                )
        described = family_of(self).__name__, plain_parameters(self, None)
        return request._replace(store=folder, on_fit=functools.partial(write_index, *described))

    @property
    def _model(self) -> Averaged:
        return cast(Averaged, self._fitted.model)

    def _keep(self, fit: Fit) -> None:
        super()._keep(fit)
        if self._model.is_stored:
            write_index(family_of(self).__name__, fit.parameters, fit)

    def _open(self, fit: Fit, folder: str) -> Self:
        if (trees := self._adopt(fit)._model.stored_trees) is not None:
            trees.check_complete()
            self.store = folder
        return self


class Forest(Storable, GrowthLimits):
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: Any = "auto"

    _random_cuts: ClassVar[bool] = False
    _fit_function: ClassVar[Any] = staticmethod(fit_forest)

    def oob_predict(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, keep: Any = None
    ) -> Any:
        """Predict each training row with the trees whose bags left it out.

        It takes the arguments that `fit` took, and refuses other data.

        $parameters

        Returns
        -------
        ndarray, DataFrame or Dask collection
            As from `predict`, with NaN for a row that was in every bag.

        $example_with_classes
        >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
        >>> model.oob_predict(X, y)[:3].tolist()
        ['low', 'low', 'high']
        """
        report = self._fitted.report
        may_be_missing = not report or report["rows_unscored"] > 0 or self.missing_target == "drop"
        compute = functools.partial(oob_predictions, may_be_missing=may_be_missing)
        output = Output(compute, self._model.target.prediction_columns)
        return Fitted(self).predict_out_of_bag((X, y, sample_weight, groups), output, keep)

    def oob_permutation_importance(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        n_repeats: int = 3,
        scoring: str | None = None,
    ) -> pd.DataFrame:
        """How much the out-of-bag score worsens when a feature's values come from other rows.

        It takes the arguments that `fit` took, and refuses other data.

        $parameters

        Returns
        -------
        DataFrame
            As from `dtrees.permutation_importance`.

        $example_with_classes
        >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
        >>> (model.oob_permutation_importance(X, y)["mean"] > 0.3).tolist()
        [True]
        """
        whole(1, 1000).check("n_repeats", n_repeats)
        metric = None if scoring is None else Fitter(self).metric(scoring)
        source = Fitted(self).rows_with_targets(X, y, sample_weight, groups)
        model = Fitted(self).with_whole_schema(source)
        with self._runner() as runner:
            found = permutation_importances(
                model, source, int(n_repeats), metric, runner, is_out_of_bag=True
            )
        return importance_table(found, model.schema.names)

    def _set_oob_score(self, is_wanted: bool) -> bool:
        self.oob_score = is_wanted and (self.oob_score or True)
        return is_wanted and self.bootstrap

    def _trainer(self, request: Request, **extras: Any) -> Trainer:
        self._check_targets(request)
        if getattr(self, "keep_quantiles", False):
            refuse_constrained_quantiles(self.monotonic_cst)
        oob_score = self.bootstrap if self.oob_score == "auto" else self.oob_score
        if not self.bootstrap and (oob_score or self.max_samples is not None):
            name = "oob_score" if oob_score else "max_samples"
            raise InputError(f"{name} needs bootstrap=True. Set that, or leave {name} unset.")
        if callable(oob_score) and request.source.is_lazy:
            raise InputError(
                "A function as oob_score needs all rows in memory. With Dask input, set "
                "oob_score=True and read oob_report_, or score the result of oob_predict."
            )
        changes: dict[str, Any] = {"oob_score": bool(oob_score), "random_cuts": self._random_cuts}
        changes |= {"store": request.store, "is_exact": self.max_bins > _MOST_COARSE_BINS}
        if (earlier := self._earlier_model()) is not None:
            before, now = self._fitted.parameters.get("max_samples"), self.max_samples
            changes["keeps_max_samples"] = isinstance(now, float) and now == before
        settings = self._settings(ForestSettings, **changes)
        train = functools.partial(self._fit_function, settings=settings, earlier=earlier)
        if callable(oob_score):
            return lambda *where: _rescored(train(*where), request.source, oob_score)
        return train


def _rescored(fit: Fit, source: Source, metric: Any) -> Fit:
    """The fit with an out-of-bag score from the user's own function."""
    assert fit.oob_outputs is not None
    assert fit.report is not None
    rows = source.whole()
    is_scored = ~np.isnan(fit.oob_outputs[:, 0])
    if rows.weights is not None:
        is_scored &= np.asarray(rows.weights) > 0
    predictions = fit.model.target.decide(fit.oob_outputs[is_scored])
    score = float(metric(np.asarray(rows.target)[is_scored], predictions))
    return replace(fit, report=fit.report | {"score": score if np.isfinite(score) else None})


class ForestClassifier(Forest, Classifier):
    criterion: str = "gini"
    class_weight: Any = None
    voting: str = "soft"

    def oob_predict_proba(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, keep: Any = None
    ) -> Any:
        """Each training row's probabilities, from the trees whose bags left it out.

        It takes the arguments that `fit` took, and refuses other data.

        $parameters

        Returns
        -------
        ndarray, DataFrame or Dask collection
            As from `predict_proba`, with NaN for a row that was in every bag.

        $example_with_classes
        >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
        >>> model.oob_predict_proba(X, y)[0].round(1).tolist()
        [0.0, 1.0]
        """
        output = self._by_class(Output(oob_outputs, self._model.target.columns), "probability")
        return self._by_target(
            Fitted(self).predict_out_of_bag((X, y, sample_weight, groups), output, keep)
        )


class ForestRegressor(Forest, Regressor):
    criterion: str = "squared_error"
    keep_quantiles: bool = False

    def predict_quantiles(self, X: Any, quantiles: Any, *, keep: Any = None) -> Any:
        """For each row, quantiles of its target (Meinshausen, 2006).

        It needs a fit with `keep_quantiles=True`.

        $parameters

        Returns
        -------
        ndarray or Dask collection
            Rows by quantiles. Lazy for Dask input.

        $example_with_numbers
        >>> model = dtrees.RandomForestRegressor(keep_quantiles=True, random_state=0).fit(X, y)
        >>> model.predict_quantiles([[3]], [0.1, 0.9]).tolist()
        [[5.0, 5.0]]
        """
        return Fitted(self).predict(X, quantile_output(self._model, quantiles), keep)


def quantile_output(model: Model, quantiles: Any) -> Output:
    if not isinstance(model, Averaged) or model.leaf_targets is None:
        raise InputError(
            "This model kept no quantiles. Fit a forest on one target of numbers, with "
            + Wording("keep_quantiles=True.", "--set keep_quantiles=true.")
        )
    levels = pd.to_numeric(np.ravel(quantiles), errors="coerce").astype(np.float64)
    if not len(levels) or not ((levels >= 0) & (levels <= 1)).all():
        raise InputError(
            f"quantiles={quantiles!r} is not valid. Give numbers from 0 to 1, as in "
            + Wording("[0.1, 0.9].", "0.1,0.9.")
        )
    columns = [f"q{level:.15g}" for level in levels]
    return Output.of_codes(functools.partial(Averaged.quantiles, levels=levels), columns)


class RandomForestClassifier(ForestClassifier):
    """Bootstrapped trees, with a random subset of the columns at each split (Breiman, 2001).

    $parameters

    $attributes

    $example_with_classes
    >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
    >>> model.predict([[0], [3]]).tolist()
    ['low', 'high']
    """

    max_features: float | str | None = "sqrt"


class RandomForestRegressor(ForestRegressor):
    """Bootstrapped regression trees, with a random subset of the columns at each split.

    $parameters

    $attributes

    $example_with_numbers
    >>> model = dtrees.RandomForestRegressor(random_state=0).fit(X, y)
    >>> model.predict([[0], [3]]).round(1).tolist()
    [1.0, 5.0]
    """

    max_features: float | str | None = 1 / 3


class BaggedTreesClassifier(ForestClassifier):
    """Bootstrapped trees, which try every column at each split (Breiman, 1996).

    $parameters

    $attributes

    $example_with_classes
    >>> model = dtrees.BaggedTreesClassifier(random_state=0).fit(X, y)
    >>> model.predict([[0], [3]]).tolist()
    ['low', 'high']
    """


class BaggedTreesRegressor(ForestRegressor):
    """Bootstrapped regression trees, which try every column at each split (Breiman, 1996).

    $parameters

    $attributes

    $example_with_numbers
    >>> model = dtrees.BaggedTreesRegressor(random_state=0).fit(X, y)
    >>> model.predict([[0], [3]]).round(1).tolist()
    [1.0, 5.0]
    """


class ExtraTreesClassifier(ForestClassifier):
    """Trees that try one random cut for each candidate column (Geurts et al., 2006).

    $parameters

    $attributes

    $example_with_classes
    >>> model = dtrees.ExtraTreesClassifier(random_state=0).fit(X, y)
    >>> model.predict([[0], [3]]).tolist()
    ['low', 'high']
    """

    max_features: float | str | None = "sqrt"
    bootstrap: bool = False
    oob_score: Any = False

    _random_cuts = True


class ExtraTreesRegressor(ForestRegressor):
    """Regression trees that try one random cut for each candidate column (Geurts et al., 2006).

    $parameters

    $attributes

    $example_with_numbers
    >>> model = dtrees.ExtraTreesRegressor(random_state=0).fit(X, y)
    >>> model.predict([[0], [3]]).round(1).tolist()
    [1.0, 5.0]
    """

    max_features: float | str | None = 1.0
    bootstrap: bool = False
    oob_score: Any = False

    _random_cuts = True
