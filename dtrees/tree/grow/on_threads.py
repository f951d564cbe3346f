"""One tree on many threads: large nodes are split singly, and subtrees grown in parallel."""

from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from dtrees.tree.draft import Draft, graft
from dtrees.tree.grow.depth_first import Branch, grow, split_once
from dtrees.tree.grow.top import assemble
from dtrees.tree.layout import Layout
from dtrees.tree.rules import UNLIMITED, Rules
from dtrees.tree.split.criteria import count_pure

_FEWEST_ROWS_TO_SHARE = 2**17
_BRANCHES_PER_THREAD = 6
_MOST_LEVELS = 16  # or lopsided splits would make many calls on nearly all rows


def grow_on_threads(
    codes: Any, root: Branch, layout: Layout, rules: Rules, n_threads: int
) -> Draft:
    """The same draft as `grow` gives, whatever the number of threads."""
    most_rows = max(_FEWEST_ROWS_TO_SHARE, len(root.samples) // (_BRANCHES_PER_THREAD * n_threads))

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
                top = graft(top, {node: draft}, count_pure(rules))
            else:
                subtrees[node] = draft
    return assemble(top, subtrees, count_pure(rules))
