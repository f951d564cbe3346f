"""Gradient boosting.

These entries add to those in `glossary.py`.

GradientBoosting.n_estimators : int or "auto"
    The maximum number of rounds. A round grows one tree, or with three or more classes one for each
    class. With "auto", short fits on a sample choose it and every other "auto", by held-out rows.
    The model then learns from all rows. With a number nothing is searched.
GradientBoosting.max_depth : int, None or "auto"
    The maximum depth of a tree. With a number of rounds, "auto" is 6.
GradientBoosting.max_features : int, float, {"sqrt", "log2", "auto"} or None
    How many columns each split tries: a number, a share, or None for all. With a number of rounds,
    "auto" is None.
max_cuts : int, None or "auto"
    How many cuts of a number each split tries, evenly spaced among its bins from a random start, or
    None for all. Fewer give a smoother model. With a number of rounds, "auto" is None.
category_statistics : bool or "auto"
    Whether trees also split on target statistics of categories with many levels, and of pairs of
    them. The model then holds those levels' names. "auto" keeps them where held-out rows gain, and
    with a number of rounds is False.
GradientBoosting.order : str or array-like
    A column of dates or numbers that orders the rows in time. It stays a feature. Whatever the fit
    holds out is the latest rows, and a row's statistics come from earlier ones.
GradientBoostingClassifier.loss : "log_loss" or callable
    The loss to minimise. With two classes it may be a function of y (0 or 1) and the log odds,
    which returns each row's gradient and hessian.
GradientBoostingRegressor.loss : {$losses} or callable
    The loss to minimise. "quantile" needs `quantile`, and "huber" is robust to outliers. "poisson"
    for counts, "gamma" for positive amounts and "tweedie" for amounts that are often 0 use a log
    link. It may also be a function of y and the raw score, which returns each row's gradient and
    hessian.
GradientBoostingClassifier.class_weight : dict, "balanced" or None
    A factor on the weights of each class's rows, by label. "balanced" gives all classes the same
    total weight.
quantile : float or None
    The quantile that `loss="quantile"` predicts, between 0 and 1.
power : float
    The variance power of `loss="tweedie"`, between 1 (Poisson) and 2 (gamma).
delta : float
    The error beyond which `loss="huber"` is linear, in the target's unit.
category_smoothing : float
    How strongly the gradients of levels with few rows are shrunk towards their node's when a split
    is chosen. 0 shrinks nothing.
interaction_cst : list of lists, {"pairwise", "no_interactions"} or None
    The groups of features, by name or position, that may appear together on one path of a tree.
    Features in no group form one more group.
l1_regularization : float
    The L1 penalty: subtracted from the absolute sum of gradients, in gains and leaf values.
GradientBoosting.scoring : str or None
    The metric that early stopping and `best_iteration_` monitor: a key of the result of
    `dtrees.evaluate`. None means the loss.
keep_best : bool
    Whether the fitted model keeps only the first `best_iteration_` rounds.
callback : callable or None
    Called in the client after each round, with the round's number (from 1) and a dict of metrics:
    "train_loss" and, where they apply, "validation_loss", "train_<scoring>" and
    "validation_<scoring>". Returning True stops the fit. It is not saved with the model.
learning_rate : float or "auto"
    The factor on each tree's values. A lower one needs more rounds. With a number of rounds, "auto"
    is 0.1.
min_child_weight : float or "auto"
    The minimum sum of weighted hessians in a leaf. With a number of rounds, "auto" is 1.
l2_regularization : float or "auto"
    The L2 penalty: added to the sum of hessians, in gains and leaf values. With a number of rounds,
    "auto" is 1.
subsample : float or "auto"
    The fraction of the rows that each round uses. With a number of rounds, "auto" is 1.0.
early_stopping : bool or "auto"
    Whether to stop once the validation loss no longer falls. "auto" turns it on if there is an
    `X_val`, or more than 10,000 rows.
validation_fraction : float or None
    The fraction of the rows that early stopping holds out if there is no `X_val`, stratified by
    class and in whole groups. With None, it monitors the training loss instead.
n_iter_no_change : int
    Early stopping ends the fit after this many rounds without an improvement of `tol`. Those rounds
    stay in the model.
tol : float
    The smallest improvement that counts for early stopping, in the unit of the monitored metric.
GradientBoosting.n_iter_ : int
    The number of rounds in the model.
GradientBoosting.learning_rate_ : float
    The rate of its rounds.
GradientBoosting.chosen_params_ : dict
    The value that the fit took for each parameter that was left at "auto".
GradientBoosting.best_iteration_ : int
    The number of rounds with the best `validation_score_`, or without validation rows the best
    `train_score_`.
GradientBoosting.train_score_ : ndarray of shape (n_iter_ + 1,)
    Minus the mean training loss, before the first round and after each. Squared errors and
    deviances are halved, as in scikit-learn. With `scoring` it holds that metric, signed so that
    higher is better.
GradientBoosting.validation_score_ : ndarray
    As `train_score_`, on the validation rows. It is empty if there are none.
"""

