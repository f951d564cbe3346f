"""The commands that use a saved model."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import click
import pandas as pd

import dtrees
from dtrees.cli import printing, writing
from dtrees.cli.by_row import explained, frames_of, predicted
from dtrees.cli.deciding import Decisions, with_threshold
from dtrees.cli.options import Opener
from dtrees.cli.task import as_y, treatment_in
from dtrees.errors import InputError
from dtrees.estimators.deciding import interval_output
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.forests import quantile_output
from dtrees.io.files.data import Data
from dtrees.io.files.reader import Needs
from dtrees.io.storage import is_same_file, shown
from dtrees.io.writing import EXPORT, MODEL, check_writable, replacing
from dtrees.messages import listing
from dtrees.model.attribution import shap_output
from dtrees.model.base import Model
from dtrees.model.prediction import Output
from dtrees.model.survival_curves import GivesSurvival, survival_output
from dtrees.table.columns import Kind
from dtrees.table.container_types import Table


def describe(model: str, rules: bool, as_json: bool) -> None:
    if rules:
        printing.print_rules(dtrees.load(model), as_json)
    else:
        printing.print_model(dtrees.load(model), as_json, {}, in_full=True)


def export(
    model: str,
    to: str,
    output: str | None,
    raw: bool,
    table: str | None,
    dialect: str | None,
    keep: Sequence[str],
    interval: float | None,
) -> None:
    if (raw and to != "onnx") or ((table or dialect or keep) and to != "sql"):
        raise InputError(
            "--raw is for ONNX, and --table, --dialect and --keep for SQL. Leave it out."
        )
    if not (table if to == "sql" else output):
        raise InputError(
            f"Missing option '{'--table' if to == 'sql' else '--output'}'. Give it a name."
        )
    estimator = _load(model, output).estimator
    if to == "sql":
        query = dtrees.to_sql(estimator, table, dialect or "duckdb", keep=keep, coverage=interval)
        contents = query.encode()
    elif to == "onnx":
        contents = dtrees.to_onnx(estimator, raw, coverage=interval).SerializeToString()
    else:
        contents = dtrees.to_treelite(estimator).serialize_bytes()
    if output in (None, "-"):
        click.echo(contents, nl=False)
        return
    with replacing(str(output), EXPORT) as file:
        file.write(contents)


def _load(model: str, output: str | None = None, threshold: float | None = None) -> Fitted:
    fitted = Fitted(with_threshold(dtrees.load(model), threshold))
    if output is not None and is_same_file(output, model):
        raise InputError(f"{shown(output)} is the model. Write the output to another file.")
    return fitted


def evaluate(
    model: str,
    opened: Opener,
    by: str | None,
    groups: str | None,
    treatment: str | None,
    propensity: str | None,
    threshold: float | None,
    as_json: bool,
    **flags: Any,
) -> None:
    fitted = _load(model, None, threshold)
    if not fitted.model.target.has_treatment:
        fitted.check_scorable()
    with opened(fitted.fit) as (data, _):
        known = fitted.fit.attributes.get("columns", {})
        treated = treatment_in(
            data, treatment or known.get("treatment"), propensity or known.get("propensity")
        )
        others = {"by": by, "groups": groups, **treated}
        named = {f"--{role}": one for role, one in others.items() if isinstance(one, str)}
        table, columns = _with_targets(fitted, data, named, **flags)
        found = dtrees.evaluate(fitted.estimator, table, **columns, **others)
    if by is None:
        printing.print_evaluation(found, fitted.model, as_json)
    else:
        printing.print_frame(found.rename_axis(by if by not in found else "value"), "by", as_json)


def calibrate(
    model: str,
    opened: Opener,
    groups: str | None,
    output: str | None,
    threshold: str | None,
    costs: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    decisions = Decisions(True, threshold, costs)
    fitted = _load(model, None, decisions.fixed)
    decisions.check(fitted.estimator, len(fitted.model.target.parts))
    is_store = getattr(fitted.estimator, "store", None) is not None
    if is_store == (output is not None):
        raise InputError(
            "A store is calibrated in place. Leave out --output."
            if is_store
            else "Missing option '--output'. Give it a file for the calibrated model."
        )
    if output:
        check_writable(output, MODEL)
    with opened(fitted.fit) as (data, runner):
        data.refuse_to_overwrite(output or model)
        table, columns = _with_targets(fitted, data, {"--groups": groups}, event=None, **flags)
        shifted, rows = fitted.to_score(table, **columns, groups=groups)
        decisions.take(fitted.estimator, rows, runner, shifted)
    if output:
        fitted.estimator.save(output)
    printing.print_model(fitted.estimator, as_json, {})


def drift(model: str, opened: Opener, as_json: bool) -> None:
    fitted = _load(model)
    with opened(fitted.fit) as (data, _):
        kinds = _needed(fitted.model, data, "0")[0]
        table = dtrees.drift(fitted.estimator, data.read(Needs(kinds, others_may_differ=True)))
    printing.print_frame(table, "features", as_json)


def _with_targets(
    fitted: Fitted,
    data: Data,
    others: Mapping[str, str | None],
    targets: Sequence[str],
    event: str | None,
    weight: str | None,
    offset: str | None,
    drop_missing_target: bool,
) -> tuple[Table, dict[str, Any]]:
    """The rows to score, and the arguments that name their columns. `others` are by their flags."""
    if drop_missing_target:
        fitted.estimator.set_params(missing_target="drop")
    data.require(names := _targets_of(fitted.model, targets, event), "The target is")
    for flag, name in {"--weight": weight, **others}.items():
        data.require([name] if name else [], f"{flag} names")
    kinds, shift = _needed(fitted.model, data, offset)
    kinds = (
        dict.fromkeys(filter(None, others.values()))
        | ({weight: Kind.NUMBER} if weight else {})
        | kinds
    )
    kinds |= dict(zip(names, fitted.model.target.column_kinds, strict=True))
    table = data.read(Needs(kinds, others_may_differ=True))
    return table, {"y": as_y(names), "sample_weight": weight, "offset": shift}


def _targets_of(model: Model, targets: Sequence[str], event: str | None) -> list[str]:
    known = list(model.target.names or filter(None, [model.origin.target_name]))
    if isinstance(model, GivesSurvival):
        names = [event or known[0], *(targets or known[1:])]
    elif event:
        raise InputError("--event needs a survival forest. Leave it out.")
    else:
        names = known if not targets or {*targets} == {*known} else list(targets)
    if not names:
        raise InputError("The model's target had no name. Give its column with --target.")
    if len(names) != max(len(known), 1):
        raise InputError(
            f"The model has the targets {listing(known)}. Give --target once for each."
        )
    return names


def predict(
    model: str,
    proba: bool,
    times: str | None,
    interval: float | None,
    quantiles: str | None,
    threshold: float | None,
    **options: Any,
) -> None:
    fitted, more = _load(model, options["output"], threshold), []
    target = fitted.model.target
    if proba and not target.has_classes:
        raise InputError(
            f"--proba needs a classifier, and this model is for {target.task}. Leave it out."
        )
    if times is not None:
        if not isinstance(fitted.model, GivesSurvival):
            raise InputError("--times needs a survival forest. Leave it out.")
        more.append(survival_output(fitted.model, times.split(",")))
    if interval is not None:
        more.append(interval_output(fitted.model, interval))
    if quantiles is not None:
        more.append(quantile_output(fitted.model, quantiles.split(",")))
    columns = target.prediction_columns or ["prediction"]
    if proba or not target.is_supervised:  # an outlier's score is wanted too
        columns = columns + target.columns
    result = Output.of_codes(
        Model.outputs, columns + [x for one in more for x in one.columns or ()]
    )
    _write_by_row(fitted, result, functools.partial(predicted, more), "predictions", **options)


def explain(model: str, **options: Any) -> None:
    fitted = _load(model, options["output"])
    result = shap_output(fitted.with_trees("explain"))
    names = [name + "_shap" * (name in options["keep"]) for name in result.columns or []]
    result = replace(result, columns=names)
    _write_by_row(fitted, result, explained, "rows of SHAP values", **options)


def _write_by_row(
    fitted: Fitted,
    result: Output,
    of_part: Callable[..., pd.DataFrame],
    things: str,
    opened: Opener,
    output: str | None,
    keep: Sequence[str],
    offset: str | None,
) -> None:
    output = None if output == "-" else output
    write = writing.print_csv if output is None else writing.writer_for(output)
    with opened(fitted.fit) as (data, runner):
        if output is not None:
            data.refuse_to_overwrite(output)
            features = fitted.model.schema.selection.inputs
            writing.refuse_to_replace_data(output, features, result.columns or ())
        data.require(keep, "--keep names")
        kinds, shift = _needed(fitted.model, data, offset)
        table = data.read(Needs(kinds, keep, others_may_differ=True))
        model, column = fitted.with_offset(shift)
        source = fitted.rows(table, keep_partitions=True, offset=column)
        n_rows = write(frames_of(of_part, model, source, result, table, keep, runner))
    if output is not None:
        runner.progress.say(f"wrote {n_rows:,} {things}")


def _needed(
    model: Model, data: Data, offset: str | None
) -> tuple[dict[str, Kind | None], str | float | None]:
    """The columns to read, and the offset as a name or a number."""
    data.require(model.schema.selection.inputs, "The model needs")
    kinds, name = model.schema.input_kinds, offset or model.offset_name
    if name == "":
        raise InputError("The model was fitted with an offset. Give --offset a column, or 0.")
    if name is None:
        return kinds, None
    if name not in data.features:
        with contextlib.suppress(ValueError):
            return kinds, float(name)
    data.require([name], "The offset, unless --offset gives another or 0, needs")
    return {name: Kind.NUMBER} | kinds, name
