"""Trees that split on a surrogate target, and then fill their leaves from their bags."""

from typing import Any, Protocol

from dtrees.kernels import Array
from dtrees.tree.bag import Sampling
from dtrees.tree.block import Block
from dtrees.tree.draft import Draft
from dtrees.tree.predict.walk import Predictor
from dtrees.tree.trees import Trees


class Refit(Protocol):
    """What a family gives the builder to grow such trees, as survival and causal forests do."""

    @property
    def trees_per_bag(self) -> int:
        """1, or 2 for pairs whose keys differ only in the last bit."""

    @property
    def gain_scale(self) -> float:
        """How much larger the surrogate targets are than those in which a gain is stated."""

    @property
    def identity(self) -> dict[str, Any]:
        """Its own settings that shape the trees."""

    def samples(
        self, block: Block, sampling: Sampling, key: int, buffer: Array | None, among: Array
    ) -> Array:
        """As `draw_bag`, with the surrogate targets and their weights."""

    def credited(self, draft: Draft) -> Array:
        """The gain of each node that counts towards the importances."""

    def tally(self, tree: Predictor, blocks: list[Block], sampling: Sampling) -> Any:
        """What the rows of these blocks add to the tree's leaves."""

    def filled(self, tree: Trees, tallies: list[Any], unit: float) -> Trees:
        """The tree with its final leaves. `unit` is the weight of an average row."""
