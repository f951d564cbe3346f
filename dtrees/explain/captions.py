"""One tree as a list of captioned nodes, from which its text, table and pictures are made."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.explain import wording
from dtrees.explain.branches import Branch, Branching
from dtrees.explain.node_statistics import NodeStatistics, node_statistics
from dtrees.kernels import Array
from dtrees.messages import quantity
from dtrees.model.ensemble import Ensemble
from dtrees.model.tree_view import TreeView
from dtrees.tree.nodes import column_of

_MOST_COUNTS = 8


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
    def __init__(
        self, model: Any, tree: int, feature_names: Any = None, class_names: Any = None
    ) -> None:
        self._estimator = model
        self.model: Ensemble = Fitted(model).with_trees("A view of a tree")
        n_trees, schema, target = self.model.trees.n_trees, self.model.schema, self.model.target
        if not isinstance(tree, Integral) or not -n_trees <= tree < n_trees:
            raise InputError(f"tree={tree!r} is not valid. Give a number from 0 to {n_trees - 1}.")
        self.view: TreeView = self.model.view(tree % n_trees)
        self._features: list[str] = _renamed(
            schema.names, feature_names, "feature_names", "features"
        )
        classes = _renamed(target.labels.tolist(), class_names, "class_names", "classes")
        self.classes: list[str] = classes if self.model.leaf_target.n_pure else []  # of its nodes

    @cached_property
    def statistics(self) -> NodeStatistics:
        return node_statistics(self._estimator, self.model, self.view)

    def captions(self, max_depth: int | None, most_levels: int | None) -> Iterator[Caption]:
        """Parents first, and left before right."""
        if max_depth is not None and not (isinstance(max_depth, Integral) and max_depth >= 0):
            raise InputError(f"max_depth={max_depth!r} is not valid. Give a whole number, or None.")
        view, branching = self.view, Branching(self.view, self.model.schema)
        n_leaves = view.summed_up(np.ones(len(view.leaves)))
        # With each node goes the last branch of each column on the way to it.
        stack: list[tuple[int, int, str, str, dict[int, Branch]]] = [(0, 0, "", "", {})]
        while stack:
            node, depth, asked, condition, way = stack.pop()
            is_split, feature = view.children[node] > 0, None
            if is_split and depth != max_depth:
                column = int(column_of(view.tree.nodes[node]))
                feature, branches = self._features[column], branching.of(node, way.get(column))
                pairs = zip(
                    branches, branching.conditions(node, branches, most_levels), strict=True
                )
                for branch, text in reversed(list(pairs)):
                    stack.append((branch.node, depth + 1, feature, text, way | {column: branch}))
            n_hidden = int(n_leaves[node]) if is_split and feature is None else 0
            place = node, int(view.heads[node]), depth, asked, condition, feature, n_hidden
            yield Caption(*place, view.weights[node], view.values[node])

    def prediction(self, caption: Caption, width: int | None = None) -> str:
        """What the node predicts."""
        value, remark = self.model.leaf_target.in_words(caption.values)
        value = self.classes[caption.values.argmax()] if self.classes else value
        return wording.one_line(value, width) + remark

    def size(self, caption: Caption) -> str:
        rows = f"{quantity(caption.weight)} row{'s' * (round(float(caption.weight), 3) != 1)}"
        if not self.model.weights_are_rows:
            rows = f"weight {quantity(caption.weight)}"
        return f"{rows}, {caption.n_hidden:,} leaves" if caption.n_hidden else rows

    def details(self, caption: Caption, width: int | None = None) -> list[str]:
        """Its impurity with its p or gain, and its commonest classes: those that are known."""
        statistics, node = self.statistics, caption.node
        said = {statistics.measure: statistics.impurities[node], "gain": statistics.gains[node]}
        texts = [f"{name} {value:.3g}" for name, value in said.items() if not math.isnan(value)]
        if not math.isnan(log_p := statistics.log_p[node]):
            texts[1:] = [f"p={math.exp(log_p):.2g}" if log_p > -690 else "p<1e-299"]
        commonest = np.sort(np.argsort(-caption.values, kind="stable")[:_MOST_COUNTS])
        counts = [
            f"{wording.one_line(self.classes[at], width)} {quantity(statistics.counts[node, at])}"
            for at in commonest[: len(self.classes)]
        ]
        counts += ["..."] * (len(self.classes) > _MOST_COUNTS)
        return [", ".join(line) for line in (texts, counts) if line]


def _renamed(names: list[Any], given: Any, argument: str, subject: str) -> list[str]:
    if isinstance(given, Mapping):
        given = [given.get(name, name) for name in names]
    if given is not None:
        given = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
        if len(given) != len(names):
            raise InputError(
                f"{argument} has {len(given):,} names, but the model has {len(names):,} {subject}. "
                "Give one for each, or None."
            )
    return list(map(str, names if given is None else given))
