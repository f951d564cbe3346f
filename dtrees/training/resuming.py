"""Start a fit from the trees of an earlier one: a warm start, or a checkpoint."""

from collections.abc import Callable

from dtrees.errors import InputError, warn
from dtrees.io.container import digest_of
from dtrees.io.migrations.finished_trees import find_checkpoint, in_codes_of
from dtrees.io.storage import within
from dtrees.model.ensemble import Ensemble
from dtrees.targets.target import Target
from dtrees.training.checkpoint import Checkpoint
from dtrees.training.encoded import EncodedTable
from dtrees.training.identity import Identity, identity_of
from dtrees.training.settings import FitSettings
from dtrees.tree import KERNEL_VERSION, Layout


def resume(
    settings: FitSettings,
    table: EncodedTable,
    parameters: Identity,
    leaf_target: Target,
    earlier: Ensemble | None,
    widened: Callable[[Layout], Layout] = lambda layout: layout,
) -> tuple[EncodedTable, Checkpoint]:
    """The table in the codes of any kept trees, and the checkpoint, which has their seed.

    `widened` adds any columns that the trees have besides the table's.
    """
    seed, adopts_seed = settings.seed, settings.seed_is_drawn and earlier is None
    if earlier is not None:
        table = in_codes_of(earlier, table)
        seed = earlier.origin.seed if settings.seed_is_drawn else seed
    if (shared := settings.checkpoint) is None:
        return table, Checkpoint(None, widened(table.schema.layout), leaf_target, seed, adopts_seed)
    identity = identity_of(parameters, table)
    folder = within(shared, f"fit-{digest_of(identity)}")
    checkpoint = Checkpoint(folder, widened(table.schema.layout), leaf_target, seed, adopts_seed)
    if not checkpoint.spans and (
        found := find_checkpoint(shared, identity, table, settings, None if adopts_seed else seed)
    ):
        folder, table = found
        checkpoint = Checkpoint(
            folder, widened(table.schema.layout), leaf_target, seed, adopts_seed
        )
    return table, checkpoint


def check_warm_start(
    earlier: Ensemble, table: EncodedTable, is_alike: bool, parameters: str
) -> None:
    """Raise unless the rows and the family's own `parameters` match the earlier fit."""
    origin = earlier.origin
    has_same_rows = (origin.n_rows, origin.checksum) == (table.n_rows, table.totals.checksum)
    if not (is_alike and has_same_rows and earlier.schema.layout.equals(table.schema.layout)):
        raise InputError(
            "warm_start adds trees for the same rows, columns, weights and groups, sparse or "
            f"dense as before, with the same max_bins, {parameters}, and one of those has changed. "
            "Pass what the last fit took, or set warm_start=False to start again."
        )
    if origin.kernel_version != KERNEL_VERSION:
        warn("Another release of dtrees grew the first trees, so a new fit may differ.")
