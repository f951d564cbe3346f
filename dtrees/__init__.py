"""Tree ensembles on Dask: the same forest, bit for bit, on any cluster.

Public names load on first use, so that workers never import scikit-learn. Modules inside the
package are private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors and type checkers, which do not run `__getattr__`
    # ruff: noqa: F403
    from dtrees import plot as plot
    from dtrees.errors import *
    from dtrees.estimators.boosting import *
    from dtrees.estimators.forests import *
    from dtrees.estimators.functions import *
    from dtrees.estimators.saving import *
    from dtrees.estimators.single_trees import *
    from dtrees.estimators.submission import *
    from dtrees.estimators.tuning import *
    from dtrees.explain.effects import *
    from dtrees.explain.report import *
    from dtrees.explain.tree_text import *

__version__ = "0.1.0"

_NAMES_BY_MODULE = {
    "errors": ["ClusterError", "DataWarning", "InputError"],
    "estimators.boosting": ["GradientBoostingClassifier", "GradientBoostingRegressor"],
    "estimators.forests": [
        "BaggedTreesClassifier",
        "BaggedTreesRegressor",
        "ExtraTreesClassifier",
        "ExtraTreesRegressor",
        "RandomForestClassifier",
        "RandomForestRegressor",
    ],
    "estimators.functions": ["evaluate", "to_onnx", "to_treelite"],
    "estimators.saving": ["load"],
    "estimators.single_trees": ["DecisionTreeClassifier", "DecisionTreeRegressor"],
    "estimators.submission": ["attach", "jobs", "submit"],
    "estimators.tuning": ["tune"],
    "explain.effects": ["partial_dependence", "shap_values"],
    "explain.report": ["report"],
    "explain.tree_text": ["export_graphviz", "export_text"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted([*_MODULES, "plot"])


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("dtrees.plot")
    if name not in _MODULES:
        raise AttributeError(f"module 'dtrees' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dtrees.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
