"""The forest that finds for whom a treatment works.

These entries add to those in `glossary.py`.

causal.y : array-like or str
    Each row's outcome, a number or a boolean, as values or a column's name.
causal.groups : array-like or str
    The group of each row, such as a school, as values or a column's name. Its rows are drawn
    together, and standard errors count the groups.
causal.sample_weight : array-like or str
    The weight of each row, as values or a column's name. Rows of zero weight are left out.
causal.treatment : array-like or str
    What each row was given, as values or a column's name: 0 and 1, booleans, a dose, or two arms of
    which the parameter `treated` names one.
causal.propensity : float, array-like, str or None
    The known chance of treatment, as in an experiment: one number, values or a column's name. None
    estimates it from the features.
causal.coverage : float
    The confidence level, between 0 and 1.
CausalForest.n_estimators : int
    The number of trees, which must be even. Intervals need far more than effects do.
CausalForest.min_samples_leaf : int or float
    The number of treated rows, and of others, that a split leaves on each side on average. A float
    is a fraction of the table's rows.
CausalForest.max_features : "auto", int, float, {"sqrt", "log2"} or None
    The number of columns that a split tries. "auto" is 20 more than the square root of their
    number, and so all of up to 25.
CausalForest.max_samples : float
    The fraction of the rows that a tree draws, up to 0.5. It splits on half of those.
CausalForest.treated : str or None
    The name of the treated arm, if the treatment has the names of two.
CausalForest.feature_importances_ : ndarray of float
    Each feature's share of the differences in effect that the splits find, mostly near the roots.
CausalForest.average_effect_ : dict
    The doubly robust `estimate`, its `standard_error`, and `low` and `high`, which bound its 95%
    interval. All are NaN if too few rows, or propensities near 0 or 1, leave it undefined.
CausalForest.oob_report_ : dict
    The average effect, the range of the propensities and the Qini coefficient, out of bag.
CausalForest.oob_score_ : float
    That Qini coefficient.
CausalForest.oob_prediction_ : ndarray of shape (n_rows,)
    Each training row's effect out of bag. Only with in-memory input. `save` leaves it out.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import field
from numbers import Real
from typing import Any, Self, cast

from dtrees.errors import InputError
from dtrees.estimators.deciding import interval_output
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.fitter import Fitter
from dtrees.estimators.forests import Storable
from dtrees.estimators.parameters import (
    ALLOWED,
    FOR_ALL_ROWS,
    NONE,
    Allowed,
    fraction,
    number,
    one_of,
    whole,
)
from dtrees.estimators.tables import name_of
from dtrees.families.causal.centring import usual_candidates
from dtrees.families.causal.evaluation import evaluate_effects
from dtrees.families.causal.fit import fit_causal
from dtrees.families.causal.model import EffectForest
from dtrees.families.causal.target import PROPENSITY, Effect, EffectOf, Given
from dtrees.families.forest.building import PLAIN, ForestSettings
from dtrees.model.fitted import Fit
from dtrees.model.prediction import Output
from dtrees.targets.target import TargetKind
from dtrees.training.fit import Trainer
from dtrees.training.measuring import align
from dtrees.training.reading import read_table
from dtrees.training.request import Request
from dtrees.training.scoring.oob_prediction import oob_predictions
from dtrees.training.scoring.slices import Slices

_AVERAGE = {"estimate": "", "standard_error": "_standard_error", "low": "_low", "high": "_high"}


class CausalForest(Storable):
    """Honest trees that estimate each row's treatment effect (Athey, Tibshirani and Wager, 2019).

    `predict` gives the effect: of the treatment against none, or of one more unit of a dose.

    $parameters

    $attributes

    $example_with_a_treatment
    >>> model = dtrees.CausalForest(200, random_state=0).fit(X, y, treatment=treated)
    >>> model.predict([[0], [1]]).round(1).tolist()
    [1.0, 3.0]
    """

    n_estimators: int = field(default=2000, kw_only=False)
    min_samples_leaf: float = 5
    max_depth: int | None = None
    max_features: float | str | None = "auto"
    max_samples: float = 0.5
    treated: str | None = None

    _targets, _model_type, _oob_attribute = (Effect,), EffectForest, "oob_prediction_"
    _other_columns = "treatment", "propensity"
    _allowed = FOR_ALL_ROWS | {
        "n_estimators": number(
            "an even whole number", lambda x: bool(whole(2, 2**20).test(x)) and x % 2 == 0
        ),
        "max_features": one_of("auto") | ALLOWED["max_features"],
        "max_samples": fraction("a share above 0.0 and up to 0.5", lambda x: 0 < x <= 0.5),
        "treated": Allowed("an arm's name, as text", lambda x: isinstance(x, str)) | NONE,
    }

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any,
        propensity: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the forest, on the current Dask client if there is one, else on threads.

        $parameters

        Returns
        -------
        estimator
            This one, fitted.

        $example_with_a_treatment
        >>> model = dtrees.CausalForest(200).fit(X, y, treatment=treated, propensity=0.5)
        >>> round(model.average_effect_["estimate"], 1)
        2.0
        """
        return Fitter(self).fit(
            X, y, sample_weight, groups, treatment=treatment, propensity=propensity
        )

    def predict_interval(self, X: Any, coverage: float = 0.95, *, keep: Any = None) -> Any:
        """A confidence interval for each row's effect.

        $parameters

        Returns
        -------
        ndarray, DataFrame or Dask collection
            Rows by 2, or the columns `low` and `high`. Lazy for Dask input.

        $example_with_a_treatment
        >>> model = dtrees.CausalForest(200, random_state=0).fit(X, y, treatment=treated)
        >>> model.predict_interval([[1]]).round().tolist()
        [[3.0, 3.0]]
        """
        return Fitted(self).predict(X, interval_output(self._model, coverage), keep)

    def oob_predict(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any = None,
        propensity: Any = None,
        groups: Any = None,
        keep: Any = None,
    ) -> Any:
        """Each training row's effect, from the trees that never saw it.

        It takes the arguments that `fit` took, and refuses other data.

        $parameters

        Returns
        -------
        ndarray, DataFrame or Dask collection
            As from `predict`.

        $example_with_a_treatment
        >>> model = dtrees.CausalForest(200, random_state=0).fit(X, y, treatment=treated)
        >>> model.oob_predict(X, y, treatment=treated)[:2].round(1).tolist()
        [1.0, 3.0]
        """
        others = self._split_off_options(self._as_in_fit(treatment, propensity))[0]
        output = Output(functools.partial(oob_predictions, may_be_missing=True))
        return Fitted(self).predict_out_of_bag(
            (X, y, sample_weight, groups), output, keep, **others
        )

    def _as_in_fit(self, treatment: Any, propensity: Any) -> dict[str, Any]:
        """What is not given comes from the columns, or the number, that the fit had."""
        given = {"treatment": treatment, "propensity": propensity}
        known = {"propensity": cast(Effect, self._model.target).given.propensity}
        names = known | self._fitted.attributes.get("columns", {})
        return {role: names.get(role) if one is None else one for role, one in given.items()}

    def _split_off_options(self, others: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        if others.get("treatment") is None:
            raise InputError("A causal forest needs the treatment. Give its column, or its values.")
        if not isinstance(known := others.get("propensity"), Real):
            return others, {}
        if not 0 < float(known) < 1:
            raise InputError(PROPENSITY + f" is {known}. Give a chance above 0 and below 1.")
        return others | {"propensity": None}, {"propensity": float(known)}

    def _target_kind(self, names: Sequence[str] = (), **options: Any) -> TargetKind:
        super()._target_kind(names)  # which refuses several
        return EffectOf(Given(treated=self.treated, **options))

    def _trainer(self, request: Request, **extras: Any) -> Trainer:
        is_usual = self.max_features == "auto"
        n_candidates = (
            usual_candidates(len(request.selection.names)) if is_usual else self.max_features
        )
        own = {"max_features": n_candidates, "store": request.store, "oob_score": True}
        rest = {name: one for name, one in vars(PLAIN).items() if not hasattr(self, name)}
        settings = self._settings(ForestSettings, **rest | own)
        return functools.partial(fit_causal, settings=settings, earlier=self._earlier_model())

    def _evaluate(self, X: Any, y: Any, sample_weight: Any, by: Any, **given: Any) -> Any:
        fitted, groups = Fitted(self), given.pop("groups")
        others, options = self._split_off_options(self._as_in_fit(**given))
        source = fitted.rows_with_targets(X, y, sample_weight, groups, by=by, **others)
        with self._runner() as runner:
            source = align(source, runner.beside(source))
            slices = None if by is None else Slices.of(source, runner)
            treated = cast(Effect, self._model.target).given.treated
            kind = EffectOf(Given(treated=treated, **options))
            request = fitted.request_for(source)._replace(target_kind=kind)
            table = read_table(request, runner, is_quiet=True)
            reports = evaluate_effects(self._fitted, source, table, slices, runner)
        return reports[0] if slices is None else slices.table(reports, self._model, name_of(by))

    def _check_scorable(self) -> None:
        raise InputError(
            "No row's own effect is ever seen, so a causal forest has no error to score or tune. "
            "Use its oob_report_, or dtrees.evaluate with treatment=."
        )

    def _adopt(self, fit: Fit) -> Self:
        super()._adopt(fit)
        del self.oob_error_
        found = {key: self.oob_report_["average_effect" + end] for key, end in _AVERAGE.items()}
        self.average_effect_ = {key: math.nan if one is None else one for key, one in found.items()}
        return self
