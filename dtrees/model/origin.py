"""Where a model came from."""

from dataclasses import dataclass

from dtrees.tree import BAG_VERSION, KERNEL_VERSION, Sampling


@dataclass(frozen=True)
class Origin:
    """What it takes to recognise the training rows and to draw their bags again."""

    seed: int
    n_rows: int
    checksum: int
    sampling: Sampling
    target_name: str | None = None
    bag_version: int = BAG_VERSION
    kernel_version: int = KERNEL_VERSION
    content: int = 0  # a checksum that ignores order, weights and groups, or 0 if it is unknown
