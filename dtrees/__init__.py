"""Tree ensembles on Dask: the same forest, bit for bit, on any cluster.

Public names load on first use, so that workers never import scikit-learn. Modules inside the
package are private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dtrees import mlflow as mlflow
    from dtrees import plot as plot
    from dtrees.errors import ClusterError as ClusterError
    from dtrees.errors import DataWarning as DataWarning
    from dtrees.errors import InputError as InputError
    from dtrees.estimators.boosting import GradientBoostingClassifier as GradientBoostingClassifier
    from dtrees.estimators.boosting import GradientBoostingRegressor as GradientBoostingRegressor
    from dtrees.estimators.causal import CausalForest as CausalForest
    from dtrees.estimators.classic_trees import C45Classifier as C45Classifier
    from dtrees.estimators.classic_trees import CHAIDClassifier as CHAIDClassifier
    from dtrees.estimators.classic_trees import CHAIDRegressor as CHAIDRegressor
    from dtrees.estimators.classic_trees import (
        ConditionalTreeClassifier as ConditionalTreeClassifier,
    )
    from dtrees.estimators.classic_trees import ConditionalTreeRegressor as ConditionalTreeRegressor
    from dtrees.estimators.classic_trees import ID3Classifier as ID3Classifier
    from dtrees.estimators.forests import BaggedTreesClassifier as BaggedTreesClassifier
    from dtrees.estimators.forests import BaggedTreesRegressor as BaggedTreesRegressor
    from dtrees.estimators.forests import ExtraTreesClassifier as ExtraTreesClassifier
    from dtrees.estimators.forests import ExtraTreesRegressor as ExtraTreesRegressor
    from dtrees.estimators.forests import RandomForestClassifier as RandomForestClassifier
    from dtrees.estimators.forests import RandomForestRegressor as RandomForestRegressor
    from dtrees.estimators.functions import drift as drift
    from dtrees.estimators.functions import evaluate as evaluate
    from dtrees.estimators.functions import permutation_importance as permutation_importance
    from dtrees.estimators.functions import to_onnx as to_onnx
    from dtrees.estimators.functions import to_sql as to_sql
    from dtrees.estimators.functions import to_treelite as to_treelite
    from dtrees.estimators.isolation import IsolationForest as IsolationForest
    from dtrees.estimators.mars import MARSClassifier as MARSClassifier
    from dtrees.estimators.mars import MARSRegressor as MARSRegressor
    from dtrees.estimators.saving import load as load
    from dtrees.estimators.single_trees import DecisionTreeClassifier as DecisionTreeClassifier
    from dtrees.estimators.single_trees import DecisionTreeRegressor as DecisionTreeRegressor
    from dtrees.estimators.survival import RandomSurvivalForest as RandomSurvivalForest
    from dtrees.explain.attributions import explanation as explanation
    from dtrees.explain.attributions import shap_values as shap_values
    from dtrees.explain.effects import partial_dependence as partial_dependence
    from dtrees.explain.report import report as report
    from dtrees.explain.tree_table import to_frame as to_frame
    from dtrees.explain.tree_text import export_graphviz as export_graphviz
    from dtrees.explain.tree_text import export_text as export_text
    from dtrees.io.read import read as read
    from dtrees.selection.out_of_fold import cross_val_predict as cross_val_predict
    from dtrees.selection.tuning import tune as tune
    from dtrees.selection.validation import cross_validate as cross_validate
    from dtrees.submission.jobs import attach as attach
    from dtrees.submission.jobs import jobs as jobs
    from dtrees.submission.jobs import submit as submit

__version__ = "0.3.0"

_NAMES_BY_MODULE = {
    "errors": ["ClusterError", "DataWarning", "InputError"],
    "estimators.boosting": ["GradientBoostingClassifier", "GradientBoostingRegressor"],
    "estimators.causal": ["CausalForest"],
    "estimators.classic_trees": [
        "C45Classifier",
        "CHAIDClassifier",
        "CHAIDRegressor",
        "ConditionalTreeClassifier",
        "ConditionalTreeRegressor",
        "ID3Classifier",
    ],
    "estimators.forests": [
        "BaggedTreesClassifier",
        "BaggedTreesRegressor",
        "ExtraTreesClassifier",
        "ExtraTreesRegressor",
        "RandomForestClassifier",
        "RandomForestRegressor",
    ],
    "estimators.functions": [
        "drift",
        "evaluate",
        "permutation_importance",
        "to_onnx",
        "to_sql",
        "to_treelite",
    ],
    "estimators.isolation": ["IsolationForest"],
    "estimators.mars": ["MARSClassifier", "MARSRegressor"],
    "estimators.saving": ["load"],
    "estimators.single_trees": ["DecisionTreeClassifier", "DecisionTreeRegressor"],
    "submission.jobs": ["attach", "jobs", "submit"],
    "estimators.survival": ["RandomSurvivalForest"],
    "selection.out_of_fold": ["cross_val_predict"],
    "selection.tuning": ["tune"],
    "selection.validation": ["cross_validate"],
    "explain.attributions": ["explanation", "shap_values"],
    "explain.effects": ["partial_dependence"],
    "explain.report": ["report"],
    "explain.tree_table": ["to_frame"],
    "explain.tree_text": ["export_graphviz", "export_text"],
    "io.read": ["read"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted([*_MODULES, "mlflow", "plot"])


def __getattr__(name: str) -> Any:
    if name in ("mlflow", "plot"):
        return importlib.import_module(f"dtrees.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'dtrees' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dtrees.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
