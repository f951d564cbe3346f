"""The classic single trees: ID3, C4.5, CHAID and conditional inference.

These entries add to those in `glossary.py`.

ClassicTree.min_samples_split : int or float
    The minimum weight needed to split a node, where an unweighted row weighs 1. A float is a
    fraction of the total weight.
ClassicTree.min_samples_leaf : int or float
    The minimum weight in a leaf, where an unweighted row weighs 1. A float is a fraction of the
    total weight.
C45Classifier.min_samples_leaf : int or float
    At least two branches of a split must have this weight, where an unweighted row weighs 1.
ID3Classifier.max_bins : int
    The maximum number of ranges into which a numeric column is cut, from 2 to 65,535. It does not
    limit the levels of a category.
CHAID.max_bins : int
    The maximum number of ranges into which a numeric column is cut before merging, from 2 to 1,023.
    The rarest levels of a category are pooled only if it has more than 1,023.
confidence : float or None
    The confidence level of the bound on a leaf's errors, up to 0.5. Smaller values prune more. None
    removes only the splits that do not reduce the training error.
alpha_merge : float
    Two groups of levels are merged while the p-value of their difference is above this.
alpha_split : float
    The highest p-value at which a node is split, after Bonferroni's adjustment for the merging.
alpha : float
    The highest p-value at which a node is split, after adjustment for the number of columns.
"""

import functools
from typing import Any, ClassVar

from dtrees.estimators.parameters import FOR_ALL_ROWS, NONE, number, whole
from dtrees.estimators.single_trees import SingleTree
from dtrees.estimators.supervised import Classifier, Regressor
from dtrees.families.single.fit_classic import ClassicSettings, fit_classic
from dtrees.training.fit import Trainer
from dtrees.training.request import Request
from dtrees.tree.classic.c45 import C45
from dtrees.tree.classic.chaid import CHAID as CHAID_RULE
from dtrees.tree.classic.conditional import CONDITIONAL
from dtrees.tree.classic.id3 import ID3
from dtrees.tree.classic.pessimistic import splits_to_keep
from dtrees.tree.layout import MOST_CODES_IN_A_SET

_MOST_LEVELS, _MOST_LEVELS_IN_SETS = 65535, MOST_CODES_IN_A_SET - 1
_CHANCE = number("a chance above 0 and up to 1", lambda value: 0 < value <= 1)


class ClassicTree(SingleTree):
    max_depth: int | None = None

    _allowed = FOR_ALL_ROWS | {
        **dict.fromkeys(["alpha", "alpha_merge", "alpha_split"], _CHANCE),
        "confidence": number("a number above 0 and up to 0.5", lambda x: 0 < x <= 0.5) | NONE,
    }
    _has_tests: ClassVar[bool] = False  # whether its splits have p-values
    _criterion: ClassVar[str]  # by which views and importances measure its splits

    def _rule(self) -> dict[str, Any]:
        """Its `ClassicSettings`, beyond those that have the names of its parameters."""
        raise NotImplementedError

    def _request_overrides(self) -> dict[str, Any]:
        return {"may_stay_sparse": False}

    def _details(self) -> dict[str, Any]:
        return {"criterion": self._criterion, "has_tests": self._has_tests}

    def _trainer(self, request: Request, **extras: Any) -> Trainer:
        settings = self._settings(ClassicSettings, criterion=self._criterion, **self._rule())
        return functools.partial(fit_classic, settings=settings)


class ID3Classifier(ClassicTree, Classifier):
    """Quinlan's ID3: a branch for each level or range, by information gain, without pruning.

    $parameters

    $attributes

    Examples
    --------
    >>> import dtrees
    >>> X, y = [["sun"], ["fog"], ["rain"]] * 10, ["walk", "bus", "car"] * 10
    >>> model = dtrees.ID3Classifier().fit(X, y)
    >>> model.get_depth(), model.get_n_leaves()
    (1, 3)
    """

    max_bins: int = 10
    min_samples_split: float = 2

    _criterion = "entropy"

    def _rule(self) -> dict[str, Any]:
        return {"learner": ID3}

    def _request_overrides(self) -> dict[str, Any]:
        return super()._request_overrides() | {"max_levels": _MOST_LEVELS}


