"""The fit of a single tree, which may choose a step on its pruning path by cross-validation."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dtrees.families.forest.building import ForestSettings, make_builder
from dtrees.families.forest.fit import fit_forest, grow_trees
from dtrees.families.single.impurity import root_impurity
from dtrees.families.single.model import as_one_tree
from dtrees.kernels import Array, ExactSums
from dtrees.model.fitted import Fit
from dtrees.model.tree_view import TreeView
from dtrees.runtime.runner import Runner
from dtrees.targets.target import Target
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.fold_assignment import Scheme, assign_within_fit, with_folds
from dtrees.training.settings import class_weights
from dtrees.tree import Block, Builder, Predictor, Trees, find_leaves
from dtrees.tree.bag import Sampling, draw_bag
from dtrees.tree.weakest_link import Links, weakest_links

_FOLDS = 5
_MOST_CANDIDATES = 1000


class _Path(NamedTuple):
    """The pruning path of a tree that lacks one fold."""

    tree: Predictor
    parents: Array
    predictions: Array  # of each node
    firsts: Array  # for each node, the first candidate at which it is a leaf
    n_sums: int
    balance: Array


def fit_tree(table: EncodedTable, runner: Runner, settings: ForestSettings) -> Fit:
    alpha = settings.ccp_alpha
    alpha = _choose_alpha(table, settings, runner) if alpha == "cv" else float(alpha)
    fit = fit_forest(table, runner, replace(settings, ccp_alpha=alpha))
    return replace(as_one_tree(fit, table), attributes={"ccp_alpha_": alpha})


def pruning_path(
    table: EncodedTable, settings: ForestSettings, runner: Runner
) -> tuple[Array, Array]:
    """Each step's alpha, and the total impurity of the leaves after it."""
    builder, tree = _grow_whole(table, settings, 0, runner)
    alphas, gains_left = _links(tree).path()
    weights, by_class = table.totals.weights.floats(), builder.sampling.class_weights
    weights = weights * (by_class if len(by_class) else _balance(builder, table))
    impurity = root_impurity(table, settings.criterion, weights)
    return alphas, np.maximum(impurity - gains_left, 0)


def _choose_alpha(table: EncodedTable, settings: ForestSettings, runner: Runner) -> float:
    """The alpha with the least held-out error rate or squared error. Ties go to the largest."""
    folds = assign_within_fit(table, Scheme.cross_validation(_FOLDS), settings.seed)
    table = with_folds(table, folds)
    builder, trees = _grow_whole(table, settings, _FOLDS, runner)
    steps = np.unique(_links(trees.one(0)).path()[0])
    # Each subtree of the path stands for the geometric middle of its range, as in CART.
    candidates = np.append(np.sqrt(steps[:-1]) * np.sqrt(steps[1:]), steps[-1])
    if len(candidates) > _MOST_CANDIDATES:  # ever sparser towards the large trees
        from_end = np.linspace(0, 1, _MOST_CANDIDATES)
        from_end = (from_end * from_end * from_end * (len(candidates) - 1)).astype(int)
        candidates = candidates[::-1][np.unique(from_end)][::-1]
    changes = ExactSums.zeros(len(candidates) + 1)
    balance = _balance(builder, table)
    for fold in range(1, _FOLDS + 1):
        tree = trees.one(fold)
        view = TreeView(Predictor(tree, builder.layout, table.target.n_pure))
        predictions = table.target.replaced(threshold=None).choose(view.values)
        firsts = np.searchsorted(candidates, _links(tree).alphas)
        path = _Path(
            view.predictor, view.parents, predictions, firsts, len(candidates) + 1, balance
        )
        changes += table.total(_error_changes, path, builder.sampling, table.target)
    losses = list(itertools.accumulate(changes.fractions()[:-1]))
    return float(max(zip((-loss for loss in losses), candidates, strict=True))[1])


def _grow_whole(
    table: EncodedTable, settings: ForestSettings, n_folds: int, runner: Runner
) -> tuple[Builder, Trees]:
    """The unpruned tree, and then one without each fold."""
    table.check_squares("pruning")
    settings = replace(settings, ccp_alpha=0.0, n_estimators=1 + n_folds)
    builder = make_builder(settings, table)
    sampling = builder.sampling._replace(n_folds=n_folds)
    builder = replace(builder, sampling=sampling, keeps_gains=True)
    return builder, grow_trees(builder, table, settings, runner)[-1].take()


def _balance(builder: Builder, table: EncodedTable) -> Array:
    """The factor for each class that the builder puts on a bag's weights once it is drawn."""
    is_balanced = builder.balances_each_bag
    return class_weights("balanced", table) if is_balanced else np.ones(1)


def _links(tree: Trees) -> Links:
    return weakest_links(tree.nodes, tree.notes[:, 0])


def _error_changes(block: Block, path: _Path, sampling: Sampling, target: Target) -> ExactSums:
    """How the held-out error changes at each candidate."""
    tree, parents, predictions, firsts, n_sums, balance = path
    key = int(tree.trees.bags[0, 0])
    rows = draw_bag(block, sampling._replace(n_folds=0), key)
    rows = rows[~np.isin(rows["row"], draw_bag(block, sampling, key)["row"])]
    nodes = find_leaves(tree, block.codes[rows["row"]])[:, 0]
    changes, targets, weights = ExactSums.zeros(n_sums), block.targets[rows["row"]], rows["weight"]
    if (balance != 1).any():
        weights = weights * balance[targets.astype(np.intp)]
    before = np.zeros(len(nodes))
    while len(nodes):
        losses = weights * target.errors(predictions[nodes], targets)
        for signed in (losses, -before):
            changes += ExactSums.by_label(firsts[nodes], signed, n_sums)
        rise = nodes > 0
        nodes, targets, weights = parents[nodes[rise]], targets[rise], weights[rise]
        before = losses[rise].astype(np.float64)
    return changes
