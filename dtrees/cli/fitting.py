"""`dtrees fit`."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import dtrees
from dtrees.cli import printing
from dtrees.cli.files.spelling import Needs
from dtrees.cli.options import Opener
from dtrees.errors import InputError, suggestion
from dtrees.explain.report import check_report
from dtrees.model.io.storage import check_writable, locate, shown
from dtrees.runtime.runner import Runner
from dtrees.table.columns import Kind, as_numbers, kind_of
from dtrees.targets.kinds import kinds_by_criterion
from dtrees.targets.losses.catalogue import losses_by_name

_SUFFIXES = {"classification": "Classifier", "regression": "Regressor"}
# Between these counts of whole numbers, a target could be either.
_SURELY_CLASSES, _SURELY_VALUES = 20, 51


def fit(
    family: str,
    opened: Opener,
    target: str,
    output: str | None,
    task: str | None,
    trees: int | None,
    seed: int | None,
    settings: Sequence[str],
    ignore: Sequence[str],
    weight: str | None,
    groups: str | None,
    report: str | None,
    drop_missing_target: bool,
    as_json: bool,
) -> None:
    kinds: dict[str, Any] = {
        task: getattr(dtrees, family + suffix, None) for task, suffix in _SUFFIXES.items()
    }
    if trees is not None and not hasattr(kinds["classification"], "n_estimators"):
        raise InputError(
            f"{family} is one tree or formula. Leave out --trees, or choose another model."
        )
    if not kinds["regression"]:
        if task == "regression":
            raise InputError(f"{family} predicts only classes. For numbers, use --model ctree.")
        task = "classification"
    flags = {"n_estimators": trees, "random_state": seed}
    parameters: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    parameters |= dict(map(_parse_setting, settings))
    if drop_missing_target:
        parameters["missing_target"] = "drop"
    if output is not None:
        check_writable(output)
    if report is not None:
        if output is not None and locate(report) == locate(output):
            raise InputError("--report and --output name the same file. Give each its own.")
        check_report(report)
    with opened() as (data, runner):
        roles = {"--target": target, "--weight": weight, "--groups": groups}
        for flag, name in roles.items():
            data.require([name] if name else [], f"{flag} names")
        data.require(ignore, "--ignore names")
        for path in filter(None, (output, report)):
            data.refuse_to_overwrite(path)
        features = [name for name in data.features if name not in set(ignore)]
        table = data.read(Needs(dict.fromkeys([*features, *filter(None, roles.values())])))
        if task is None and (settled := _task_by_parameters(parameters)):
            task, name = settled
            runner.progress.say(f"{task}, judging by {name}={parameters[name]}")
        if task is None:
            task = _infer_task(table[target], runner)
            runner.progress.say(f"{task}, judging by {target!r}; --task chooses otherwise")
        model = _configured(kinds[task](), parameters)
        model.fit(table, target, weight, groups=groups)
        model._fit = replace(model._fit, spelling=data.spelling)
        if output is not None:
            model.save(output)
        if report is not None:
            dtrees.report(model, report, table, target, sample_weight=weight, groups=groups)
    printing.print_model(model, as_json)
    runner.progress.say(f"saved {shown(output)}" if output else "not saved; --output does that")


def _parse_setting(setting: str) -> tuple[str, Any]:
    name, equals, text = (part.strip() for part in setting.partition("="))
    if not equals:
        raise InputError(f"--set {setting} has no value. Write it as in --set max_depth=12.")
    is_word = text.lower() in ("true", "false", "none")
    try:
        return name.replace("-", "_"), ast.literal_eval(text.title() if is_word else text)
    except (ValueError, SyntaxError):
        return name.replace("-", "_"), text.split(",") if "," in text else text


def _configured(model: Any, parameters: dict[str, Any]) -> Any:
    known = model.get_params()
    for name in sorted(parameters.keys() - known.keys()):
        raise InputError(
            f"{type(model).__name__} has no parameter {name!r}. {suggestion(name, known)}"
        )
    return model.set_params(**parameters)


def _task_by_parameters(parameters: dict[str, Any]) -> tuple[str, str] | None:
    """The only task that has the criterion or loss, and which of those two tells."""
    for name, choices in (("criterion", kinds_by_criterion), ("loss", losses_by_name)):
        tasks = [task for task in _SUFFIXES if str(parameters.get(name)) in choices(task)]
        if len(tasks) == 1:
            return tasks[0], name
    return None


@dataclass(frozen=True)
class _Seen:
    n_values: int = 0
    numbers: frozenset[float] = frozenset()  # enough of them to judge by
    has_labels: bool = False

    def __add__(self, other: "_Seen") -> "_Seen":
        has_labels = self.has_labels or other.has_labels
        return _Seen(self.n_values + other.n_values, self.numbers | other.numbers, has_labels)


def _look_at(target: pd.Series) -> _Seen:
    kind = kind_of(target, "The target")
    if isinstance(target.dtype, pd.CategoricalDtype) or kind not in (Kind.NUMBER, Kind.EMPTY):
        return _Seen(has_labels=True)
    numbers = as_numbers(target.dropna(), kind)
    return _Seen(len(numbers), frozenset(np.unique(numbers)[:_SURELY_VALUES].tolist()))


def _infer_task(target: Any, runner: Runner) -> str:
    seen = runner.total([(_look_at, partition) for partition in target.to_delayed()])
    n_distinct = len(seen.numbers)
    if seen.has_labels:
        return "classification"
    if n_distinct >= _SURELY_VALUES or not all(number.is_integer() for number in seen.numbers):
        return "regression"
    if n_distinct <= max(2, min(_SURELY_CLASSES, seen.n_values // 2)):
        return "classification"
    raise InputError(
        f"The target {target.name!r} has {n_distinct} distinct whole numbers, which could be "
        "classes or amounts. Pass --task classification or --task regression."
    )
