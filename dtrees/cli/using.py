"""The commands that use a saved model."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

import dtrees
from dtrees.cli import printing, writing
from dtrees.cli.files.data import Data
from dtrees.cli.files.spelling import Needs
from dtrees.cli.options import Opener
from dtrees.errors import InputError
from dtrees.estimators.functions import with_trees
from dtrees.model.attribution import shap_output
from dtrees.model.base import Model
from dtrees.model.io.storage import locate, replacing, shown
from dtrees.model.prediction import Output, as_pandas, predict_part
from dtrees.runtime.runner import Call, Runner
from dtrees.table.columns import Kind
from dtrees.table.parts import Part


def describe(model: str, rules: bool, as_json: bool) -> None:
    if rules:
        printing.print_rules(dtrees.load(model), as_json)
    else:
        printing.print_model(dtrees.load(model), as_json, in_full=True)


def export(model: str, to: str, output: str) -> None:
    estimator = dtrees.load(model)
    if locate(output) == locate(model):
        raise InputError(f"{shown(output)} is the model. Write the output to another file.")
    with replacing(output) as file:
        if to == "onnx":
            file.write(dtrees.to_onnx(estimator).SerializeToString())
        else:
            file.write(dtrees.to_treelite(estimator).serialize_bytes())


def evaluate(
    model: str,
    opened: Opener,
    target: str | None,
    weight: str | None,
    offset: str | None,
    drop_missing_target: bool,
    as_json: bool,
) -> None:
    estimator = dtrees.load(model)
    ensemble = estimator._model
    if (target := target or ensemble.origin.target_name) is None:
        raise InputError("The model's target had no name. Give its column with --target.")
    with opened(estimator._fitted) as (data, _):
        data.require([target], "The target is")
        data.require(weights := [weight] if weight else [], "--weight names")
        kinds, shift = _needed(ensemble, data, offset)
        kinds = dict.fromkeys(weights, Kind.NUMBER) | kinds | {target: ensemble.target.column_kind}
        table = data.read(Needs(kinds, others_may_differ=True))
        if drop_missing_target:
            table = table.dropna(subset=[target])
        report = dtrees.evaluate(estimator, table, target, sample_weight=weight, offset=shift)
    printing.print_evaluation(report, ensemble, as_json)


def predict(model: str, proba: bool, **options: Any) -> None:
    estimator = dtrees.load(model)
    if proba and not hasattr(estimator, "predict_proba"):
        raise InputError("--proba needs a classifier, and this model is a regressor. Leave it out.")
    columns = ["prediction", *(estimator._model.target.columns if proba else [])]
    result = Output.of_codes(Model.outputs, columns)
    _write_by_row(estimator, result, _predict, "predictions", **options)


def explain(model: str, **options: Any) -> None:
    estimator = dtrees.load(model)
    result = shap_output(with_trees(estimator, "explain"))
    names = [name + "_shap" * (name in options["keep"]) for name in result.columns or []]
    result = replace(result, columns=names)
    _write_by_row(estimator, result, predict_part, "rows of SHAP values", **options)


def _write_by_row(
    estimator: Any,
    result: Output,
    of_part: Callable[..., Any],
    things: str,
    opened: Opener,
    output: str | None,
    keep: Sequence[str],
    offset: str | None,
) -> None:
    output = None if output == "-" else output
    write = writing.print_csv if output is None else writing.writer_for(output)
    with opened(estimator._fitted) as (data, runner):
        if output is not None:
            data.refuse_to_overwrite(output)
        data.require(keep, "--keep names")
        kinds, shift = _needed(estimator._model, data, offset)
        table = data.read(Needs(kinds, keep, others_may_differ=True))
        model, column = estimator._shifted(shift)
        source = estimator._rows(table, keep_partitions=True, offset=column)
        calls = source.calls(of_part, runner.share(model), result.keeping(keep, table))
        n_rows = write(_in_order(calls, runner))
    if output is not None:
        runner.progress.say(f"wrote {n_rows:,} {things}")


def _needed(model: Model, data: Data, offset: str | None) -> tuple[dict[str, Kind | None], Any]:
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


def _in_order(calls: list[Call], runner: Runner) -> Iterator[Any]:
    """The partitions of the result, of which only a few are in memory at a time."""
    step = 2 * runner.n_threads
    with runner.progress.stage("Predicting", len(calls)) as advance:
        for start in range(0, len(calls), step):
            frames = runner.gather(calls[start : start + step])
            yield from frames
            advance(len(frames))


def _predict(part: Part, model: Model, output: Output) -> pd.DataFrame:
    outputs = output.compute(model, part)
    frame = as_pandas(model.target.decide(outputs), part.table, replace(output, columns=None))
    for position, name in enumerate((output.columns or [])[1:]):
        frame[name] = outputs[:, position]
    return frame
