"""The methods that all estimators have."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from sklearn import get_config
from sklearn.utils import Tags

from dtrees.errors import InputAttributeError
from dtrees.estimators import saving
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.fitter import Fitter
from dtrees.estimators.glossary import documented
from dtrees.estimators.parameters import draw_seed
from dtrees.estimators.summary import summary_html
from dtrees.estimators.tables import TakesTables
from dtrees.io import container, format
from dtrees.io.migrations.pickles import migrated_state
from dtrees.io.storage import Location
from dtrees.kernels import Array
from dtrees.messages import without_secrets
from dtrees.model.base import Model
from dtrees.model.contents import Contents
from dtrees.model.ensemble import Ensemble
from dtrees.model.fitted import Fit
from dtrees.model.prediction import Output
from dtrees.table.selection import Selection
from dtrees.targets.naming import labelled

SettingsType = TypeVar("SettingsType")


class _OnlyOutOfBag:
    """A descriptor whose error says that this attribute needs out-of-bag scoring."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name, self._forest = name, "forest classifier" if "proba" in name else "forest"

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is None:
            return self
        raise InputAttributeError(
            f"This {owner.__name__} has no {self._name}, which needs a {self._forest} that was "
            "fitted with bootstrap=True and oob_score=True. Use dtrees.evaluate on held-out rows "
            "instead."
        )


_only_out_of_bag: Callable[[], Any] = _OnlyOutOfBag


# scikit-learn reads the parameters from the signature of `__init__`, which a dataclass writes.
@documented
@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
@dataclass(eq=False, repr=False, kw_only=True)
class TreeEstimator(TakesTables):
    strategy: str = "auto"
    random_state: Any = None

    _model_type: ClassVar[type[Model]]  # that of its family, which reads its stored keys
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
        return Fitter(self).fit(X, y, sample_weight, groups)

    def predict(self, X: Any, *, keep: Any = None, offset: Any = None) -> Any:
        """The class or value for each row.

        $parameters

        Returns
        -------
        ndarray, DataFrame or Dask collection
            One prediction for each row. Lazy for Dask input. A Dask DataFrame gives a Series named
            `prediction`, or for several targets the columns `prediction_<target>`.

        $example_with_classes
        >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
        >>> model.predict([[0], [3]]).tolist()
        ['low', 'high']
        """
        output = Output.of_codes(Model.predictions, self._model.target.prediction_columns)
        return Fitted(self).predict(X, output, keep, offset)

    def apply(self, X: Any) -> Any:
        """For each row and tree, the number of the leaf that the row reaches.

        $parameters

        Returns
        -------
        ndarray or Dask collection
            Rows by trees. A booster of many classes has a round's trees side by side. Lazy for Dask
            input.

        $example_with_classes
        >>> model = dtrees.RandomForestClassifier(random_state=0).fit(X, y)
        >>> model.apply(X).shape
        (40, 100)
        """
        n_trees = Fitted(self).with_trees("apply").trees.n_trees
        columns = [f"tree_{number}" for number in range(n_trees)]
        return Fitted(self).predict(X, Output.of_codes(Ensemble.leaves, columns))

    def save(self, path: Location) -> None:
        """Write the model to one file, which `dtrees.load` reads.

        $parameters

        $example_with_classes
        >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
        >>> model.save("model.dtrees")
        >>> dtrees.load("model.dtrees").predict([[3]]).tolist()
        ['high']
        """
        fit = replace(self._fitted, model=self._model.in_memory("Saving to one file", 3))
        container.write(path, format.pack(fit, saving.family_of(self).__name__))

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return without_secrets(super().__repr__(N_CHAR_MAX))

    def _repr_html_inner(self) -> str:
        """A fitted model shows a summary in place of scikit-learn's diagram."""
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
        state = migrated_state(state)
        if "_fit" in state:  # adopting it sets any attributes that an earlier release lacked
            self._adopt(format.unpack(Contents(*state["_fit"]), self._model_type, "The pickle"))
            state = state | {"_fit": self._fit}
        self.__dict__.update(state)

    def _settings(self, kind: type[SettingsType], **changes: Any) -> SettingsType:
        """The parameters that this dataclass takes, with a seed."""
        given = {one.name: getattr(self, one.name) for one in fields(self)} | changes
        is_drawn = not isinstance(self.random_state, Integral)
        given |= {"seed": draw_seed(self.random_state), "seed_is_drawn": is_drawn}
        names = given.keys() & {one.name for one in fields(kind)}  # type: ignore[arg-type]
        return kind(**{name: given[name] for name in names})

    def _open(self, fit: Fit, folder: str) -> Self:
        """Adopt a fit that was loaded from a file in this folder."""
        return self._adopt(fit)

    def _adopt(self, fit: Fit) -> Self:
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        model, self._fit = fit.model, replace(fit, oob_outputs=None)
        self.strategy_, self.seed_ = fit.strategy, model.origin.seed
        self.feature_importances_ = _by_input_column(model.importances(), model.schema.selection)
        self.n_features_in_ = len(self.feature_importances_)
        self.n_outputs_ = len(model.target.parts)
        if model.schema.selection.by_name:
            self.feature_names_in_ = np.array(model.schema.names, object)
        self._set_report(fit)
        if fit.oob_outputs is not None:
            setattr(self, self._oob_attribute, model.target.by_output(fit.oob_outputs))
        return self

    def _adjust(self, fit: Fit) -> None:
        """Take a fit of the same trees, with another threshold, calibration or intervals."""
        self._fit = fit
        self._set_report(fit)

    def _set_report(self, fit: Fit) -> None:
        if (report := fit.report) is None:
            return
        self.oob_report_, target = labelled(report, fit.model.target), fit.model.target
        score, error = report["score"], (report.get("error_by_trees") or [None])[-1]
        if score is not None and (target.calibration or "threshold" in report):
            error = 1 - score  # as `error_by_trees` is the trees' own
        self.oob_score_ = math.nan if score is None else score
        self.oob_error_ = math.nan if error is None else error


def _by_input_column(importances: Array, selection: Selection) -> Array:
    """An array's columns are known only by position, so an ignored one gets a 0 in its place."""
    if selection.by_name:
        return importances
    by_column = np.zeros(selection.n_columns)
    by_column[selection.positions] = importances
    return by_column
