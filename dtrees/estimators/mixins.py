"""The parameters and methods that estimators of several families share."""

from dataclasses import field
from typing import Any, cast

import numpy as np
import scipy.sparse

from dtrees.errors import InputError, warn
from dtrees.estimators.base import SettingsType, TreeEstimator
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.saving import plain_parameters
from dtrees.io.storage import absolute, as_url, credentials_error
from dtrees.model.ensemble import Ensemble
from dtrees.model.prediction import Output
from dtrees.redaction import has_password, is_signed
from dtrees.table import rasters
from dtrees.table.container_types import is_lazy
from dtrees.targets.multi_output import MultiOutputOf
from dtrees.training.request import Request

_FOLDERS = ("checkpoint", "store")


class OfTrees(TreeEstimator):
    """An estimator whose model is one tree or many."""

    @property
    def _model(self) -> Ensemble:
        return cast(Ensemble, self._fitted.model)

    def decision_path(self, X: Any) -> Any:
        """The nodes that each row passes, numbered as in `dtrees.to_frame`.

        $parameters

        Returns
        -------
        scipy.sparse.csr_matrix, or a tuple
            Rows by nodes, with 1 where a row passes. A model of many trees has them side by side,
            and also gives the column at which each tree starts, and one more.

        $example_with_classes
        >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
        >>> model.decision_path([[0], [3]]).toarray().tolist()
        [[1, 1, 0], [1, 0, 1]]
        """
        if is_lazy(X) or rasters.is_raster(X):
            raise InputError("decision_path needs a table in memory. Compute it, or use apply.")
        leaves = Fitted(self).predict(X, Output.of_codes(Ensemble.leaves))
        views = self._model.views()
        paths = [view.paths_to(own) for view, own in zip(views, leaves.T, strict=True)]
        return self._joined_paths(paths)

    def _joined_paths(self, paths: list[Any]) -> Any:
        return scipy.sparse.hstack(paths, "csr"), np.cumsum([0, *(one.shape[1] for one in paths)])


class GrowthLimits(OfTrees):
    """The limits on growth of single trees and forests."""

    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float | str = 0.0
    monotonic_cst: Any = None

    _is_multi_output = True

    def _check_targets(self, request: Request) -> None:
        """Refuse the parameters that need a single target, if there are several."""
        if not isinstance(request.target_kind, MultiOutputOf):
            return
        usual = {
            "monotonic_cst": None,
            "class_weight": None,
            "voting": "soft",
            "keep_quantiles": False,
        }
        given = {name: getattr(self, name, value) for name, value in usual.items()}
        unfit = [name for name, one in given.items() if not np.array_equal(one, usual[name])]  # type: ignore[arg-type]
        if self.get_params()["criterion"] == "misclassification":
            unfit.append("criterion='misclassification'")
        if unfit:
            raise InputError(
                f"{unfit[0]} needs a single target, and y has {len(request.target_kind.names)}. "
                "Leave it out, or fit one model for each target."
            )


class Resumable(OfTrees):
    """An estimator of many trees, which can go on from finished ones."""

    n_estimators: int = field(default=100, kw_only=False)
    warm_start: bool = False
    checkpoint: Any = None

    def __setattr__(self, name: str, value: Any) -> None:
        # Not left to `fit`: before that, a pipeline or a notebook may show every parameter.
        if name in _FOLDERS and _holds_credentials(value):
            raise credentials_error(as_url(value), name)
        super().__setattr__(name, value)

    @property
    def _checkpoint_folder(self) -> str | None:
        """An absolute path, since a job runs in the working folder of a worker."""
        return None if self.checkpoint is None else absolute(self.checkpoint)

    def _with_folders(self, request: Request) -> Request:
        return request._replace(checkpoint=self._checkpoint_folder)

    def _settings(self, kind: type[SettingsType], **changes: Any) -> SettingsType:
        return super()._settings(kind, checkpoint=self._checkpoint_folder, **changes)

    def _earlier_model(self) -> Any:
        """The model to which a warm start adds, if this is one."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        n_trees, now = self._model.n_rounds, plain_parameters(self, None)
        for name in ("monotonic_cst", "interaction_cst"):
            if now.get(name) not in (None, self._fitted.parameters.get(name)):
                raise InputError(
                    f"{name} has changed, and the trees that warm_start keeps would not obey it. "
                    "Set warm_start=False to start again."
                )
        wanted = n_trees if isinstance(self.n_estimators, str) else self.n_estimators
        if wanted < n_trees:
            raise InputError(
                f"n_estimators={self.n_estimators} is below the {n_trees} trees that warm_start "
                "keeps. Raise it, or set warm_start=False."
            )
        if wanted == n_trees:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        return self._model


def _holds_credentials(folder: object) -> bool:
    return has_password(url := as_url(folder)) or is_signed(url)
