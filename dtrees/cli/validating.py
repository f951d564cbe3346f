"""The rows on which a command scores what it fits: --holdout, --validation or --cv."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.explain.report import scores_on
from dtrees.io.files.data import Data
from dtrees.io.files.reader import Needs
from dtrees.selection.tuning import Judged
from dtrees.selection.validation import SharedTable, mean_of, scheme_of
from dtrees.table.target_columns import names_among
from dtrees.training.scoring.evaluation import Scorable
from dtrees.training.scoring.fold_assignment import Scheme


@dataclass
class Validation:
    holdout: float | None
    files: Sequence[str]
    cv: int | None
    order: str | None

    def __post_init__(self) -> None:
        if (n_ways := sum(map(bool, (self.holdout, self.files, self.cv)))) > 1:
            raise InputError(
                "--holdout, --validation and --cv each choose the rows to score. Give one."
            )
        if self.order and not (self.holdout or self.cv):
            raise InputError("--order chooses later rows to score. Give --holdout or --cv with it.")
        self.is_wanted = bool(n_ways)
        # Of the model that was kept: its curves, and by their title, the rows that it never saw.
        self.curves, self.unseen = dict[Any, Any](), dict[str, Scorable]()

    @property
    def title(self) -> str:
        if self.cv:
            return f"mean of {self.cv} {'later periods' if self.order else 'folds'}"
        return (
            "on the validation rows"
            if self.files
            else f"on the {'latest' if self.order else 'held-out'} rows"
        )

    def judge(
        self, data: Data, roles: dict[str, Any], rows: SharedTable, estimator: Any, seed: int
    ) -> Judged:
        if self.cv:
            folds = rows.cross_validate(estimator, scheme_of(self.cv), seed)
            each = folds.astype(object).where(folds.notna(), None).to_dict("records")
            return mean_of(folds) | {"folds": each}, lambda: rows.fit(estimator)
        scored: Scorable
        if self.holdout:
            model, scored = rows.hold_out(estimator, Scheme.holdout(self.holdout), seed)
            fitted = Fitted(model).model
        else:
            model, fitted, scored = self._on_files(data, roles, rows, estimator)
        scores = scores_on(fitted, scored, rows.runner)

        def keep() -> Any:
            self.curves, self.unseen = scores.curves, {self.title: scored}
            return model

        return scores.report, keep

    def _on_files(
        self, learnt: Data, roles: dict[str, Any], rows: SharedTable, estimator: Any
    ) -> tuple[Any, Any, Scorable]:
        data = learnt.others(self.files)
        target, weight, offset = roles["--target"], roles["--weight"], roles["--offset"]
        kinds = rows.table.schema.input_kinds
        kinds |= dict(zip(names_among([target]), rows.table.target.column_kinds, strict=True))
        if weight and weight not in data.features:
            rows.runner.progress.say(f"the validation rows lack {weight!r}, so each counts once")
            weight = None
        data.require(needed := [*kinds, *filter(None, (weight, offset))], "--validation needs")
        table = data.read(needs := Needs(dict.fromkeys(needed) | kinds, others_may_differ=True))
        data.check_units(table, needs, learnt.read_options, lambda: rows.table.schema)
        watches = getattr(estimator, "early_stopping", False) or getattr(
            estimator, "keep_best", False
        )
        watched = {"X_val": table, "y_val": target, "sample_weight_val": weight}
        model = rows.fit(estimator, **watched if watches else {})
        return model, *Fitted(model).to_score(table, target, weight)
