"""Isolation trees (Liu, Ting and Zhou, 2008): random cuts in a small sample, until rows are alone.

A leaf holds the logarithm of its anomaly score, so the forest's score is `exp` of their mean.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, at, below, helper, int64, kernel, logarithms, mix, named_key
from dtrees.kernels.hashing import row_uniforms, uniform
from dtrees.kernels.portable_math import LN_2, log
from dtrees.tree.bag import Sampling
from dtrees.tree.block import Block
from dtrees.tree.draft import Draft
from dtrees.tree.layout import Layout
from dtrees.tree.nodes import MISSING, goes_right, left_child, split_node, with_children
from dtrees.tree.rules import Rules
from dtrees.tree.sparse import joined
from dtrees.tree.split.criteria import SQUARED_ERROR
from dtrees.tree.trees import Trees, finish

_RULES = Rules(SQUARED_ERROR, 2, 0.0, 1.0, 1)
_CUT_DRAW, _MISSING_DRAW, _FIRST_COLUMN_DRAW = range(2, 5)  # 0 and 1 are the children's keys
_START, _DEPTH, _KEY = range(3)


@dataclass(frozen=True)
class Drawn:
    """The first rows to arrive in a tree's Poisson process, with their times."""

    times: Array
    codes: Any
    most: int

    def __add__(self, other: "Drawn") -> "Drawn":
        times = np.append(self.times, other.times)
        first = np.argsort(times, kind="stable")[: self.most]
        return Drawn(times[first], joined([self.codes, other.codes])[first], self.most)


class Edges(NamedTuple):
    """What codes stand for: each for its upper edge, or in a column without edges for itself."""

    edges: Array
    edge_starts: Array