class C45Classifier(ClassicTree, Classifier):
    """Quinlan's C4.5: a branch for each level or a cut in a number, by gain ratio, then pruned.

    $parameters

    $attributes

    Examples
    --------
    >>> import dtrees
    >>> X, y = [["sun"], ["fog"], ["rain"]] * 10, ["walk", "bus", "car"] * 10
    >>> dtrees.C45Classifier().fit(X, y).predict([["fog"]]).tolist()
    ['bus']
    """

    confidence: float | None = 0.25
    min_samples_leaf: float = 2
    max_bins: int = 65535

    _criterion = "entropy"

    def _rule(self) -> dict[str, Any]:
        pruning = functools.partial(splits_to_keep, confidence=self.confidence)
        return {"learner": C45, "pruning": pruning}


class CHAID(ClassicTree):
    alpha_merge: float = 0.05
    alpha_split: float = 0.05
    max_depth: int | None = 3
    min_samples_split: float = 100
    min_samples_leaf: float = 50
    max_bins: int = 10

    _allowed: ClassVar = {"max_bins": whole(2, _MOST_LEVELS_IN_SETS)}
    _has_tests = True

    def _rule(self) -> dict[str, Any]:
        return {"learner": CHAID_RULE, "alpha": self.alpha_split}

    def _request_overrides(self) -> dict[str, Any]:
        return super()._request_overrides() | {"max_levels": _MOST_LEVELS_IN_SETS}


class CHAIDClassifier(CHAID, Classifier):
    """Kass's CHAID: levels that do not differ are merged, and chi-square tests choose the splits.

    $parameters

    $attributes

    Examples
    --------
    >>> import dtrees
    >>> X, y = [["sun"], ["fog"], ["rain"]] * 60, ["walk", "bus", "bus"] * 60
    >>> print(dtrees.export_text(dtrees.CHAIDClassifier().fit(X, y)), end="")
    x0 is not sun: bus (100%), from 120 rows
    x0 is sun: walk (100%), from 60 rows
    """

    _criterion = "gini"


class CHAIDRegressor(CHAID, Regressor):
    """CHAID for a numeric target, with F tests.

    $parameters

    $attributes

    Examples
    --------
    >>> import dtrees
    >>> X, y = [["sun"], ["fog"], ["rain"]] * 60, [10.0, 25.0, 40.0] * 60
    >>> dtrees.CHAIDRegressor().fit(X, y).predict([["fog"]]).tolist()
    [25.0]
    """

    _criterion = "squared_error"


class ConditionalTree(ClassicTree):
    alpha: float = 0.05
    min_samples_split: float = 20
    min_samples_leaf: float = 7
    max_bins: int = 65535

    _has_tests = True

    def _rule(self) -> dict[str, Any]:
        return {"learner": CONDITIONAL}

    def _request_overrides(self) -> dict[str, Any]:
        most_levels = min(self.max_bins, _MOST_LEVELS_IN_SETS)
        return super()._request_overrides() | {"max_levels": most_levels, "wants_bin_values": True}


class ConditionalTreeClassifier(ConditionalTree, Classifier):
    """A conditional inference tree: permutation tests choose each column, and when to stop.

    $parameters

    $attributes

    $example_with_classes
    >>> dtrees.ConditionalTreeClassifier().fit(X, y).predict([[0], [3]]).tolist()
    ['low', 'high']
    """

    _criterion = "gini"


class ConditionalTreeRegressor(ConditionalTree, Regressor):
    """A conditional inference tree for a numeric target.

    $parameters

    $attributes

    $example_with_numbers
    >>> dtrees.ConditionalTreeRegressor().fit(X, y).predict([[0], [3]]).tolist()
    [1.0, 5.0]
    """

    _criterion = "squared_error"
