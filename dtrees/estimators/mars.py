"""Multivariate adaptive regression splines.

These entries add to those in `glossary.py`.

max_degree : int
    The maximum number of factors in a term, up to 10. 1 gives an additive model, and 2 allows
    interactions of two columns.
max_terms : int or None
    The maximum number of terms before pruning, including the intercept. None means twice the number
    of columns plus one, kept between 21 and 201, where each indicator counts as a column.
penalty : float or None
    The degrees of freedom that a knot costs in `gcv_`. Larger values keep fewer terms. None means
    2, or 3 if `max_degree` is above 1.
MARS.max_bins : int
    The maximum number of bins for a column, from 2 to 65,535. Their edges are the possible knots.
    If a category has more levels, the rarest share one indicator.
MARS.categorical_features : str, list or None
    Columns to treat as categories, besides text and categoricals: names, positions or a mask. Each
    level is an indicator.
MARS.strategy : {"auto", "replicated", "sharded"}
    How a cluster holds the rows: "replicated" in one piece, which must fit on a worker, and
    "sharded" spread over the workers. Both give the same model. "auto" means "sharded".
MARS.random_state : int, NumPy generator or None
    It only sets `seed_`, as MARS uses no randomness.
MARS.feature_importances_ : ndarray of float
    Each feature's share of the decrease in squared error. A term's decrease is divided equally
    among its features.
MARS.terms_ : DataFrame
    Each `term` as text, with its `coefficient`, the intercept first. For two classes, they give the
    log odds of the second. For three or more, all terms are listed once for each class, which the
    column `class` names.
MARS.gcv_ : float
    The generalised cross-validation score of the kept terms, which estimates the mean squared error
    on new rows. For a classifier, it is the score of a least-squares fit to the class indicators.
"""

import functools
import math
from dataclasses import replace
from typing import Any, Self, cast

from dtrees.estimators.base import TreeEstimator
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.parameters import FOR_ALL_ROWS, NONE, NOT_NEGATIVE, whole
from dtrees.estimators.supervised import Classifier, Regressor
from dtrees.families.mars.fit import MarsSettings, fit_mars
from dtrees.families.mars.formula import formula
from dtrees.families.mars.model import Spline
from dtrees.model.base import Model
from dtrees.model.fitted import Fit
from dtrees.model.prediction import Output
from dtrees.training.fit import Trainer
from dtrees.training.request import Request


class MARS(TreeEstimator):
    max_degree: int = 1
    max_terms: int | None = None
    penalty: float | None = None

    _model_type = Spline
    _allowed = FOR_ALL_ROWS | {
        "max_degree": whole(1, 10),
        "max_terms": whole(3, 1001) | NONE,
        "penalty": NOT_NEGATIVE | NONE,
    }

    def _request_overrides(self) -> dict[str, Any]:
        return {"extras": ("values",), "may_stay_sparse": False}

    def _trainer(self, request: Request, **extras: Any) -> Trainer:
        return functools.partial(fit_mars, settings=self._settings(MarsSettings))

    def _details(self) -> dict[str, Any]:
        return {"terms": self.terms_.to_dict("records"), "gcv": self._fitted.attributes["gcv_"]}

    def _adopt(self, fit: Fit) -> Self:
        super()._adopt(fit)
        gcv = fit.attributes["gcv_"]  # JSON has no infinity
        self.terms_, self.gcv_ = formula(cast(Spline, fit.model)), math.inf if gcv is None else gcv
        return self


class MARSClassifier(MARS, Classifier):
    """A logistic model on products of hinges, which MARS chooses (Friedman, 1991).

    Least squares on the indicators of the classes picks the terms, which all classes share.

    $parameters

    $attributes

    $example_with_classes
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

        $example_with_classes
        >>> (dtrees.MARSClassifier().fit(X, y).decision_function([[0], [3]]) > 0).tolist()
        [True, False]
        """
        labels = self._model.target.labels.tolist()
        columns = [f"decision_{label}" for label in labels] if len(labels) > 2 else None
        output = Output.of_codes(Model.decisions, columns)
        return Fitted(self).predict(X, replace(output, name="decision"))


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
