"""Tree ensembles on Dask: the same forest, bit for bit, on any cluster.

Public names load on first use, so that workers never import scikit-learn. Modules inside the
package are private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dtrees.errors import ClusterError as ClusterError
    from dtrees.errors import DataWarning as DataWarning
    from dtrees.errors import InputError as InputError
    from dtrees.estimators.forests import RandomForestClassifier as RandomForestClassifier
    from dtrees.estimators.forests import RandomForestRegressor as RandomForestRegressor
    from dtrees.estimators.functions import evaluate as evaluate
    from dtrees.estimators.functions import load as load

__version__ = "0.1.0"

_NAMES_BY_MODULE = {
    "errors": ["ClusterError", "DataWarning", "InputError"],
    "estimators.forests": ["RandomForestClassifier", "RandomForestRegressor"],
    "estimators.functions": ["evaluate", "load"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'dtrees' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dtrees.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
