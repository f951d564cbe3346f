"""A split of any number of branches, and the binary nodes that stand for it.

The branches are halved again and again, so a row passes only a few nodes. All but the first of
those are *links*, which views of the tree skip.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64, plain_helper
from dtrees.tree.classic.learner import DETAIL, FOLLOWS, MERIT, Bins, Limits, Work
from dtrees.tree.draft import IS_LINK, LOG_P, OWN_LEVEL, SAW_MISSING
from dtrees.tree.layout import MOST_CODES_IN_A_SET
from dtrees.tree.nodes import MISSING, split_node, with_set
from dtrees.tree.rules import Rules

_COLUMNS_TO_TRY = 2


class Fork(NamedTuple):
    column: int
    n_branches: int  # 0 if the node stays a leaf
    has_sets: bool  # else its branches are ranges of codes
    own_level: int  # see OWN_LEVEL
    saw_missing: int
    log_p: float
    by_code: Array  # each code's branch; without sets, only of missing and of the node's codes
    cuts: Array  # the highest code of each branch

    @staticmethod
    def allocate(work: Work) -> "Fork":
        return Fork(0, 0, False, 0, 0, math.nan, *np.zeros((2, len(work.codes)), np.int64))


@plain_helper
def find_fork(
    steps: tuple[Callable[..., Any], ...],
    node: Any,
    rules: Rules,
    limits: Limits,
    work: Work,
    blank: Fork,
) -> Fork:
    """A node's best fork, in the arrays of `blank`. Returns `blank` if the node stays a leaf.

    `steps` is the function that gives the node's bins, then the three of a `Learner`. They are
    arguments because Numba's cache does not recognise a kernel that closes over a closure.
    """
    bins_of, assess, compare, divide = steps
    findings = work.findings
    for column in range(len(findings)):
        bins = bins_of(node, column, rules, limits, work)
        found = assess(bins, limits, work) if len(bins.codes) > 1 else (-math.inf, math.nan)
        findings[column, MERIT], findings[column, DETAIL] = found
    compare(findings, limits, work)
    for _ in range(_COLUMNS_TO_TRY):
        best = int64(0)
        for column in range(len(findings)):
            best = column if findings[column, MERIT] > findings[best, MERIT] else best
        if findings[best, MERIT] == -math.inf:
            break
        bins = bins_of(node, best, rules, limits, work)
        n_branches = divide(bins, limits, work)
        if n_branches > 1:
            return _fork_of(bins, n_branches, findings[best, DETAIL], work, blank)
        findings[best, MERIT] = -math.inf
    return blank


@helper
def _fork_of(bins: Bins, n_branches: int, log_p: float, work: Work, blank: Fork) -> Fork:
    """Build the fork. Unseen levels take the heaviest branch, as do unplaced missing values."""
    branches, by_code, cuts = work.branches, blank.by_code, blank.cuts
    heaviest, n_codes = _heaviest(bins, n_branches, work), work.layout.n_codes[bins.column]
    has_sets = not bins.is_ordered and n_codes <= MOST_CODES_IN_A_SET
    for code in range(n_codes if has_sets else 1):
        by_code[code] = heaviest
    cuts[0], n_own, own = MISSING, 0, int64(MISSING)
    for place in range(len(bins.codes)):
        code, branch = bins.codes[place], branches[place]
        by_code[at(code)] = heaviest if branch == FOLLOWS else branch
        if place > bins.n_missing and branch != branches[place - 1]:
            cuts[at(branches[place - 1])] = (bins.codes[place - 1] + code - 1) // 2
        if code != MISSING and branch == heaviest:
            n_own, own = n_own + 1, code
    own_level = own + 1 if has_sets and n_own < 2 else 0
    return Fork(
        bins.column, int64(n_branches), has_sets, own_level, bins.n_missing, log_p, by_code, cuts
    )


@helper
def _heaviest(bins: Bins, n_branches: int, work: Work) -> int:
    weights, heaviest = work.scores, int64(0)
    for branch in range(n_branches):
        weights[branch] = 0
    for place in range(len(bins.codes)):
        if work.branches[place] != FOLLOWS:
            weights[at(work.branches[place])] += bins.weights[place]
    for branch in range(n_branches):
        heaviest = branch if weights[branch] > weights[heaviest] else heaviest
    return heaviest


@plain_helper
def middle_of(first: int, stop: int) -> int:
    return (first + stop) // 2


@helper
def halve(fork: Fork, first: int, stop: int, n_codes: int, words: Array, notes: Array) -> int:
    """The binary split, still without children, that halves this range of the branches."""
    middle = middle_of(first, stop)
    notes[IS_LINK], notes[LOG_P] = stop - first < fork.n_branches, fork.log_p
    notes[OWN_LEVEL], notes[SAW_MISSING] = fork.own_level, fork.saw_missing
    missing_on_right = int64(fork.by_code[MISSING] >= middle)
    if not fork.has_sets:
        return split_node(fork.column, fork.cuts[at(middle - 1)], missing_on_right)
    for code in range(n_codes):
        words[code >> 6] |= int64(fork.by_code[code] >= middle) << (code & 63)
    return with_set(split_node(fork.column, 0, missing_on_right))
