"""Find the trees that an earlier release finished, so that a fit goes on from them.

Those releases named folders and files by other identities, which this derives from today's. The
trees are kept as they are, and the rest grow by today's rules. Only the codes must stay those of
the kept trees: version 1 had none for levels and extremes that the survey's sample missed.
Up to version 3, a sparse table with column names was read as a dense one, with another checksum.
Version 1 of the kernel searched every node exactly.
"""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

from dtrees.errors import warn
from dtrees.io.container import digest_of, version_of
from dtrees.io.storage import names_in, shown, within

if TYPE_CHECKING:
    from dtrees.model.ensemble import Ensemble
    from dtrees.training.encoded import EncodedTable
    from dtrees.training.identity import Identity
    from dtrees.training.settings import FitSettings

# For each earlier way to make codes, how its `Request` differs from today's.
EARLIER_CODES: list[dict[str, Any]] = [{"completes_schema": False, "may_stay_sparse": False}]
FIRST_VERSIONS = {"versions": [1, 1]}  # of the bags and the kernel, in an identity
_ONLY_IN_STORES = ("names", "edges", "levels", "labels", "targets", "versions", "voting")


def in_codes_of(earlier: Ensemble, table: EncodedTable) -> EncodedTable:
    """The table for a warm start: in the codes of version 1, if the model has those."""

    def suits(one: EncodedTable) -> bool:
        has_same_codes = one.totals.checksum == earlier.origin.checksum
        return has_same_codes and earlier.schema.layout.equals(one.schema.layout)

    if table.n_rows == earlier.origin.n_rows and not suits(table):
        table = old if suits(old := _in_codes_of_version_1(table)) else table
    return replace(table, read_again=None)  # so that no checkpoint changes the codes again


def find_checkpoint(
    folder: str, identity: Identity, table: EncodedTable, settings: FitSettings, seed: int | None
) -> tuple[str, EncodedTable] | None:
    """This fit's subfolder and the table in its codes, if it has trees of `seed`, or of any."""
    identity = _of_first_kernel(identity)
    last = within(folder, f"fit-{digest_of(identity)}")
    if _oldest_version(last, "" if seed is None else f"{seed}-") < math.inf:
        return last, table
    names = {name for name in _listed(folder) if re.fullmatch("[0-9a-f]{20}(-2)?", name)}

    def oldest(name: str) -> float:
        prefix = "" if seed is None else f"{seed}-"
        return _oldest_version(within(folder, name), prefix) if name in names else math.inf

    def search(table: EncodedTable, versions: range) -> tuple[str, EncodedTable] | None:
        for old, last_version in _of_checkpoints(identity, table, settings):
            for name in digest_of(old) + "-2", digest_of(old):  # "-2" if version 1's codes differed
                if (version := oldest(name)) in versions and version <= last_version:
                    _warn_of_other_holdout(within(folder, name), old)
                    return within(folder, name), table
        return None

    found = search(table, range(2, 4)) if names else None
    if found is None and names and (dense := _as_dense(table)):
        found = search(dense, range(2, 4))
    if found is None and any(oldest(name) == 1 for name in names):
        return search(_in_codes_of_version_1(table), range(1, 2))
    return found


def is_store_of(
    folder: str, digest: str, identity: Identity, table: EncodedTable, settings: FitSettings
) -> bool:
    """Whether an earlier release gave this digest to the pieces of this fit."""
    identity = _of_first_kernel(identity)

    def is_of(checksum: int) -> bool:
        first = _without(identity, "categories") | {"checksum": checksum}
        for old, last_version in _of_forests(first, table, settings):
            if digest_of(old) == digest:
                return last_version == 3 or _oldest_version(folder, digest) <= last_version
        return False

    if digest_of(identity) == digest or is_of(table.totals.checksum):
        return True
    dense = _as_dense(table) if _oldest_version(folder, digest) <= 3 else None
    return dense is not None and is_of(dense.totals.checksum)


def _of_first_kernel(identity: Identity) -> Identity:
    return _without(identity, "compact_rows") | FIRST_VERSIONS


