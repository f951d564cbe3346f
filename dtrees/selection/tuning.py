"""A grid search that encodes the table once."""

import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from dtrees.errors import InputError
from dtrees.estimators.base import TreeEstimator
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.fitter import Fitter
from dtrees.estimators.glossary import documented
from dtrees.estimators.parameters import draw_seed
from dtrees.estimators.tables import offset_of_validation
from dtrees.estimators.tuning import Search
from dtrees.messages import Wording, suggestion
from dtrees.metrics.report import Report
from dtrees.runtime.progress import Progress
from dtrees.runtime.runner import Runner
from dtrees.selection.splitting import Splitting
from dtrees.selection.validation import SharedTable, mean_of
from dtrees.targets.losses.catalogue import losses_by_name
from dtrees.training.scoring import evaluation

_SHAPING_THE_TABLE = ("max_bins", "categorical_features", "date_parts", "ignore", "missing_target")
# Accuracy cannot tell models of a rare class apart, and a fold of one row has no R².
_DEFAULT_METRICS = ("pinball_loss", "loss", "brier", "rmse", "score")
_SHAPING_THE_LOSS = ["loss", *(one.parameter_name for one in losses_by_name("regression").values())]

# A candidate's report, and a function that gives its fitted estimator in case it wins.
Judged = tuple[Report, Callable[[], TreeEstimator]]
Judge = Callable[[SharedTable, TreeEstimator, int], Judged]  # the number is the seed of the folds


@documented
def tune(
    estimator: Any,
    X: Any,
    y: Any,
    grid: Any,
    scoring: str | None = None,
    validation: tuple[Any, ...] | None = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    cv: Any = None,
    order: Any = None,
    offset: Any = None,
    offset_val: Any = None,
    gap: Any = None,
    window: Any = None,
) -> Search:
    """Fit each combination in a grid with one seed, and rank them.

    Candidates share one encoding of the table wherever their parameters allow it.

    $parameters

    Returns
    -------
    Search
        With `best_estimator_`, `best_params_`, `best_score_`, `results_` and `scoring_`.

    $example_with_classes
    >>> forest = dtrees.RandomForestClassifier(random_state=0)
    >>> dtrees.tune(forest, X, y, {"min_samples_leaf": [30, 1]}).best_params_
    {'min_samples_leaf': 1}
    """
    has_folds = any(one is not None for one in (cv, order, gap, window))
    if validation is not None and has_folds:
        raise InputError(
            "validation and folds both give the scores. Leave out validation, or cv and order."
        )
    if validation is not None and not (
        isinstance(validation, tuple | list) and 2 <= len(validation) <= 3
    ):
        raise InputError("validation should be a pair: pass validation=(X, y), or (X, y, weights).")
    judge: Judge = out_of_bag
    if validation is not None:
        judge = functools.partial(_on_rows, validation, offset_val)
    elif has_folds:
        splitting = Splitting.of(5 if cv is None else cv, order, gap, window)
        judge = functools.partial(_in_folds, splitting)
    return search(estimator, grid, scoring, (X, y, sample_weight, groups, offset, order), judge)[0]


def search(
    estimator: TreeEstimator, grid: Any, scoring: str | None, arguments: Sequence[Any], judge: Judge
) -> tuple[Search, Report]:
    """The search and its winner's report. `arguments` are those of `SharedTable.read`."""
    Fitter(estimator).check_scorable()
    choices, seed = _choices(grid, estimator), draw_seed(estimator.random_state)
    candidates = [_candidate(estimator, seed, one, judge is out_of_bag) for one in choices]
    metric, sign = _ranking_metric(estimator, candidates, scoring)
    names = [name for one in candidates for name, kind in Fitter(one).metrics.items() if kind.sign]
    results, best, progress = {}, None, Progress(estimator.verbose)
    with Fitter(estimator).runner() as runner, progress.stage("Tuning", len(choices)) as advance:
        runner.progress.hide_bars()
        for index, rows in _with_tables(candidates, arguments, runner):
            start = time.perf_counter()
            report, get_model = judge(rows, candidates[index], seed)
            results[index] = {name: report.get(name) for name in names}
            results[index]["fit_seconds"] = time.perf_counter() - start
            if report.get(metric) is not None:
                standing = sign * report[metric], -index
                if best is None or standing > best[0]:
                    best = standing, choices[index], report, get_model
            advance(1)
        if best is None:
            raise InputError(
                f"The rows define no {metric}, as when they hold one class or one value. Choose "
                "another scoring, or other rows."
            )
        _, choice, report, get_model = best
        model = get_model()
    table = pd.DataFrame([results[index] for index in range(len(choices))])
    ranks = (-sign * table[metric].astype(float)).rank(method="min", na_option="bottom")
    tried = pd.DataFrame(choices, dtype=object)
    table = tried.join(table.rename(columns={"loss": "mean_loss"} if "loss" in tried else {}))
    table = table.assign(rank=ranks.astype(int)).sort_values("rank", kind="stable")
    return Search(model, choice, report[metric], table, metric), report


