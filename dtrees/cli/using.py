"""The commands that use a saved model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

import dtrees
from dtrees.cli import printing, writing
from dtrees.cli.files.data import Data
from dtrees.cli.files.spelling import Needs
from dtrees.cli.options import Opener
from dtrees.errors import InputError
from dtrees.model.base import Model
from dtrees.model.io.storage import locate, replacing, shown
from dtrees.model.prediction import Output, as_pandas
from dtrees.runtime.runner import Runner
from dtrees.table.columns import Kind
from dtrees.table.parts import Part
from dtrees.table.source import Source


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
    model: str, opened: Opener, target: str | None, drop_missing_target: bool, as_json: bool
) -> None:
    estimator = dtrees.load(model)
    ensemble = estimator._model
    if (target := target or ensemble.origin.target_name) is None:
        raise InputError("The model's target had no name. Give its column with --target.")
    with opened(estimator._fitted) as (data, _):
        data.require([target], "The target is")
        kinds = _feature_kinds(ensemble, data) | {target: ensemble.target.column_kind}
        table = data.read(Needs(kinds, others_may_differ=True))
        if drop_missing_target:
            table = table.dropna(subset=[target])
        report = dtrees.evaluate(estimator, table, target)
    printing.print_evaluation(report, ensemble, as_json)


def predict(
    model: str, opened: Opener, output: str | None, proba: bool, keep: Sequence[str]
) -> None:
    estimator = dtrees.load(model)
    fit, ensemble = estimator._fitted, estimator._model
    output = None if output == "-" else output
    if proba and not hasattr(estimator, "predict_proba"):
        raise InputError("--proba needs a classifier, and this model is a regressor. Leave it out.")
    write = writing.print_csv if output is None else writing.writer_for(output)
    with opened(fit) as (data, runner):
        if output is not None:
            data.refuse_to_overwrite(output)
        data.require(keep, "--keep names")
        table = data.read(Needs(_feature_kinds(ensemble, data), keep, others_may_differ=True))
        columns = ["prediction", *(ensemble.target.columns if proba else [])]
        result = Output.of_codes(Model.outputs, columns).keeping(keep, table)
        n_rows = write(_in_order(ensemble, table, result, runner))
    if output is not None:
        runner.progress.say(f"wrote {n_rows:,} predictions")


def _feature_kinds(model: Model, data: Data) -> dict[str, Kind | None]:
    data.require(model.schema.names, "The model needs")
    return dict(zip(model.schema.names, map(Kind, model.schema.kinds), strict=True))


def _in_order(model: Model, table: Any, output: Output, runner: Runner) -> Iterator[Any]:
    """The partitions of the result, of which only a few are in memory at a time."""
    source = Source.of(table, model.schema.selection.find_in(table), keep_partitions=True)
    calls, step = source.calls(_predict, runner.share(model), output), 2 * runner.n_threads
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
