"""The rows on which a command scores what it fits: --holdout, --validation or --cv."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dtrees.cli.files.data import Data
from dtrees.cli.files.spelling import Needs
from dtrees.errors import InputError
from dtrees.estimators.tuning import Judged, in_folds
from dtrees.estimators.validation import SharedTable, scheme_of
from dtrees.explain.report import Scores, scores_on
from dtrees.table.target_columns import names_among
from dtrees.training.scoring.dealing import Scheme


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
        self.is_wanted, self.curves = bool(n_ways), dict[Any, Any]()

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
        """Also keeps the curves of its last call."""
        if self.cv:
            return in_folds(scheme_of(self.cv), rows, estimator, seed)
        if self.holdout:
            model, scored = rows.hold_out(estimator, Scheme.holdout(self.holdout), seed)
            scores = scores_on(model._model, scored, rows.runner)
        else:
            model, scores = self._on_files(data, roles, rows, estimator)
        self.curves = scores.curves
        return scores.report, lambda: model

    def _on_files(
        self, learnt: Data, roles: dict[str, Any], rows: SharedTable, estimator: Any
    ) -> tuple[Any, Scores]:
        data = learnt.others(self.files)
        target, weight, offset = roles["--target"], roles["--weight"], roles["--offset"]
        kinds = rows.table.schema.input_kinds
        kinds |= dict(zip(names_among([target]), rows.table.target.column_kinds, strict=True))
        if weight and weight not in data.features:
            rows.runner.progress.say(f"the validation rows lack {weight!r}, so each counts once")
            weight = None
        data.require(needed := [*kinds, *filter(None, (weight, offset))], "--validation needs")
        table = data.read(needs := Needs(dict.fromkeys(needed) | kinds, others_may_differ=True))
        data.check_units(table, needs, learnt.spelling, rows.table.schema)
        watches = getattr(estimator, "early_stopping", False) or getattr(
            estimator, "keep_best", False
        )
        model = rows.fit(
            estimator, **{"X_val": table, "sample_weight_val": weight} if watches else {}
        )
        fitted, source = model._to_score(table, target, weight)
        return model, scores_on(fitted, source, rows.runner)