import copy
import functools
from collections.abc import Callable, Iterator
from dataclasses import field, replace
from typing import Any, Self, cast

import numpy as np

from dtrees.errors import InputError
from dtrees.estimators.boosting_parameters import FOR_BOOSTERS, check_loss, losses_for
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.fitter import Fitter
from dtrees.estimators.mixins import Resumable
from dtrees.estimators.parameters import (
    CLASS_WEIGHTS,
    FOR_ALL_ROWS,
    NONE,
    one_of,
    whole,
)
from dtrees.estimators.supervised import Classifier, Regressor
from dtrees.estimators.tables import check_single_target, offset_of_validation
from dtrees.families.boosting.fit import fit_booster, truncated
from dtrees.families.boosting.model import Boosted
from dtrees.families.boosting.monitor import best_round
from dtrees.families.boosting.record import chosen_by
from dtrees.families.boosting.settings import UNSEARCHED, BoostSettings
from dtrees.kernels import Array
from dtrees.metrics.report import Metric
from dtrees.model.base import Model, as_decisions
from dtrees.model.fitted import Fit
from dtrees.model.prediction import Output
from dtrees.runtime.runner import Runner
from dtrees.table.rasters import is_raster
from dtrees.table.roles import read_offsets
from dtrees.table.source import Source
from dtrees.table.target_columns import with_dataset_of_targets
from dtrees.targets.losses.catalogue import losses_by_name
from dtrees.targets.losses.custom import Custom
from dtrees.training.deciding.steps import as_fitted
from dtrees.training.fit import Trainer
from dtrees.training.measuring import align
from dtrees.training.request import Request


