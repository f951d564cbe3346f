"""The rows on which a command scores what it fits: --holdout, --validation or --cv."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dtrees.cli.printing import as_records
from dtrees.errors import InputError
from dtrees.estimators.base import TreeEstimator
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.fitter import Fitter
from dtrees.explain.curve_charts import Curves
from dtrees.explain.report import Columns, scores_on
from dtrees.io.files.data import Data
from dtrees.io.files.reader import Needs
from dtrees.selection.tuning import Judged
from dtrees.selection.validation import SharedTable, mean_of, scheme_of
from dtrees.table.container_types import Table
from dtrees.table.target_columns import names_among
from dtrees.training.scoring.fold_assignment import Scheme
from dtrees.training.scoring.passes import Scorable


@dataclass
class Validation:
    holdout: float | None
    files: Sequence[str]
    cv: int | None
    order: str | None
    # Of the model that was kept: its curves, and by their title, the rows that it never saw.
    curves: Curves = field(default_factory=dict)
    unseen: dict[str, Scorable] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if (n_ways := sum(map(bool, (self.holdout, self.files, self.cv)))) > 1:
            raise InputError(
                "--holdout, --validation and --cv each choose the rows to score. Give one."
            )
        if self.order and not (self.holdout or self.cv):
            raise InputError("--order chooses later rows to score. Give --holdout or --cv with it.")
        self.is_wanted = bool(n_ways)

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
            folds = rows.cross_validate(estimator, scheme_of(self.cv), seed)
            return mean_of(folds) | {"folds": as_records(folds)}, lambda: rows.fit(estimator)
        scored: Scorable
        if self.holdout:
            fitted, scored = rows.hold_out(estimator, Scheme.holdout(self.holdout), seed)
            model = Fitted(fitted).model
        else:
            table, weight = self._read_files(data, columns, rows)
            watches = Fitter(estimator).watches_validation_rows
            watched = {"X_val": table, "y_val": columns.y, "sample_weight_val": weight}
            fitted = rows.fit(estimator, **watched if watches else {})
            model, scored = Fitted(fitted).to_score(table, columns.y, weight)
        scores = scores_on(model, scored, rows.runner)

        def keep() -> TreeEstimator:
            self.curves, self.unseen = scores.curves, {self.title: scored}
            return fitted

        return scores.report, keep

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
