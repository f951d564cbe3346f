"""The steps of a Dask collection that reorder its rows, found through private names of Dask.

Dask optimises each collection by itself, and reads a narrow one in fewer partitions. Past a
shuffle, two selections from one frame may then have their rows in different orders.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import dask
from dask.utils import get_default_shuffle_method

from dtrees.runtime.dask_internals import layers_of

# Classes of expressions go by name, as their modules move and are slow to import.
_KEEPING_ORDER = {
    *("Blockwise", "IO", "Concat", "Repartition", "Partitions", "Head", "Tail"),
    *("CumulativeAggregations", "GroupByCumulative", "RollingReduction", "MapOverlapAlign"),
    *("ResolveOverlappingDivisions", "DelayedsExpr", "_DelayedExpr"),
}
_DRAWING = {"Sample", "Split"}
_LOOKING_UP, _TOTALS = {"Map", "MapAlign", "Isin"}, {"Reduction", "ArrayReduction"}
_SHUFFLE_KEY = re.compile("(disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin")
# A persisted frame's keys name its last steps. These show that it was not shuffled by itself:
# a reading, or one step that was left unfused because `dask.persist` took several frames at once.
_PERSISTED_IN_ORDER = re.compile(r"(read_|frompandas)(?!.*(sample|split)).*|(?!repartitionto)\w+")


@dataclass
class Lineage:
    """The last steps that decide the order of a collection's rows, each by its unique name."""

    shuffles: dict[str, Any] = field(default_factory=dict)  # with a frame's expression, or None
    moves: set[str] = field(default_factory=set)  # draws and sorts that carry the index along
    persisted: set[str] = field(default_factory=set)
    may_hide_shuffle: bool = False  # behind what is persisted

    @staticmethod
    def of(values: Any) -> "Lineage":
        lineage = Lineage()
        if hasattr(values, "map_partitions"):
            lineage._trace(values.expr)
        elif dask.is_dask_collection(values):
            plain = (one for one in layers_of(values) if _is_materialized(one))
            lineage._find_shuffles(key for layer in plain for key in layer)
        return lineage

    def _trace(self, last: Any) -> None:
        waiting, seen = [last], set()
        while waiting:
            if (step := waiting.pop())._name in seen:
                continue
            seen.add(step._name)
            kinds = _kinds_of(step)
            if not _keeps_order(step, kinds):
                self.shuffles[step._name] = step
                continue
            if kinds & _DRAWING or ("FromPandas" in kinds and _is_sorted_on_entry(step)):
                self.moves.add(step._name)
            if "FromGraph" in kinds:
                self._add_graph(step.operand("layer"), step.operand("keys"))
            waiting += [] if "IO" in kinds else _givers_of_rows(step)

    def _add_graph(self, tasks: Any, outputs: list[Any]) -> None:
        if len(tasks) > len(outputs):
            self._find_shuffles(tasks)
        else:
            self.persisted.add(name := _name_in(outputs[0]))
            self.may_hide_shuffle |= not _PERSISTED_IN_ORDER.fullmatch(name.rpartition("-")[0])

    def _find_shuffles(self, keys: Iterable[Any]) -> None:
        self.shuffles |= dict.fromkeys(filter(_SHUFFLE_KEY.search, set(map(_name_in, keys))))


def _is_materialized(layer: Any) -> bool:
    return isinstance(layer, dict) or layer.is_materialized()


def _name_in(key: Any) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


def _keeps_order(step: Any, kinds: set[str]) -> bool:
    if "MaybeAlignPartitions" in kinds and not kinds & _LOOKING_UP:
        # It shuffles unless it can cut by the index.
        return all(one.known_divisions for one in _givers_of_rows(step))
    return bool(kinds & (_KEEPING_ORDER | _LOOKING_UP))


def _is_sorted_on_entry(step: Any) -> bool:
    return step.sort and not step.operand("frame")._data.index.is_monotonic_increasing


def _givers_of_rows(step: Any) -> list[Any]:
    """Its inputs, but for totals and for tables that values are looked up in.

    Their numbers of partitions would tell too, but to ask for those can compute a sort.
    """
    inputs = step.dependencies()[: 1 if _kinds_of(step) & _LOOKING_UP else None]
    return [one for one in inputs if one.ndim and not _is_total(one)]


def _is_total(step: Any) -> bool:
    return bool(_kinds_of(step) & _TOTALS) and step.ndim < step.frame.ndim


def _kinds_of(step: Any) -> set[str]:
    return {kind.__name__ for kind in type(step).__mro__}


def with_shuffles_pinned(collections: list[Any], shuffles: dict[str, Any]) -> list[Any]:
    """These shuffles are planned once, on all their columns, and no later step changes the plan."""
    if not (steps := [step for step in shuffles.values() if step is not None]):
        return collections
    from dask.dataframe.dask_expr import new_collection  # slow to import, and loaded by now

    # The default for threads writes to disk, in whatever order the threads finish.
    is_default = dask.config.get("dataframe.shuffle.method", None) is None
    is_on_disk = is_default and get_default_shuffle_method() == "disk"
    with dask.config.set({"dataframe.shuffle.method": "tasks"} if is_on_disk else {}):
        plans = [new_collection(step).optimize() for step in steps]
    expressions = [one.expr for one in collections]
    # A shuffle may be an input of another, which must be replaced while it has its own name.
    for step, plan in sorted(zip(steps, plans, strict=True), key=lambda pair: -_size(pair[0])):
        opaque = plan.map_partitions(_unchanged, meta=step._meta, enforce_metadata=False)
        expressions = [one.substitute(step, opaque.expr) for one in expressions]
    return list(map(new_collection, expressions))


def really_shuffles(collection: Any) -> bool:
    """Of a result of `with_shuffles_pinned`. A merge with one small partition moves no row."""
    if not hasattr(collection, "map_partitions"):
        return bool(Lineage.of(collection).shuffles)
    names = (step._name for step in collection.expr.walk())
    return any(map(_SHUFFLE_KEY.search, names)) or None in Lineage.of(collection).shuffles.values()


def _size(step: Any) -> int:
    return sum(1 for _ in step.walk())


def _unchanged(partition: Any) -> Any:
    return partition
