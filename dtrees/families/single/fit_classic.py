"""The fit of one tree by a classic split rule."""

import math
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from dtrees.families.forest.building import ForestSettings, make_builder
from dtrees.families.forest.fit import fit_forest
from dtrees.families.single.model import as_one_tree
from dtrees.kernels import ExactSums, logarithms
from dtrees.model.fitted import Fit
from dtrees.runtime.runner import Runner
from dtrees.training.encoded import EncodedTable
from dtrees.training.settings import ROOM_FOR_A_SUM, power_of_two_within, total_weight
from dtrees.training.sizing import choose_strategy
from dtrees.training.weights import with_scaled_weights
from dtrees.tree import Block, Builder
from dtrees.tree.bag import draw_bag
from dtrees.tree.classic.builder import ForkBuilder, Pruning
from dtrees.tree.classic.learner import Learner, Limits
from dtrees.tree.split.criteria import by_class

_BYTES_PER_ROW = 100  # samples twice, and the nodes of a deep tree


@dataclass(frozen=True, kw_only=True)
class ClassicSettings(ForestSettings):
    """The parameters of a classic tree, whose counts of rows are sums of weights."""

    learner: Learner
    pruning: Pruning | None = None
    alpha: float = 1.0
    alpha_merge: float = 1.0

    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    max_features: float | str | None = None
    min_samples_split: float = 0
    min_samples_leaf: float = 0
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    orders_levels_at_each_node: bool = True


def fit_classic(table: EncodedTable, runner: Runner, settings: ClassicSettings) -> Fit:
    table = with_scaled_weights(table)
    plain = make_builder(settings, table)
    sampling, rules, weight = plain.sampling, plain.rules, total_weight(table.totals, np.empty(0))
    if not by_class(rules):
        squares = table.total(_sum_squares, plain).floats()[0]
        scale = power_of_two_within(ROOM_FOR_A_SUM / max(squares, 1.0))
        rules = rules._replace(n_sums=4, square_scale=scale)
    min_split, min_leaf = (
        float(size if isinstance(size, Integral) else math.ceil(size * weight))
        for size in (settings.min_samples_split, settings.min_samples_leaf)
    )
    alpha, alpha_merge = logarithms(np.array([settings.alpha, settings.alpha_merge])).tolist()
    unit = sampling.unit * sampling.rate
    limits = Limits(unit, weight, min_split, min_leaf, alpha, alpha_merge, table.bin_values)
    given = plain.seed, plain.layout, sampling, rules
    builder = ForkBuilder(*given, learner=settings.learner, limits=limits, pruning=settings.pruning)
    state = _BYTES_PER_ROW + 3 * table.row_bytes  # for its copies of the codes
    settings = replace(settings, strategy=choose_strategy(settings.strategy, table, runner, state))
    return as_one_tree(fit_forest(table, runner, settings, builder=builder), table)


def _sum_squares(block: Block, builder: Builder) -> ExactSums:
    samples = draw_bag(block, builder.sampling, 0)
    deviations = (samples["target"] - builder.rules.centre) * builder.rules.scale
    return ExactSums.of(deviations * deviations * samples["weight"])
