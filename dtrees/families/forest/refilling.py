"""Give the survival trees of format version 2 the leaves that a fit would give them now."""

from dtrees.families.survival.hazards import Hazards, Tally, has_steps_on_the_grid
from dtrees.training.encoded import EncodedTable
from dtrees.tree import Block, Predictor, Sampling, Trees
from dtrees.tree.bag import draw_bag


def refilled(trees: Trees, table: EncodedTable, sampling: Sampling) -> Trees:
    """Their splits and bags stay. Any other trees come back as they are."""
    hazards = table.target.hazards
    if hazards is None or not has_steps_on_the_grid(trees):
        return trees
    filled = []
    for tree in map(trees.one, range(trees.n_trees)):
        tally = table.total(_tally, hazards, Predictor(tree, table.schema.layout), sampling)
        filled.append(hazards.filled(tree, [tally], sampling.unit))
    return Trees.join(filled)


def _tally(block: Block, hazards: Hazards, tree: Predictor, sampling: Sampling) -> Tally:
    key, first_row, stop_row = tree.trees.bags[0].tolist()
    samples = draw_bag(block, sampling, key)
    rows = block.first_row + samples["row"].astype(int)
    return hazards.tally(tree, [(block, samples[(first_row <= rows) & (rows < stop_row)])])
