"""Find the steps of a Dask collection that reorder its rows. This uses Dask's private names.

Dask optimises each collection separately, and may read a narrow one in fewer partitions. After a
shuffle, two selections from one frame may then have their rows in different orders.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import dask
from dask.typing import Key
from dask.utils import get_default_shuffle_method

from dtrees.runtime.dask_internals import layers_of

Expression: TypeAlias = Any  # a node of a Dask DataFrame's query plan

# Expression classes are matched by name, as their modules move and are slow to import.
_KEEPING_ORDER = {
    *("Blockwise", "IO", "Concat", "Repartition", "Partitions", "Head", "Tail"),
    *("CumulativeAggregations", "GroupByCumulative", "RollingReduction", "MapOverlapAlign"),
    *("ResolveOverlappingDivisions", "DelayedsExpr", "_DelayedExpr"),
}
_SAMPLING = {"Sample", "Split"}
_LOOKING_UP, _REDUCING = {"Map", "MapAlign", "Isin"}, {"Reduction", "ArrayReduction"}
_SHUFFLE_KEY = re.compile("(disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin")
# The keys of a persisted frame name its last steps. It had no shuffle of its own if they name a
# read, or a single step, which stays unfused when `dask.persist` gets several frames at once.
_PERSISTED_IN_ORDER = re.compile(r"(read_|frompandas)(?!.*(sample|split)).*|(?!repartitionto)\w+")


@dataclass
class Lineage:
    """The last steps that decide the order of a collection's rows, by their unique names."""

    shuffles: dict[str, Expression] = field(default_factory=dict)  # None if only its tasks remain
    moves: set[str] = field(default_factory=set)  # samples and sorts that keep the index
    persisted: set[str] = field(default_factory=set)
    may_hide_shuffle: bool = False  # whether a shuffle may come before a persisted step

    @staticmethod
    def of(values: Any) -> "Lineage":
        lineage = Lineage()
        if hasattr(values, "map_partitions"):
            lineage._trace(values.expr)
        elif dask.is_dask_collection(values):
            for layer in layers_of(values):
                if isinstance(layer, dict) or layer.is_materialized():
                    lineage._find_shuffles(layer)
        return lineage

    def _trace(self, last: Expression) -> None:
        waiting, seen = [last], set()
        while waiting:
            if (step := waiting.pop())._name in seen:
                continue
            seen.add(step._name)
            kinds = _class_names(step)
            if not _keeps_order(step, kinds):
                self.shuffles[step._name] = step
                continue
            if kinds & _SAMPLING or ("FromPandas" in kinds and _is_sorted_by_from_pandas(step)):
                self.moves.add(step._name)
            if "FromGraph" in kinds:
                self._add_graph(step.operand("layer"), step.operand("keys"))
            waiting += [] if "IO" in kinds else _row_inputs(step)

    def _add_graph(self, tasks: Any, outputs: list[Key]) -> None:
        if len(tasks) > len(outputs):
            self._find_shuffles(tasks)
        else:
            self.persisted.add(name := _name_in(outputs[0]))
            self.may_hide_shuffle |= not _PERSISTED_IN_ORDER.fullmatch(name.rpartition("-")[0])

    def _find_shuffles(self, keys: Iterable[Key]) -> None:
        self.shuffles |= dict.fromkeys(filter(_SHUFFLE_KEY.search, set(map(_name_in, keys))))


def _name_in(key: Key) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


def _keeps_order(step: Expression, kinds: set[str]) -> bool:
    if "MaybeAlignPartitions" in kinds and not kinds & _LOOKING_UP:
        # Aligning shuffles, unless the index has known divisions.
        return all(one.known_divisions for one in _row_inputs(step))
    return bool(kinds & (_KEEPING_ORDER | _LOOKING_UP))


def _is_sorted_by_from_pandas(step: Expression) -> bool:
    return step.sort and not step.operand("frame")._data.index.is_monotonic_increasing


def _row_inputs(step: Expression) -> list[Expression]:
    """The inputs that supply a step's rows, which reductions and lookup tables do not.

    They could be told apart by `npartitions`, but asking for that can compute a sort.
    """
    inputs = step.dependencies()[: 1 if _class_names(step) & _LOOKING_UP else None]
    return [one for one in inputs if one.ndim and not _is_reduction(one)]


def _is_reduction(step: Expression) -> bool:
    return bool(_class_names(step) & _REDUCING) and step.ndim < step.frame.ndim


def _class_names(step: Expression) -> set[str]:
    return {kind.__name__ for kind in type(step).__mro__}


def with_shuffles_pinned(collections: list[Any], shuffles: dict[str, Any]) -> list[Any]:
    """Plan each shuffle once for all collections, and hide it from later optimisation."""
    if not (steps := [step for step in shuffles.values() if step is not None]):
        return collections
    from dask.dataframe.dask_expr import new_collection  # slow to import, and loaded by now

    # A shuffle may be an input of another, which is replaced first, before its name changes.
    steps.sort(key=lambda step: -len(list(step.walk())))
    # The default for threads writes to disk, in whatever order the threads finish.
    is_default = dask.config.get("dataframe.shuffle.method", None) is None
    is_on_disk = is_default and get_default_shuffle_method() == "disk"
    with dask.config.set({"dataframe.shuffle.method": "tasks"} if is_on_disk else {}):
        plans = [new_collection(step).optimize() for step in steps]
    expressions = [one.expr for one in collections]
    for step, plan in zip(steps, plans, strict=True):
        opaque = plan.map_partitions(unchanged, meta=step._meta, enforce_metadata=False)
        expressions = [one.substitute(step, opaque.expr) for one in expressions]
    return list(map(new_collection, expressions))


def really_shuffles(collection: Any) -> bool:
    """Whether pinned shuffles move any rows. A merge with one small partition does not."""
    steps = collection.expr.walk() if hasattr(collection, "map_partitions") else ()
    is_planned = any(_SHUFFLE_KEY.search(step._name) for step in steps)
    return is_planned or None in Lineage.of(collection).shuffles.values()


def unchanged(partition: Any) -> Any:
    return partition
