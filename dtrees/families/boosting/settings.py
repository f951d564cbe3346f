"""A booster's parameters, and what follows from them and a table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from dtrees.errors import InputError, warn
from dtrees.kernels import Array
from dtrees.messages import listing
from dtrees.model.statistics import Columns, Statistics
from dtrees.table.schema import Schema
from dtrees.targets.losses.catalogue import loss_for
from dtrees.targets.losses.custom import Custom
from dtrees.targets.losses.derivatives import TRAINING, UNUSED, VALIDATION
from dtrees.targets.losses.loss import Loss
from dtrees.training.constraints import groups_of
from dtrees.training.encoded import EncodedTable
from dtrees.training.identity import Identity, unless_default
from dtrees.training.settings import Settings, class_weights, count_candidates
from dtrees.training.weights import weight_of_a_row
from dtrees.tree.block import Block
from dtrees.tree.grow.bundles import most_bundles
from dtrees.tree.grow.gradient_rule import Search
from dtrees.tree.grow.whole import grows_whole
from dtrees.tree.layout import MOST_CODES_IN_A_SET, Layout
from dtrees.tree.rules import Rules
from dtrees.tree.split.criteria import SQUARED_ERROR

TREE_STATE = 20  # bytes a row, for each tree that is growing
# The parameters that may be "auto", with what that means where nothing is searched.
UNSEARCHED: dict[str, Any] = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "max_depth": 6,
    "subsample": 1.0,
    "max_features": None,
    "max_cuts": None,
    "l2_regularization": 1,
    "min_child_weight": 1,
}


@dataclass(frozen=True, kw_only=True)
class BoostSettings(Settings):
    loss: str | Callable[[Array, Array], object]
    learning_rate: float
    min_child_weight: float
    l1_regularization: float
    l2_regularization: float
    category_smoothing: float
    interaction_cst: Any
    subsample: float
    max_cuts: int | None
    early_stopping: bool | str
    validation_fraction: float | None
    n_iter_no_change: int
    tol: float
    scoring: str | None  # a metric of the report, or None for the loss
    scoring_sign: int
    scoring_as_given: str | None
    keep_best: bool
    callback: Callable[[int, dict[str, float]], Any] | None
    offset_name: str | None  # as in `Boosted`
    automatic: tuple[str, ...]  # the parameters that were left at "auto"
    category_statistics: bool | str
    sources: tuple[Columns, ...] = ()  # the columns and pairs that get statistics
    unused: tuple[int, ...] = ()  # the columns that no tree splits
    quantile: float | None = None
    power: float = 1.5
    delta: float = 1.0

    @property
    def wants_statistics(self) -> bool:
        """Whether they were asked for, and not left to held-out rows."""
        return self.category_statistics not in ("auto", False)

    def loss_on(self, table: EncodedTable) -> Loss:
        target, is_function = table.target, callable(self.loss)
        if target.n_outputs > 2 and (is_function or "offset" in table.roles):
            raise InputError(
                f"{'A function as loss' if is_function else 'An offset'} needs one raw score for "
                f"each row, and {target.n_outputs} classes have one each. Leave it out, or fit "
                "one class against the rest."
            )
        if callable(self.loss):
            return cast(type[Custom], loss_for(Custom.name, target))(target, function=self.loss)
        kind = loss_for(self.loss, target)
        return kind.of(target, vars(self).get(kind.parameter_name))


@dataclass(frozen=True)
class Config:
    """All that a worker needs to boost, besides rows."""

    seed: int
    layout: Layout
    code_type: np.dtype
    loss: Loss
    class_weights: Array
    row_weight: float  # by which the table's weights are divided
    rules: Rules  # except the limits that follow each round's scales
    learning_rate: float
    min_child_weight: float
    l1: float
    l2: float
    smoothing: float  # `category_smoothing`, or 0 if there are no categories
    groups: Array  # of the columns that may interact
    subsample: float
    validation_share: float
    scoring: str | None  # the metric to monitor, if it is not the loss
    is_sparse: bool
    usable: Array  # the columns that trees may split
    n_together: int = 1  # how many of a round's trees grow side by side

    @staticmethod
    def of(settings: BoostSettings, table: EncodedTable, validation_share: float) -> "Config":
        schema, by_class = table.schema, class_weights(settings.class_weight, table)
        row_weight = weight_of_a_row(table, by_class)
        table.check_squares("boosting")
        categories = schema.layout.category_columns
        if settings.max_cuts and schema.is_sparse:
            raise InputError("max_cuts needs dense rows, and these stay sparse. Set it to None.")
        rules = settings.rules(SQUARED_ERROR, 2, table)._replace(
            set_words=schema.layout.set_words, max_cuts=min(int(settings.max_cuts or 0), 2**16)
        )
        return Config(
            settings.seed,
            schema.layout,
            schema.code_type,
            settings.loss_on(table),
            by_class,
            row_weight,
            rules,
            float(settings.learning_rate),
            float(settings.min_child_weight),
            float(settings.l1_regularization),
            float(settings.l2_regularization),
            float(settings.category_smoothing) * bool(len(categories)),
            groups_of(settings.interaction_cst, table),
            float(settings.subsample),
            validation_share,
            settings.scoring,
            schema.is_sparse,
            np.arange(len(schema.names)),
        )

    def for_columns(
        self, settings: BoostSettings, statistics: Statistics, schema: Schema
    ) -> "Config":
        """For the trees' own columns, which `schema` describes: less unused ones, with statistics.

        A statistic has no monotonic constraint, and may interact wherever all its features may.
        """
        usable = np.setdiff1d(np.arange(len(schema.names)), settings.unused)
        directions = self.rules.directions
        rules = self.rules._replace(
            max_features=count_candidates(settings.max_features, len(usable)),
            directions=np.pad(directions, (0, len(statistics.sources) * bool(len(directions)))),
        )
        added = [self.groups[:, list(columns)].all(axis=1) for columns in statistics.sources]
        groups = np.ascontiguousarray(np.column_stack([self.groups, *added]))
        return replace(self, layout=schema.layout, rules=rules, groups=groups, usable=usable)

    @property
    def n_scores(self) -> int:
        return self.loss.n_scores

    @property
    def state_per_row(self) -> int:
        """The bytes for a row's raw scores, derivatives, nodes in growing trees and bundles."""
        bundled = 0 if self.is_sparse else most_bundles(self.layout) * self.code_type.itemsize
        return 8 * self.n_scores + 20 + TREE_STATE * self.n_together + bundled

    @property
    def n_statistics(self) -> int:
        return 2 + (self.rules.min_leaf_rows > 1)

    @property
    def grows_whole(self) -> bool:
        """Whether a shard that has all training rows could grow each tree in one call."""
        return not self.is_sparse and grows_whole(self.layout, self.rules, self.n_statistics)

    def new_search(self) -> Search:
        return Search.allocate(self.layout, self.rules, self.code_type, self.groups, self.usable)

    def weights(self, block: Block) -> Array:
        """The rows' weights times their classes'. Empty when every row weighs one."""
        if not len(self.class_weights):
            return block.weights
        by_class = self.class_weights[block.targets]
        return by_class * block.weights if len(block.weights) else by_class

    def roles(self, block: Block, is_held_out: bool) -> Array:
        roles = np.full(len(block), VALIDATION if is_held_out else TRAINING, np.uint8)
        if len(block.folds):
            roles[block.folds == 0] = VALIDATION
        if len(weights := self.weights(block)):
            roles[weights == 0] = UNUSED
        return roles


