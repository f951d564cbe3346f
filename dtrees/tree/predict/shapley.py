"""Exact TreeSHAP (Lundberg et al., 2020) for one tree, in time linear in its depth.

On the way to a leaf, let z be the share of the weight that passes a feature's splits, o be 1 if
the row passes them and else 0, and f(t) = z + (o - z) t. Shapley's weights are beta integrals, so
the leaf gives the feature

    value * integral over [0, 1] of (o - z) / f(t) * (the product of all features' f(t)) dt.

That is a polynomial, which Gauss-Legendre quadrature integrates exactly. Each edge credits its
feature for all leaves below, and takes back what the feature's last edge above had credited.
"""

import functools
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.kernels.vectors import LANES, load, spread, store, where
from dtrees.tree.nodes import column_of, left_child
from dtrees.tree.predict.walk import Predictor, child_for, tree_at

TILE_ROWS = 4 * LANES


class _Path(NamedTuple):
    """For each depth on the way to the current node. The last axis is the rows of a tile."""

    nodes: Array
    n_visited: Array  # of its children
    earlier: Array  # the depth of the last edge of the same feature, or 0
    shares: Array  # z
    passes: Array  # o
    next_nodes: Array  # where each row goes from here
    products: Array  # [point]: of all f(t)
    sums: Array  # [output, point]: of the leaves' products times their values
    credits: Array  # [point]: what those sums are multiplied by
    last_depths: Array  # not by depth: for each column, that of its last edge
    points: Array  # not by depth either: the quadrature's points and weights


class NodeValues(NamedTuple):
    weights: Array
    values: Array  # [node, output]
    depth: int  # of the deepest


def add_attributions(predictor: Predictor, by_node: NodeValues, codes: Array, sums: Array) -> None:
    """Add one tree's SHAP values to `sums[tile, column, output, row]`."""
    nodes, (_, values, depth) = predictor.trees.nodes, by_node
    n_columns = len(np.unique(column_of(nodes[left_child(nodes) > 0])))
    points = _quadrature(min(depth, n_columns) // 2 + 1)
    by_point = (depth + 1, points.shape[1], TILE_ROWS)
    path = _Path(
        *np.zeros((3, depth + 1), np.int64),
        shares=np.ones(depth + 1),  # type: ignore[misc]
        passes=np.ones((depth + 1, TILE_ROWS)),
        next_nodes=np.zeros((depth + 1, TILE_ROWS), np.int64),
        products=np.ones(by_point),
        sums=np.zeros((depth + 1, values.shape[1], *by_point[1:])),
        credits=np.zeros(by_point),
        last_depths=np.zeros(codes.shape[1], np.int64),
        points=points,
    )
    _attribute(predictor, by_node, codes, path, sums)


@functools.cache
def _quadrature(n_points: int) -> Array:
    """The points in [0, 1], and their weights."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return np.array([(points + 1) / 2, weights / 2])


@kernel
def _attribute(
    predictor: Predictor, by_node: NodeValues, codes: Array, path: _Path, sums: Array
) -> None:
    tree, last_depths = tree_at(predictor, int64(0)), path.last_depths
    weights, values, _ = by_node
    for tile in range(len(sums)):
        rows, depth = codes[tile * TILE_ROWS : (tile + 1) * TILE_ROWS], int64(0)
        path.n_visited[0] = 0
        while True:
            node, side = path.nodes[depth], path.n_visited[depth]
            left, column = left_child(tree.nodes[node]), column_of(tree.nodes[node])
            if left and side < 2:
                for row in range(0 if side else len(rows)):
                    code = rows[row, column]
                    path.next_nodes[depth, row] = child_for(tree, at(node), column, code)
                path.n_visited[depth] += 1
                depth += 1
                path.nodes[depth], path.n_visited[depth] = left + side, 0
                path.earlier[depth], last_depths[column] = last_depths[column], depth
                _enter(path, depth, weights[left + side] / weights[node])
                continue
            if not depth:
                break
            column = column_of(tree.nodes[path.nodes[depth - 1]])
            _leave(path, depth, values[node], left == 0, sums[tile, column])
            last_depths[column] = path.earlier[depth]
            depth -= 1


@helper
def _enter(path: _Path, depth: int, ratio: float) -> None:
    earlier, points = path.earlier[depth], path.points
    before, after = path.shares[earlier], path.shares[earlier] * ratio
    path.shares[depth] = after
    for row in range(0, TILE_ROWS, LANES):
        follows = load(path.next_nodes[depth - 1], row) == path.nodes[depth]
        store(path.passes[depth], row, where(follows, load(path.passes[earlier], row), 0.0))
    for point in range(points.shape[1]):
        t, weight = points[0, point], points[1, point]
        over_old, new = 1 / (before + (1 - before) * t), after + (1 - after) * t
        taken_back = (1 - before) * over_old
        credit_on = weight * ((1 - after) / new - taken_back)
        credit_off = -weight * (1 / (1 - t) + taken_back)
        for row in range(0, TILE_ROWS, LANES):
            passes = load(path.passes[depth], row) > 0.0
            passed = load(path.passes[earlier], row) > 0.0
            factor_off = where(passed, spread(after * (1 - t) * over_old), ratio)
            factor = where(passes, new * over_old, factor_off)
            product = factor * load(path.products[depth - 1, point], row)
            store(path.products[depth, point], row, product)
            credit = where(passes, credit_on, where(passed, spread(credit_off), 0.0))
            store(path.credits[depth, point], row, credit)


@helper
def _leave(path: _Path, depth: int, values: Array, is_leaf: bool, sums: Array) -> None:
    is_first_child = path.n_visited[depth - 1] == 1
    for output in range(len(values)):
        below = path.products[depth] if is_leaf else path.sums[depth, output]
        factor, above = values[output] if is_leaf else 1.0, path.sums[depth - 1, output]
        for row in range(0, TILE_ROWS, LANES):
            credited = load(sums[output], row)
            for cell in range(row, below.size, TILE_ROWS):
                term = load(below, cell) * factor
                credited += term * load(path.credits[depth], cell)
                store(above, cell, term if is_first_child else term + load(above, cell))
            store(sums[output], row, credited)
