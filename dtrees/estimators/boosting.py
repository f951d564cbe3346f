"""Gradient boosting."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self, cast

from dtrees.errors import InputError, warn
from dtrees.estimators.base import Classifier, Regressor
from dtrees.estimators.families import Resumable
from dtrees.estimators.parameters import FOR_ALL_ROWS, FOR_BOOSTED_CLASSES
from dtrees.kernels import Array
from dtrees.model.boosted import Boosted
from dtrees.model.ensemble import Ensemble
from dtrees.model.prediction import Output
from dtrees.table.containers import is_lazy
from dtrees.table.parts import Part
from dtrees.table.rasters import is_raster
from dtrees.table.source import Source
from dtrees.targets.losses.catalogue import losses_by_name
from dtrees.targets.losses.loss import Loss
from dtrees.targets.target import Figure
from dtrees.training.boosting.fit_booster import fit_booster
from dtrees.training.boosting.plan import BoostSettings
from dtrees.training.fit import Trainer
from dtrees.training.reading import Request


class GradientBoosting(Resumable):
    learning_rate: float = 0.1
    max_depth: int | None = 6
    max_leaf_nodes: int | None = None
    min_samples_leaf: float = 1
    min_child_weight: float = 1
    max_features: float | str | None = None
    l2_regularization: float = 1
    subsample: float = 1.0
    early_stopping: bool | str = False
    validation_fraction: float | None = 0.1
    n_iter_no_change: int = 10
    tol: float = 1e-7

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Run the rounds, on the current Dask client if there is one, else on threads.

        $parameters

        Returns
        -------
        estimator
            This one, fitted.

        Examples
        --------
        >>> import dtrees
        >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
        >>> model = dtrees.GradientBoostingRegressor(n_estimators=3)
        >>> len(model.fit(X, y, X_val=[[0], [3]], y_val=[1.5, 4.5]).validation_score_)
        4
        """
        held_out = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
        return self._fit_with(X, y, sample_weight, groups, **held_out)

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """What `predict` gives after each round.

        $parameters

        Returns
        -------
        iterator
            One result for each round, the first round first.

        Examples
        --------
        >>> import dtrees
        >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
        >>> model = dtrees.GradientBoostingRegressor(n_estimators=3).fit(X, y)
        >>> [stage.shape for stage in model.staged_predict(X)]
        [(40,), (40,), (40,)]
        """
        model = self._model
        return self._staged(X, "predict", lambda raw: model.target.decide(model.through_link(raw)))

    @property
    def _model(self) -> Boosted:
        return cast(Boosted, self._fitted.model)

    def _figures(self) -> dict[str, Figure]:
        loss = losses_by_name(self._task).get(self.get_params()["loss"], Loss)
        return loss.figures | super()._figures()

    def _staged(self, X: Any, method: str, of_raw: Callable[[Array], Array]) -> Iterator[Any]:
        model, (table, features) = self._model, self._features_in(X)
        if not (is_lazy(table) or is_raster(X)):
            codes = model.schema.encode_new_rows(Part(0, table, features))
            return map(of_raw, model.staged_raw_scores(codes))
        return (getattr(self._first(n + 1), method)(X) for n in range(model.n_rounds))

    def _first(self, n_rounds: int) -> Self:
        shorter = type(self).__new__(type(self))
        fit = replace(self._fit, model=self._model.first(n_rounds))
        shorter.__dict__.update(vars(self), _fit=fit)
        return shorter

    def _trainer(self, request: Request, **extras: Any) -> Trainer:
        settings, earlier = self._settings(BoostSettings), self._earlier_model()
        for kind in losses_by_name(self._task).values():
            name, is_chosen = kind.parameter_name, kind.name == settings.loss
            if name and is_chosen and getattr(settings, name) is None:
                raise InputError(f"loss={kind.name!r} needs a {name}. Set one, as in {name}=0.9.")
            if name and not is_chosen and getattr(settings, name) != getattr(BoostSettings, name):
                warn(f"{name} has no effect with loss={settings.loss!r}. Set loss={kind.name!r}.")
        held_out = self._held_out(request, **extras)
        return functools.partial(fit_booster, settings=settings, held_out=held_out, earlier=earlier)

    def _held_out(
        self, request: Request, X_val: Any = None, y_val: Any = None, sample_weight_val: Any = None
    ) -> Source | None:
        if X_val is None and y_val is None and sample_weight_val is None:
            return None
        if y_val is None and request.source.columns["target"].position is not None:
            y_val = request.target_name
        if X_val is None or y_val is None:
            raise InputError("X_val and y_val come together. Pass both, or neither.")
        wording = "for X_val the fit", "For X_val, the fit needs"
        options = {"selection": request.selection, "wording": wording}
        return self._source(X_val, y_val, sample_weight_val, **options)


def _decisions(raw: Array) -> Array:
    return raw[:, 0] if raw.shape[1] == 1 else raw


def _decisions_of(model: Ensemble, codes: Array) -> Array:
    return _decisions(model.raw_scores(codes))


class GradientBoostingClassifier(GradientBoosting, Classifier):
    """Trees that are fitted in turn to the gradient of the log loss (Friedman, 2001).

    Splits have second-order gains, as in XGBoost (Chen and Guestrin, 2016).

    $parameters

    $attributes

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
    >>> model = dtrees.GradientBoostingClassifier(random_state=0).fit(X, y)
    >>> model.predict([[0], [3]]).tolist()
    ['low', 'high']
    """

    loss: str = "log_loss"
    class_weight: Any = None

    _allowed = FOR_BOOSTED_CLASSES | FOR_ALL_ROWS

    def decision_function(self, X: Any) -> Any:
        """The raw scores, from which the probabilities follow.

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
        >>> model = dtrees.GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> (model.decision_function([[0], [3]]) > 0).tolist()
        [True, False]
        """
        labels = self.classes_.tolist() if self._model.trees_per_round > 1 else []
        output = Output.of_codes(_decisions_of, [f"decision_{label}" for label in labels] or None)
        return self._predict(X, replace(output, name="decision"))

    def staged_predict_proba(self, X: Any) -> Iterator[Any]:
        """What `predict_proba` gives after each round.

        $parameters

        Returns
        -------
        iterator
            One result for each round, the first round first.

        Examples
        --------
        >>> import dtrees
        >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
        >>> model = dtrees.GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> [stage.shape for stage in model.staged_predict_proba(X)]
        [(40, 2), (40, 2), (40, 2)]
        """
        return self._staged(X, "predict_proba", self._model.through_link)

    def staged_decision_function(self, X: Any) -> Iterator[Any]:
        """What `decision_function` gives after each round.

        $parameters

        Returns
        -------
        iterator
            One result for each round, the first round first.

        Examples
        --------
        >>> import dtrees
        >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
        >>> model = dtrees.GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> [stage.shape for stage in model.staged_decision_function(X)]
        [(40,), (40,), (40,)]
        """
        return self._staged(X, "decision_function", _decisions)


class GradientBoostingRegressor(GradientBoosting, Regressor):
    """Trees that are fitted in turn to the gradient of a regression loss (Friedman, 2001).

    Splits have second-order gains, as in XGBoost (Chen and Guestrin, 2016).

    $parameters

    $attributes

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, [1.0, 1.0, 5.0, 5.0] * 10
    >>> model = dtrees.GradientBoostingRegressor(random_state=0).fit(X, y)
    >>> model.predict([[0], [3]]).round(1).tolist()
    [1.0, 5.0]
    """

    loss: str = "squared_error"
    quantile: float | None = None

    _allowed = FOR_ALL_ROWS
