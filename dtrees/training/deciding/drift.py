"""How far new rows lie from a fit's `Profile`, feature by feature."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dtrees.kernels import Array, logarithms
from dtrees.model.profile import Profile, mark_of
from dtrees.runtime.adding import total
from dtrees.runtime.runner import Runner
from dtrees.table.columns import Kind, column_at, missing_in
from dtrees.table.levels import Levels
from dtrees.table.parts import Part
from dtrees.table.schema import Schema
from dtrees.table.source import Source
from dtrees.training.measuring import no_rows
from dtrees.tree.sparse import count_cells

_PRIOR_ROWS = 0.5  # in each bin, so that an emptied one has a finite logarithm


@dataclass(frozen=True)
class _Binned(Levels):
    """Its codes are a profile's bins, and one more for a level that the fit surely lacked."""

    marks: tuple[float, ...] = ()

    @property
    def n_codes(self) -> int:
        return len(self.marks) + 3

    def code_of(self, name: str, kind: Kind, respells: bool = True) -> int:
        known = self.name_for(name, kind, respells)
        if (mark := mark_of(name if known is None else known)) in self.marks:
            return 1 + self.marks.index(mark)
        may_be_known = known is not None or self.is_forgotten or self.passes_sketch([name])[0]
        return len(self.marks) + 2 - bool(may_be_known)


def drift_of(profile: Profile, schema: Schema, rows: Source, runner: Runner) -> pd.DataFrame:
    """`schema` is the model's thinned one, so that a loaded model gives the same."""
    binned = _in_bins(profile, schema)
    runner, firsts = runner.beside(rows), binned.layout.first_cells().astype(np.int64)
    now = runner.total(rows.calls(_count, runner.share(binned)), "Comparing").astype(float)
    if not (n_rows := now[: firsts[1]].sum()):
        raise no_rows(rows)
    # A category has one bin more than in the profile.
    fit = np.insert(profile.counts.astype(float), profile.first_bins[1:][[*schema.levels]], 0)
    n_fitted, new_levels = fit[: firsts[1]].sum(), np.zeros(len(schema.names))
    for (column, levels), unseen in zip(schema.levels.items(), profile.unseen, strict=True):
        missing, rare, new = firsts[column], firsts[column + 1] - 2, firsts[column + 1] - 1
        if levels.is_forgotten:  # only a rise in the rare levels can then tell
            new_levels[column] = max(0, now[rare] / n_rows - fit[rare] / n_fitted)
            continue
        noticed = 1 - levels.sketch_fill
        fit[new] = min(fit[rare], unseen * (n_fitted - fit[missing])) * noticed
        fit[rare] -= fit[new]
        new_levels[column] = min(now[new] / noticed, now[new] + now[rare]) / n_rows
    columns = {
        "psi": _stability_indexes(fit, now, firsts),
        "missing": now[firsts[:-1]] / n_rows,
        "missing_in_fit": fit[firsts[:-1]] / n_fitted,
        "new_levels": new_levels,
    }
    table = pd.DataFrame(columns, pd.Index(schema.names, name="feature"))
    return table.sort_values("psi", ascending=False, kind="stable")


def _in_bins(profile: Profile, schema: Schema) -> Schema:
    levels: dict[int, Levels] = {
        column: _Binned(**_fields(one), marks=tuple(profile.marks_of(column).tolist()))
        for column, one in schema.levels.items()
    }
    starts = profile.starts.astype(np.int64)
    return Schema(schema.selection, schema.kinds, profile.marks, starts, levels, schema.is_sparse)


def _fields(levels: Levels) -> dict[str, Any]:
    return {name: getattr(levels, name) for name in Levels.__dataclass_fields__}


def _count(part: Part, binned: Schema) -> Array:
    firsts = binned.layout.first_cells().astype(np.int64)
    chunks = part.chunks(part.sparse_rows if binned.reads_sparsely(part) else None)
    return total(count_cells(_bins_of(chunk, binned), firsts) for chunk in chunks)


def _bins_of(chunk: Part, binned: Schema) -> Array:
    codes = binned.encode_new_rows(chunk)
    for column in np.flatnonzero(binned.kinds == Kind.EMPTY).tolist():  # which encoding skips
        if isinstance(codes, np.ndarray):
            codes[:, column] = ~missing_in(column_at(chunk.cells(), column))
    return codes


def _stability_indexes(fit: Array, now: Array, firsts: Array) -> Array:
    """Each feature's population stability index, less what chance gives for so many rows."""
    columns, is_used = np.arange(len(firsts) - 1).repeat(np.diff(firsts)), fit + now > 0
    columns, fit, now = columns[is_used], fit[is_used], now[is_used]
    n_fitted, n_rows = np.bincount(columns, fit), np.bincount(columns, now)
    # Both sides get the same share, or a bin's prior alone would differ between them.
    prior = (_PRIOR_ROWS / np.minimum(n_fitted, n_rows))[columns]
    before, after = fit / n_fitted[columns] + prior, now / n_rows[columns] + prior
    indexes = np.bincount(columns, (after - before) * logarithms(after / before))
    return np.maximum(indexes - (np.bincount(columns) - 1) * (1 / n_fitted + 1 / n_rows), 0)
