"""The commands that use a saved model."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

import dtrees
from dtrees.cli import printing, writing
from dtrees.cli.options import Opener
from dtrees.cli.task import as_y
from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.io.files.data import Data
from dtrees.io.files.reader import Needs
from dtrees.io.storage import is_same_file, shown
from dtrees.io.writing import EXPORT, replacing
from dtrees.messages import listing
from dtrees.model.attribution import shap_output
from dtrees.model.base import Model
from dtrees.model.prediction import Output, compute
from dtrees.model.shaping import as_pandas
from dtrees.model.survival_curves import GivesSurvival, survival_output
from dtrees.runtime.runner import Call, Runner
from dtrees.table.columns import Kind
from dtrees.table.container_types import has_labels, is_named_sparse
from dtrees.table.parts import Part
from dtrees.table.selection import positions_of

_Kept = Callable[[Part], pd.DataFrame]


def describe(model: str, rules: bool, as_json: bool) -> None:
    if rules:
        printing.print_rules(dtrees.load(model), as_json)
    else:
        printing.print_model(dtrees.load(model), as_json, {}, in_full=True)


def export(model: str, to: str, output: str) -> None:
    estimator = _load(model, output).estimator
    with replacing(output, EXPORT) as file:
        if to == "onnx":
            file.write(dtrees.to_onnx(estimator).SerializeToString())
        else:
            file.write(dtrees.to_treelite(estimator).serialize_bytes())


def _load(model: str, output: str | None = None) -> Fitted:
    fitted = Fitted(dtrees.load(model))
    if output is not None and is_same_file(output, model):
        raise InputError(f"{shown(output)} is the model. Write the output to another file.")
    return fitted


def evaluate(
    model: str,
    opened: Opener,
    targets: Sequence[str],
    event: str | None,
    weight: str | None,
    offset: str | None,
    drop_missing_target: bool,
    as_json: bool,
) -> None:
    fitted = _load(model)
    fitted.check_scorable()
    if drop_missing_target:
        fitted.estimator.set_params(missing_target="drop")
    names = _targets_of(fitted.model, targets, event)
    with opened(fitted.fit) as (data, _):
        data.require(names, "The target is")
        data.require(weights := [weight] if weight else [], "--weight names")
        kinds, shift = _needed(fitted.model, data, offset)
        kinds = dict.fromkeys(weights, Kind.NUMBER) | kinds
        kinds |= dict(zip(names, fitted.model.target.column_kinds, strict=True))
        table = data.read(Needs(kinds, others_may_differ=True))
        y = as_y(names)
        report = dtrees.evaluate(fitted.estimator, table, y, sample_weight=weight, offset=shift)
    printing.print_evaluation(report, fitted.model, as_json)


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


def predict(model: str, proba: bool, times: str | None, **options: Any) -> None:
    fitted = _load(model, options["output"])
    target = fitted.model.target
    if proba and not target.has_classes:
        raise InputError(
            f"--proba needs a classifier, and this model is for {target.task}. Leave it out."
        )
    curves = None
    if times is not None:
        if not isinstance(fitted.model, GivesSurvival):
            raise InputError("--times needs a survival forest. Leave it out.")
        curves = survival_output(fitted.model, times.split(","))
    columns = target.prediction_columns or ["prediction"]
    if proba or not target.is_supervised:  # an outlier's score is wanted too
        columns = columns + target.columns
    result = Output.of_codes(Model.outputs, columns + ((curves and curves.columns) or []))
    _write_by_row(fitted, result, functools.partial(_predict, curves), "predictions", **options)


def explain(model: str, **options: Any) -> None:
    fitted = _load(model, options["output"])
    result = shap_output(fitted.with_trees("explain"))
    names = [name + "_shap" * (name in options["keep"]) for name in result.columns or []]
    result = replace(result, columns=names)
    _write_by_row(fitted, result, _explain, "rows of SHAP values", **options)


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
        positions = dict(zip(keep, positions_of(keep, table, "--keep names"), strict=True))
        types = table.column_types if is_named_sparse(table) else {}
        kept = functools.partial(_kept_in, positions=positions, types=types)
        result = result.keeping(keep, pd.DataFrame(columns=list(positions)))
        calls = source.calls(of_part, runner.share(model), result, kept)
        n_rows = write(_in_order(calls, runner))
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


def _in_order(calls: list[Call], runner: Runner) -> Iterator[pd.DataFrame]:
    """The partitions of the result, of which only a few are in memory at a time."""
    step = 2 * runner.n_threads
    with runner.progress.stage("Predicting", len(calls)) as advance:
        for start in range(0, len(calls), step):
            frames = runner.gather(calls[start : start + step])
            yield from frames
            advance(len(frames))


def _kept_in(part: Part, positions: dict[str, int], types: Mapping[str, type]) -> pd.DataFrame:
    """The columns to copy to the output. `types` are those of a sparse table's columns."""
    places = list(positions.values())
    if has_labels(part.table):
        return part.table.iloc[:, places]
    frame = pd.DataFrame(part.table[:, places].toarray(), columns=list(positions))
    return frame.astype({name: types.get(name, float) for name in positions})


def _explain(part: Part, model: Model, output: Output, kept: _Kept) -> pd.DataFrame:
    return as_pandas(compute(model, part, output, threads=1), kept(part), output, model)


def _predict(
    curves: Output | None, part: Part, model: Model, output: Output, kept: _Kept
) -> pd.DataFrame:
    """The prediction columns, and then any columns of probabilities or of survival."""
    outputs, names = compute(model, part, output, threads=1), model.target.prediction_columns
    frame = as_pandas(
        model.target.decide(outputs),
        kept(part),
        replace(output, columns=names),
        model if names else None,
    )
    more = outputs if curves is None else compute(model, part, curves, threads=1)
    added = dict(zip((output.columns or [])[len(model.target.parts) :], more.T, strict=False))
    return pd.concat([frame.reset_index(drop=True), pd.DataFrame(added, range(len(frame)))], axis=1)
