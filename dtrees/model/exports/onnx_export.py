"""Any model for ONNX, on a table's own columns or on a matrix of its features."""

from typing import Any

from dtrees.errors import InputError
from dtrees.model.base import Model
from dtrees.model.exports.onnx_writer import OnnxWriter
from dtrees.model.exports.portable import METADATA_KEY, description, offset_column, refuse_offsets
from dtrees.model.exports.raw_features import raw_features, with_long_ids
from dtrees.model.exports.results import results_of
from dtrees.table.columns import Kind


def build(model: Model, is_raw: bool, coverage: float | None) -> Any:
    target, offset = model.target, None
    if is_raw:
        name = offset_column(model)
        _check_columns(
            model, kinds := model.schema.input_kinds | ({name: Kind.NUMBER} if name else {})
        )
        writer = OnnxWriter(kinds)
        inputs = {one: writer.input(one, kind == Kind.TEXT) for one, kind in kinds.items()}
        features = raw_features(model, lambda one, _: inputs[one])
        offset = inputs[name] if name else None
    else:
        refuse_offsets(model)
        writer = OnnxWriter(["X"])
        features = writer.input_matrix("X", len(model.schema.names))
    results = results_of(model, writer, features, offset, coverage)
    writer.output(target.output_name, results.outputs)
    if is_raw or target.threshold is not None:
        names = [f"label_{name}" for name in target.names] or ["label"]
        for name, choice in zip(names, results.choices, strict=False):
            writer.output_labels(name, *choice)
    for name, bound in results.bounds.items():
        writer.output(name, bound)
    return writer.finish({METADATA_KEY: description(model)})


def _check_columns(model: Model, kinds: dict[str, Kind | None]) -> None:
    if "" in kinds:
        raise InputError("An input of ONNX needs a name, and a column has none. Fit with one.")
    if names := sorted(with_long_ids(model)):
        raise InputError(
            f"Column {names[0]!r} has whole numbers as levels that a double cannot hold. Fit on it "
            "as text, or use to_sql."
        )
