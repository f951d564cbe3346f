"""Join a tree's top and its subtrees into the draft that one call of the grower would give."""

from dtrees.kernels import Array, at, kernel
from dtrees.tree.draft import Draft, too_many_nodes
from dtrees.tree.nodes import MAX_NODES, left_child, with_children


def assemble(top: Draft, subtrees: dict[int, Draft], n_pure: int) -> Draft:
    """Each leaf of the top has a subtree. It empties the dict, so that none is held twice."""
    n_nodes = sum(len(subtree.nodes) + 1 for subtree in subtrees.values()) - 1
    if n_nodes > MAX_NODES:
        raise too_many_nodes()
    widths = top.sums.shape[1], top.sets.shape[1], top.notes.shape[1]
    whole = Draft.allocate(n_nodes, sum(len(one.sums) for one in subtrees.values()), *widths)
    pending, splits, n_nodes, n_values = [(0, 0)], [], 1, 0
    while pending:
        old, new = pending.pop()
        if old in subtrees:
            subtree = subtrees.pop(old)
            _place(subtree, new, n_nodes, n_values, n_pure, whole)
            n_nodes, n_values = n_nodes + len(subtree.nodes) - 1, n_values + len(subtree.sums)
            continue
        for to, source in zip(whole.by_node, top.by_node, strict=True):
            to[new] = source[old]
        whole.nodes[new], left = with_children(top.nodes[old], n_nodes), left_child(top.nodes[old])
        pending += [(left + 1, n_nodes + 1), (left, n_nodes)]
        splits.append((new, n_nodes))
        n_nodes += 2
    for node, left in reversed(splits):  # a top may know only the weights of a sample
        whole.weights[node] = whole.weights[left] + whole.weights[left + 1]
    return whole


def _place(
    subtree: Draft, root: int, n_nodes: int, n_values: int, n_pure: int, whole: Draft
) -> None:
    """Copy a subtree's root to `root`, and the rest to after what is written so far."""
    below = slice(n_nodes, n_nodes + len(subtree.nodes) - 1)
    for to, source in zip(whole.by_node[1:], subtree.by_node[1:], strict=True):
        to[root], to[below] = source[0], source[1:]
    values = slice(n_values, n_values + len(subtree.sums))
    whole.sums[values], whole.shared_targets[values] = subtree.sums, subtree.shared_targets
    _renumber(subtree.nodes[:1], n_nodes - 1, n_values, n_pure, whole.nodes[root:])
    _renumber(subtree.nodes[1:], n_nodes - 1, n_values, n_pure, whole.nodes[below])


@kernel
def _renumber(nodes: Array, more_nodes: int, more_values: int, n_pure: int, result: Array) -> None:
    for index in range(len(nodes)):
        node = nodes[at(index)]
        as_split = with_children(node, left_child(node) + more_nodes)
        result[at(index)] = as_split if left_child(node) else node + more_values * (node >= n_pure)
