"""A booster's parameters, and what follows from them and a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dtrees.errors import listing, warn
from dtrees.kernels import Array
from dtrees.kernels.hashing import named_key
from dtrees.model.boosted import count_outputs
from dtrees.targets.losses import loss as losses
from dtrees.targets.losses.loss import TRAINING, UNUSED, VALIDATION, Objective
from dtrees.training.encoded import EncodedTable
from dtrees.training.forest.settings import (
    class_weights,
    count_candidates,
    count_rows,
    limit,
    total_weight,
)
from dtrees.tree.bag import choose_rows
from dtrees.tree.rules import MOST_CODES_IN_A_SET, SQUARED_ERROR, Block, Layout, Rules

_LOSSES = {
    "squared_error": losses.SQUARED,
    "absolute_error": losses.PINBALL,
    "quantile": losses.PINBALL,
    "poisson": losses.POISSON,
}


@dataclass(frozen=True)
class BoostSettings:
    """Checked parameters."""

    seed: int
    seed_is_drawn: bool
    n_estimators: int
    loss: str
    learning_rate: float
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_leaf: float
    min_child_weight: float
    max_features: float | str | None
    l2_regularization: float
    subsample: float
    early_stopping: bool | str
    validation_fraction: float | None
    n_iter_no_change: int
    tol: float
    strategy: str
    checkpoint: Any
    quantile: float | None = None
    class_weight: Any = None


@dataclass(frozen=True)
class Plan:
    """All that a worker needs, besides rows."""

    seed: int
    layout: Layout
    code_type: np.dtype
    objective: Objective
    n_classes: int
    class_weights: Array
    rules: Rules  # but for the limits that follow each round's scales
    learning_rate: float
    min_child_weight: float
    l2: float
    subsample: float
    validation_share: float

    @staticmethod
    def of(settings: BoostSettings, table: EncodedTable, validation_share: float) -> "Plan":
        schema, n_classes = table.coding.schema, table.coding.n_classes
        by_class = class_weights(settings.class_weight, table.coding.classes, table.totals)
        total_weight(table.totals, by_class)  # which refuses a total of zero
        crowded = [
            column
            for column in schema.layout.category_columns
            if schema.layout.n_codes[column] > MOST_CODES_IN_A_SET
        ]
        if crowded:
            warn(
                f"{listing(schema.names[column] for column in crowded)}: boosting cannot regroup "
                "so many levels, and cuts them in sorted order. Set max_bins to 1000 or less."
            )
        loss = _LOSSES.get(settings.loss, losses.SOFTMAX if n_classes > 2 else losses.LOGISTIC)
        quantile = settings.quantile if settings.loss == "quantile" else None
        rules = Rules(
            criterion=SQUARED_ERROR,
            n_classes=0,
            centre=0.0,
            scale=1.0,
            max_features=count_candidates(settings.max_features, len(schema.names)),
            max_depth=limit(settings.max_depth),
            max_leaves=limit(settings.max_leaf_nodes),
            min_leaf_rows=count_rows(settings.min_samples_leaf, table.totals.n_rows),
            set_words=schema.layout.set_words,
        )
        return Plan(
            settings.seed,
            schema.layout,
            schema.code_type,
            Objective(loss, float(quantile or 0.5)),
            n_classes,
            by_class,
            rules,
            float(settings.learning_rate),
            float(settings.min_child_weight),
            float(settings.l2_regularization),
            float(settings.subsample),
            validation_share,
        )

    @property
    def n_outputs(self) -> int:
        return count_outputs(self.n_classes)

    @property
    def state_per_row(self) -> int:
        """In bytes: the raw scores, the derivatives and the row's place in the tree."""
        return 8 * self.n_outputs + 40

    def weights(self, block: Block) -> Array:
        """With those of the classes. Empty when every row weighs one."""
        if not len(self.class_weights):
            return block.weights
        by_class = self.class_weights[block.targets]
        return by_class * block.weights if len(block.weights) else by_class

    def roles(self, block: Block, is_held_out: bool) -> Array:
        roles = np.full(len(block), VALIDATION if is_held_out else TRAINING, np.uint8)
        if self.validation_share:
            roles[choose_rows(block, named_key(self.seed, "validation"), self.validation_share)] = (
                VALIDATION
            )
        if len(weights := self.weights(block)):
            roles[weights == 0] = UNUSED
        return roles
