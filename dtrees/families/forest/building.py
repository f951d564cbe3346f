"""A forest's parameters, and the tree builder that follows from them and a table's totals."""

from dataclasses import dataclass
from numbers import Integral

from dtrees.errors import InputError
from dtrees.families.forest.shortcuts import with_shortcuts
from dtrees.targets.totals import Totals
from dtrees.training.encoded import EncodedTable
from dtrees.training.identity import Identity, unless_default
from dtrees.training.settings import (
    ROOM_FOR_A_SUM,
    FitSettings,
    Settings,
    class_weights,
    count_rows,
    power_of_two_within,
    total_weight,
)
from dtrees.training.weights import weight_of_a_row
from dtrees.tree import UNLIMITED, Builder
from dtrees.tree.bag import MAX_COUNT, MAX_RATE, Sampling

_ROOM_FOR_A_WEIGHT = 2.0**32 - 2 * MAX_COUNT  # rounding may add one to each draw
_MOST_DRAWS = 1e150


@dataclass(frozen=True, kw_only=True)
class CollectionSettings(FitSettings):
    """The parameters that say where a forest's finished trees go, and how they are used."""

    oob_score: bool = False
    voting: str = "soft"
    keep_quantiles: bool = False
    keeps_max_samples: bool = False  # whether a warm start has the same fraction as before
    store: str | None = None  # an absolute path, or a URL


@dataclass(frozen=True, kw_only=True)
class ForestSettings(Settings, CollectionSettings):
    criterion: str
    min_samples_split: float
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    ccp_alpha: float | str  # a number, or "cv"
    bootstrap: bool = False
    max_samples: float | None = None
    random_cuts: bool = False
    orders_levels_at_each_node: bool = False
    is_exact: bool = True  # whether each node must try every cut, on all its rows
    draws_evenly: bool = False  # whether weights only weigh, as with groups, and draw no row


# A regression tree without limits, from which a family sets its own.
PLAIN = ForestSettings(
    seed=0,
    seed_is_drawn=False,
    strategy="auto",
    criterion="squared_error",
    max_depth=None,
    max_leaf_nodes=None,
    max_features=None,
    min_samples_leaf=1,
    min_samples_split=2,
    min_weight_fraction_leaf=0.0,
    min_impurity_decrease=0.0,
    ccp_alpha=0.0,
    is_exact=False,
)


def make_builder(settings: ForestSettings, table: EncodedTable) -> Builder:
    target, totals, layout = table.target, table.totals, table.schema.layout
    sampling = _sampling(settings, table)
    n_sums = target.n_pure or target.n_outputs + 1  # by class, or the weight and each output
    rules = settings.rules(target.criteria[settings.criterion], n_sums, table)._replace(
        centre=target.zero,
        scale=_scale(sampling, totals),
        min_split_rows=max(2, count_rows(settings.min_samples_split, totals.n_rows)),
        random_cuts=settings.random_cuts,
        set_words=layout.set_words * settings.orders_levels_at_each_node,
        multi_output=target.multi_output,
    )
    builder = Builder(
        settings.seed,
        layout,
        sampling,
        rules,
        float(settings.min_weight_fraction_leaf),
        float(settings.min_impurity_decrease),
        balances_each_bag=settings.class_weight == "balanced_subsample",
        ccp_alpha=float(settings.ccp_alpha),
    )
    return builder if settings.is_exact else with_shortcuts(builder, table)


def shaping_parameters(builder: Builder, table: EncodedTable, strategy: str) -> Identity:
    """All that shapes a forest's trees, except the seed and the rows."""
    rules, sampling = builder.rules, builder.sampling
    always = {
        "criterion": rules.criterion,
        "n_classes": table.target.n_pure,
        "centre": rules.centre,
        "scale": rules.scale,
        "max_features": rules.max_features,
        "bootstrap": sampling.bootstrap,
        "rate": sampling.rate,
        "unit": sampling.unit,
        "class_weights": sampling.class_weights.tolist(),
        "n_codes": table.schema.layout.n_codes.tolist(),
        "n_rows": table.n_rows,
    }
    optional = {
        "max_depth": (rules.max_depth, UNLIMITED),
        "max_leaves": (rules.max_leaves, UNLIMITED),
        "min_split_rows": (rules.min_split_rows, 2),
        "min_leaf_rows": (rules.min_leaf_rows, 1),
        "random_cuts": (rules.random_cuts, False),
        "set_words": (rules.set_words, 0),
        "compact_rows": (rules.compact_rows, 0),
        "directions": (rules.directions.tolist(), []),
        "group_rate": (sampling.group_rate, 0),
        "min_weight_fraction_leaf": (builder.min_weight_fraction_leaf, 0),
        "min_impurity_decrease": (builder.min_impurity_decrease, 0),
        "balances_each_bag": (builder.balances_each_bag, False),
        "ccp_alpha": (builder.ccp_alpha, 0),
        "partitions": (table.lengths if strategy == "per_partition" else None, None),
    }
    return always | unless_default(optional) | (builder.refit.identity if builder.refit else {})


def _sampling(settings: ForestSettings, table: EncodedTable) -> Sampling:
    by_class = class_weights(settings.class_weight, table)
    row_weight = weight_of_a_row(table, by_class)
    totals, has_groups = table.totals, "groups" in table.roles or settings.draws_evenly
    factors, n_rows = by_class if len(by_class) else 1.0, totals.n_rows
    weight = total_weight(totals, by_class)
    in_rows = weight if row_weight == 1 else round(weight / row_weight)
    n_draws = n_rows if has_groups else _count_draws(settings.max_samples, n_rows, in_rows)
    rate, group_rate = n_draws / weight, 0.0
    heaviest = float((totals.heaviest * factors).max())
    if not settings.bootstrap:
        rate = power_of_two_within(rate)  # so that whole weights stay exact
        heaviest_row, heaviest_bag = heaviest * rate, n_rows
    elif has_groups:
        group_rate = min(MAX_RATE, _count_draws(settings.max_samples, n_rows, n_rows) / n_rows)
        heaviest_row, heaviest_bag = MAX_COUNT * heaviest * rate, MAX_COUNT * 2 * n_rows
    else:
        heaviest_row = MAX_COUNT * max(1.0, heaviest * rate / MAX_RATE)
        heaviest_bag = MAX_COUNT * (n_rows + n_draws)
    unit = power_of_two_within(
        min(_ROOM_FOR_A_WEIGHT / heaviest_row, ROOM_FOR_A_SUM / heaviest_bag)
    )
    return Sampling(bool(settings.bootstrap), rate, unit, by_class, group_rate)


def _count_draws(max_samples: float | None, n_rows: int, weight: float) -> int:
    if max_samples is None or isinstance(max_samples, Integral):
        return int(max_samples or n_rows)
    if max_samples * weight > _MOST_DRAWS:
        raise InputError(
            f"max_samples={max_samples} of a total weight of {weight:g} is over {_MOST_DRAWS:g} "
            "draws for each tree. Lower it."
        )
    return max(1, int(max_samples * weight))


def _scale(sampling: Sampling, totals: Totals) -> float:
    """The largest scale at which no bag's sum of weighted targets can overflow."""
    plain, weighted, _ = totals.deviations.floats()
    bound = plain * (sampling.unit + 1) + weighted * sampling.rate * sampling.unit
    if not bound:
        return 1.0
    return power_of_two_within(ROOM_FOR_A_SUM / max(MAX_COUNT * float(bound), 1e-280))
