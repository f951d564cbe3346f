"""Interaction constraints: the columns of a path from the root must all lie in one group."""

from dtrees.kernels import Array, helper
from dtrees.tree.grow.by_level import NodeTable
from dtrees.tree.nodes import column_of


@helper
def mark_allowed(
    table: NodeTable, node: int, groups: Array, usable: Array, is_allowed: Array
) -> None:
    """Mark the `usable` columns that the node may split on. `groups` is [group, column]."""
    is_allowed[:] = 0
    for group in range(len(groups)):
        ancestor, holds_path = node, True
        while ancestor and holds_path:
            ancestor = table.splits[(ancestor - 1) // 2]
            holds_path = groups[group, column_of(table.nodes[ancestor])]
        for place in range(len(usable) if holds_path else 0):
            is_allowed[place] |= groups[group, usable[place]]
