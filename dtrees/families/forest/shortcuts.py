"""Which forests search their nodes less than exactly, and at what sizes.

These sizes, and those of the bins in `tree/compact/`, are a part of the model: a change to one
changes a seed's trees.
"""

from dataclasses import replace

import numpy as np

from dtrees.training.encoded import EncodedTable
from dtrees.training.settings import total_weight
from dtrees.tree import Builder
from dtrees.tree.compact.workspace import may_be_compact
from dtrees.tree.grow.sampled_top import STRIDE

COMPACT_ROWS = 2**16  # whose codes, weights and targets stay in cache
FEWEST_SAMPLED_ROWS = 100_000  # from which a node is split
FEWEST_TELLING_ROWS = 100  # among those


def with_shortcuts(builder: Builder, table: EncodedTable) -> Builder:
    """The builder with compact subtrees and sampled tops, if they serve its rules and codes."""
    schema, rules = table.schema, builder.rules
    is_served = may_be_compact(rules, schema.layout) and not schema.is_sparse
    if builder.min_weight_fraction_leaf or not is_served:
        return builder
    rarity = max(min(_rarity(builder, table), table.n_rows), rules.min_leaf_rows)
    most_exact_rows = STRIDE * max(FEWEST_SAMPLED_ROWS, int(FEWEST_TELLING_ROWS * rarity))
    rules = rules._replace(compact_rows=COMPACT_ROWS)
    return replace(builder, rules=rules, most_exact_rows=max(most_exact_rows, COMPACT_ROWS))


def _rarity(builder: Builder, table: EncodedTable) -> float:
    """About how many rows there are for each that sways a split: a rare, extreme or heavy one."""
    totals, by_class = table.totals, builder.sampling.class_weights
    factors, weight = by_class if len(by_class) else 1.0, total_weight(totals, by_class)
    heaviness = float((totals.heaviest * factors).max()) / weight * totals.n_rows
    if table.target.n_pure:
        of_classes = totals.weights.floats() * factors
        farthest, mean = 1.0, float(of_classes[of_classes > 0].min()) / weight
    else:
        farthest = float(np.abs(totals.extremes.items[0].values - table.target.zero).max())
        mean = float(totals.deviations.floats()[0]) / totals.n_rows
    return heaviness * farthest / mean if mean > 0 else np.inf
