"""What all estimators do once fitted, and how they take a table."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform
from warnings import catch_warnings

import numpy as np
from sklearn import get_config
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from dtrees.errors import InputAttributeError, InputError, noting_warnings
from dtrees.estimators import saving
from dtrees.estimators.glossary import documented
from dtrees.estimators.parameters import Allowed, allowed_for, draw_seed
from dtrees.estimators.summary import summary_html
from dtrees.estimators.tables import TakesTables
from dtrees.io import container, format
from dtrees.io.storage import Location
from dtrees.kernels import Array
from dtrees.messages import suggestion, without_secrets
from dtrees.model.base import Model
from dtrees.model.ensemble import Ensemble
from dtrees.model.fitted import Fit
from dtrees.model.prediction import Output
from dtrees.table.selection import Selection
from dtrees.table.source import Source
from dtrees.targets.classes import Classes, ClassesWith
from dtrees.targets.multi_output import MultiOutputOf
from dtrees.targets.target import Metric, TargetKind
from dtrees.training.fit import Trainer, run_fit
from dtrees.training.reading import Request
from dtrees.training.scoring import evaluation
from dtrees.training.scoring.oob_prediction import with_whole_schema

_MORE_ATTRIBUTES = {"ccp_alpha_", "n_iter_", "train_score_", "validation_score_"}
SettingsType = TypeVar("SettingsType")


class _OnlyOutOfBag:
    """Explains the lack of an attribute, where no subclass or fit has set it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is None:
            return self
        raise InputAttributeError(
            f"This {owner.__name__} has no {self._name}, which needs a forest that was fitted with "
            "bootstrap=True and oob_score=True. Use dtrees.evaluate on held-out rows instead."
        )


_only_out_of_bag: Callable[[], Any] = _OnlyOutOfBag


