"""A tree as a CASE expression."""

import math
import sys
from collections.abc import Callable

import numpy as np

from dtrees.kernels import Array
from dtrees.model.exports.portable import Tests
from dtrees.model.exports.sql_dialects import Dialect
from dtrees.model.tree_view import TreeView


class SqlTree:
    """Its larger branch goes on in the same CASE, so that even a deep tree has little nesting."""

    def __init__(
        self, view: TreeView, tests: Tests, column: Callable[[int], str], dialect: Dialect
    ) -> None:
        self._view, self._dialect = view, dialect
        self._branches: dict[
            int, tuple[str, int, int]
        ] = {}  # a condition, and where each way leads
        sizes = view.summed_up(np.ones(len(view.leaves)))
        for place, node in enumerate(tests.nodes.tolist()):
            ways = int(tests.if_passed[place]), int(tests.if_failed[place])
            passes = bool(sizes[ways[0]] <= sizes[ways[1]])
            condition = self._condition(tests, place, column(int(tests.columns[place])), passes)
            self._branches[node] = condition, ways[not passes], ways[passes]

    def with_values(self, by_leaf: Array) -> str:
        texts = map(self._dialect.rounded, by_leaf.tolist())
        return self._from(0, dict(zip(self._view.leaves.tolist(), texts, strict=True)))

    def _from(self, node: int, leaves: dict[int, str]) -> str:
        cases = []
        while node in self._branches:
            condition, inner, node = self._branches[node]
            cases.append(f"WHEN {condition} THEN {leaves.get(inner) or self._from(inner, leaves)}")
        last = self._dialect.typed(leaves[node])
        return f"CASE {' '.join(cases)} ELSE {last} END" if cases else last

    def _condition(self, tests: Tests, place: int, column: str, passes: bool) -> str:
        """That a row passes the test, or else that it fails."""
        threshold = float(tests.thresholds[place])
        if (members := tests.members.get(place)) is not None:
            test = (
                f"{column} {'IN' if passes else 'NOT IN'} ({', '.join(map(str, members or [0]))})"
            )
        elif threshold == math.inf:
            test = f"{column} IS NOT NULL" if passes else "1 = 0"
        elif threshold == -math.inf:
            test = f"{column} {'<' if passes else '>='} {self._dialect.exact(-sys.float_info.max)}"
        else:
            test = f"{column} {'<=' if passes else '>'} {self._dialect.exact(threshold)}"
        return f"{test} OR {column} IS NULL" if tests.passes_missing[place] == passes else test