def out_of_bag(rows: SharedTable, candidate: TreeEstimator, seed: int) -> Judged:
    model = rows.fit(candidate)
    return Fitted(model).fit.report or {}, lambda: model


def _on_rows(
    validation: Any, offset: Any, rows: SharedTable, candidate: TreeEstimator, seed: int
) -> Judged:
    offset, model = offset_of_validation(rows.request.offset_name, offset), rows.fit(candidate)
    fitted, source = Fitted(model).to_score(*validation, offset=offset)  # type: ignore[misc]
    return evaluation.evaluate(fitted, source, rows.runner), lambda: model


def _in_folds(way: Splitting, rows: SharedTable, candidate: TreeEstimator, seed: int) -> Judged:
    return mean_of(rows.cross_validate(candidate, rows.folds(way, seed))), lambda: rows.fit(
        candidate
    )


def _ranking_metric(
    estimator: TreeEstimator, candidates: list[TreeEstimator], scoring: str | None
) -> tuple[str, int]:
    losses = {_values_of(one, _SHAPING_THE_LOSS) for one in candidates}
    if scoring is None:
        shared = set.intersection(*(set(Fitter(one).metrics) for one in candidates))
        shared -= {"loss"} if len(losses) > 1 else set()
        scoring = next(name for name in _DEFAULT_METRICS if name in shared)
    if scoring in ("loss", "pinball_loss") and len(losses) > 1:
        raise InputError(
            f"The grid changes the loss itself, so scoring={scoring!r} would compare unlike "
            "losses. Rank by another metric, or tune each loss apart."
        )
    having = (one for one in candidates if scoring in Fitter(one).metrics)
    return Fitter(next(having, estimator)).metric(scoring)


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


def _candidate(
    estimator: TreeEstimator, seed: int, choice: dict[str, Any], needs_oob: bool
) -> TreeEstimator:
    candidate = clone(estimator).set_params(**{"random_state": seed} | choice)
    Fitter(candidate).check_parameters()
    if needs_oob and not Fitter(candidate).set_oob_score(True):
        raise InputError(
            f"No row is out of bag for this {type(candidate).__name__}. Pass "
            + Wording("cv=5 or validation=(X, y)", "--cv, --holdout or --validation")
            + ", or tune a forest with bootstrap=True."
        )
    return candidate


def _with_tables(
    candidates: list[TreeEstimator], arguments: Sequence[Any], runner: Runner
) -> Iterator[tuple[int, SharedTable]]:
    """Each candidate's index and table, in an order that encodes each distinct table once."""
    keys = [
        (_values_of(one, _SHAPING_THE_TABLE), repr(Fitter(one).target_kind)) for one in candidates
    ]
    for key in sorted(set(keys)):
        rows = SharedTable.read(candidates[keys.index(key)], arguments, runner)
        rows = replace(rows, has_many_fits=True)
        yield from ((index, rows) for index, own in enumerate(keys) if own == key)


def _values_of(estimator: TreeEstimator, names: Sequence[str]) -> str:
    """A text that is equal for two estimators if these parameters are."""
    values = map(estimator.get_params(deep=False).get, names)
    return repr([list(value) if is_list_like(value) else value for value in values])
