"""Single trees."""

import functools
from dataclasses import replace
from typing import Any, Self

from sklearn.utils import Bunch

from dtrees.estimators.fitted import Fitted
from dtrees.estimators.fitter import Fitter
from dtrees.estimators.mixins import GrowthLimits, OfTrees
from dtrees.estimators.parameters import ALLOWED, FOR_ALL_ROWS, one_of
from dtrees.estimators.supervised import Classifier, Regressor
from dtrees.families.forest.building import ForestSettings
from dtrees.families.single.fit import fit_tree, pruning_path
from dtrees.families.single.model import OneTree
from dtrees.model.fitted import Fit
from dtrees.model.prediction import Output
from dtrees.training.announcing import announcing_compilation
from dtrees.training.fit import Trainer
from dtrees.training.reading import read_table
from dtrees.training.request import Request


class SingleTree(OfTrees):
    _model_type = OneTree

    def apply(self, X: Any) -> Any:
        """For each row, the number of the leaf that it reaches.

        $parameters

        Returns
        -------
        ndarray or Dask collection
            One number for each row. Lazy for Dask input.

        $example_with_classes
        >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
        >>> len(set(model.apply(X)))
        2
        """
        return Fitted(self).predict(
            X, replace(Output.of_codes(OneTree.leaf_numbers), name="tree_0")
        )

    def get_depth(self) -> int:
        """The most splits from the root to a leaf.

        Returns
        -------
        int
            The depth, which is 0 for a tree without splits.

        $example_with_classes
        >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
        >>> model.get_depth()
        1
        """
        return int(self._model.view(0).depths.max())

    def get_n_leaves(self) -> int:
        """The number of leaves.

        Returns
        -------
        int
            The count, which is 1 for a tree without splits.

        $example_with_classes
        >>> model = dtrees.DecisionTreeClassifier().fit(X, y)
        >>> model.get_n_leaves()
        2
        """
        return self._model.trees.n_leaves

    def _joined_paths(self, paths: list[Any]) -> Any:
        return paths[0]


class DecisionTree(SingleTree, GrowthLimits):
    max_bins: int = 65535

    _allowed = FOR_ALL_ROWS | {"ccp_alpha": ALLOWED["ccp_alpha"] | one_of("cv")}

    def cost_complexity_pruning_path(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None
    ) -> Bunch:
        """Grow an unpruned tree, and find the costs at which pruning removes its splits.

        The estimator need not be fitted, and is not changed.

        $parameters

        Returns
        -------
        sklearn.utils.Bunch
            The rising `ccp_alphas`, and the leaves' total `impurities` at each.

        $example_with_numbers
        >>> path = dtrees.DecisionTreeRegressor().cost_complexity_pruning_path(X, y)
        >>> path.ccp_alphas.round(3).tolist()
        [0.0, 4.0]
        """
        self._check_parameters()
        request, settings = Fitter(self).request(X, y, sample_weight, groups), self._tree_settings()
        self._check_targets(request)
        with self._runner() as runner, announcing_compilation(runner):
            alphas, impurities = pruning_path(read_table(request, runner), settings, runner)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def _tree_settings(self) -> ForestSettings:
        return self._settings(ForestSettings, orders_levels_at_each_node=True)

    def _trainer(self, request: Request, **extras: Any) -> Trainer:
        self._check_targets(request)
        return functools.partial(fit_tree, settings=self._tree_settings())

    def _adopt(self, fit: Fit) -> Self:
        super()._adopt(fit)
        self.ccp_alpha_ = fit.attributes["ccp_alpha_"]
        return self

    def _details(self) -> dict[str, Any]:
        return {"ccp_alpha": self.ccp_alpha_}


class DecisionTreeClassifier(DecisionTree, Classifier):
    """One CART tree for classes, whose categories split into two sets of levels.

    $parameters

    $attributes

    $example_with_classes
    >>> model = dtrees.DecisionTreeClassifier(random_state=0).fit(X, y)
    >>> model.predict([[0], [3]]).tolist()
    ['low', 'high']
    """

    criterion: str = "gini"
    class_weight: Any = None


class DecisionTreeRegressor(DecisionTree, Regressor):
    """One CART tree for a numeric target, whose categories split into two sets of levels.

    $parameters

    $attributes

    $example_with_numbers
    >>> model = dtrees.DecisionTreeRegressor(random_state=0).fit(X, y)
    >>> model.predict([[0], [3]]).round(1).tolist()
    [1.0, 5.0]
    """

    criterion: str = "squared_error"
