"""The forest that finds anomalies.

These entries add to those in `glossary.py`.

IsolationForest.max_samples : "auto", int or float
    The number of rows that each tree draws: a count, a fraction, or "auto" for 256 or all rows,
    whichever is fewer.
contamination : "auto" or float
    The fraction of the training rows that are outliers, up to 0.5. Past a million rows, the
    threshold comes from a sample. With "auto", rows with an anomaly score above 0.5 are outliers.
IsolationForest.max_features : int or float
    The number of columns that each tree draws: a count or a fraction.
IsolationForest.bootstrap : bool
    Whether a tree may draw a row twice.
IsolationForest.max_bins : int
    The maximum number of bins for a column. Half are quantile bins, and half have equal width.
IsolationForest.strategy : {"auto", "replicated", "sharded"}
    The choice has no effect here: the rows stay where they are, and only each tree's sample moves.
IsolationForest.feature_importances_ : ndarray of float
    Each feature's share of the total imbalance of the splits, which is how unevenly they divide
    their rows.
IsolationForest.offset_ : float
    The value of `score_samples` below which a row is an outlier.
IsolationForest.max_samples_ : int
    The number of rows that each tree drew.
"""

import functools
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

from sklearn.base import OutlierMixin

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.fitter import Fitter
from dtrees.estimators.forests import Storable
from dtrees.estimators.parameters import FOR_ALL_ROWS, SHARE, number, one_of, whole
from dtrees.families.isolation.fit import IsolationSettings, fit_isolation
from dtrees.families.isolation.model import IsolationModel
from dtrees.families.isolation.target import Anomalies
from dtrees.model.fitted import Fit
from dtrees.model.prediction import Output
from dtrees.table.target_columns import as_targets, names_among
from dtrees.training.fit import Trainer
from dtrees.training.request import Request


class IsolationForest(OutlierMixin, Storable):
    """Random cuts, which part an anomaly from the other rows sooner (Liu, Ting and Zhou, 2008).

    It needs no target. `predict` gives -1 for an outlier, and 1 for any other row.

    $parameters

    $attributes

    $example_with_an_outlier
    >>> model = dtrees.IsolationForest(contamination=0.02, random_state=0).fit(X)
    >>> model.predict([[2], [60]]).tolist()
    [1, -1]
    """

    max_samples: float | str = "auto"
    contamination: float | str = "auto"
    max_features: float = 1.0
    bootstrap: bool = False
    max_bins: int = 1024
    missing_target: ClassVar[str] = "error"  # type: ignore[misc]

    _targets, _model_type = (Anomalies,), IsolationModel
    _allowed = FOR_ALL_ROWS | {
        "contamination": one_of("auto")
        | number("a share above 0 and up to 0.5", lambda x: 0 < x <= 0.5),
        "max_samples": one_of("auto") | whole(1) | SHARE,
        "max_features": whole(1) | SHARE,
        "max_bins": whole(4, 65534),
    }

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Fit the forest, on the current Dask client if there is one, else on threads.

        $parameters

        Returns
        -------
        estimator
            This one, fitted.

        Examples
        --------
        >>> import dtrees
        >>> dtrees.IsolationForest(random_state=0).fit([[0], [1], [2], [50]]).max_samples_
        4
        """
        return Fitter(self).fit(X, y, sample_weight, None)

    def score_samples(self, X: Any, *, keep: Any = None) -> Any:
        """Minus each row's anomaly score: from -1 for the most anomalous, up to 0.

        $parameters

        Returns
        -------
        ndarray, DataFrame or Dask collection
            One number for each row, named `score`. Lazy for Dask input.

        $example_with_an_outlier
        >>> int(dtrees.IsolationForest(random_state=0).fit(X).score_samples(X).argmin())
        40
        """
        return Fitted(self).predict(X, _scores_below(0.0, "score"), keep)

    def decision_function(self, X: Any, *, keep: Any = None) -> Any:
        """`score_samples` less `offset_`, which is negative for an outlier.

        $parameters

        Returns
        -------
        ndarray, DataFrame or Dask collection
            One number for each row, named `decision`. Lazy for Dask input.

        $example_with_an_outlier
        >>> model = dtrees.IsolationForest(contamination=0.02, random_state=0).fit(X)
        >>> (model.decision_function([[2], [60]]) < 0).tolist()
        [False, True]
        """
        threshold = cast(IsolationModel, self._model).target.cutoff
        return Fitted(self).predict(X, _scores_below(threshold, "decision"), keep)

    def _columns(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, offset: Any
    ) -> dict[str, Any]:
        if names := names_among([as_targets(y, X)]):
            raise InputError(
                f"An isolation forest has no target, so {y!r} would be a feature. Leave out y, "
                f"and pass ignore={list(names)}."
            )
        if groups is not None:
            raise InputError("An isolation forest draws single rows. Leave out groups.")
        return {"weights": sample_weight}

    def _request_overrides(self) -> dict[str, Any]:
        n_even = int(self.max_bins) // 2
        return {"max_bins": n_even, "max_levels": int(self.max_bins), "n_even_bins": n_even}

    def _trainer(self, request: Request, **extras: Any) -> Trainer:
        settings = self._settings(IsolationSettings, store=request.store)
        return functools.partial(fit_isolation, settings=settings, earlier=self._earlier_model())

    def _check_scorable(self) -> None:
        raise InputError(
            "An isolation forest has no target, so nothing can score or tune it. That needs a "
            "classifier, a regressor or a survival forest. With known outliers, compare them with "
            "its anomaly scores, as by sklearn.metrics.roc_auc_score."
        )

    def _adopt(self, fit: Fit) -> Self:
        model = cast(IsolationModel, fit.model)
        super()._adopt(fit)
        self.offset_, self.max_samples_ = -model.target.cutoff, model.n_samples
        return self


def _scores_below(level: float, name: str) -> Output:
    scores = functools.partial(IsolationModel.scores_below, level=level)
    return replace(Output.of_codes(scores), name=name)
