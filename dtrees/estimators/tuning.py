"""The result of `tune`. Users pickle it, so it keeps this path."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from dtrees.estimators.glossary import documented


@documented
@dataclass(frozen=True)
class Search:
    """What `tune` found.

    Attributes
    ----------
    best_estimator_ : estimator
        The best candidate, fitted on all rows. Of equals, it is the first in the grid.
    best_params_ : dict
        Its values from the grid.
    best_score_ : float
        Its value of the metric that `scoring_` names.
    results_ : DataFrame
        A row for each candidate, the best first: its values, metrics, `fit_seconds` and `rank`.
    scoring_ : str
        The metric that ranked them.

    $example_with_classes
    >>> forest = dtrees.RandomForestClassifier(random_state=0)
    >>> search = dtrees.tune(forest, X, y, {"min_samples_leaf": [30, 1]})
    >>> search.scoring_, search.results_["min_samples_leaf"].tolist()
    ('brier', [1, 30])
    """

    best_estimator_: Any
    best_params_: dict[str, Any]
    best_score_: float
    results_: pd.DataFrame
    scoring_: str = "score"
