"""One tree on many threads: large nodes are split singly, and subtrees grown in parallel."""

from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from dtrees.tree.draft import Draft
from dtrees.tree.grow.assembling import assemble
from dtrees.tree.grow.depth_first import Branch, grow, split_once
from dtrees.tree.layout import Layout
from dtrees.tree.nodes import with_children
from dtrees.tree.rules import UNLIMITED, Rules
from dtrees.tree.split.criteria import count_pure

_FEWEST_ROWS_TO_SHARE = 2**17
_BRANCHES_PER_THREAD = 6
_MOST_LEVELS = 16  # or lopsided splits would make many calls on nearly all rows


def grow_on_threads(
    codes: Any, root: Branch, layout: Layout, rules: Rules, n_threads: int
) -> Draft:
    """The same draft as `grow` gives, whatever the number of threads."""
    share = len(root.samples) // (_BRANCHES_PER_THREAD * n_threads)
    most_rows = max(_FEWEST_ROWS_TO_SHARE, share, rules.compact_rows)

    def advance(branch: Branch) -> tuple[Draft, list[Branch]]:
        if len(branch.samples) > most_rows and branch.depth < root.depth + _MOST_LEVELS:
            return split_once(codes, branch, layout, rules)
        return grow(codes, branch, layout, rules), []

    if n_threads == 1 or rules.max_leaves != UNLIMITED:  # one call can stop early
        return grow(codes, root, layout, rules)
    (top, children), subtrees = advance(root), {}
    if not children:
        return top
    with ThreadPoolExecutor(n_threads) as pool:
        nodes: dict[Future[tuple[Draft, list[Branch]]], int] = {}
        while children or nodes:
            for node, child in enumerate(children, len(top.nodes) - len(children)):
                nodes[pool.submit(advance, child)] = node
            done = wait(nodes, return_when=FIRST_COMPLETED).done.pop()
            (draft, children), node = done.result(), nodes.pop(done)
            if children:
                top = _with_split(top, node, draft)
            else:
                subtrees[node] = draft
    return assemble(top, subtrees, count_pure(rules))


def _with_split(top: Draft, leaf: int, stump: Draft) -> Draft:
    """The top with a stump's split in place of a leaf, and its children at the end."""
    pairs = zip(top.by_node, stump.by_node, strict=True)
    by_node = [np.concatenate([old, new[1:]]) for old, new in pairs]
    grown = Draft._make([*by_node, top.sums, top.shared_targets])
    for to, source in zip(grown.by_node, stump.by_node, strict=True):
        to[leaf] = source[0]
    grown.nodes[leaf] = with_children(stump.nodes[0], len(top.nodes))
    return grown
