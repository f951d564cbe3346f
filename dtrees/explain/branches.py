"""The branches of each split, and the condition that leads to each, in the user's own terms."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dtrees.explain import wording
from dtrees.explain.wording import IS_MISSING
from dtrees.kernels import Array
from dtrees.model.tree_view import TreeView
from dtrees.table.schema import Schema
from dtrees.tree.draft import OWN_LEVEL, SAW_MISSING
from dtrees.tree.nodes import MISSING, column_of, cut_of, has_set, missing_goes_right


class Branch(NamedTuple):
    node: int
    codes: Array | range  # of the values that lead there, except the missing one
    has_missing: bool


class Branching:
    def __init__(self, view: TreeView, schema: Schema) -> None:
        self._view, self._schema, self._own_levels = view, schema, view.note(OWN_LEVEL)
        self._saw_missing = view.note(SAW_MISSING)
        self._levels = functools.cache(self._read_levels)

    def _read_levels(self, column: int) -> dict[int, list[str]]:
        return wording.names_by_code(self._schema.levels[column], self._schema.kinds[column])

    def of(self, node: int, earlier: Branch | None) -> list[Branch]:
        """A split's branches. `earlier` is the last branch of its column on the path to it."""
        column = column_of(self._view.tree.nodes[node])
        codes: Array | range = range(MISSING + 1, self._schema.layout.n_codes[column])
        if column in self._schema.levels:
            codes = np.array(codes) if earlier is None else earlier.codes
        return list(self._below(Branch(node, codes, earlier is None or earlier.has_missing)))

    def _below(self, above: Branch) -> Iterator[Branch]:
        view, (node, codes, has_missing) = self._view, above
        split, cut = view.tree.nodes[node], int(cut_of(view.tree.nodes[node]))
        missing_on_right = missing_goes_right(split)
        if isinstance(codes, range):
            n_left = max(0, cut + 1 - codes.start)
            halves: list[Array | range] = [codes[:n_left], codes[n_left:]]
        else:
            is_plain = view.tree.notes.shape[1] and not has_set(split)  # and may have many levels
            is_right = codes > cut if is_plain else view.sides(node)[codes]
            halves = [codes[~is_right], codes[is_right]]
            missing_on_right = view.sides(node)[MISSING] if has_set(split) else missing_on_right
        for side, half in enumerate(halves):
            branch = Branch(
                int(view.children[node]) + side, half, has_missing and missing_on_right == side
            )
            yield from self._below(branch) if view.is_link[branch.node] else [branch]

    def conditions(self, node: int, branches: list[Branch], most_levels: int | None) -> list[str]:
        """Each branch's condition, such as `<= 3`, which follows the column's name in a rule."""
        column, weights = column_of(self._view.tree.nodes[node]), self._view.weights
        if column in self._schema.levels:
            names = self._names(node, branches)
            is_whole = (
                all(len(own) >= len(one.codes) for own, one in zip(names, branches, strict=True))
                or not self._own_levels[node]
            )
            conditions = wording.level_conditions(names, most_levels, is_whole)
        else:
            spans = [
                range(one.codes[0], one.codes[-1] + 1) if len(one.codes) else range(0)
                for one in branches
            ]
            conditions = [wording.range_condition(self._schema, column, span) for span in spans]
        # Missing values follow the largest branch, which says so only if the fit saw some there.
        largest = np.inf if self._saw_missing[node] else max(weights[one.node] for one in branches)
        for place, one in enumerate(branches):
            if one.has_missing and weights[one.node] < largest and conditions[place] != IS_MISSING:
                conditions[place] += " or missing"
        return conditions

    def _names(self, node: int, branches: list[Branch]) -> list[list[str]]:
        """Each branch's levels. One that was made for a single level is named after that alone."""
        by_code = self._levels(int(column_of(self._view.tree.nodes[node])))
        own, names = int(self._own_levels[node]) - 1, []
        for branch in branches:
            codes = np.asarray(branch.codes).tolist()
            if own in codes or (own == MISSING and branch.has_missing):
                codes = [own]
            names.append([name for code in codes for name in by_code.get(code, [])])
        return names
