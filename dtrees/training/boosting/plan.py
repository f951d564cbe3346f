"""A booster's parameters, and what follows from them and a table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dtrees.errors import listing, warn
from dtrees.kernels import Array, named_key
from dtrees.targets.losses.catalogue import loss_for
from dtrees.targets.losses.derivatives import TRAINING, UNUSED, VALIDATION
from dtrees.targets.losses.loss import Loss
from dtrees.training.encoded import EncodedTable
from dtrees.training.settings import Settings, class_weights, total_weight
from dtrees.tree.bag import choose_rows
from dtrees.tree.rules import MOST_CODES_IN_A_SET, Block, Layout, Rules
from dtrees.tree.split.criteria import SQUARED_ERROR


@dataclass(frozen=True, kw_only=True)
class BoostSettings(Settings):
    loss: str
    learning_rate: float
    min_child_weight: float
    l2_regularization: float
    subsample: float
    early_stopping: bool | str
    validation_fraction: float | None
    n_iter_no_change: int
    tol: float
    quantile: float | None = None

    def identity(self, plan: "Plan") -> dict[str, Any]:
        """What names a checkpoint's folder. The names never change, and a new one may count only
        where it differs from the released rule."""
        return {
            "loss": self.loss,
            "quantile": self.quantile,
            "learning_rate": self.learning_rate,
            "max_depth": self.max_depth,
            "max_leaf_nodes": self.max_leaf_nodes,
            "min_samples_leaf": self.min_samples_leaf,
            "min_child_weight": self.min_child_weight,
            "max_features": self.max_features,
            "l2_regularization": self.l2_regularization,
            "subsample": self.subsample,
            "share": plan.validation_share,
            "class_weights": plan.class_weights,
        }


@dataclass(frozen=True)
class Plan:
    """All that a worker needs, besides rows."""

    seed: int
    layout: Layout
    code_type: np.dtype
    loss: Loss
    class_weights: Array
    rules: Rules  # but for the limits that follow each round's scales
    learning_rate: float
    min_child_weight: float
    l2: float
    subsample: float
    validation_share: float

    @staticmethod
    def of(settings: BoostSettings, table: EncodedTable, validation_share: float) -> "Plan":
        schema, by_class = table.schema, class_weights(settings.class_weight, table)
        total_weight(table.totals, by_class)  # which refuses a total of zero
        table.check_squares("boosting")
        categories = schema.layout.category_columns
        if len(crowded := categories[schema.layout.n_codes[categories] > MOST_CODES_IN_A_SET]):
            warn(
                f"{listing(schema.names[column] for column in crowded)}: boosting cannot regroup "
                "so many levels, and cuts them in sorted order. Set max_bins to 1000 or less."
            )
        kind = loss_for(settings.loss, table.target)
        parameter = float(getattr(settings, kind.parameter_name)) if kind.parameter_name else None
        rules = settings.rules(SQUARED_ERROR, 2, table)._replace(set_words=schema.layout.set_words)
        return Plan(
            settings.seed,
            schema.layout,
            schema.code_type,
            kind(table.target, parameter),
            by_class,
            rules,
            float(settings.learning_rate),
            float(settings.min_child_weight),
            float(settings.l2_regularization),
            float(settings.subsample),
            validation_share,
        )

    def for_layout(self, layout: Layout) -> "Plan":
        return replace(self, layout=layout, rules=self.rules._replace(set_words=layout.set_words))

    @property
    def n_scores(self) -> int:
        return self.loss.n_scores

    @property
    def state_per_row(self) -> int:
        """In bytes: the raw scores, the derivatives and the row's place in the tree."""
        return 8 * self.n_scores + 40

    @property
    def n_statistics(self) -> int:
        return 2 + (self.rules.min_leaf_rows > 1)

    def weights(self, block: Block) -> Array:
        """With those of the classes. Empty when every row weighs one."""
        if not len(self.class_weights):
            return block.weights
        by_class = self.class_weights[block.targets]
        return by_class * block.weights if len(block.weights) else by_class

    def roles(self, block: Block, is_held_out: bool) -> Array:
        roles = np.full(len(block), VALIDATION if is_held_out else TRAINING, np.uint8)
        if self.validation_share:
            key = named_key(self.seed, "validation")
            roles[choose_rows(block, key, self.validation_share)] = VALIDATION
        if len(weights := self.weights(block)):
            roles[weights == 0] = UNUSED
        return roles
