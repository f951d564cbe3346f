"""The forest for times to an event.

These entries add to those in `glossary.py`.

n_times : int
    The maximum length of `times_`. A leaf's curve keeps this many steps, or 256 if that is more.
RandomSurvivalForest.criterion : {"log_rank"}
    Splits maximise the log-rank statistic.
RandomSurvivalForest.oob_score : "auto" or bool
    Whether to score each row by the trees whose bags left it out. "auto" follows `bootstrap`.
RandomSurvivalForest.times_ : ndarray
    Quantiles of the event times, over which the risk is summed. They are the default times of
    `predict_survival`.
RandomSurvivalForest.oob_error_ : float
    One minus the out-of-bag concordance. Only with `oob_score`.
RandomSurvivalForest.oob_prediction_ : ndarray of shape (n_rows,)
    Each training row's risk out of bag, or NaN if it was in every bag. Only with `oob_score` and
    in-memory input. `save` leaves it out.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.forests import Forest
from dtrees.estimators.parameters import BOOLEAN, one_of, whole
from dtrees.estimators.supervised import Supervised
from dtrees.families.survival.fit import fit_survival
from dtrees.families.survival.model import SurvivalForest
from dtrees.families.survival.target import Survival, SurvivalOn
from dtrees.model.fitted import Fit
from dtrees.model.survival_curves import survival_output
from dtrees.table.target_columns import names_of_targets
from dtrees.targets.target import TargetKind
from dtrees.training.scoring.evaluation import evaluate


class RandomSurvivalForest(Forest, Supervised):
    """Bootstrapped trees for times to an event, censored on the right (Ishwaran et al., 2008).

    Its `y` has two columns, the event and then the time: a structured array as scikit-survival's,
    a table, or the names `(event, time)`. `predict` gives the risk, which is the cumulative hazard
    summed over `times_`.

    $parameters

    $attributes

    $example_with_events
    >>> model = dtrees.RandomSurvivalForest(random_state=0).fit(X, y)
    >>> model.predict([[0], [1]]).tolist()
    [1.0, 0.0]
    """

    n_times: int = 100
    criterion: str = "log_rank"
    min_samples_leaf: float = 3
    max_features: float | str | None = "sqrt"
    monotonic_cst: ClassVar[None] = None  # type: ignore[misc]

    _targets, _model_type, _oob_attribute = (Survival,), SurvivalForest, "oob_prediction_"
    _fit_function = staticmethod(fit_survival)
    _allowed: ClassVar = {"oob_score": one_of("auto") | BOOLEAN, "n_times": whole(1, 65535)}

    def predict_survival(self, X: Any, times: Any = None, *, keep: Any = None) -> Any:
        """For each row and time, the chance that the event has not yet happened.

        $parameters

        Returns
        -------
        ndarray, DataFrame or Dask collection
            Rows by times. A DataFrame has the columns `survival_<time>`. Lazy for Dask input.

        $example_with_events
        >>> model = dtrees.RandomSurvivalForest(random_state=0).fit(X, y)
        >>> model.predict_survival([[0], [1]], [1, 5]).tolist()
        [[1.0, 0.0], [1.0, 1.0]]
        """
        return Fitted(self).predict(X, survival_output(self._model, times), keep)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Harrell's concordance: how often the earlier of two events has the higher risk.

        $parameters

        Returns
        -------
        float
            1 is the best, and 0.5 is chance. It is NaN if no two rows can be compared.

        $example_with_events
        >>> dtrees.RandomSurvivalForest(random_state=0).fit(X, y).score(X, y)
        1.0
        """
        model, rows = Fitted(self).to_score(X, y, sample_weight, None, offset)
        with self._runner() as runner:
            score = evaluate(model, rows, runner)["score"]
        return np.nan if score is None else score

    @property
    def _model(self) -> SurvivalForest:
        return cast(SurvivalForest, self._fitted.model)

    def _columns(self, *arguments: Any) -> dict[str, Any]:
        columns = super()._columns(*arguments)
        if len(names_of_targets(columns["target"])) != 2:
            raise InputError(
                "y needs two columns, the event and then the time. Pass their names, as in "
                "y=('died', 'days') if X has them, or one table or structured array of both."
            )
        return columns

    def _target_kind(self, names: Sequence[str] = ()) -> TargetKind:
        return SurvivalOn(int(self.n_times), names)

    def _adopt(self, fit: Fit) -> Self:
        super()._adopt(fit)
        self.times_ = self._model.times.copy()
        if fit.report is not None:
            self.oob_error_ = 1 - self.oob_score_
        return self
