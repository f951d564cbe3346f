"""Cross-validation and holdouts, on a table that is encoded once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from dtrees.errors import noting_warnings
from dtrees.estimators.base import TreeEstimator
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.fitter import Fitter
from dtrees.estimators.glossary import documented
from dtrees.estimators.parameters import draw_seed
from dtrees.metrics.report import Report
from dtrees.model.base import Model
from dtrees.runtime.runner import Runner
from dtrees.selection.splitting import Clock, Splitting
from dtrees.table.source import Source
from dtrees.training.announcing import announcing_compilation
from dtrees.training.encoded import EncodedTable
from dtrees.training.fit import run_fit
from dtrees.training.measuring import align
from dtrees.training.reading import read_table
from dtrees.training.request import Request
from dtrees.training.scoring.evaluation import evaluate
from dtrees.training.scoring.folds import Folds, Mask

_COUNTS, PERIOD = ["rows_scored", "rows_unscored"], ["start", "end"]


@documented
def cross_validate(
    estimator: Any,
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    order: Any = None,
    offset: Any = None,
    gap: Any = None,
    window: Any = None,
) -> pd.DataFrame:
    """Fit without each fold in turn, and score on it. The table is read and encoded once.

    Folds are stratified by class, and follow from `random_state`. The weights weigh in the scores
    too.

    $parameters

    Returns
    -------
    DataFrame
        A row for each fold, and a column for each scalar metric of `dtrees.evaluate`. With
        `order`, `start` and `end` are the first and last time that the fold scores.

    $example_with_classes
    >>> folds = dtrees.cross_validate(dtrees.DecisionTreeClassifier(), X, y, cv=4)
    >>> folds["score"].tolist(), folds["rows_scored"].tolist()
    ([1.0, 1.0, 1.0, 1.0], [10, 10, 10, 10])
    """
    splitting, model = Splitting.of(cv, order, gap, window), seeded(estimator)
    with Fitter(model).runner() as runner:
        rows = SharedTable.read(model, (X, y, sample_weight, groups, offset, order), runner)
        return rows.cross_validate(model, rows.folds(splitting, model.random_state))


def seeded(estimator: TreeEstimator) -> TreeEstimator:
    """A checked copy of an estimator with a fixed seed, so that all its fits share that."""
    Fitter(estimator).check_scorable()
    Fitter(estimator).check_parameters()
    return clone(estimator).set_params(random_state=draw_seed(estimator.random_state))


def mean_of(folds: pd.DataFrame) -> Report:
    """Each metric's mean over the folds that define it, and the total counts of rows."""
    means = {
        name: None if pd.isna(mean) else mean
        for name, mean in folds.drop(columns=PERIOD, errors="ignore").mean().items()
    }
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
    def read(
        estimator: TreeEstimator,
        arguments: Sequence[Any],
        runner: Runner,
        keep_partitions: bool = False,
    ) -> "SharedTable":
        """`arguments` are X, y, the weights, groups, offset and order."""
        with noting_warnings() as warnings, announcing_compilation(runner):
            request = Fitter(estimator).request(*arguments, keep_partitions=keep_partitions)
            if keep_partitions:  # for lazy results, whose parts are then the table's blocks
                request = request._replace(
                    source=align(request.source, runner.beside(request.source))
                )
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

    def folds(self, splitting: Splitting, seed: int) -> Folds:
        return splitting.folds(self.table, self.request.source, seed)

    def fits(self, estimator: TreeEstimator, folds: Folds) -> Iterator[tuple[Model, EncodedTable]]:
        """Each fold's model, and the rows that it held out."""
        model, progress = clone(estimator), self.runner.progress
        Fitter(model).set_oob_score(False)  # it would only take time
        rows = replace(self, has_many_fits=True)
        with progress.stage("Cross-validating", len(folds.each)) as advance:
            progress.hide_bars()
            for training, scored in folds.tables():
                yield Fitted(rows.fit(model, training)).model, scored
                advance(1)

    def cross_validate(
        self, estimator: TreeEstimator, folds: Folds, models: list[Model] | None = None
    ) -> pd.DataFrame:
        """The folds' scores. Their models go to `models`, if that is given."""
        reports = []
        for model, scored in self.fits(estimator, folds):
            report = evaluate(model, scored, self.runner)
            reports.append({name: report[name] for name in [*model.metrics, *_COUNTS]})
            if models is not None:
                models.append(model)
        table = pd.DataFrame(reports, dtype=float).rename_axis("fold")
        table = table.astype(dict.fromkeys(_COUNTS, int))
        if "order" not in self.table.roles:
            return table
        clock, periods = (
            Clock.of(self.request.source, self.table.runner),
            [one.period for one in folds.each],
        )
        return table.assign(
            **dict(zip(PERIOD, map(clock.times, np.transpose(periods)), strict=True))
        )

    def source_where(self, folds: Folds, mask: Mask) -> Source:
        """One side of a fold, as the user's own rows."""
        source, masks = align(self.request.source, self.table.runner), iter(folds.masks(mask))
        return source.where([next(masks) if n else np.empty(0, bool) for n in source.lengths])