# scikit-learn reads the parameters from the signature of `__init__`, which a dataclass writes.
@documented
@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
@dataclass(eq=False, repr=False, kw_only=True)
class TreeEstimator(TakesTables):
    strategy: str = "auto"
    random_state: Any = None

    _allowed: ClassVar[dict[str, Allowed]] = {}  # where this class differs from `ALLOWED`
    __metadata_request__fit: ClassVar = {"groups": False}  # they are for the splitter, unless asked
    _oob_attribute: ClassVar[str]

    oob_score_, oob_error_, oob_report_ = _only_out_of_bag(), _only_out_of_bag(), _only_out_of_bag()
    oob_predict, oob_predict_proba = _only_out_of_bag(), _only_out_of_bag()
    oob_permutation_importance = _only_out_of_bag()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("dtrees."):  # a user's subclass stays as it is written
            documented(dataclass(eq=False, repr=False, kw_only=True)(cls))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the model, on the current Dask client if there is one, else on threads.

        $parameters

        Returns
        -------
        estimator
            This one, fitted.

        Examples
        --------
        >>> import dtrees
        >>> import pandas as pd
        >>> table = pd.DataFrame({"sky": ["sun", "rain"] * 20, "is_late": [False, True] * 20})
        >>> model = dtrees.RandomForestClassifier(random_state=0).fit(table, "is_late")
        >>> model.feature_names_in_.tolist(), model.oob_score_
        (['sky'], 1.0)
        """
        return self._fit_with(X, y, sample_weight, groups)

    def predict(self, X: Any, *, keep: Any = None, offset: Any = None) -> Any:
        """The class or value for each row.

        $parameters

        Returns
        -------
        ndarray, DataFrame or Dask collection
            One prediction for each row. Lazy for Dask input. A Dask DataFrame gives a Series named
            `prediction`, or for several targets the columns `prediction_<target>`.

        Examples
        --------
        >>> import dtrees
        >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
        >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
        >>> model.predict([[0], [3]]).tolist()
        ['low', 'high']
        """
        output = Output.of_codes(Model.predictions, self._model.target.prediction_columns)
        return self._predict(X, output, keep, offset)

    def apply(self, X: Any) -> Any:
        """For each row and tree, the number of the leaf that the row reaches.

        $parameters

        Returns
        -------
        ndarray or Dask collection
            Rows by trees. A booster of many classes has a round's trees side by side. Lazy for Dask
            input.

        Examples
        --------
        >>> import dtrees
        >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
        >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
        >>> model.apply(X).shape
        (40, 100)
        """
        columns = [f"tree_{number}" for number in range(self._with_trees("apply").trees.n_trees)]
        return self._predict(X, Output.of_codes(Ensemble.leaves, columns))

    def save(self, path: Location) -> None:
        """Write the model to one file, which `dtrees.load` reads.

        $parameters

        Examples
        --------
        >>> import dtrees
        >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
        >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
        >>> model.save("model.dtrees")
        >>> dtrees.load("model.dtrees").predict([[3]]).tolist()
        ['high']
        """
        fit = self._fitted
        if isinstance(fit.model, Ensemble):
            fit = replace(fit, model=fit.model.in_memory("Saving to one file", 3))
        container.write(path, format.pack(fit, saving.family_of(self).__name__))

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return without_secrets(super().__repr__(N_CHAR_MAX))

    def _repr_html_inner(self) -> str:
        """Once fitted, a summary in place of scikit-learn's diagram."""
        return summary_html(self) if self.__sklearn_is_fitted__() else super()._repr_html_inner()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__() or get_config()["display"] != "diagram":
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": summary_html(self)}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.target_tags.multi_output = self._is_multi_output
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A fit is pickled as it is saved, so that later releases can read it."""
        state = dict(vars(self))
        if "_fit" in state:
            state["_fit"] = tuple(format.pack(self._fit))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_fit" in state:
            self._fit: Fit = format.unpack(container.Contents(*state["_fit"]), "The pickle")[0]

    def _with_trees(self, purpose: str) -> Ensemble:
        if not isinstance(model := self._model, Ensemble):
            raise InputError(
                f"{purpose} needs trees, and a {type(self).__name__} has none. It serves single "
                "trees, forests and boosters. For this model, use its terms_, partial_dependence, "
                "report or to_onnx."
            )
        return model

    def _metrics(self) -> dict[str, Metric]:
        """Those that its report will have."""
        return self._target_kind().metrics

    def _metric(self, scoring: str) -> tuple[str, int]:
        """The report's name for one that ranks models, and its sign."""
        signs = {name: one.sign for name, one in self._metrics().items() if one.sign}
        if (name := "score" if scoring in ("accuracy", "r2") else str(scoring)) not in signs:
            raise InputError(f"scoring={scoring!r} is no figure. {suggestion(scoring, signs)}")
        return name, signs[name]

    def _check_parameters(self) -> None:
        allowed = allowed_for(self._task) | self._allowed
        for one in fields(self):
            allowed[one.name].check(one.name, getattr(self, one.name))

    def _settings(self, kind: type[SettingsType], **changes: Any) -> SettingsType:
        """The parameters that this dataclass takes, with a seed."""
        given = {one.name: getattr(self, one.name) for one in fields(self)} | changes
        is_drawn = not isinstance(self.random_state, Integral)
        given |= {"seed": draw_seed(self.random_state), "seed_is_drawn": is_drawn}
        names = given.keys() & {one.name for one in fields(kind)}  # type: ignore[arg-type]
        return kind(**{name: given[name] for name in names})

    def _trainer(self, request: Request, **extras: Any) -> Trainer:
        """What fits the table once it is encoded. It refuses early what cannot work."""
        raise NotImplementedError

    def _fit_with(self, *columns: Any, **extras: Any) -> Self:
        request, train, warnings = self._prepare(*columns, **extras)
        with self._runner() as runner:
            return self._adopt_new(run_fit(request, train, runner), warnings)

    def _prepare(
        self, X: Any, y: Any, weights: Any, groups: Any, offset: Any = None, **extras: Any
    ) -> tuple[Request, Trainer, list[str]]:
        """All of a fit that needs this class, and what that warned of. It reads no data."""
        self._check_parameters()
        with noting_warnings() as warnings:
            request = self._destined(self._request(X, y, weights, groups, offset))
            return request, self._trainer(request, **extras), warnings

    def _destined(self, request: Request) -> Request:
        """With the folders that this estimator's trees go to."""
        return request._replace(checkpoint=getattr(self, "checkpoint", None))

    def _adopt_new(self, fit: Fit, warnings: list[str]) -> Self:
        parameters = saving.plain_parameters(self, fit.model.origin.seed)
        return self._adopt(replace(fit, parameters=parameters, warnings=warnings + fit.warnings))

    def _adopt(self, fit: Fit) -> Self:
        """Set the fitted attributes, in place of those of an earlier fit."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        model, self._fit = fit.model, replace(fit, oob_outputs=None)
        self.strategy_, self.seed_ = fit.strategy, model.origin.seed
        self.feature_importances_ = _by_input_column(model.importances(), model.schema.selection)
        self.n_features_in_ = len(self.feature_importances_)
        self.n_outputs_ = len(model.target.parts)
        if model.schema.selection.by_name:
            self.feature_names_in_ = np.array(model.schema.names, object)
        if fit.report is not None:
            self.oob_report_ = model.target.labelled(fit.report)
            score, error = fit.report["score"], (fit.report["error_by_trees"] or [None])[-1]
            self.oob_score_ = math.nan if score is None else score
            self.oob_error_ = math.nan if error is None else error
        for name in sorted(fit.attributes.keys() & _MORE_ATTRIBUTES):
            value = fit.attributes[name]
            setattr(self, name, np.array(value) if isinstance(value, list) else value)
        if fit.oob_outputs is not None:
            setattr(self, self._oob_attribute, model.target.by_output(fit.oob_outputs))
        return self


def _by_input_column(importances: Array, selection: Selection) -> Array:
    """An array's columns have only their places to go by, so an ignored one keeps its own."""
    if selection.by_name:
        return importances
    by_column = np.zeros(selection.n_columns)
    by_column[selection.positions] = importances
    return by_column


