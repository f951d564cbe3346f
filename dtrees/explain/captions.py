"""One tree as a list of captioned nodes, from which its text, table and pictures are made."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.explain import wording
from dtrees.explain.branches import Branch, Branching
from dtrees.explain.node_statistics import NodeStatistics, node_statistics, split_by_target
from dtrees.messages import quantity
from dtrees.model.ensemble import Ensemble
from dtrees.model.tree_view import TreeView
from dtrees.tree.nodes import column_of

Names = Iterable[object] | Mapping[Any, object] | None  # to show instead of those of the fit
_MOST_COUNTS = 8


class Caption(NamedTuple):
    node: int
    depth: int
    parent_feature: str  # empty for the root
    condition: str  # on that feature, which leads here
    feature: str | None  # on which it splits; None for a leaf, or at the last depth that is shown
    n_hidden: int  # leaves below it that are too deep to be shown

    def rule(self, width: int | None = None) -> str:
        if not self.depth:
            return "all rows"
        return f"{wording.one_line(self.parent_feature, width)} {self.condition}"


class TreeOutline:
    def __init__(
        self,
        fitted: Fitted,
        tree: int,
        feature_names: Names = None,
        class_names: Names = None,
        model: Ensemble | None = None,
    ) -> None:
        """`model` is the fit's own, if the caller has already read it from its store."""
        self.model = model or fitted.with_trees("A view of a tree")
        n_trees, schema, target = self.model.trees.n_trees, self.model.schema, self.model.target
        if not isinstance(tree, Integral) or not -n_trees <= tree < n_trees:
            raise InputError(f"tree={tree!r} is not valid. Give a number from 0 to {n_trees - 1}.")
        self.number: int = tree % n_trees
        self.view: TreeView = self.model.view(self.number)
        self._criterion: str = (fitted.details | fitted.fit.parameters).get("criterion", "")
        features = _renamed(schema.names, feature_names, "feature_names", "features")
        classes = _renamed(target.labels.tolist(), class_names, "class_names", "classes")
        self._features: list[str] = self.model.column_names(features)
        self.classes: list[str] = classes if self.model.leaf_target.n_pure else []  # of its nodes

    @cached_property
    def statistics(self) -> NodeStatistics:
        return node_statistics(self.model, self.view, self._criterion)

    def captions(self, max_depth: int | None, most_levels: int | None) -> Iterator[Caption]:
        """The nodes down to a depth, with parents first, and left before right."""
        if max_depth is not None and not (isinstance(max_depth, Integral) and max_depth >= 0):
            raise InputError(f"max_depth={max_depth!r} is not valid. Give a whole number, or None.")
        view, branching = self.view, Branching(self.view, self.model.tree_schema)
        n_leaves = view.summed_up(np.ones(len(view.leaves)))
        # Each node comes with the last branch of each column on the path to it.
        stack: list[tuple[int, int, str, str, dict[int, Branch]]] = [(0, 0, "", "", {})]
        while stack:
            node, depth, parent_feature, condition, path = stack.pop()
            is_split, feature = view.children[node] > 0, None
            if is_split and depth != max_depth:
                column = int(column_of(view.tree.nodes[node]))
                feature, branches = self._features[column], branching.of(node, path.get(column))
                conditions = branching.conditions(node, branches, most_levels)
                for branch, text in zip(branches[::-1], conditions[::-1], strict=True):
                    stack.append((branch.node, depth + 1, feature, text, path | {column: branch}))
            n_hidden = int(n_leaves[node]) if is_split and feature is None else 0
            yield Caption(node, depth, parent_feature, condition, feature, n_hidden)

    def prediction(self, caption: Caption, width: int | None = None) -> str:
        values, target = self.view.values[caption.node], self.model.leaf_target
        if self.classes:
            chosen = values.argmax()
            if self.model.trees.n_trees == 1 and target is self.model.target:  # as `predict` has it
                chosen = target.choose(values := self.model.outputs_of(values[None]))[0]
            share = values.ravel()[chosen]
            return f"{wording.one_line(self.classes[chosen], width)} ({share:.0%})"
        if self.model.weights_are_rows:  # the tree predicts the target, and no correction to a sum
            values, target = self.model.through_link(values[None])[0], self.model.target
        texts = [
            str(part.labels[own.argmax()]) if len(part.labels) else quantity(own[0])
            for part, own in split_by_target(target, values)
        ]
        return wording.one_line(", ".join(texts), width)

    def size(self, caption: Caption) -> str:
        weight = float(self.view.weights[caption.node])
        rows = f"{quantity(weight)} {'row' if round(weight, 3) == 1 else 'rows'}"
        size = rows if self.model.weights_are_rows else f"weight {quantity(weight)}"
        return f"{size}, {caption.n_hidden:,} leaves" if caption.n_hidden else size

    def details(self, caption: Caption, width: int | None = None) -> list[str]:
        """A line with its impurity and its p-value or gain, and one with its class counts."""
        statistics, node = self.statistics, caption.node
        known = {statistics.measure: statistics.impurities[node], "gain": statistics.gains[node]}
        texts = [f"{name} {value:.3g}" for name, value in known.items() if not math.isnan(value)]
        if not math.isnan(log_p := statistics.log_p[node]):
            texts[1:] = [f"p={math.exp(log_p):.2g}" if log_p > -690 else "p<1e-299"]
        commonest = np.sort(np.argsort(-self.view.values[node], kind="stable")[:_MOST_COUNTS])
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
