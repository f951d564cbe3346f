"""Formulas as one query: a chain of steps, each of which adds columns to the one before."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble
from dtrees.model.exports.portable import tests_of
from dtrees.model.exports.sql_dialects import Dialect
from dtrees.model.exports.sql_trees import SqlTree
from dtrees.model.formulas import Features, Operand, Value, Writer
from dtrees.table.columns import Kind

_FUNCTIONS = {"log": "LN", "max": "GREATEST", "min": "LEAST"}  # the rest are in upper case
_TERMS_IN_A_GROUP = 25  # as engines limit the depth of an expression, and a call's arguments
_MOST_CASES, _JOINS_IN_A_STEP, _MOST_COLUMNS = 300, 30, 1500


class _Formula(NamedTuple):
    text: str
    step: int  # the last of those whose columns it reads


class SqlWriter(Writer):
    def __init__(self, dialect: Dialect) -> None:
        self._dialect, self._n_splits = dialect, 0
        self._columns = defaultdict[int, list[str]](list)  # by step
        self._joins = defaultdict[int, list[str]](list)
        self._tables: list[str] = []

    def column(self, name: str, kind: Kind | None) -> Value:
        """One of the table's. Without a kind, it stays as it is."""
        column = f"t.{self._dialect.identifier(name)}"  # without t, SQLite may take it for text
        return self._named(column if kind is None else self._dialect.column(column, kind, name), 0)

    def labels(self, labels: Array, places: Value) -> Value:
        literals = map(self._dialect.literal, labels.tolist())
        cases = " ".join(f"WHEN {place} THEN {label}" for place, label in enumerate(literals))
        return self._formula(f"CASE {(places := places.shared()).source.text} {cases} END", places)

    def where_known(self, known: Value, value: Value) -> Value:
        text = f"CASE WHEN {known.source.text} IS NOT NULL THEN {value.source.text} END"
        return self._formula(text, known, value)

    def finish(self, table: Sequence[str], results: dict[str, Value]) -> str:
        if len(table) == 1 and re.fullmatch(r"dtrees_(table_)?\d+", table[0], re.IGNORECASE):
            raise InputError(
                f"The query's own steps have names like {table[0]}. "
                f"Give the table with its schema, as in main.{table[0]}."
            )
        dialect, steps = self._dialect, list(self._tables)
        source, carried = ".".join(map(dialect.identifier, table)), list[str]()
        if not self._columns:  # the model is a constant
            self._named("1", 0)
        for step in sorted(self._columns):
            columns = ",\n  ".join([*carried, *self._columns[step]])
            rest = "".join(f"\n{one}" for one in (*self._joins[step], dialect.fence) if one)
            steps.append(f"dtrees_{step} AS (SELECT\n  {columns}\nFROM {source} AS t{rest})")
            source, carried = f"dtrees_{step}", ["t.*"]
        named = (
            f"{one.source.text} AS {dialect.identifier(name)}" for name, one in results.items()
        )
        query = "WITH " + ",\n".join(steps) + "\nSELECT\n  " + ",\n  ".join(named)
        query += f"\nFROM {source}\n"
        self._check(len(query.encode()), dialect.most_characters, "bytes")
        return query

    def apply(self, function: str, *operands: Operand) -> Value:
        texts = [*map(self._text_of, operands)]
        if function in ("sum", "max", "min"):
            return self._formula(self._folded(function, texts), *operands)
        if function.isalpha():
            return self._formula(f"{self._name_of(function)}({texts[0]})", *operands)
        return self._formula(f"({texts[0]} {function} {texts[1]})", *operands)

    def select(self, cases: Sequence[tuple[Value, Operand]], otherwise: Operand) -> Value:
        whens = " ".join(f"WHEN {test.source.text} THEN {self._text_of(x)}" for test, x in cases)
        operands = (one for case in cases for one in case)
        return self._formula(
            f"CASE {whens} ELSE {self._text_of(otherwise)} END", otherwise, *operands
        )

    def look_up(self, value: Value, keys: Sequence[Any], table: Array) -> list[Value]:
        if len(np.unique(table, axis=0)) > _MOST_CASES or len(keys) > 10 * _MOST_CASES:
            return self._joined(value.shared(), keys, table)
        key, literals = (value := value.shared()).source.text, [*map(self._dialect.literal, keys)]
        found = []
        for *column, other in table.T.tolist():
            by_result = defaultdict[str, list[str]](list)
            for literal, result in zip(literals, column, strict=True):
                by_result[_whole(result)].append(literal)
            by_result.pop(_whole(other), None)
            cases = [f"WHEN {key} IN ({', '.join(own)}) THEN {x}" for x, own in by_result.items()]
            cases.append(f"WHEN {key} IS NOT NULL THEN {_whole(other)}")
            text = f"CAST(CASE {' '.join(cases)} END AS INTEGER)"
            found.append(self._formula(text, value).shared())
        return found

    def steps(self, value: Value, starts: Array, heights: Array) -> Value:
        """In runs, so that a row passes few tests and the nesting stays shallow."""
        if len(starts) <= _TERMS_IN_A_GROUP:
            cases = [(value >= x, height) for x, height in zip(starts, heights[1:], strict=True)]
            return self.select(cases[::-1] or [(value >= 0, heights[0])], heights[0])
        runs = [
            (
                at,
                self.steps(
                    value,
                    starts[at : at + _TERMS_IN_A_GROUP],
                    heights[at:][: _TERMS_IN_A_GROUP + 1],
                ),
            )
            for at in range(0, len(starts), _TERMS_IN_A_GROUP)
        ]
        return self.select([(value >= starts[at], run) for at, run in runs[::-1]], heights[0])

    def trees(self, model: Ensemble, columns: Features) -> list[Value]:
        width, n_scores, used = model.leaf_target.n_outputs, len(model.baseline), list[Value]()
        positive = model.target.positive if width == 2 else None  # the other class has the rest
        outputs = range(width) if positive is None else [positive]
        self._n_splits += (model.trees.n_leaves - model.trees.n_trees) * len(outputs)
        self._check(self._n_splits, self._dialect.most_splits, "splits")
        names: dict[int, str] = {}

        def name_of(column: int) -> str:
            if column not in names:
                used.append(columns(column).shared())
                names[column] = used[-1].source.text
            return names[column]

        terms = defaultdict[int, list[str]](list)
        for index, view in enumerate(model.views()):
            tree = SqlTree(view, tests_of(view, model), name_of, self._dialect)
            for output in outputs:
                terms[output if width > 1 else index % n_scores].append(
                    tree.with_values(view.leaf_outputs[:, output])
                )
        sums = [self._formula(self._folded("sum", own, "\n    "), *used) for own in terms.values()]
        if positive is not None:
            sums = [model.divisor - (own := sums[0].shared()), own][:: 1 if positive else -1]
        return [
            (one / model.divisor + x).shared() for one, x in zip(sums, model.baseline, strict=True)
        ]

    def share(self, value: Value) -> Value:
        text, step = value.source
        return value if text.isidentifier() else self._named(text, step + 1)

    def _joined(self, key: Value, keys: Sequence[Any], table: Array) -> list[Value]:
        name, results = (
            f"dtrees_table_{len(self._tables)}",
            [f"r{at}" for at in range(table.shape[1])],
        )
        rows = zip(keys, *np.nan_to_num(table[:-1]).astype(int).T.tolist(), strict=True)
        self._tables.append(f"{name} AS ({self._dialect.table([*rows], ['k', *results])})")
        step, text = key.source.step + 1, key.source.text
        while len(self._joins[step]) >= _JOINS_IN_A_STEP:
            step += 1
        self._joins[step].append(f"LEFT JOIN {name} ON {name}.k = t.{text}")
        found = (
            f"COALESCE({name}.{x}, {_whole(y)})" for x, y in zip(results, table[-1], strict=True)
        )
        return [
            self._named(f"CASE WHEN t.{text} IS NOT NULL THEN NULLIF({x}, 0) END", step)
            for x in found
        ]

    def _named(self, text: str, step: int) -> Value:
        self._check(count := 1 + sum(map(len, self._columns.values())), _MOST_COLUMNS, "columns")
        self._columns[step].append(f"{text} AS v{count}")
        return Value(self, _Formula(f"v{count}", step))

    def _formula(self, text: str, *operands: Operand) -> Value:
        steps = (one.source.step for one in operands if isinstance(one, Value))
        return Value(self, _Formula(text, max(steps, default=0)))

    def _text_of(self, operand: Operand) -> str:
        if isinstance(operand, Value):
            return operand.source.text
        return self._dialect.typed(self._dialect.exact(float(operand)))

    def _name_of(self, function: str) -> str:
        return (_FUNCTIONS | self._dialect.functions).get(function, function.upper())

    def _folded(self, function: str, texts: list[str], space: str = " ") -> str:
        name, joint = ("", f"{space}+ ") if function == "sum" else (self._name_of(function), ", ")
        while len(texts) > 1:
            runs = (
                texts[at : at + _TERMS_IN_A_GROUP] for at in range(0, len(texts), _TERMS_IN_A_GROUP)
            )
            texts = [f"{name}({joint.join(run)})" if run[1:] else run[0] for run in runs]
        return texts[0]

    def _check(self, count: int, most: float, unit: str) -> None:
        if count > most:
            raise InputError(
                f"This model needs at least {count:,} {unit} in a query, and the limit for "
                f"{self._dialect.name} is {most:,}. Fit a smaller one, with lower n_estimators, "
                "max_depth or max_leaf_nodes, fewer features or classes, or for a booster "
                "category_statistics=False. Or use ONNX."
            )


def _whole(code: float) -> str:
    return "NULL" if math.isnan(code) else str(int(code))