class Supervised(TreeEstimator):
    """An estimator that learns a target."""

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy of a classifier, or the R² of a regressor.

        $parameters

        Returns
        -------
        float
            The score on these rows, at best 1.

        Examples
        --------
        >>> import dtrees
        >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
        >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
        >>> model.score(X, y)
        1.0
        """
        with self._runner() as runner:
            return evaluation.score(*self._to_score(X, y, sample_weight, None, offset), runner)

    def _with_whole_schema(self, source: Source) -> Any:
        """Its model, which can then recognise its training rows."""
        model, schema = self._model, self._model.schema
        if schema.kept_edges is None:
            return model
        kind = self._target_kind(model.target.names)
        max_bins = self._fitted.parameters.get("max_bins", self.max_bins)
        request = Request(
            source, schema.selection, schema.layout.level_starts > 0, kind, max_bins, None
        )
        most_levels = max((levels.n_codes - 1 for levels in schema.levels.values()), default=None)
        request = request._replace(may_stay_sparse=schema.is_sparse, max_levels=most_levels)
        with self._runner() as runner, catch_warnings(action="ignore"):  # as the fit warned
            return with_whole_schema(model, request, runner)


class Classifier(ClassifierMixin, Supervised):
    positive: Any = None

    _task, _oob_attribute = "classification", "oob_decision_function_"
    score = Supervised.score

    def predict_proba(self, X: Any, *, keep: Any = None, offset: Any = None) -> Any:
        """For each row, the probability of each of `classes_`.

        $parameters

        Returns
        -------
        ndarray, DataFrame or Dask collection
            Rows by classes. A DataFrame has the columns `proba_<label>`. Lazy for Dask input.
            Several targets give a list of arrays, or the columns `proba_<target>_<label>`.

        Examples
        --------
        >>> import dtrees
        >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
        >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
        >>> model.classes_.tolist(), model.predict_proba([[3]]).tolist()
        (['high', 'low'], [[1.0, 0.0]])
        """
        output = Output.of_codes(Model.outputs, self._model.target.columns)
        return self._by_target(
            self._predict(X, self._by_class(output, "probability"), keep, offset)
        )

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """The logarithm of `predict_proba`, which is minus infinity where that is 0.

        $parameters

        Returns
        -------
        ndarray or Dask collection
            Rows by classes. Lazy for Dask input.

        Examples
        --------
        >>> import dtrees
        >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
        >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
        >>> model.predict_log_proba([[3]]).tolist()
        [[0.0, -inf]]
        """
        columns = [f"log_{name}" for name in self._model.target.columns]
        output = self._by_class(Output.of_codes(Model.log_outputs, columns), "log_probability")
        return self._by_target(self._predict(X, output, offset=offset))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._is_multi_output
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_fit" in state and "positive_" not in state:  # of a release that had none
            self._note_positive()
            if self._fit.report is not None:
                self.oob_report_ = self._model.target.labelled(self._fit.report)

    def _target_kind(self, names: Sequence[str] = ()) -> TargetKind:
        kind = super()._target_kind(names)
        if self.positive is None:
            return kind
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
        return kinds[0]

    def _metrics(self) -> dict[str, Metric]:
        return Classes.metrics

    def _note_positive(self) -> None:
        labels = [cast(Classes, part).positive_class for part in self._model.target.parts]
        self.positive_: Any = labels if labels[1:] else labels[0]

    def _by_class(self, output: Output, name: str) -> Output:
        axis = None if self.n_outputs_ > 1 else ("class", self.classes_)
        return replace(output, name=name, axis=axis)

    def _by_target(self, result: Any) -> Any:
        """The classes of several targets as a list, unless their columns have names."""
        if self.n_outputs_ == 1 or hasattr(result, "columns") or hasattr(result, "dims"):
            return result
        ends = np.cumsum([0, *self.n_classes_]).tolist()
        return [result[:, start:stop] for start, stop in itertools.pairwise(ends)]

    def _adopt(self, fit: Fit) -> Self:
        super()._adopt(fit)
        self._note_positive()
        classes = [cast(Classes, part).classes for part in fit.model.target.parts]
        self.classes_: Any = classes if classes[1:] else classes[0]
        self.n_classes_: Any = list(map(len, classes)) if classes[1:] else len(classes[0])
        if classes[1:] and fit.oob_outputs is not None:  # [row, class, target], as scikit-learn's
            padded = np.zeros((len(fit.oob_outputs), max(map(len, classes)), len(classes)))
            for place, shares in enumerate(self._by_target(fit.oob_outputs)):
                padded[:, : shares.shape[1], place] = shares
            self.oob_decision_function_ = padded
        return self


class Regressor(RegressorMixin, Supervised):
    _task, _oob_attribute = "regression", "oob_prediction_"
    score = Supervised.score
