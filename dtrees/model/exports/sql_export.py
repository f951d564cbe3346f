"""Any model as one SELECT on a table's own columns."""

from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.messages import listing, suggestion
from dtrees.model.base import Model
from dtrees.model.exports.portable import offset_column
from dtrees.model.exports.raw_features import raw_features, with_long_ids
from dtrees.model.exports.results import results_of
from dtrees.model.exports.sql_dialects import DIALECTS
from dtrees.model.exports.sql_writer import SqlWriter
from dtrees.model.formulas import Value
from dtrees.table.columns import Kind


def build(model: Model, table: Any, dialect: str, keep: Any, coverage: float | None) -> str:
    if (dialect := str(dialect).lower()) not in DIALECTS:
        raise InputError(f"{dialect!r} is no dialect of to_sql. {suggestion(dialect, DIALECTS)}")
    parts = table.split(".") if isinstance(table, str) else table
    if not (
        isinstance(parts, list | tuple) and parts and all(isinstance(x, str) and x for x in parts)
    ):
        raise InputError(f"table={table!r} is not valid. Give its name, as in sales or shop.sales.")
    writer, target, exact = SqlWriter(DIALECTS[dialect]), model.target, with_long_ids(model)
    kept = [] if keep is None else [keep] if np.isscalar(keep) else list(keep)
    DIALECTS[dialect].check_names([*model.schema.input_kinds, *map(str, kept)])
    copies = {str(name): writer.column(str(name), None) for name in kept}

    def read(name: str, kind: Kind) -> Value:
        return writer.column(name, None if name in exact else kind)

    offset = None if (name := offset_column(model)) is None else read(name, Kind.NUMBER)
    outputs, choices, bounds = results_of(
        model, writer, raw_features(model, read, types_are_guessed=True), offset, coverage
    )
    labels = [writer.labels(*choice) for choice in choices]
    results = dict(zip(target.prediction_columns or ["prediction"], labels or outputs, strict=True))
    results |= (dict(zip(target.columns, outputs, strict=True)) if labels else {}) | bounds
    if offset is not None:  # GREATEST and LEAST skip a NULL, and so does a choice of class
        results = {name: writer.where_known(offset, one) for name, one in results.items()}
    if taken := [name for name in copies if name.lower() in map(str.lower, results)]:
        raise InputError(f"keep has {listing(taken)}, the name of a result. Rename it in a view.")
    return writer.finish(parts, copies | results)
