"""Cross-validation and holdouts, on a table that is encoded once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from sklearn.base import clone

from dtrees.errors import noting_warnings
from dtrees.estimators.base import TreeEstimator
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.fitter import Fitter
from dtrees.estimators.glossary import documented
from dtrees.estimators.parameters import draw_seed, whole
from dtrees.metrics.report import Report
from dtrees.runtime.runner import Runner
from dtrees.training.announcing import announcing_compilation
from dtrees.training.encoded import EncodedTable
from dtrees.training.fit import run_fit
from dtrees.training.reading import read_table
from dtrees.training.request import Request
from dtrees.training.scoring.evaluation import evaluate
from dtrees.training.scoring.fold_assignment import Scheme
from dtrees.training.scoring.folds import folds_of

_COUNTS = ["rows_scored", "rows_unscored"]


@documented
def cross_validate(
    estimator: Any,
    X: Any,
    y: Any,
    cv: int = 5,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    order: Any = None,
    offset: Any = None,
) -> pd.DataFrame:
    """Fit without each fold in turn, and score on it. The table is read and encoded once.

    Folds are stratified by class, and follow from `random_state`. The weights weigh in the scores
    too.

    $parameters

    Returns
    -------
    DataFrame
        A row for each fold, and a column for each scalar metric of `dtrees.evaluate`.

    $example_with_classes
    >>> folds = dtrees.cross_validate(dtrees.DecisionTreeClassifier(), X, y, cv=4)
    >>> folds["score"].tolist(), folds["rows_scored"].tolist()
    ([1.0, 1.0, 1.0, 1.0], [10, 10, 10, 10])
    """
    scheme, model = scheme_of(cv), seeded(estimator)
    with Fitter(model).runner() as runner:
        rows = SharedTable.read(model, (X, y, sample_weight, groups, offset, order), runner)
        return rows.cross_validate(model, scheme, model.random_state)


def scheme_of(cv: Any) -> Scheme:
    whole(2, 1000).check("cv", cv)
    return Scheme.cross_validation(int(cv))


def seeded(estimator: TreeEstimator) -> TreeEstimator:
    """A checked copy of an estimator with a fixed seed, so that all its fits share that."""
    Fitter(estimator).check_scorable()
    Fitter(estimator).check_parameters()
    return clone(estimator).set_params(random_state=draw_seed(estimator.random_state))


def mean_of(folds: pd.DataFrame) -> Report:
    """Each metric's mean over the folds that define it, and the total counts of rows."""
    means = {name: None if pd.isna(mean) else mean for name, mean in folds.mean().items()}
    return means | {name: int(folds[name].sum()) for name in _COUNTS}


@dataclass(frozen=True)
class SharedTable:
    """An encoded table, for any estimators that would have encoded it alike."""

    request: Request
    table: EncodedTable
    warnings: list[str]
    runner: Runner
    has_many_fits: bool = False  # if so, each needs a store of its own

    @staticmethod
    def read(estimator: TreeEstimator, arguments: Sequence[Any], runner: Runner) -> "SharedTable":
        """`arguments` are X, y, the weights, groups, offset and order."""
        with noting_warnings() as warnings, announcing_compilation(runner):
            request = Fitter(estimator).request(*arguments)
            return SharedTable(request, read_table(request, runner), warnings, runner)

    def fit(
        self, estimator: TreeEstimator, table: EncodedTable | None = None, **extras: Any
    ) -> TreeEstimator:
        """Fit a copy of the estimator on all rows, or on the `table` of a fold."""
        fitter = Fitter(clone(estimator))
        if self.has_many_fits:
            fitter.use_own_store(table or self.table)
        with noting_warnings() as warnings:
            request, train = fitter.plan(self.request, **extras)
        if table is not None:
            request = request._replace(source=replace(request.source, undropped=None))
        fit = run_fit(request, train, self.runner, table or self.table)
        return fitter.adopt(fit, self.warnings + warnings)

    def hold_out(
        self, estimator: TreeEstimator, scheme: Scheme, seed: int
    ) -> tuple[TreeEstimator, EncodedTable]:
        """A copy of the estimator that is fitted without the first fold, and that fold's rows."""
        training, scored = next(folds_of(self.table, scheme, seed))
        return self.fit(estimator, training), scored

    def cross_validate(self, estimator: TreeEstimator, scheme: Scheme, seed: int) -> pd.DataFrame:
        model, reports, progress = clone(estimator), [], self.runner.progress
        Fitter(model).set_oob_score(False)  # it would only take time
        rows = replace(self, has_many_fits=True)
        with progress.stage("Cross-validating", scheme.n_folds) as advance:
            progress.hide_bars()
            for training, scored in folds_of(self.table, scheme, seed):
                fitted = Fitted(rows.fit(model, training)).model
                report = evaluate(fitted, scored, self.runner)
                reports.append({name: report[name] for name in [*fitted.metrics, *_COUNTS]})
                advance(1)
        folds = pd.DataFrame(reports, dtype=float).rename_axis("fold")
        return folds.astype(dict.fromkeys(_COUNTS, int))
