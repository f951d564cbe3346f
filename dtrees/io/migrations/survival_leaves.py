"""Give the survival trees of format version 2 the right curves, when a fit goes on from them.

Theirs step only on a grid of times, and are wrong for small groups. It takes the rows to mend that.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from dtrees.tree import Block, Builder, Trees

if TYPE_CHECKING:
    from dtrees.training.encoded import EncodedTable


def has_old_leaves(trees: Trees) -> bool:
    return bool((trees.curves.view(np.float64) <= -1).any())


def with_new_leaves(trees: Trees, table: EncodedTable, builder: Builder) -> Trees:
    """The same splits and bags, with curves from their rows. Other trees stay as they are."""
    if not has_old_leaves(trees):
        return trees
    each = map(trees.one, range(trees.n_trees))
    return Trees.join(
        [builder.fill_leaves(one, [table.total(_tally, builder, one)]) for one in each]
    )


def _tally(block: Block, builder: Builder, tree: Trees) -> Any:
    first_row, stop_row = (tree.bags[0, 1:] - block.first_row).clip(0, len(block)).tolist()
    return builder.tally([block.cut(first_row, stop_row)], tree)
