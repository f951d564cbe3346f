"""Single trees. `docs/api.md` describes the parameters."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from dtrees.estimators.base import Classifier, Regressor
from dtrees.estimators.families import Limited
from dtrees.estimators.parameters import ALLOWED, FOR_ALL_ROWS, FOR_CLASSES, FOR_VALUES, one_of
from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble
from dtrees.model.prediction import Output
from dtrees.training.announcing import announcing_compilation
from dtrees.training.fit import Trainer
from dtrees.training.forest.building import ForestSettings
from dtrees.training.reading import Request, read_table
from dtrees.training.single.fit_tree import fit_tree, pruning_path

_FOR_ONE_TREE = FOR_ALL_ROWS | {"ccp_alpha": ALLOWED["ccp_alpha"] | one_of("cv")}


class DecisionTree(Limited):
    max_bins: int = 65535

    def apply(self, X: Any) -> Any:
        """For each row, the number of the leaf that it reaches."""
        return self._predict(X, replace(Output.of_codes(_leaves), name="tree_0"))

    def get_depth(self) -> int:
        """The most splits from the root to a leaf."""
        return len(self._model.view(0).splits_by_depth)

    def get_n_leaves(self) -> int:
        return len(self._model.trees.leaf_weights)

    def cost_complexity_pruning_path(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None
    ) -> Bunch:
        """The `ccp_alphas` at which the unpruned tree loses splits, and its `impurities` then."""
        self._check_parameters()
        request, settings = self._request(X, y, sample_weight, groups), self._tree_settings()
        with self._runner() as runner, announcing_compilation(runner):
            alphas, impurities = pruning_path(read_table(request, runner), settings, runner)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def _tree_settings(self) -> ForestSettings:
        return self._settings(ForestSettings, orders_levels_at_each_node=True)

    def _trainer(self, request: Request, **extras: Any) -> Trainer:
        return functools.partial(fit_tree, settings=self._tree_settings())


def _leaves(model: Ensemble, codes: Array) -> Array:
    return np.ravel(model.leaves(codes))


class DecisionTreeClassifier(DecisionTree, Classifier):
    """One CART tree. Parameters keep scikit-learn's names and meanings.

    Categories split into any two sets of levels. `ccp_alpha="cv"` prunes by cross-validation.
    """

    criterion: str = "gini"
    class_weight: Any = None

    _allowed = FOR_CLASSES | _FOR_ONE_TREE


class DecisionTreeRegressor(DecisionTree, Regressor):
    """As `DecisionTreeClassifier`, for a numeric target."""

    criterion: str = "squared_error"

    _allowed = FOR_VALUES | _FOR_ONE_TREE
