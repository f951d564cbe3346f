"""Multivariate adaptive regression splines."""

import functools
import math
from dataclasses import replace
from typing import Any, Self, cast

from dtrees.estimators.base import Classifier, Regressor, TreeEstimator
from dtrees.estimators.parameters import FOR_ALL_ROWS
from dtrees.families.mars.fit import MarsSettings, fit_mars
from dtrees.families.mars.formula import formula
from dtrees.families.mars.model import Spline
from dtrees.kernels import Array
from dtrees.model.base import Model
from dtrees.model.fitted import Fit
from dtrees.model.prediction import Output
from dtrees.training.fit import Trainer
from dtrees.training.reading import Request


class MARS(TreeEstimator):
    max_degree: int = 1
    max_terms: int | None = None
    penalty: float | None = None

    _allowed, _takes_sparse_codes = FOR_ALL_ROWS, False

    def _request(self, *columns: Any, **named: Any) -> Request:
        return super()._request(*columns, **named)._replace(keeps_values=True)

    def _trainer(self, request: Request, **extras: Any) -> Trainer:
        return functools.partial(fit_mars, settings=self._settings(MarsSettings))

    def _adopt(self, fit: Fit) -> Self:
        super()._adopt(fit)
        gcv = fit.attributes["gcv_"]  # JSON has no infinity
        self.terms_, self.gcv_ = formula(cast(Spline, fit.model)), math.inf if gcv is None else gcv
        return self


def _decisions(model: Model, values: Array) -> Array:
    raw = model.raw_scores(values)
    return raw[:, 0] if raw.shape[1] == 1 else raw


class MARSClassifier(MARS, Classifier):
    """A logistic model on products of hinges, which MARS chooses (Friedman, 1991).

    Least squares on the indicators of the classes picks the terms, which all classes share.

    $parameters

    $attributes

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
    >>> dtrees.MARSClassifier().fit(X, y).predict([[0], [3]]).tolist()
    ['low', 'high']
    """

    def decision_function(self, X: Any) -> Any:
        """The sum of the terms times their coefficients, from which the probabilities follow.

        $parameters

        Returns
        -------
        ndarray or Dask collection
            The log odds of the second class, or with three or more classes a column for each. Lazy
            for Dask input.

        Examples
        --------
        >>> import dtrees
        >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
        >>> (dtrees.MARSClassifier().fit(X, y).decision_function([[0], [3]]) > 0).tolist()
        [True, False]
        """
        labels = self._model.target.labels.tolist()
        columns = [f"decision_{label}" for label in labels] if len(labels) > 2 else None
        return self._predict(X, replace(Output.of_codes(_decisions, columns), name="decision"))


class MARSRegressor(MARS, Regressor):
    """A sum of products of hinges, which follows a trend beyond the data (Friedman, 1991).

    The defaults and the rules for stopping are those of R's `earth`.

    $parameters

    $attributes

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 3.0, 5.0, 7.0] * 10
    >>> model = dtrees.MARSRegressor().fit(X, y)
    >>> model.terms_["coefficient"].round(6).tolist(), model.predict([[10]]).round(6).tolist()
    ([1.0, 2.0], [21.0])
    """
