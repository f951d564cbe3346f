"""Trees that split on a surrogate target, and then fill their leaves from their bags."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from dtrees.kernels import Array
from dtrees.tree.block import Block
from dtrees.tree.predict.walk import Predictor
from dtrees.tree.trees import Trees


class Refit(Protocol):
    """What a family gives the builder to grow such trees, as a survival forest does."""

    @property
    def gain_scale(self) -> float:
        """How much larger the surrogate targets are than those in which a gain is stated."""

    @property
    def identity(self) -> dict[str, Any]:
        """Its own settings that shape the trees."""

    def samples(self, block: Block, draw: Callable[[Block], Array]) -> Array:
        """The bag that `draw` gives, with the surrogate targets and their weights."""

    def tally(self, tree: Predictor, bags: Iterable[tuple[Block, Array]]) -> Any:
        """What the samples of these blocks add to the tree's leaves."""

    def filled(self, tree: Trees, tallies: list[Any], unit: float) -> Trees:
        """The tree with its final leaves. `unit` is the weight of an average row."""
