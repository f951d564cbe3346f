"""The methods that take a fitted classifier or regressor to a decision."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from dtrees.errors import InputError
from dtrees.estimators.base import TreeEstimator
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.parameters import ALLOWED
from dtrees.estimators.tables import Handle
from dtrees.metrics.coverage import USUAL_COVERAGE
from dtrees.model.base import Model
from dtrees.model.fitted import Fit
from dtrees.model.prediction import Output
from dtrees.runtime.runner import Runner
from dtrees.table.source import Source
from dtrees.training.deciding import steps
from dtrees.training.deciding.thresholds import Merit, merit_of
from dtrees.training.deciding.unseen import Unseen
from dtrees.training.measuring import align

Step = Callable[[Fit, Unseen], Fit]


class Calibrates(TreeEstimator):
    def calibrate(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> Self:
        """Calibrate a classifier's probabilities, or give a regressor `predict_interval`.

        Pass rows that the fit has not seen, and for a forecast the latest. A forest with bags also
        takes the arguments of its own fit, and uses those rows out of bag. A new fit forgets it.

        $parameters

        Returns
        -------
        estimator
            This one, calibrated.

        $example_with_classes
        >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y).calibrate(X, y)
        >>> model.predict_proba([[3]]).round(2).tolist()
        [[0.95, 0.05]]
        """
        decider = Decider(self)
        return decider.take(decider.calibration(), X, y, sample_weight, groups, offset)


class HasThreshold(Calibrates):
    threshold: float | None = None

    def choose_threshold(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        costs: Any = None,
        scoring: str = "balanced_accuracy",
        groups: Any = None,
        offset: Any = None,
    ) -> Self:
        """Find the probability from which `predict` should give `positive_`.

        It takes the rows that `calibrate` does. A new fit forgets it.

        $parameters

        Returns
        -------
        estimator
            This one, with the best threshold as `threshold_`.

        Examples
        --------
        >>> import dtrees
        >>> X, y = [[0]] * 40 + [[1]] * 40, [0] * 70 + [1] * 10
        >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
        >>> costs = {"false_negative": 10, "false_positive": 1}
        >>> model.choose_threshold(X, y, costs=costs).predict([[0], [1]]).tolist()
        [0, 1]
        """
        decider = Decider(self)
        step = decider.choice_of_threshold(merit_of(costs, scoring))
        return decider.take(step, X, y, sample_weight, groups, offset)

    @property
    def threshold_(self) -> float | None:
        return self._model.target.threshold

    def set_params(self, **params: Any) -> Self:
        """Set parameters. On a fitted model, `threshold` takes effect at once.

        Parameters
        ----------
        **params : dict
            Their values, by name.

        Returns
        -------
        estimator
            This one.

        $example_with_classes
        >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
        >>> model.set_params(threshold=0.2).threshold_
        0.2
        """
        if "threshold" in params and self.__sklearn_is_fitted__():
            ALLOWED["threshold"].check("threshold", given := params["threshold"])
            given = None if given is None else float(given)
            if given is not None:
                refuse_several_targets(len(self._model.target.parts))
            if given is not None or self._model.target.threshold is not None:
                fit = replace(self._fit, parameters=self._fit.parameters | {"threshold": given})
                self._adjust(steps.with_threshold(fit, given))
        return super().set_params(**params)


class GivesIntervals(Calibrates):
    def predict_interval(
        self, X: Any, coverage: float = USUAL_COVERAGE, *, keep: Any = None, offset: Any = None
    ) -> Any:
        """For each row, an interval for its target, as wide as its uncertainty.

        It needs `calibrate`. The coverage holds on average, for rows like those of that call.

        $parameters

        Returns
        -------
        ndarray, DataFrame or Dask collection
            Rows by 2, or the columns `low` and `high`. Lazy for Dask input.

        Examples
        --------
        >>> import dtrees
        >>> model = dtrees.DecisionTreeRegressor().fit([[0], [1]], [10.0, 20.0])
        >>> model = model.calibrate([[0], [1]] * 10, [9.0, 21.0, 11.0, 19.0] * 5)
        >>> model.predict_interval([[1]]).round(3).tolist()
        [[19.0, 21.0]]
        """
        return Fitted(self).predict(X, interval_output(self._model, coverage), keep, offset)


def refuse_several_targets(n_targets: int) -> None:
    if n_targets > 1:
        raise InputError("Calibration and thresholds need a single target. Fit a model for each.")


def interval_output(model: Model, coverage: float) -> Output:
    model.check_coverage(coverage)  # before any lazy row is read
    return Output(functools.partial(type(model).bounds, coverage=coverage), ["low", "high"])


class Decider(Handle[Any]):
    """Takes a fitted estimator through the steps of `training/deciding/steps.py`."""

    def calibration(self) -> Step:
        refuse_several_targets(len(self.estimator._model.target.parts))
        return steps.calibrated

    def choice_of_threshold(self, merit: Merit) -> Step:
        refuse_several_targets(len((model := self.estimator._model).target.parts))
        if model.target.positive is None:
            raise InputError(
                f"A threshold needs two classes, and the model has {model.target.n_outputs:,}. "
                "Fit on a target that tells one class from all others."
            )
        return functools.partial(steps.with_best_threshold, merit=merit)

    def take(self, step: Step, X: Any, *columns: Any) -> Any:
        """`columns` are y, the weights, groups and offset."""
        model, rows = Fitted(self.estimator).to_score(X, *columns)
        with self.runner() as runner:
            return self.take_on([step], rows, runner, model)

    def take_on(
        self, chosen: list[Step], rows: Source, runner: Runner, model: Model | None = None
    ) -> Any:
        """`model` is the estimator's own, or that with one offset for all rows."""
        fitted, rows = Fitted(self.estimator), align(rows, runner.beside(rows))
        fit = replace(fitted.fit, model=model or fitted.model)
        unseen = Unseen.of(fitted.with_whole_schema(rows), rows, runner)
        for step in chosen:
            fit = step(fit, unseen)
        learnt = fitted.model.with_target(fit.model.target).replaced(intervals=fit.model.intervals)
        self.estimator._adjust(fit := replace(fit, model=learnt))
        self.estimator._keep(fit)
        return self.estimator
