"""The methods of estimators that learn a target: classifiers and regressors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from dtrees.errors import InputError
from dtrees.estimators.base import TreeEstimator
from dtrees.estimators.deciding import GivesIntervals, HasThreshold, refuse_several_targets
from dtrees.estimators.fitted import Fitted
from dtrees.metrics.report import Metric
from dtrees.model.base import Model
from dtrees.model.fitted import Fit
from dtrees.model.prediction import Output
from dtrees.model.shaping import listed_by_target
from dtrees.targets.classes import Classes, ClassesWith
from dtrees.targets.counts import Counts
from dtrees.targets.multi_output import MultiOutputOf
from dtrees.targets.target import TargetKind
from dtrees.targets.values import Values
from dtrees.training.scoring import evaluation


class Supervised(TreeEstimator):
    """An estimator that learns a target."""

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy of a classifier, or the R² of a regressor.

        $parameters

        Returns
        -------
        float
            The score on these rows, at best 1.

        $example_with_classes
        >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
        >>> model.score(X, y)
        1.0
        """
        model, rows = Fitted(self).to_score(X, y, sample_weight, None, offset)
        with self._runner() as runner:
            return evaluation.score(model, rows, runner)


class Classifier(ClassifierMixin, HasThreshold, Supervised):
    positive: Any = None

    _targets, _oob_attribute = (Classes,), "oob_decision_function_"
    score = Supervised.score

    def predict_proba(self, X: Any, *, keep: Any = None, offset: Any = None) -> Any:
        """For each row, the probability of each of `classes_`.

        $parameters

        Returns
        -------
        ndarray, DataFrame or Dask collection
            Rows by classes. A DataFrame has the columns `proba_<label>`. Lazy for Dask input.
            Several targets give a list of arrays, or the columns `proba_<target>_<label>`.

        $example_with_classes
        >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
        >>> model.classes_.tolist(), model.predict_proba([[3]]).tolist()
        (['high', 'low'], [[1.0, 0.0]])
        """
        output = Output.of_codes(Model.outputs, self._model.target.columns)
        return self._by_target(
            Fitted(self).predict(X, self._by_class(output, "probability"), keep, offset)
        )

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """The logarithm of `predict_proba`, which is minus infinity where that is 0.

        $parameters

        Returns
        -------
        ndarray or Dask collection
            Rows by classes. Lazy for Dask input.

        $example_with_classes
        >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
        >>> model.predict_log_proba([[3]]).tolist()
        [[0.0, -inf]]
        """
        columns = [f"log_{name}" for name in self._model.target.columns]
        output = self._by_class(Output.of_codes(Model.log_outputs, columns), "log_probability")
        return self._by_target(Fitted(self).predict(X, output, offset=offset))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._is_multi_output
        return tags

    def _target_kind(self, names: Sequence[str] = ()) -> TargetKind:
        kind = super()._target_kind(names)
        if self.threshold is not None:
            refuse_several_targets(len(names))
        if self.positive is None:
            return kind if self.threshold is None else ClassesWith(None, float(self.threshold))
        is_list = isinstance(self.positive, list | tuple)
        labels = self.positive if is_list else [self.positive] * max(len(names), 1)
        kinds: list[Any] = [Classes if one is None else ClassesWith(one) for one in labels]
        if names and len(kinds) == len(names):
            return MultiOutputOf(Classes, list(names), kinds)
        if names or len(kinds) > 1:
            raise InputError(
                f"positive has {len(kinds)} labels, and y has {max(len(names), 1)} target(s). Give "
                "one label, or a list with one for each target."
            )
        return kinds[0] if self.threshold is None else ClassesWith(labels[0], self.threshold)

    def _metrics(self) -> dict[str, Metric]:
        return Classes.metrics

    def _by_class(self, output: Output, name: str) -> Output:
        axis = None if self.n_outputs_ > 1 else ("class", self.classes_)
        return replace(output, name=name, axis=axis)

    def _by_target(self, result: Any) -> Any:
        return listed_by_target(result, self._fit.model.target)

    def _adjust(self, fit: Fit) -> None:
        super()._adjust(fit)
        if (curves := fit.model.target.calibration) and self._oob_attribute in vars(self):
            own = self.__dict__.setdefault("_uncalibrated", self.oob_decision_function_)
            self.oob_decision_function_: Any = curves.apply(own)

    def _adopt(self, fit: Fit) -> Self:
        super()._adopt(fit)
        self.__dict__.pop("_uncalibrated", None)
        parts = cast(list[Classes], fit.model.target.parts)
        classes, positives = [one.classes for one in parts], [one.positive_class for one in parts]
        self.positive_: Any = positives if positives[1:] else positives[0]
        self.classes_: Any = classes if classes[1:] else classes[0]
        self.n_classes_: Any = list(map(len, classes)) if classes[1:] else len(classes[0])
        if classes[1:] and fit.oob_outputs is not None:  # [row, class, target], as scikit-learn's
            padded = np.zeros((len(fit.oob_outputs), max(map(len, classes)), len(classes)))
            for place, shares in enumerate(self._by_target(fit.oob_outputs)):
                padded[:, : shares.shape[1], place] = shares
            self.oob_decision_function_ = padded
        return self


class Regressor(RegressorMixin, GivesIntervals, Supervised):
    _targets, _oob_attribute = (Values, Counts), "oob_prediction_"
    score = Supervised.score
