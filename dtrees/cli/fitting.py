"""`dtrees fit` and `dtrees tune`."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dtrees.cli import printing
from dtrees.cli.by_row import frames_of, predicted_out_of_fold
from dtrees.cli.deciding import Decisions
from dtrees.cli.options import FAMILIES, Opener
from dtrees.cli.settings import configured, parse_grid, parse_setting
from dtrees.cli.task import as_y, estimators_of, task_of, treatment_in
from dtrees.cli.validating import Validation
from dtrees.cli.writing import refuse_to_replace_data, writer_for
from dtrees.errors import InputError
from dtrees.estimators.base import TreeEstimator
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.fitter import Fitter
from dtrees.explain.report import Columns, Scores, check_report, write_page
from dtrees.io.files.data import Data
from dtrees.io.files.reader import Needs
from dtrees.io.storage import INDEX, is_same_file, shown, within
from dtrees.io.writing import MODEL, check_writable
from dtrees.metrics.report import Report
from dtrees.runtime.runner import Runner
from dtrees.selection import tuning
from dtrees.selection.validation import SharedTable, seeded
from dtrees.table.container_types import Table
from dtrees.table.target_columns import names_among
from dtrees.targets.target import Target
from dtrees.training.checkpoint import prepare_folder

_COLUMN_FLAGS = "--event", "--target", "--weight", "--groups", "--offset", "--order"


class _Work(NamedTuple):
    estimator: TreeEstimator
    table: Table
    data: Data
    runner: Runner


@dataclass
class Training:
    """The flags that both commands take."""

    family: str
    opened: Opener
    targets: Sequence[str]
    event: str | None
    treatment: str | None
    propensity: str | None
    treated: str | None
    output: str | None
    task: str | None
    positive: str | None
    trees: int | None
    seed: int | None
    settings: Sequence[str]
    ignore: Sequence[str]
    weight: str | None
    groups: str | None
    offset: str | None
    holdout: float | None
    files: Sequence[str]  # of --validation
    cv: int | None
    order: str | None
    gap: str | None
    window: str | None
    calibrate: bool
    threshold: str | None
    costs: str | None
    store: str | None
    report: str | None
    drop_missing_target: bool
    as_json: bool
    predictions: str | None = None
    keep: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.predictions and not self.cv:
            raise InputError("--predictions are those out of fold. Give --cv with it.")
        if self.keep and not self.predictions:
            raise InputError("--keep copies a column to --predictions. Give that, or leave it out.")
        by_time = self.order, self.gap, self.window
        self.validation = Validation(
            self.holdout, self.files, self.cv, *by_time, bool(self.predictions)
        )
        self.decisions = Decisions(self.calibrate, self.threshold, self.costs)
        if self.predictions and self.decisions.need_rows:
            raise InputError(
                "--predictions come from the folds' models, which are not calibrated and choose "
                "no threshold. Write them in a run of their own, with any --threshold as a number."
            )
        target = as_y([self.event, *self.targets] if self.event else self.targets)
        self._columns = Columns(target, self.weight, self.groups, self.offset)

    def fit(self) -> None:
        reports = {}
        with self._prepared() as work:
            if self.validation.is_wanted:
                estimator = seeded(work.estimator)
                rows = SharedTable.read(
                    estimator, self._arguments(work), work.runner, bool(self.predictions)
                )
                report, get_fitted = self._judge(work)(rows, estimator, estimator.random_state)
                fitted, reports = get_fitted(), {self.validation.title: report}
            else:
                fitted = Fitter(work.estimator).fit(
                    work.table, *self._columns, **self._treated(work.data)
                )
            self._keep(fitted, work, reports := self._decided(fitted, work, reports))
            self._write_predictions(work)
        printing.print_model(fitted, self.as_json, reports)
        self._say_where(fitted, work.runner)

    def tune(self, grid: Sequence[str], scoring: str | None) -> None:
        if self.treatment:
            raise InputError("A causal forest has no error to tune on. Use dtrees fit.")
        values = parse_grid(grid)
        with self._prepared(
            {name: choices[0] for name, choices in values.items() if choices}
        ) as work:
            judge = self._judge(work) if self.validation.is_wanted else tuning.out_of_bag
            search, report = tuning.search(
                work.estimator, values, scoring, self._arguments(work), judge
            )
            title = f"{self.validation.title}, which chose the parameters"
            reports = {title: report} if self.validation.is_wanted else {}
            reports = self._decided(search.best_estimator_, work, reports)
            self._keep(search.best_estimator_, work, reports)
        printing.print_search(search, self.as_json, reports)
        self._say_where(search.best_estimator_, work.runner)

    def _decides_out_of_bag(self, estimator: TreeEstimator) -> bool:
        """A forecast needs the errors of later rows instead."""
        return bool(estimator.get_params().get("bootstrap")) and not self.order

    def _decided(
        self, fitted: TreeEstimator, work: _Work, reports: dict[str, Report]
    ) -> dict[str, Report]:
        """Calibrate the model or choose its threshold. Returns the reports after that."""
        if not self.decisions.need_rows:
            return reports
        sides, is_own = self.validation.sides, self._decides_out_of_bag(fitted)
        rows = (
            sides(not is_own) if sides else Fitted(fitted).to_score(work.table, *self._columns)[1]
        )
        self.decisions.take(fitted, rows, work.runner)
        step = "calibration" if self.calibrate else "threshold"
        if not sides:
            return {title: report | {"precedes": step} for title, report in reports.items()}
        title = next(iter(reports)) + ("" if is_own else f", which gave the {step}")
        return self.validation.rescore(fitted, work.runner, title)

    def _write_predictions(self, work: _Work) -> None:
        if (held_out := self.validation.out_of_fold) is None or self.predictions is None:
            return
        target = held_out.model.target
        columns = (
            target.prediction_columns or ["prediction"]
        ) + target.columns * target.has_classes
        result = replace(held_out.output("predict_proba"), columns=columns, name="prediction")
        of_part = functools.partial(predicted_out_of_fold, held_out.prepare())
        rows = held_out.model, held_out.rows.request.source, result
        writer_for(self.predictions)(frames_of(of_part, *rows, work.table, self.keep, work.runner))

    def _treated(self, data: Data) -> dict[str, Any]:
        return treatment_in(data, self.treatment, self.propensity) if self.treatment else {}

    def _arguments(self, work: _Work) -> list[Any]:
        return [work.table, *self._columns, self.order]

    def _judge(self, work: _Work) -> tuning.Judge:
        return functools.partial(self.validation.judge, work.data, self._columns)

    @contextlib.contextmanager
    def _prepared(self, varied: dict[str, Any] | None = None) -> Iterator[_Work]:
        """Checks the flags, and reads the table. `varied` has a value for each tuned parameter."""
        estimators = estimators_of(FAMILIES[self.family])
        self._check_flags(estimators)
        parameters = self._parameters()
        with self.opened() as (data, runner):
            named = [self.event, *self._columns, self.order]
            for flag, names in zip(_COLUMN_FLAGS, named, strict=True):
                data.require(names_among([names]), f"{flag} names")
            named += [one for one in self._treated(data).values() if isinstance(one, str)]
            data.require(self.ignore, "--ignore names")
            data.require(self.keep, "--keep names")
            self._check_outputs([data, data.others(self.files)] if self.files else [data])
            # The order and the parts of a date may come from a column that is no feature.
            dates = np.ravel(parameters.get("date_parts", [])).tolist()
            if extras := [name for name in self.ignore if name in [*dates, self.order, *self.keep]]:
                parameters["ignore"] = extras + np.ravel(parameters.get("ignore", [])).tolist()
            unread = {*self.ignore} - {*extras}
            features = [name for name in data.features if name not in unread]
            table = data.read(Needs(dict.fromkeys([*features, *names_among(named)])))
            if not (task := self._stated_task(estimators)):
                targets = [table[name] for name in self.targets]
                task = task_of(estimators, targets, parameters | (varied or {}), runner)
            estimator = configured(estimators[task], parameters)
            self._check_decisions(estimator)
            yield _Work(estimator, table, data, runner)

    def _check_decisions(self, estimator: TreeEstimator) -> None:
        has_rows = self.holdout or self.files or self._decides_out_of_bag(estimator)
        if self.decisions.need_rows and not has_rows:
            raise InputError(
                "Calibration and the choice of a threshold need rows that the fit has not seen. "
                "Give --holdout or --validation, or use a forest with bags and no --order."
            )

    def _stated_task(self, estimators: dict[str, TreeEstimator]) -> str | None:
        if len(estimators) == 1:
            return next(iter(estimators))
        return (
            "classification"
            if self.positive is not None or (self.decisions.need_classes and not self.task)
            else self.task
        )

    def _check_flags(self, estimators: dict[str, TreeEstimator]) -> None:
        usual, name = next(iter(estimators.values())), FAMILIES[self.family]
        self._check_targets(Fitter(usual).target_type)
        has_classes = "classification" in estimators
        if self.trees is not None and "n_estimators" not in usual.get_params():
            raise InputError(
                f"{name} is one tree or formula. Leave out --trees, or choose another model."
            )
        if self.store and "store" not in usual.get_params():
            raise InputError("--store needs a forest. Save this model with --output instead.")
        if self.offset and not Fitter(usual).takes_offsets:
            raise InputError("--offset needs --model boosting. Choose that, or leave it out.")
        if self.positive is not None and (self.task == "regression" or not has_classes):
            raise InputError("--positive names a class, and this model has none. Leave it out.")
        self.decisions.check(estimators.get(self.task or "", usual), len(self.targets))
        if self.task and self.task not in estimators:
            raise InputError(
                f"{name} predicts only classes. For numbers, use --model ctree."
                if has_classes
                else f"{name} has a task of its own. Leave out --task."
            )

    def _check_targets(self, target: type[Target]) -> None:
        flag = f"--model {self.family}"
        if target.has_events and not (self.event and len(self.targets) == 1):
            raise InputError(f"{flag} needs one --target, for the time, and an --event.")
        if (self.propensity or self.treated) and not self.treatment:
            raise InputError("--propensity and --treated need --treatment and --model causal.")
        if target.has_treatment != bool(self.treatment):
            raise InputError("--model causal and --treatment come together. Give both, or neither.")
        if target.has_treatment and self.validation.is_wanted:
            raise InputError(
                "No row's own effect is ever seen, so a causal forest is scored out of bag. Leave "
                "out --cv, --holdout and --validation; dtrees evaluate scores other rows."
            )
        if self.event in self.targets:
            raise InputError("--target and --event name one column. Give --target the time.")
        if self.event and not target.has_events:
            raise InputError("--event needs --model survival. Choose that, or leave it out.")
        if not target.is_supervised and (self.targets or self.drop_missing_target):
            raise InputError(f"{flag} has no target. Give a column of labels to --ignore.")
        if target.is_supervised and not self.targets:
            raise InputError("Missing option '--target'. Give it the column to predict.")

    def _parameters(self) -> dict[str, Any]:
        flags: dict[str, Any] = {
            "n_estimators": self.trees,
            "random_state": self.seed,
            "store": self.store,
            "treated": self.treated,
        }
        flags |= {"positive": self.positive, "threshold": self.decisions.fixed}
        parameters: dict[str, Any] = {name: one for name, one in flags.items() if one is not None}
        parameters |= dict(map(parse_setting, self.settings))
        return parameters | ({"missing_target": "drop"} if self.drop_missing_target else {})

    def _check_outputs(self, inputs: list[Data]) -> None:
        """Before the fit, so that no work is lost."""
        outputs = [
            path for path in (self.output, self.report, self.predictions) if path is not None
        ]
        for data, path in itertools.product(inputs, outputs):
            data.refuse_to_overwrite(path)
        if any(is_same_file(*pair) for pair in itertools.combinations(outputs, 2)):
            raise InputError(
                "Two of --predictions, --report and --output name the same file. Give each its own."
            )
        if self.predictions is not None:
            writer_for(self.predictions)
            refuse_to_replace_data(self.predictions, inputs[0].features, ())
        if self.store is not None:
            prepare_folder(self.store, "store", "trees")
            if any(is_same_file(within(self.store, INDEX), path) for path in outputs):
                raise InputError(f"--store writes {INDEX} itself. Give the output another name.")
        if self.output is not None:
            check_writable(self.output, MODEL)
        if self.report is not None:
            check_report(self.report)

    def _keep(self, fitted: TreeEstimator, work: _Work, reports: dict[str, Report]) -> None:
        """Save the model and its page. `reports` are on held-out rows, by their title."""
        Fitted(fitted).remember_read_options(work.data.read_options)
        if self.output is not None:
            fitted.save(self.output)
        if self.report is not None:
            # With --holdout, the table is not the training rows.
            columns = self._columns._replace(y=None) if self.holdout else self._columns
            scores = {title: Scores(one, self.validation.curves) for title, one in reports.items()}
            write_page(fitted, self.report, work.table, columns, scores, self.validation.unseen)

    def _say_where(self, fitted: TreeEstimator, runner: Runner) -> None:
        output = self.output or fitted.get_params().get("store")
        runner.progress.say(f"saved {shown(output)}" if output else "not saved; --output does that")
