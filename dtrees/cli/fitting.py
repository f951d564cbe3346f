"""`dtrees fit` and `dtrees tune`."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import dtrees
from dtrees.cli import printing
from dtrees.cli.options import Opener
from dtrees.cli.settings import configured, parse_grid, parse_setting
from dtrees.cli.task import SUFFIXES, as_y, task_of
from dtrees.cli.validating import Validation
from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.fitter import Fitter
from dtrees.explain.report import Columns, Scores, check_report, write_page
from dtrees.families.isolation.target import Anomalies
from dtrees.families.survival.target import Survival
from dtrees.io.files.data import Data
from dtrees.io.files.reader import Needs
from dtrees.io.storage import INDEX, is_same_file, shown, within
from dtrees.io.writing import MODEL, check_writable
from dtrees.runtime.runner import Runner
from dtrees.selection import tuning
from dtrees.selection.validation import SharedTable, seeded
from dtrees.table.target_columns import names_among
from dtrees.training.checkpoint import prepare_folder


class _Work(NamedTuple):
    estimator: Any
    table: Any
    data: Data
    runner: Runner


@dataclass
class Training:
    """The flags that both commands take."""

    family: str
    opened: Opener
    targets: Sequence[str]
    event: str | None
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
    validation: Validation
    store: str | None
    report: str | None
    drop_missing_target: bool
    as_json: bool

    def fit(self) -> None:
        held_out = {}
        with self._begun() as work:
            if self.validation.is_wanted:
                estimator = seeded(work.estimator)
                rows = SharedTable.read(estimator, self._arguments(work), work.runner)
                report, get_model = self._judge(work)(rows, estimator, estimator.random_state)
                model, held_out = (
                    get_model(),
                    {self.validation.title: Scores(report, self.validation.curves)},
                )
            else:
                columns = self.target, self.weight, self.groups, self.offset
                model = Fitter(work.estimator).fit(work.table, *columns)
            self._keep(model, work, held_out)
        printing.print_model(
            model, self.as_json, held_out={rows: one.report for rows, one in held_out.items()}
        )
        self._say_where(work.runner)

    def tune(self, grid: Sequence[str], scoring: str | None) -> None:
        values = parse_grid(grid)
        with self._begun({name: choices[0] for name, choices in values.items() if choices}) as work:
            judge = self._judge(work) if self.validation.is_wanted else tuning.out_of_bag
            search, report = tuning.search(
                work.estimator, values, scoring, self._arguments(work), judge
            )
            title = f"{self.validation.title}, which chose the parameters"
            held_out = (
                {title: Scores(report, self.validation.curves)} if self.validation.is_wanted else {}
            )
            self._keep(search.best_estimator_, work, held_out)
        printing.print_search(
            search, self.as_json, {rows: one.report for rows, one in held_out.items()}
        )
        self._say_where(work.runner)

    @property
    def target(self) -> Any:
        """As `fit` takes it."""
        return as_y([*filter(None, [self.event]), *self.targets])

    @property
    def _roles(self) -> dict[str, Any]:
        return {
            "--target": self.target,
            "--weight": self.weight,
            "--groups": self.groups,
            "--offset": self.offset,
            "--order": self.validation.order,
        }

    def _arguments(self, work: _Work) -> list[Any]:
        return [work.table, *self._roles.values()]

    def _judge(self, work: _Work) -> tuning.Judge:
        return functools.partial(self.validation.judge, work.data, self._roles)

    @contextlib.contextmanager
    def _begun(self, varied: dict[str, Any] | None = None) -> Iterator[_Work]:
        kinds, parameters = self._kinds(), self._parameters()
        with self.opened() as (data, runner):
            for flag, names in ({"--event": self.event} | self._roles).items():
                data.require(names_among([names]), f"{flag} names")
            data.require(self.ignore, "--ignore names")
            others = [data.others(self.validation.files)] if self.validation.files else []
            self._check_outputs([data, *others])
            # The order and the parts of a date may come from a column that is no feature.
            dates = np.atleast_1d(parameters.get("date_parts", [])).tolist()
            extras = [name for name in self.ignore if name in [*dates, self.validation.order]]
            if extras:
                parameters["ignore"] = [
                    *extras,
                    *np.atleast_1d(parameters.get("ignore", [])).tolist(),
                ]
            features = [name for name in data.features if name not in {*self.ignore} - {*extras}]
            table = data.read(Needs(dict.fromkeys([*features, *names_among(self._roles.values())])))
            task = self.task or (next(iter(kinds)) if len(kinds) == 1 else None)
            task = task or ("classification" if self.positive is not None else None)
            task = task or task_of(
                [table[name] for name in self.targets], parameters | (varied or {}), runner
            )
            yield _Work(configured(kinds[task](), parameters), table, data, runner)

    def _kinds(self) -> dict[str, Any]:
        """The family's classes, by task."""
        names = [self.family + suffix for suffix in (*SUFFIXES.values(), "")]
        found = (getattr(dtrees, name) for name in names if hasattr(dtrees, name))
        kinds = {Fitter(kind()).task: kind for kind in found}
        usual = next(iter(kinds.values()))
        self._check_targets(Fitter(usual).task)
        if self.trees is not None and not hasattr(usual, "n_estimators"):
            raise InputError(
                f"{self.family} is one tree or formula. Leave out --trees, or choose another model."
            )
        if self.store and not hasattr(usual, "store"):
            raise InputError("--store needs a forest. Save this model with --output instead.")
        if self.offset and not Fitter(usual).takes_offsets:
            raise InputError("--offset needs --model boosting. Choose that, or leave it out.")
        if self.positive is not None and (
            self.task == "regression" or "classification" not in kinds
        ):
            raise InputError("--positive names a class, and this model has none. Leave it out.")
        if self.task and Fitter(usual).task not in SUFFIXES:
            raise InputError(f"{self.family} has a task of its own. Leave out --task.")
        if self.task and self.task not in kinds:
            raise InputError(
                f"{self.family} predicts only classes. For numbers, use --model ctree."
            )
        return kinds

    def _check_targets(self, task: str) -> None:
        if task == Survival.task and not (self.event and len(self.targets) == 1):
            raise InputError("--model survival needs one --target, for the time, and an --event.")
        if self.event in self.targets:
            raise InputError("--target and --event name one column. Give --target the time.")
        if self.event and task != Survival.task:
            raise InputError("--event needs --model survival. Choose that, or leave it out.")
        if task == Anomalies.task and (self.targets or self.drop_missing_target):
            raise InputError(
                "--model isolation has no target. Give a column of labels to --ignore."
            )
        if task != Anomalies.task and not self.targets:
            raise InputError("Missing option '--target'. Give it the column to predict.")

    def _parameters(self) -> dict[str, Any]:
        flags = {"n_estimators": self.trees, "random_state": self.seed, "store": self.store}
        flags["positive"] = self.positive
        parameters: dict[str, Any] = {name: one for name, one in flags.items() if one is not None}
        parameters |= dict(map(parse_setting, self.settings))
        return parameters | ({"missing_target": "drop"} if self.drop_missing_target else {})

    def _check_outputs(self, inputs: list[Data]) -> None:
        """Before the fit, so that no work is lost."""
        outputs = [path for path in (self.output, self.report) if path is not None]
        for data, path in itertools.product(inputs, outputs):
            data.refuse_to_overwrite(path)
        if len(outputs) == 2 and is_same_file(*outputs):
            raise InputError("--report and --output name the same file. Give each its own.")
        if self.store is not None:
            prepare_folder(self.store, "store", "trees")
            if any(is_same_file(within(self.store, INDEX), path) for path in outputs):
                raise InputError(f"--store writes {INDEX} itself. Give the output another name.")
        if self.output is not None:
            check_writable(self.output, MODEL)
        if self.report is not None:
            check_report(self.report)

    def _keep(self, model: Any, work: _Work, held_out: dict[str, Scores]) -> None:
        Fitted(model).remember_read_options(work.data.read_options)
        self._saved = self.output or getattr(model, "store", None)
        if self.output is not None:
            model.save(self.output)
        if self.report is not None:
            target = None if self.validation.holdout else self.target  # some rows are held out
            columns = Columns(target, self.weight, self.groups, self.offset)
            write_page(model, self.report, work.table, columns, held_out, self.validation.unseen)

    def _say_where(self, runner: Runner) -> None:
        output = self._saved
        runner.progress.say(f"saved {shown(output)}" if output else "not saved; --output does that")