def _as_dense(table: EncodedTable) -> EncodedTable | None:
    """The table as version 3 read it, if that was dense and it is now sparse."""
    if not (table.schema.is_sparse and table.schema.selection.by_name and table.read_again):
        return None
    return replace(table.read_again(may_stay_sparse=False), target=table.target)


def _in_codes_of_version_1(table: EncodedTable) -> EncodedTable:
    if table.read_again is None:
        return table
    return replace(table.read_again(**EARLIER_CODES[0]), target=table.target)


def _of_checkpoints(
    identity: Identity, table: EncodedTable, settings: FitSettings
) -> Iterator[tuple[Identity, int]]:
    """Each identity that the fit had, newest first, with the last version that gave it."""
    identity = _without(identity, *_ONLY_IN_STORES) | {"checksum": table.totals.checksum}
    if "loss" in identity:
        return _of_boosters(identity, table)
    return _of_forests(identity | {"n_codes": table.schema.layout.n_codes}, table, settings)


def _of_boosters(identity: Identity, table: EncodedTable) -> Iterator[tuple[Identity, int]]:
    identity = identity | {"stratified": True} if identity["share"] else _without(identity, "times")
    found = [(identity, 3)]  # with three or more classes, that of `hessian_factor=2`
    if (n_classes := table.target.n_outputs) > 2:
        found.insert(0, (identity | {"hessian_factor": n_classes / (n_classes - 1)}, 3))
    lacked = (["stratified", "times"], 2), (["row_weight"], 2), (["category_smoothing"], 1)
    for keys, last_version in lacked:
        if keys[0] in identity:
            found += [(_without(old, *keys), last_version) for old, _ in found]
    return iter(found)


def _of_forests(
    identity: Identity, table: EncodedTable, settings: FitSettings
) -> Iterator[tuple[Identity, int]]:
    """Before version 3, a float `max_samples` was a fraction of even the lightest total weight.

    Such bags are subsets of today's, so a row that is out of today's bag was out of theirs too.
    """
    yield identity, 3
    fraction, totals = getattr(settings, "max_samples", None), table.totals
    if "rate" not in identity or "group_rate" in identity or isinstance(fraction, Integral | None):
        return
    factors = identity["class_weights"] or 1.0
    weight = math.fsum(totals.weights.floats() * factors)
    n_draws = max(1, int(fraction * weight))
    rate = n_draws / weight
    heaviest_row = 15 * max(1.0, float((totals.heaviest * factors).max()) * rate / 2)
    unit = _power_of_two(min((2**32 - 30) / heaviest_row, 2**61 / (15 * (totals.n_rows + n_draws))))
    plain, weighted, _ = totals.deviations.floats()
    bound = float(plain * (unit + 1) + weighted * rate * unit)
    scale = _power_of_two(2**61 / max(15 * bound, 1e-280)) if bound else 1.0
    yield identity | {"rate": rate, "unit": unit, "scale": scale}, 2


def _power_of_two(limit: float) -> float:
    return math.ldexp(0.5, math.frexp(limit)[1])


def _without(identity: Identity, *keys: str) -> Identity:
    return {key: value for key, value in identity.items() if key not in keys}


def _listed(folder: str) -> set[str]:
    with contextlib.suppress(Exception):  # another user's subfolder may be closed
        return names_in(folder)
    return set()


def _oldest_version(folder: str, prefix: str) -> float:
    """The lowest format version among the tree files with this prefix, or infinity."""
    versions = [math.inf]
    for name in _listed(folder):
        if name.startswith(prefix) and name.endswith(".trees") and versions[-1] > 1:
            with contextlib.suppress(Exception):  # the fit warns if it needs this file
                versions.append(version_of(within(folder, name)) or math.inf)
    return min(versions)


def _warn_of_other_holdout(folder: str, identity: Identity) -> None:
    if identity.get("share") and "stratified" not in identity:
        warn(
            f"The fit keeps the trees in {shown(folder)}, for which an earlier release held out "
            "other rows. They have learnt most of the validation rows, so validation_score_ is too "
            "good, and early stopping may choose the wrong round. For a new fit, use a new folder."
        )