def warn_of_crowded_sets(schema: Schema) -> None:
    categories = schema.layout.category_columns
    if len(crowded := categories[schema.layout.n_codes[categories] > MOST_CODES_IN_A_SET]):
        warn(
            f"{listing(schema.names[column] for column in crowded)}: boosting cannot regroup "
            "so many levels, and cuts them in sorted order. Set max_bins to 1000 or less."
        )


def shaping_parameters(settings: BoostSettings, config: Config) -> Identity:
    """All that shapes a booster's trees, except the seed and the rows."""
    names = ["loss", "quantile", "learning_rate", "l2_regularization", "subsample"]
    names += ["max_depth", "max_leaf_nodes", "min_samples_leaf", "min_child_weight", "max_features"]
    always = {name: getattr(settings, name) for name in names}
    always |= {"share": config.validation_share, "class_weights": config.class_weights}
    if (name := config.loss.parameter_name) not in ("", "quantile"):
        always[name] = config.loss.parameter
    optional = {
        "l1_regularization": (config.l1, 0),
        "category_smoothing": (config.smoothing, 0),
        "directions": (config.rules.directions.tolist(), []),
        "groups": (config.groups.tolist(), []),
        "max_cuts": (config.rules.max_cuts, 0),
        "statistics": (settings.sources, ()),
        "unused": (settings.unused, ()),
        "row_weight": (config.row_weight, 1),
    }
    return always | unless_default(optional)
