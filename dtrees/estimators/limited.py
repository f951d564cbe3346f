"""The limits on growth that single trees and forests share."""

from dataclasses import dataclass

from dtrees.estimators.base import TreeEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class Limited(TreeEstimator):
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float | str = 0.0
