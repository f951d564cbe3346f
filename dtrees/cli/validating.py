"""The rows on which a command scores what it fits: --holdout, --validation or --cv."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import cast

from dtrees.cli.printing import as_records
from dtrees.errors import InputError
from dtrees.estimators.base import TreeEstimator
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.fitter import Fitter
from dtrees.explain.curve_charts import Curves
from dtrees.explain.report import Columns, scores_on
from dtrees.io.files.data import Data
from dtrees.io.files.reader import Needs
from dtrees.metrics.report import Report
from dtrees.model.base import Model
from dtrees.runtime.runner import Runner
from dtrees.selection.out_of_fold import OutOfFold
from dtrees.selection.splitting import Splitting
from dtrees.selection.tuning import Judged
from dtrees.selection.validation import SharedTable, mean_of
from dtrees.table.container_types import Table
from dtrees.table.source import Source
from dtrees.table.target_columns import names_among
from dtrees.training.scoring.fold_assignment import Scheme
from dtrees.training.scoring.passes import Scorable


@dataclass
class Validation:
    holdout: float | None
    files: Sequence[str]
    cv: int | None
    order: str | None
    gap: str | None
    window: str | None
    keeps_fold_models: bool
    # Of the model that was kept: its curves, and by their title, the rows that it never saw.
    curves: Curves = field(default_factory=dict)
    unseen: dict[str, Scorable] = field(default_factory=dict)
    sides: Callable[[bool], Source] | None = None  # the rows that it held out, or else learnt
    out_of_fold: OutOfFold | None = None

    def __post_init__(self) -> None:
        if (n_ways := sum(map(bool, (self.holdout, self.files, self.cv)))) > 1:
            raise InputError(
                "--holdout, --validation and --cv each choose the rows to score. Give one."
            )
        if self.order and not (self.holdout or self.cv):
            raise InputError("--order chooses later rows to score. Give --holdout or --cv with it.")
        self.is_wanted = bool(n_ways)
        way = Scheme.holdout(self.holdout) if self.holdout else self.cv or 2
        self._splitting = Splitting.of(way, self.order, self.gap, self.window)

    @property
    def title(self) -> str:
        if self.cv:
            return f"mean of {self.cv} {'later periods' if self.order else 'folds'}"
        if self.files:
            return "on the validation rows"
        return f"on the {'latest' if self.order else 'held-out'} rows"

    def judge(
        self, data: Data, columns: Columns, rows: SharedTable, estimator: TreeEstimator, seed: int
    ) -> Judged:
        if self.cv:
            folds, models = rows.folds(self._splitting, seed), list[Model]()
            each = rows.cross_validate(estimator, folds, models if self.keeps_fold_models else None)
            self.out_of_fold = OutOfFold(rows, folds, models) if models else None
            return mean_of(each) | {"folds": as_records(each)}, lambda: rows.fit(estimator)
        scored: Scorable
        if self.holdout:
            training, scored = next((folds := rows.folds(self._splitting, seed)).tables())
            model = Fitted(fitted := rows.fit(estimator, training)).model
        else:
            table, weight = self._read_files(data, columns, rows)
            watches = Fitter(estimator).watches_validation_rows
            watched = {"X_val": table, "y_val": columns.y, "sample_weight_val": weight}
            fitted = rows.fit(estimator, **watched if watches else {})
            model, scored = Fitted(fitted).to_score(table, columns.y, weight)
        scores = scores_on(model, scored, rows.runner)

        def side(is_held_out: bool) -> Source:
            if not self.holdout:
                return cast(Source, scored) if is_held_out else rows.request.source
            [fold] = folds.each
            return rows.source_where(folds, fold.scored if is_held_out else fold.learnt)

        def keep() -> TreeEstimator:
            self.sides = side
            self.curves, self.unseen = scores.curves, {self.title: scored}
            return fitted

        return scores.report, keep

    def rescore(self, fitted: TreeEstimator, runner: Runner, title: str) -> dict[str, Report]:
        """The report on the held-out rows, once the model has another calibration or threshold."""
        assert self.sides is not None
        scores = scores_on(Fitted(fitted).model, rows := self.sides(True), runner)
        self.curves, self.unseen = scores.curves, {title: rows}
        return {title: scores.report}

    def _read_files(
        self, learnt: Data, columns: Columns, rows: SharedTable
    ) -> tuple[Table, str | None]:
        """The rows of --validation, and the column of their weights if they have one."""
        data, weight = learnt.others(self.files), columns.weights
        kinds = rows.table.schema.input_kinds
        kinds |= dict(zip(names_among([columns.y]), rows.table.target.column_kinds, strict=True))
        if weight and weight not in data.features:
            rows.runner.progress.say(f"the validation rows lack {weight!r}, so each counts once")
            weight = None
        needed = [*kinds, *names_among([weight, columns.offset])]
        data.require(needed, "--validation needs")
        needs = Needs(dict.fromkeys(needed) | kinds, others_may_differ=True)
        table = data.read(needs)
        data.check_units(table, needs, learnt.read_options, lambda: rows.table.schema)
        return table, weight
