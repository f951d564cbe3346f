"""Start a fit from the trees of an earlier one: a warm start, or a checkpoint."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Any

from dtrees.errors import InputError, warn
from dtrees.model.ensemble import Ensemble
from dtrees.targets.target import Target
from dtrees.training.checkpoint import Checkpoint, holds_version_1
from dtrees.training.encoded import EncodedTable
from dtrees.training.identity import of_trees
from dtrees.training.settings import FitSettings
from dtrees.tree import KERNEL_VERSION, UNLIMITED, Trees


class Journal:
    """The seed that a fit goes on with, and its checkpoint if it has one."""

    def __init__(
        self,
        settings: FitSettings,
        table: EncodedTable,
        identity: dict[str, Any],
        earlier: Ensemble | None,
    ) -> None:
        self._layout, self._checkpoint, seeds = table.schema.layout, None, [settings.seed]
        if settings.checkpoint is not None:
            has_new_codes = table.as_released is not None
            self._checkpoint = Checkpoint(
                settings.checkpoint, of_trees(identity, table), has_new_codes
            )
            seeds += self._checkpoint.stored_seeds()
        seeds += [earlier.origin.seed] if earlier else []
        self.seed = seeds[-1] if settings.seed_is_drawn else settings.seed
        self._unwritten: list[tuple[int, Trees]] = []
        self._written_at = -math.inf

    def stored(self, leaves: Target, n_trees: int) -> Iterable[tuple[int, Trees]]:
        """Batches of trees, each with the index of its first."""
        if self._checkpoint is None:
            return []
        return self._checkpoint.read(self.seed, self._layout, leaves, n_trees)

    def has_trees(self, leaves: Target) -> bool:
        return any(self.stored(leaves, UNLIMITED))

    def predates(self, version: int) -> bool:
        """Whether an earlier format version wrote any of its trees."""
        return self._checkpoint is not None and self._checkpoint.predates(version, self.seed)

    def add(self, first: int, trees: Trees, patience: float = 0.0) -> None:
        """Batches that follow each other may wait so many seconds, to be written as one."""
        if self._checkpoint is not None:
            self._unwritten.append((first, trees))
            if time.monotonic() >= self._written_at + patience:
                self.flush()

    def flush(self) -> None:
        if self._checkpoint is not None and self._unwritten:
            trees = Trees.join([trees for _, trees in self._unwritten])
            self._checkpoint.write(self.seed, self._unwritten[0][0], trees)
            self._unwritten, self._written_at = [], time.monotonic()


def in_codes_to_resume(
    table: EncodedTable,
    settings: FitSettings,
    earlier: Ensemble | None,
    has_stored_trees: Callable[[EncodedTable], bool],
) -> EncodedTable:
    """Trees of format version 1 go on with the codes that they were grown on."""
    if table.as_released is None:
        return table
    if earlier is not None:
        is_so = earlier.origin.checksum == table.totals.checksum
        return table if is_so and earlier.schema.equals(table.schema) else table.as_released()
    if not settings.checkpoint or has_stored_trees(table):
        return table
    if not holds_version_1(settings.checkpoint):
        return table
    released = table.as_released()
    return released if has_stored_trees(released) else table


def check_warm_start(earlier: Ensemble, table: EncodedTable, fits: bool, parameters: str) -> None:
    """`fits` says whether these parameters, which are the family's own, are as they were."""
    origin = earlier.origin
    has_same_rows = (origin.n_rows, origin.checksum) == (table.n_rows, table.totals.checksum)
    if not (fits and has_same_rows and earlier.schema.layout.equals(table.schema.layout)):
        raise InputError(
            "warm_start adds trees for the same rows, columns, weights and groups, sparse or "
            f"dense as before, with the same max_bins, {parameters}, and one of those has changed. "
            "Pass what the last fit took, or set warm_start=False to start again."
        )
    if origin.kernel_version != KERNEL_VERSION:
        warn("Another release of dtrees grew the first trees, so a new fit would differ.")
