"""One tree as a list of captioned nodes, from which its text and its pictures are made."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from dtrees.errors import InputError, quantity
from dtrees.estimators.functions import checked
from dtrees.explain import wording
from dtrees.kernels import Array
from dtrees.model.tree_view import TreeView
from dtrees.tree.nodes import MISSING, column_of


@dataclass(frozen=True)
class Caption:
    node: int
    parent: int  # the root is its own
    depth: int
    parent_feature: str  # empty for the root
    condition: str  # on that feature, which leads here
    feature: str | None  # on which it splits; None for a leaf, or past the depth that is shown
    n_hidden: int  # leaves below, past that depth
    weight: float
    values: Array


class TreeOutline:
    def __init__(self, model: Any, tree: int) -> None:
        self._model = checked(model)._model
        n_trees = self._model.trees.n_trees
        if not isinstance(tree, Integral) or not -n_trees <= tree < n_trees:
            raise InputError(f"tree={tree!r} is not valid. Give a number from 0 to {n_trees - 1}.")
        self.view: TreeView = self._model.view(tree % n_trees)
        levels_by_code = functools.partial(wording.levels_by_code, self._model.schema)
        self._levels: Callable[[int], dict[int, list[str]]] = functools.cache(levels_by_code)

    def captions(self, max_depth: int | None, most_levels: int | None) -> Iterator[Caption]:
        """Parents first, and left before right."""
        if max_depth is not None and not (isinstance(max_depth, Integral) and max_depth >= 0):
            raise InputError(f"max_depth={max_depth!r} is not valid. Give a whole number, or None.")
        view = self.view
        n_leaves = view.summed_up(np.ones(len(view.leaves)))
        # With each node go the codes of each category that can still reach it.
        stack: list[tuple[int, int, str, str, dict[int, Array]]] = [(0, 0, "", "", {})]
        while stack:
            node, depth, asked, condition, possible = stack.pop()
            left, feature = int(view.children[node]), None
            if left and depth != max_depth:
                column = int(column_of(view.tree.nodes[node]))
                feature = self._model.schema.names[column]
                sides = view.sides(node)
                reaching = possible.get(column, np.ones(len(sides), bool))
                conditions = self._conditions(left, column, sides, reaching, most_levels)
                for side in (1, 0):
                    narrowed = possible | {column: reaching & (sides == side)}
                    stack.append((left + side, depth + 1, feature, conditions[side], narrowed))
            n_hidden = int(n_leaves[node]) if left and feature is None else 0
            place = node, int(view.parents[node]), depth, asked, condition, feature, n_hidden
            yield Caption(*place, view.weights[node], view.values[node])

    def prediction(self, caption: Caption, width: int | None = None) -> str:
        """What the node predicts."""
        value, remark = self._model.leaf_target.in_words(caption.values)
        return wording.one_line(value, width) + remark

    def size(self, caption: Caption) -> str:
        rows = f"{quantity(caption.weight)} row{'s' * (round(float(caption.weight), 3) != 1)}"
        if not self._model.weights_are_rows:
            rows = f"weight {quantity(caption.weight)}"
        return f"{rows}, {caption.n_hidden:,} leaves" if caption.n_hidden else rows

    def _conditions(
        self, left: int, column: int, sides: Array, reaching: Array, most_levels: int | None
    ) -> list[str]:
        if column in self._model.schema.levels:
            by_code = self._levels(column)
            codes = (np.flatnonzero(reaching & (sides == side)).tolist() for side in (0, 1))
            names = [[name for code in some for name in by_code.get(code, [])] for some in codes]
            conditions = list(wording.level_conditions(names[0], names[1], most_levels))
        else:
            n_left = int((~sides[MISSING + 1 :]).sum())
            conditions = list(wording.numeric_conditions(self._model.schema, column, n_left))
        # Gaps follow the larger side unless the split learned otherwise, which alone is said.
        side, weights = int(sides[MISSING]), self.view.weights
        is_smaller = weights[left + side] < weights[left + 1 - side]
        if reaching[MISSING] and is_smaller and conditions[side] != "is missing":
            conditions[side] += " or missing"
        return conditions