@dataclass(frozen=True)
class Isolator:
    seed: int
    layout: Layout
    values: Edges
    n_samples: int
    n_features: int
    with_replacement: bool

    @property
    def sampling(self) -> Sampling:
        """For the model's origin. The samples are no bags, so only `bootstrap` tells anything."""
        return Sampling(self.with_replacement, 1.0, 1.0, np.empty(0))

    def draw(self, block: Block, index: int, until: float) -> Drawn:
        """Each row arrives at the rate of its weight. The table's earliest form the sample."""
        key, room = named_key(self.seed, "bag", index), 2 * self.n_samples + 64
        weights = np.require(block.weights, requirements="W")
        while True:
            times, rows = np.empty(room), np.empty(room, np.int64)
            span = block.first_row, len(block)
            n_drawn = _draw(key, span, weights, until, self.with_replacement, times, rows)
            if n_drawn <= room:
                first = np.argsort(times[:n_drawn], kind="stable")[: self.n_samples]
                return Drawn(times[first], block.codes[rows[first]], self.n_samples)
            room = n_drawn

    def build_many(self, indices: Iterable[int], samples: list[Any], n_rows: int) -> Trees:
        pairs = zip(indices, samples, strict=True)
        return Trees.join([self._build(index, np.array(codes), n_rows) for index, codes in pairs])

    def _build(self, index: int, codes: Array, n_rows: int) -> Trees:
        key, n_columns = named_key(self.seed, "root", index), codes.shape[1]
        columns = row_uniforms(named_key(key, "columns"), 0, n_columns).argsort()[: self.n_features]
        ranks = self._rank_levels(codes, key)
        draft = Draft.allocate(2 * len(codes), len(codes), 1, 0)
        pending = np.zeros((len(draft.nodes), 3), np.int64)
        pending[0, _KEY], draft.weights[0] = key, len(codes)
        values = Edges._make(np.require(one, requirements="W") for one in self.values)
        n_nodes = _grow(codes, np.arange(len(codes)), columns, values, pending, draft)
        draft = draft.first(n_nodes, (n_nodes + 1) // 2)
        is_leaf = left_child(draft.nodes) == 0
        paths = pending[:n_nodes, _DEPTH][is_leaf] + _mean_path(draft.weights[is_leaf])
        usual = _mean_path(np.array([len(codes)]))[0]
        draft.shared_targets[:], draft.sums[:] = -LN_2 * (paths / usual if usual else 1.0), 0
        return finish(draft, _RULES, 1.0, n_columns, ranks, (key, 0, n_rows))

    def _rank_levels(self, codes: Array, key: int) -> Array:
        """Replace levels by random ranks, in place. One that the sample lacks ranks as missing."""
        ranks = np.zeros(self.layout.n_levels, np.uint16)
        for column in self.layout.category_columns.tolist():
            own, present = ranks[self.layout.level_starts[column] :], np.unique(codes[:, column])
            present = present[present != MISSING]
            own[present] = 1 + row_uniforms(named_key(key, column), 0, len(present)).argsort()
            codes[:, column] = own[codes[:, column]]
        return ranks


def _mean_path(sizes: Array) -> Array:
    """The mean path length of a failed search in a binary tree of each size."""
    rest = np.maximum(sizes - 1.0, 1.0)
    return np.where(sizes > 2, 2 * (logarithms(rest) + np.euler_gamma - rest / sizes), sizes - 1.0)


@kernel
def _draw(
    key: int,
    span: tuple[int, int],
    weights: Array,
    until: float,
    repeats: bool,
    times: Array,
    rows: Array,
) -> int:
    """Draw the rows that arrive before `until`. Returns their count, even beyond the room."""
    n_drawn = 0
    for row in range(span[1]):
        weight, chance = weights[row] if len(weights) else 1.0, uniform(key, span[0] + row)
        if chance >= until * weight:  # which spares the logarithm
            continue
        time, n_own = -log(1 - chance) / weight, 0
        while time < until and (repeats or not n_own):
            if n_drawn < len(times):
                times[n_drawn], rows[n_drawn] = time, row
            n_drawn, n_own = n_drawn + 1, n_own + 1
            time -= log(1 - uniform(mix(key, span[0] + row), n_own)) / weight
    return n_drawn


@kernel
def _grow(
    codes: Array, order: Array, columns: Array, values: Edges, pending: Array, draft: Draft
) -> int:
    """Grow a tree, a level at a time. Returns the number of nodes."""
    node, n_nodes, n_leaves, n_left = 0, 1, 0, 0
    while node < n_nodes:
        start, depth, key = pending[node, _START], pending[node, _DEPTH], pending[node, _KEY]
        rows, split = order[start : start + draft.weights[node]], int64(-1)
        for place in range(len(columns) if len(rows) > 1 and 1 << depth < len(order) else 0):
            other = place + below(key, _FIRST_COLUMN_DRAW + place, len(columns) - place)
            columns[place], columns[other] = columns[other], columns[place]
            split = _draw_split(codes[:, columns[place]], rows, columns[place], key, values)
            if split >= 0:
                n_left = _part(codes[:, columns[place]], rows, split)
                break
        draft.nodes[node], draft.gains[node] = n_leaves, 0.0
        n_leaves += split < 0
        if split >= 0:
            draft.nodes[node] = with_children(split, n_nodes)
            draft.gains[node] = abs(2 * n_left - len(rows))
            for side in range(2):
                child = pending[n_nodes + side]
                child[_START] = start + side * n_left
                child[_DEPTH], child[_KEY] = depth + 1, mix(key, side)
                draft.weights[n_nodes + side] = len(rows) - n_left if side else n_left
            n_nodes += 2
        node += 1
    return n_nodes


@helper
def _draw_split(codes: Array, rows: Array, column: int, key: int, values: Edges) -> int:
    """A random split, or -1 if the column is constant.

    If the node has no missing values, they go to the smaller side.
    """
    lowest, highest, n_missing = int64(2**16), int64(0), 0
    for row in rows:
        n_missing += codes[row] == MISSING
        lowest = lowest if codes[row] == MISSING else min(lowest, int64(codes[row]))
        highest = max(highest, int64(codes[row]))
    if lowest >= highest:
        return split_node(column, int64(MISSING), int64(0)) if n_missing and highest else int64(-1)
    edges = values.edges[values.edge_starts[column] : values.edge_starts[column + 1]]
    share, cut = uniform(key, _CUT_DRAW), lowest
    if len(edges):
        value = (1 - share) * edges[min(lowest, len(edges)) - 1]
        value += share * edges[min(highest, len(edges)) - 1]
        while cut + 1 < highest and edges[at(cut)] <= value:
            cut += 1
    else:
        cut += math.floor(share * (highest - lowest))
    n_right = 0
    for row in rows:
        n_right += codes[row] > cut
    missing_on_right = uniform(key, _MISSING_DRAW) < 0.5 if n_missing else 2 * n_right < len(rows)
    return split_node(column, cut, int64(missing_on_right))


@helper
def _part(codes: Array, rows: Array, split: int) -> int:
    n_left = 0
    for place, row in enumerate(rows):
        if not goes_right(split, int64(codes[row])):
            rows[place], rows[n_left] = rows[n_left], row
            n_left += 1
    return n_left
