"""Target statistics: further columns for the trees, looked up by a level or by a pair of levels.

A model that has them takes each level by its *number*, which unlike its code is its own.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, int64, kernel
from dtrees.model.base import Model
from dtrees.model.contents import Contents, require
from dtrees.model.formulas import Features, Value
from dtrees.table.columns import Kind
from dtrees.table.schema import Schema
from dtrees.tree.nodes import MISSING

Columns = tuple[int, ...]  # one, or a pair
NUMBER_BITS = 26  # two numbers make one key, which a float64 still holds exactly
N_BINS = 255  # of a statistic
_NUMBER = 2**NUMBER_BITS - 1


class Places(NamedTuple):
    """The levels or pairs that have statistics. Two more places follow: any other, and missing."""

    columns: Columns
    keys: Array  # sorted
    starts: Array  # for each number of the first column, where its keys start

    @staticmethod
    def of(columns: Columns, keys: Array) -> "Places":
        firsts = keys >> NUMBER_BITS
        return Places(columns, keys, firsts.searchsorted(np.arange(firsts.max(initial=0) + 3)))

    def find(self, inputs: Array) -> Array:
        places = np.empty(len(inputs), np.int64)
        _find(inputs, self.columns[0], self.columns[-1], self.keys, self.starts, places)
        return places


def keys_in(inputs: Array) -> Array:
    """The key of each row of one number or two, unless one is missing. One number counts twice."""
    first, last = (inputs[:, place].astype(np.int64) for place in (0, -1))
    return (first << NUMBER_BITS | last)[(first != MISSING) & (last != MISSING)]


def numbers_in(keys: Array) -> tuple[Array, Array]:
    return keys >> NUMBER_BITS, keys & _NUMBER


class Lookup(NamedTuple):
    places: Places
    codes: Array  # [place, statistic]: the effect on each of the outputs, and then the rows
    edges: list[Array]  # by statistic


@dataclass(frozen=True, eq=False)
class Statistics:
    lookups: tuple[Lookup, ...] = ()
    outputs: tuple[int, ...] = ()  # the raw scores on which effects are kept

    def __bool__(self) -> bool:
        return bool(self.lookups)

    @property
    def nbytes(self) -> int:
        return sum(one.places.keys.nbytes + one.codes.nbytes for one in self.lookups)

    @cached_property
    def sources(self) -> list[Columns]:
        """For each statistic, the features that it is of."""
        return [one.places.columns for one in self.lookups for _ in one.edges]

    @cached_property
    def features(self) -> list[int]:
        """Those whose levels are held."""
        return sorted({column for columns in self.sources for column in columns})

    def titles(self, names: list[str], classes: list[object]) -> list[str]:
        """The name of each statistic. With three or more `classes`, an effect is on one of them."""
        effects = [f"effect on {classes[at]}" if classes[2:] else "effect" for at in self.outputs]
        return [
            f"{' and '.join(names[column] for column in one.places.columns)} ({what})"
            for one in self.lookups
            for what in (*effects, "rows")
        ]

    def widened(self, schema: Schema) -> Schema:
        """The schema of the trees' columns: the features, and then the statistics as numbers."""
        if not self:
            return schema
        edges = [own for one in self.lookups for own in one.edges]
        names = [*schema.names, *(f"statistic {place}" for place in range(len(edges)))]
        starts = schema.edge_starts[-1] + np.cumsum([len(own) for own in edges])
        wide = replace(
            schema,
            selection=replace(schema.selection, names=names),
            kinds=np.append(schema.kinds, np.full(len(edges), Kind.NUMBER, np.int8)),
            edges=np.concatenate([schema.edges, *edges]),
            edge_starts=np.append(schema.edge_starts, starts),
        )
        if schema.kept_edges is None or schema.edge_digits is None:
            return wide
        added = np.arange(len(schema.edges), len(wide.edges))
        digits = replace(wide, kept_edges=None).digits_at(added)
        kept = np.append(schema.kept_edges, added)
        return replace(wide, kept_edges=kept, edge_digits=np.append(schema.edge_digits, digits))

    def tree_codes(self, inputs: Array, schema: Schema) -> Array:
        """The codes of the trees' columns, from inputs that have the numbers of levels."""
        if not self:
            return inputs
        inputs, n_features = np.ascontiguousarray(inputs), inputs.shape[1]
        codes = np.empty((len(inputs), n_features + len(self.sources)), schema.code_type)
        codes[:, :n_features] = np.minimum(inputs, schema.layout.n_codes.astype(inputs.dtype) - 1)
        found = [one.codes.take(one.places.find(inputs), axis=0) for one in self.lookups]
        codes[:, n_features:] = np.hstack(found)
        return codes

    def exported(self, features: Features) -> Features:
        """The formula of each statistic's code. A table is written only if a tree needs it."""

        @cache
        def looked_up(index: int) -> list[Value]:
            (columns, keys, _), codes, _ = self.lookups[index]
            key = features(columns[0]) * 2.0**NUMBER_BITS + features(columns[-1])
            table = np.where(codes[:-1] == MISSING, np.nan, codes[:-1])
            return key.writer.look_up(key, keys.tolist(), table)

        width = len(self.outputs) + 1
        return lambda statistic: looked_up(statistic // width)[statistic % width]

    def by_feature(self, by_column: Array, axis: int = 0) -> Array:
        """Credit each statistic to its feature, or in halves to its pair."""
        if not self:
            return by_column
        by_column = by_column.swapaxes(0, axis)
        credited = by_column[: -len(self.sources)].copy()
        for own, columns in zip(by_column[len(credited) :], self.sources, strict=True):
            credited[list(columns)] += own / len(columns)
        return credited.swapaxes(0, axis)

    def equals(self, other: "Statistics") -> bool:
        mine, theirs = self.pack(), other.pack()
        return mine.metadata == theirs.metadata and all(
            np.array_equal(array, theirs.arrays[key]) for key, array in mine.arrays.items()
        )

    def pack(self) -> Contents:
        if not self:
            return Contents({}, {})
        described = [
            {
                "columns": list(one.places.columns),
                "n_keys": len(one.places.keys),
                "n_edges": [len(own) for own in one.edges],
            }
            for one in self.lookups
        ]
        arrays = {
            "statistic_keys": np.concatenate([one.places.keys for one in self.lookups]),
            "statistic_codes": np.concatenate([one.codes for one in self.lookups]),
            "statistic_edges": np.concatenate([own for one in self.lookups for own in one.edges]),
        }
        return Contents({"statistics": {"outputs": list(self.outputs), "of": described}}, arrays)

    @staticmethod
    def unpack(stored: Contents, schema: Schema, n_scores: int) -> "Statistics":
        if (metadata := stored.metadata.get("statistics")) is None:
            return Statistics()
        described, outputs = metadata["of"], tuple(metadata["outputs"])
        require(all(type(output) is int and 0 <= output < n_scores for output in outputs))
        sizes = np.array([one["n_keys"] for one in described])
        n_edges = np.array([one["n_edges"] for one in described])
        all_keys = _pieces(stored.array("statistic_keys", np.int64), sizes)
        all_codes = _pieces(stored.array("statistic_codes", np.uint8, 2), sizes + 2)
        edges = iter(_pieces(stored.array("statistic_edges", np.float64), n_edges.ravel()))
        lookups = []
        for one, keys, codes, counts in zip(described, all_keys, all_codes, n_edges, strict=True):
            columns = tuple(one["columns"])
            require(
                1 <= len(columns) <= 2
                and all(type(at) is int and at in schema.levels for at in columns)
            )
            require((np.diff(keys, prepend=0) > 0).all() and (keys >> NUMBER_BITS < 2**20).all())
            require(codes.shape[1] == len(counts) == len(outputs) + 1)
            require((counts < N_BINS).all() and (codes <= counts + 1).all())
            lookups.append(Lookup(Places.of(columns, keys), codes, [next(edges) for _ in counts]))
        return Statistics(tuple(lookups), outputs)


def with_shared_codes(features: Features, model: Model) -> Features:
    """Exported features with the code that rare levels share, in place of their own numbers."""

    def code(column: int) -> Value:
        if column not in model.held_features or not (
            shared := model.schema.levels[column].rare_code
        ):
            return features(column)
        return (number := features(column)).writer.select([(number > shared, shared)], number)

    return code


def _pieces(array: Array, sizes: Array) -> list[Array]:
    require((sizes >= 0).all() and sizes.sum() == len(array))
    return np.split(array, sizes.cumsum()[:-1])


@kernel
def _find(inputs: Array, first: int, last: int, keys: Array, starts: Array, places: Array) -> None:
    for row in range(len(inputs)):
        head, tail = int64(inputs[row, at(first)]), int64(inputs[row, at(last)])
        key, known = head << NUMBER_BITS | tail, at(min(head, len(starts) - 2))
        place, n_left = starts[known], starts[known + at(1)] - starts[known]
        while n_left > 1:  # a bisection without a branch on the keys
            half = n_left >> 1
            place, n_left = place + half * (keys[at(place + half)] <= key), n_left - half
        is_found = n_left > 0 and keys[at(place)] == key
        places[row] = place if is_found else len(keys) + (min(head, tail) == MISSING)
