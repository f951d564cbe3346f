"""Trace a column of a Dask DataFrame back to the pandas tables that it was made from.

This reads Dask's expressions, which its manual does not promise. A step that is not known here ends
the trace, so a change in Dask can only make it find less.
"""

from typing import Any

from dtrees.runtime.dask_lineage import Expression

# Steps that pick, move or repeat rows, and leave each value of their `frame` as it is.
_KEEPING_VALUES = {
    *("Projection", "Drop", "Filter", "DropnaFrame", "DropDuplicates", "Partitions", "Query"),
    *("Repartition", "RepartitionDivisions", "Shuffle", "RearrangeByColumn", "SortValues"),
    *("SetIndex", "SetIndexBlockwise", "ResetIndex", "ClearDivisions", "Sample", "Split"),
    *("SplitTake", "Head", "Tail", "LocSlice", "LocList", "LocUnknown"),
}


def pandas_sources(collection: Any, label: Any) -> list[Any]:
    """The Series that `from_pandas` got for this column. Empty if a step may have changed it."""
    try:
        return _sources(collection.expr, label)
    except (AttributeError, LookupError):
        return []


def _sources(step: Expression, label: Any) -> list[Any]:
    while (kind := type(step).__name__) != "FromPandas":
        if kind in ("Merge", "Concat"):
            inputs = [one for one in step.dependencies() if label in one.columns]
            if kind == "Merge":  # only a key is in both inputs, and we follow the left one
                inputs = inputs[:1]
            return [source for one in inputs for source in _sources(one, label)]
        if kind == "Assign" and label in step.keys:
            step = dict(zip(step.keys, step.vals, strict=True))[label]
            label = step.name
            continue
        if kind == "RenameFrame":
            label = step.frame.columns[list(step.columns).index(label)]
        elif kind == "AsType" and isinstance(dtypes := step.operand("dtypes"), dict):
            if label in dtypes:
                raise LookupError(label)
        elif kind != "Assign" and kind not in _KEEPING_VALUES:
            raise LookupError(label)
        step = step.frame
    table = step.operand("frame")._data
    return [table if table.ndim == 1 else table[label]]
