"""The rows that early stopping holds out, and that no round of the model may have learnt."""

from typing import NamedTuple

from dtrees.errors import InputError
from dtrees.model.contents import Keys
from dtrees.model.fitted import Fit
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.fold_assignment import Scheme, assign_within_fit, with_folds

ATTRIBUTE = "holdout"  # of a fit: the fields of `Holdout`, or None if it may have learnt any row

KEYS = Keys(share="share", seed="seed", times="times")


class Holdout(NamedTuple):
    """All that decides which rows of a table are held out."""

    share: float
    seed: int
    times: int | None  # their checksum, if the rows have an order

    def marked_in(self, table: EncodedTable) -> EncodedTable:
        """The table with the held-out rows as fold 0."""
        return with_folds(table, assign_within_fit(table, Scheme.holdout(self.share), self.seed))


def checksum_of_times(table: EncodedTable) -> int | None:
    return table.checksum_of("times") if "order" in table.roles else None


def of_warm_start(earlier: Fit, wanted: Holdout) -> Holdout:
    """The earlier fit's holdout, whatever the seed is now, as its rounds learnt all other rows."""
    if not (stored := earlier.attributes[ATTRIBUTE]):
        raise InputError(
            "warm_start keeps rounds that have learnt all rows, or that do not record which ones, "
            "so early stopping has none left to validate on. Pass X_val, set early_stopping=False, "
            "or set warm_start=False to start again."
        )
    holdout = Holdout(**KEYS.unpack(stored))
    if holdout.share != wanted.share:
        raise InputError(
            f"warm_start keeps rounds that held out validation_fraction={holdout.share}, and have "
            "learnt all other rows. Set that again, pass X_val, or set warm_start=False to start "
            "again."
        )
    if holdout.times != wanted.times:
        raise InputError(
            "warm_start keeps rounds whose held-out rows followed from another order of the rows, "
            "and they have learnt all others. Pass X_val, or set warm_start=False to start again."
        )
    return holdout
