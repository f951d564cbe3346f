"""Grow a classic tree or subtree from rows that lie in one place, without the GIL."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, kernel
from dtrees.tree.classic.bins import bins_of_rows, clear
from dtrees.tree.classic.fork import Fork, find_fork, halve, middle_of
from dtrees.tree.classic.learner import Learner, Limits, Work
from dtrees.tree.draft import N_NOTES, Draft, too_many_nodes
from dtrees.tree.grow.depth_first import Branch
from dtrees.tree.layout import Layout
from dtrees.tree.nodes import MAX_NODES, with_children
from dtrees.tree.rules import Rules
from dtrees.tree.split.criteria import count_pure
from dtrees.tree.split.levels import add_sample

_MOST_HALVINGS = 18


class _Space(NamedTuple):
    samples: Array
    spare: Array
    pending: Array  # a stack of nodes, each with the range of its samples and its depth
    halves: Array  # a stack of nodes, each with a range of the fork's branches
    bounds: Array  # of each branch's samples
    totals: Array  # [1, sum], of the current node


def grow_forks(
    learner: Learner, limits: Limits, codes: Array, root: Branch, layout: Layout, rules: Rules
) -> Draft:
    """The subtree of a node, for `prune` to renumber."""
    samples, work = root.samples, Work.allocate(layout, rules)
    n_nodes, n_pure = min(2 * len(samples), MAX_NODES), count_pure(rules)
    draft = Draft.allocate(n_nodes, n_nodes // 2, n_pure, rules.set_words, N_NOTES)
    space = _Space(
        samples,
        np.empty_like(samples),
        np.empty((len(samples), 4), np.int64),
        np.empty((_MOST_HALVINGS, 3), np.int64),
        np.empty(len(work.codes) + 2, np.int64),
        np.empty((1, rules.n_sums), np.int64),
    )
    codes = codes.astype(np.uint16, copy=False)  # so that each learner is compiled once
    space.pending[0] = 0, 0, len(samples), root.depth
    used = _grower(learner)(codes, rules, limits, work, Fork.allocate(work), space, draft)
    if not used[0]:
        raise too_many_nodes()
    return draft.first(*used)


@functools.cache
def _grower(learner: Learner) -> Callable[..., tuple[int, int]]:
    assess, compare, divide = learner

    @kernel
    def grow(
        codes: Array,
        rules: Rules,
        limits: Limits,
        work: Work,
        blank: Fork,
        space: _Space,
        draft: Draft,
    ) -> tuple[int, int]:
        """Returns the counts of nodes and of rows of values, or zeros if there was no room."""
        n_pending, n_nodes, n_values = int64(1), int64(1), int64(0)
        while n_pending:
            n_pending -= 1
            node, start, stop, depth = space.pending[n_pending]
            samples, fork = space.samples[start:stop], blank
            draft.weights[node], shared_target = _add_up(samples, rules, space.totals)
            may_split = math.isnan(shared_target) and depth < rules.max_depth
            if may_split and draft.weights[node] >= limits.min_split * limits.unit:
                steps = bins_of_rows, assess, compare, divide
                fork = find_fork(steps, (codes, samples), rules, limits, work, blank)
            if not fork.n_branches:
                n_values = _write_leaf(draft, node, n_values, shared_target, space.totals[0], rules)
                continue
            if n_nodes + 2 * (fork.n_branches - 1) > len(draft.nodes):
                return 0, 0
            _sort_by_branch(codes, samples, fork, space)
            _write_fork(draft, n_nodes, n_pending, fork, work.layout.n_codes[fork.column], space)
            n_nodes, n_pending = n_nodes + 2 * (fork.n_branches - 1), n_pending + fork.n_branches
        return n_nodes, n_values

    return grow


@helper
def _add_up(samples: Array, rules: Rules, totals: Array) -> tuple[int, float]:
    """The weight, and the target if all samples agree, else NaN."""
    weight, shared_target = int64(0), samples[0].target
    clear(totals[0])
    for position in range(len(samples)):
        sample = samples[position]
        add_sample(totals, int64(0), sample.target, sample.weight, rules)
        weight += sample.weight
        shared_target = shared_target if sample.target == shared_target else math.nan
    return weight, shared_target


@helper
def _write_leaf(
    draft: Draft, node: int, n_values: int, shared_target: float, totals: Array, rules: Rules
) -> int:
    """Write a leaf, and return the new count of rows of values."""
    n_pure = count_pure(rules)
    if n_pure and not math.isnan(shared_target):
        draft.nodes[node] = int(shared_target)
        return n_values
    draft.nodes[node], draft.shared_targets[n_values] = n_pure + n_values, shared_target
    for output in range(draft.sums.shape[1]):
        draft.sums[n_values, output] = totals[output if n_pure else 1]
    return n_values + 1


@helper
def _sort_by_branch(codes: Array, samples: Array, fork: Fork, space: _Space) -> None:
    """Sort the samples by branch, stably, so that rows are still read in memory order."""
    bounds, column = space.bounds[: fork.n_branches + 2], at(fork.column)
    clear(bounds)
    for position in range(len(samples)):
        space.spare[position] = samples[position]
        bounds[at(fork.by_code[codes[samples[position].row, column]] + 2)] += 1
    for branch in range(2, len(bounds)):
        bounds[branch] += bounds[branch - 1]
    for position in range(len(samples)):
        slot = at(fork.by_code[codes[space.spare[position].row, column]] + 1)
        samples[at(bounds[slot])] = space.spare[position]
        bounds[slot] += 1


@helper
def _write_fork(
    draft: Draft, n_nodes: int, n_pending: int, fork: Fork, n_codes: int, space: _Space
) -> None:
    """Write a fork as binary nodes. Its branches replace its node on the pending stack."""
    (head, start, _, depth), halves, n_halves = space.pending[n_pending], space.halves, 1
    halves[0, 0], halves[0, 1], halves[0, 2] = head, 0, fork.n_branches
    while n_halves:
        n_halves -= 1
        node, first, stop = halves[n_halves]
        if stop - first == 1:
            entry = space.pending[n_pending + first]
            entry[0], entry[3] = node, depth + 1
            entry[1], entry[2] = start + space.bounds[first], start + space.bounds[stop]
            continue
        split = halve(fork, first, stop, n_codes, draft.sets[node], draft.notes[node])
        draft.nodes[node], middle = with_children(split, n_nodes), middle_of(first, stop)
        for side, (low, high) in enumerate(((first, middle), (middle, stop))):
            halves[n_halves, 0] = n_nodes + side
            halves[n_halves, 1], halves[n_halves, 2] = low, high
            n_halves += 1
        n_nodes += 2