class GradientBoosting(Resumable):
    n_estimators: int | str = field(default="auto", kw_only=False)  # type: ignore[assignment]
    learning_rate: float | str = "auto"
    max_depth: int | str | None = "auto"
    max_leaf_nodes: int | None = None
    min_samples_leaf: float = 1
    min_child_weight: float | str = "auto"
    max_features: float | str | None = "auto"
    max_cuts: int | str | None = "auto"
    l1_regularization: float = 0
    l2_regularization: float | str = "auto"
    category_statistics: bool | str = "auto"
    category_smoothing: float = 1.0
    monotonic_cst: Any = None
    interaction_cst: Any = None
    subsample: float | str = "auto"
    early_stopping: bool | str = False
    validation_fraction: float | None = 0.1
    n_iter_no_change: int = 10
    tol: float = 1e-7
    scoring: str | None = None
    keep_best: bool = False
    callback: Any = None

    _model_type, _takes_offsets, _allowed = Boosted, True, FOR_BOOSTERS | FOR_ALL_ROWS

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        order: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Run the rounds, on the current Dask client if there is one, else on threads.

        $parameters

        Returns
        -------
        estimator
            This one, fitted.

        $example_with_numbers
        >>> model = dtrees.GradientBoostingRegressor(n_estimators=3)
        >>> len(model.fit(X, y, X_val=[[0], [3]], y_val=[1.5, 4.5]).validation_score_)
        4
        """
        held_out = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
        held_out["offset_val"] = offset_val
        return Fitter(self).fit(X, y, sample_weight, groups, offset, order, **held_out)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Any]:
        """What `predict` gives after each round.

        $parameters

        Returns
        -------
        iterator
            One result for each round, the first round first.

        $example_with_numbers
        >>> model = dtrees.GradientBoostingRegressor(n_estimators=3).fit(X, y)
        >>> [stage.shape for stage in model.staged_predict(X)]
        [(40,), (40,), (40,)]
        """
        model = self._model
        return self._staged(
            X, offset, "predict", lambda raw: model.target.decide(model.outputs_of(raw))
        )

    def decision_function(self, X: Any, *, offset: Any = None) -> Any:
        """The raw scores, from which the predictions follow.

        $parameters

        Returns
        -------
        ndarray or Dask collection
            A value, or its logarithm for a loss with a log link. For classes, the log odds of the
            second, or with three or more a column for each. Lazy for Dask input.

        $example_with_classes
        >>> model = dtrees.GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> (model.decision_function([[0], [3]]) > 0).tolist()
        [True, False]
        """
        labels = self._model.target.labels.tolist() if self._model.trees_per_round > 1 else []
        output = Output.of_codes(Model.decisions, [f"decision_{label}" for label in labels] or None)
        return Fitted(self).predict(X, replace(output, name="decision"), offset=offset)

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[Any]:
        """What `decision_function` gives after each round.

        $parameters

        Returns
        -------
        iterator
            One result for each round, the first round first.

        $example_with_classes
        >>> model = dtrees.GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> [stage.shape for stage in model.staged_decision_function(X)]
        [(40,), (40,), (40,)]
        """
        return self._staged(X, offset, "decision_function", as_decisions)

    def truncate(self, rounds: int) -> Self:
        """A copy with only the first rounds.

        $parameters

        Returns
        -------
        estimator
            Fitted as if it had ended there, and so not calibrated.

        $example_with_numbers
        >>> model = dtrees.GradientBoostingRegressor(100).fit(X, y, X_val=[[3]], y_val=[4.0])
        >>> model.truncate(model.best_iteration_).n_iter_
        7
        """
        whole(1, self._model.n_rounds).check("rounds", rounds)
        return self._with_rounds(as_fitted(self._fitted), int(rounds))

    def _with_rounds(self, fit: Fit, n_rounds: int) -> Self:
        fit, shorter = truncated(fit, n_rounds), type(self).__new__(type(self))
        fixed = {"n_estimators": n_rounds}
        if "n_estimators" in self.chosen_params_:  # else "auto" would now mean other values
            fixed = self.chosen_params_ | fixed
        shorter.__dict__.update(vars(self), **fixed)
        return shorter._adopt(replace(fit, parameters=fit.parameters | fixed))

    def __getstate__(self) -> dict[str, Any]:
        """Drop `callback` and a custom loss from a fitted pickle, as they may not pickle."""
        state = super().__getstate__()
        return state | self._without_functions() if "_fit" in state else state

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = type(self).__new__(type(self))
        twin.__dict__.update(copy.deepcopy(vars(self), memo))
        return twin

    def __sklearn_clone__(self) -> Self:
        """A callback that gathers metrics must stay the user's own object."""
        twin = super().__sklearn_clone__()
        twin.callback = self.callback
        return twin

    def _check_parameters(self) -> None:
        if isinstance(loss := vars(self)["loss"], str) and loss == Custom.name:
            raise InputError("A function as loss is not saved. To fit again, set loss to it.")
        super()._check_parameters()

    def _without_functions(self) -> dict[str, Any]:
        loss = vars(self)["loss"]
        return {"callback": None, "loss": Custom.name if callable(loss) else loss}

    def _check_as_job(self) -> None:
        if self.callback is not None:
            raise InputError(
                "A callback runs in the client, and a job has none. Set callback=None, and follow "
                "the job's progress, or call fit."
            )

    def _watches_validation_rows(self) -> bool:
        return bool(self.early_stopping or self.keep_best)

    def _adopt(self, fit: Fit) -> Self:
        super()._adopt(fit)
        self.n_iter_, self.chosen_params_ = self._model.n_rounds, chosen_by(fit)
        self.learning_rate_ = (fit.parameters | self.chosen_params_)["learning_rate"]
        self.train_score_ = np.array(fit.attributes["train_score_"])
        self.validation_score_ = np.array(fit.attributes["validation_score_"])
        self.best_iteration_ = best_round(fit.attributes, self.n_iter_)
        return self

    def _details(self) -> dict[str, Any]:
        loss = self._model.loss
        halved = {"loss_is_halved": loss.report_factor == 2}
        return {"loss": loss.name, "chosen": self.chosen_params_, **halved}

    def _request_overrides(self) -> dict[str, Any]:
        return {"extras": ("level_numbers",)}

    def _learning_curves(self) -> tuple[str, dict[str, Array]]:
        fit = self._fitted
        name, sign = self._model.loss.name, -1
        if fit.parameters.get("scoring") not in (None, "loss"):
            name = fit.parameters["scoring"]
            sign = self._model.metrics.get(name, Metric(name, 1)).sign
        curves = {rows: fit.attributes[f"{rows}_score_"] for rows in ("train", "validation")}
        return name, {rows: sign * np.array(curve) for rows, curve in curves.items() if curve}

    @property
    def _model(self) -> Boosted:
        return cast(Boosted, self._fitted.model)

    def _metrics(self) -> dict[str, Metric]:
        loss = losses_by_name(Fitter(self).task).get(vars(self)["loss"], Custom)
        return super()._metrics() | loss.metrics

    def _staged(
        self, X: Any, offset: Any, method: str, of_raw: Callable[[Array], Array]
    ) -> Iterator[Any]:
        model, column = Fitted(self).with_offset(offset)
        source = Fitted(self).rows(X, offset=column)
        if source.is_lazy or is_raster(X):
            shorter = (self._with_rounds(self._fitted, n + 1) for n in range(self._model.n_rounds))
            return (getattr(one, method)(X, offset=offset) for one in shorter)
        rows = (source if column is None else align(source, Runner(1))).whole()
        model = cast(Boosted, model.with_offsets(read_offsets(rows)))
        return map(of_raw, model.staged_raw_scores(model.inputs(rows)))

    def _trainer(self, request: Request, **extras: Any) -> Trainer:
        name, sign = ("loss", -1) if self.scoring is None else Fitter(self).metric(self.scoring)
        watching = {"scoring": None if name == "loss" else name, "scoring_sign": sign}
        watching["scoring_as_given"] = self.scoring
        left = {name: one for name, one in UNSEARCHED.items() if getattr(self, name) == "auto"}
        left |= {"automatic": tuple(left), "offset_name": request.offset_name}
        settings = self._settings(BoostSettings, **left, **watching)
        check_loss(settings, Fitter(self).task)
        held_out = self._held_out(request, **extras)
        earlier = None if self._earlier_model() is None else self._fitted
        return functools.partial(
            fit_booster, settings=settings, held_out=held_out, earlier_fit=earlier
        )

    def _held_out(
        self,
        request: Request,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Source | None:
        if all(one is None for one in (X_val, y_val, sample_weight_val, offset_val)):
            return None
        if y_val is None and request.source.columns["target"].position is not None:
            y_val = request.target_name
        if X_val is None or y_val is None:
            raise InputError("X_val and y_val come together. Pass both, or neither.")
        wording = "for X_val the fit", "For X_val, the fit needs"
        offset_val = offset_of_validation(request.offset_name, offset_val)
        X_val, y_val = with_dataset_of_targets(X_val, y_val)
        columns = self._columns(X_val, y_val, sample_weight_val, None, offset_val)
        check_single_target(X_val, columns)
        return self._rows(X_val, request.selection, wording=wording, **columns)


class GradientBoostingClassifier(GradientBoosting, Classifier):
    """Trees that are fitted in turn to the gradient of the log loss (Friedman, 2001).

    Splits have second-order gains, as in XGBoost (Chen and Guestrin, 2016).

    $parameters

    $attributes

    $example_with_classes
    >>> model = dtrees.GradientBoostingClassifier(random_state=0).fit(X, y)
    >>> model.predict([[0], [3]]).tolist()
    ['low', 'high']
    """

    loss: Any = "log_loss"
    class_weight: Any = None

    _allowed = losses_for("classification") | {
        "class_weight": one_of("balanced") | CLASS_WEIGHTS | NONE
    }

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Any]:
        """What `predict_proba` gives after each round.

        $parameters

        Returns
        -------
        iterator
            One result for each round, the first round first.

        $example_with_classes
        >>> model = dtrees.GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> [stage.shape for stage in model.staged_predict_proba(X)]
        [(40, 2), (40, 2), (40, 2)]
        """
        return self._staged(X, offset, "predict_proba", self._model.outputs_of)


class GradientBoostingRegressor(GradientBoosting, Regressor):
    """Trees that are fitted in turn to the gradient of a regression loss (Friedman, 2001).

    Splits have second-order gains, as in XGBoost (Chen and Guestrin, 2016).

    $parameters

    $attributes

    $example_with_numbers
    >>> model = dtrees.GradientBoostingRegressor(random_state=0).fit(X, y)
    >>> model.predict([[0], [3]]).round(1).tolist()
    [1.0, 5.0]
    """

    loss: Any = "squared_error"
    quantile: float | None = None
    power: float = 1.5
    delta: float = 1.0

    _allowed = losses_for("regression")
