"""A grid search that encodes the table once."""

import itertools
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from dtrees.errors import InputError, noting_warnings, suggestion
from dtrees.estimators.base import TreeEstimator
from dtrees.estimators.functions import checked
from dtrees.estimators.glossary import documented
from dtrees.estimators.parameters import draw_seed
from dtrees.runtime.progress import Progress
from dtrees.runtime.runner import Runner
from dtrees.training.announcing import announcing_compilation
from dtrees.training.fit import run_fit
from dtrees.training.reading import read_table
from dtrees.training.scoring import evaluation

_OTHER_NAMES = {"accuracy": "score", "r2": "score"}
_SHAPING_THE_TABLE = ("max_bins", "categorical_features", "ignore", "missing_target")


@dataclass(frozen=True)
class Search:
    """What `tune` found.

    Attributes
    ----------
    best_estimator_ : estimator
        The best candidate, fitted. Of equals, it is the first in the grid.
    best_params_ : dict
        Its values from the grid.
    best_score_ : float
        Its value of the figure that `scoring` names.
    results_ : DataFrame
        A row for each candidate, the best first: its values, figures, `fit_seconds` and `rank`.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
    >>> forest = dtrees.RandomForestClassifier(random_state=0)
    >>> search = dtrees.tune(forest, X, y, {"min_samples_leaf": [30, 1]})
    >>> search.best_score_, search.results_["min_samples_leaf"].tolist()
    (1.0, [1, 30])
    """

    best_estimator_: Any
    best_params_: dict[str, Any]
    best_score_: float
    results_: pd.DataFrame


@documented
def tune(
    estimator: Any,
    X: Any,
    y: Any,
    grid: Any,
    scoring: str | None = None,
    validation: tuple[Any, Any] | None = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
) -> Search:
    """Fit each combination in a grid with one seed, and rank them.

    Candidates share one encoding of the table wherever their parameters allow it.

    $parameters

    Returns
    -------
    Search
        With `best_estimator_`, `best_params_`, `best_score_` and `results_`.

    Examples
    --------
    >>> import dtrees
    >>> X, y = [[0], [1], [2], [3]] * 10, ["low", "low", "high", "high"] * 10
    >>> forest = dtrees.RandomForestClassifier(random_state=0)
    >>> dtrees.tune(forest, X, y, {"min_samples_leaf": [30, 1]}).best_params_
    {'min_samples_leaf': 1}
    """
    signs = {name: one.sign for name, one in checked(estimator)._figures().items() if one.sign}
    scoring = scoring or next(iter(signs))
    if (figure := _OTHER_NAMES.get(scoring, scoring)) not in signs:
        raise InputError(f"scoring={scoring!r} is no figure. {suggestion(scoring, signs)}")
    is_pair = isinstance(validation, tuple | list) and len(validation) == 2
    if validation is not None and not is_pair:
        raise InputError("validation should be a pair: pass validation=(X, y).")
    choices = _choices(grid, estimator)
    seed = draw_seed(estimator.random_state)
    candidates = [_candidate(estimator, seed, choice, validation is None) for choice in choices]

    rows, best, progress = {}, None, Progress(estimator.verbose)
    with estimator._runner() as runner, progress.stage("Tuning", len(choices)) as advance:
        runner.progress.hide_bars()
        for index, model, seconds in _fit_each(candidates, (X, y, sample_weight, groups), runner):
            report = model._fitted.report
            if validation is not None:
                report = evaluation.evaluate(model._model, model._source(*validation), runner)
            rows[index] = {name: report.get(name) for name in signs} | {"fit_seconds": seconds}
            if rows[index][figure] is not None:
                standing = signs[figure] * rows[index][figure], -index
                if best is None or standing > best[0]:
                    best = standing, model
            advance(1)
    if best is None:
        raise InputError(f"The rows define no {figure}, as when they hold one class. Score others.")
    results = pd.DataFrame([rows[index] for index in range(len(rows))])
    results = pd.DataFrame(choices, dtype=object).join(results)
    ranks = (-signs[figure] * results[figure].astype(float)).rank(method="min", na_option="bottom")
    results = results.assign(rank=ranks.astype(int)).sort_values("rank", kind="stable")
    winner = -best[0][1]
    return Search(best[1], choices[winner], rows[winner][figure], results)


def _choices(grid: Any, estimator: TreeEstimator) -> list[dict[str, Any]]:
    known = estimator.get_params()
    grids = grid if isinstance(grid, list | tuple) else [grid]
    if not grids or not all(isinstance(one, Mapping) for one in grids):
        raise InputError("grid should be a dict of lists, as in {'min_samples_leaf': [1, 5]}.")
    for name, values in (item for one in grids for item in one.items()):
        if name not in known:
            raise InputError(
                f"The grid has {name!r}, which is no parameter of {type(estimator).__name__}. "
                f"{suggestion(name, known)}"
            )
        if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
            raise InputError(f"The grid has {values!r} for {name!r}. Give a list of its values.")
    return list(ParameterGrid(grids))


def _candidate(estimator: Any, seed: int, choice: dict[str, Any], needs_oob: bool) -> Any:
    candidate = clone(estimator).set_params(**{"random_state": seed} | choice)
    candidate._check_parameters()
    if needs_oob:
        if not getattr(candidate, "bootstrap", False):
            raise InputError(
                f"No row is out of bag for this {type(candidate).__name__}. Pass "
                "validation=(X, y), or tune a forest with bootstrap=True."
            )
        candidate.oob_score = candidate.oob_score or True
    return candidate


def _fit_each(
    candidates: list[Any], arguments: tuple[Any, ...], runner: Runner
) -> Iterator[tuple[int, Any, float]]:
    """Each one's place, its fitted copy and its seconds. Those that can, share an encoded table."""
    keys = list(map(_table_key, candidates))
    in_order = sorted(range(len(keys)), key=keys.__getitem__)
    for _, (*indices,) in itertools.groupby(in_order, keys.__getitem__):
        with noting_warnings() as of_table, announcing_compilation(runner):
            request = candidates[indices[0]]._request(*arguments)
            table = read_table(request, runner)
        for index in indices:
            model, start = clone(candidates[index]), time.perf_counter()
            with noting_warnings() as of_parameters:
                train = model._trainer(request)
            model._adopt_new(run_fit(request, train, runner, table), of_table + of_parameters)
            yield index, model, time.perf_counter() - start


def _table_key(estimator: TreeEstimator) -> list[str]:
    given = (getattr(estimator, name) for name in _SHAPING_THE_TABLE)
    given = (value if np.isscalar(value) or value is None else list(value) for value in given)
    return list(map(repr, [*given, estimator._target_kind()]))
