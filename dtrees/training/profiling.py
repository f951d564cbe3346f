"""Find a fit's `Profile`, from the codes of a sample of its rows."""

import math
from collections import Counter
from typing import Any

import numpy as np

from dtrees.kernels import Array
from dtrees.model.profile import Profile, mark_of
from dtrees.table.levels import Levels
from dtrees.table.rounding import digits_within, rounded
from dtrees.table.schema import Schema
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.sampling import drawn_rows
from dtrees.tree import Block
from dtrees.tree.sparse import count_cells, joined

_SAMPLE_ROWS = 60_000  # so that a count fits in 16 bits
_SAMPLE_CELLS, _FEWEST_SAMPLE_ROWS = 2**21, 2**11
_BINS, _MOST_LEVELS = 10, 20
_WIDE = 256  # with more features, each has half of the bins, lest they outweigh the trees
_FEWEST_ROWS, _LEAST_SHARE = 10, 0.01  # less makes a value rare


def profile_of(table: EncodedTable) -> Profile:
    schema, n_rows = table.schema, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS // table.width)
    codes = joined(table.total(_drawn, min(n_rows, _SAMPLE_ROWS) / table.totals.n_rows))
    firsts = schema.layout.first_cells().astype(np.int64)
    counts, rare = count_cells(codes, firsts), max(_FEWEST_ROWS, _LEAST_SHARE * len(codes))
    columns = np.arange(len(schema.names)).repeat(np.diff(firsts))

    cells = _last_cells_of_bins(counts, firsts, columns)
    cells = cells[~np.isin(columns[cells], list(schema.levels))]
    marks: list[Any] = [
        _edges_after(cells, schema, firsts, np.maximum(*counts[[cells, cells + 1],]) < rare)
    ]
    owners: list[Any] = [columns[cells]]
    running = counts.cumsum()
    starts = np.maximum(np.append(0, cells)[:-1], firsts[columns[cells]])
    sizes: list[Any] = [running[cells] - running[starts]]
    in_bins = np.bincount(owners[0], sizes[0], len(schema.names)).astype(np.int64)
    for column, levels in schema.levels.items():
        common = _common_levels(levels, counts[firsts[column] : firsts[column + 1]], rare)
        marks.append(np.array([*common], float))
        sizes.append(np.array([*common.values()], np.int64))
        owners.append(np.full(len(common), column))

    for column, extremes in table.extremes.items() if len(schema.names) <= _WIDE else ():
        if fences := _fences(-float(extremes[0]), float(extremes[1])):
            n_values = len(codes) - counts[firsts[column]]
            marks = [fences[:1], *marks, fences[1:]]
            sizes = [[0], *sizes, [n_values - in_bins[column]]]
            owners = [[column], *owners, [column]]

    order = np.argsort(owner := np.concatenate(owners), kind="stable")
    owner, size, missing = owner[order], np.concatenate(sizes)[order], counts[firsts[:-1]]
    profile = Profile(
        owner.searchsorted(np.arange(len(firsts))).astype(np.uint32),
        np.concatenate(marks)[order],
        np.zeros(len(owner) + 2 * len(missing), np.uint16),
        np.array([levels.unseen_share for levels in schema.levels.values()], float),
    )
    bins = profile.first_bins
    profile.counts[np.arange(len(owner)) + 2 * owner + 1] = size
    profile.counts[bins[:-1]] = missing
    profile.counts[bins[1:] - 1] = len(codes) - missing - np.bincount(owner, size, len(missing))
    return profile


def _drawn(block: Block, share: float) -> list[Array]:
    return [block.codes[drawn_rows(block, share)]]


def _fences(lowest: float, highest: float) -> list[float]:
    """Round numbers a quarter to three quarters of the range outside it, which hide its ends."""
    reach = highest - lowest or max(abs(lowest), 1)
    if not (1e-100 < reach < 1e100 and reach > 1e-12 * abs(lowest)):
        return []
    step = float("1e" + (exponent := f"{reach / 2:e}".partition("e")[2]))
    steps = math.floor((lowest - reach / 4) / step), math.ceil((highest + reach / 4) / step)
    return [float(f"{count}e{exponent}") for count in steps]


def _last_cells_of_bins(counts: Array, firsts: Array, columns: Array) -> Array:
    """The codes that reach a decile, or come before a value that fills a bin by itself."""
    running = counts.cumsum()
    below = running - running[firsts[:-1]][columns]  # not counting missing values
    totals = below[firsts[1:] - 1][columns]
    n_bins = np.clip(totals // _FEWEST_ROWS, 2, _BINS if len(firsts) - 1 <= _WIDE else _BINS // 2)
    deciles = below * n_bins // np.maximum(totals, 1)
    ends_bin = (np.diff(deciles, prepend=0) > 0) | (np.roll(counts, -1) * n_bins >= totals)
    return np.flatnonzero(ends_bin & (np.minimum(below, totals - below) >= _FEWEST_ROWS))


def _edges_after(cells: Array, schema: Schema, firsts: Array, is_between_rare: Array) -> Array:
    """An edge between two rare values would all but reveal them, so it moves to a round number."""
    columns = firsts.searchsorted(cells, "right") - 1
    places = schema.edge_starts[columns] + cells - firsts[columns] - 1
    edges = schema.edges[places]
    room = schema.room_at(places)
    moves = is_between_rare & np.isfinite(room)
    digits = digits_within(edges[moves], room[moves] / 2)
    edges[moves] = [*map(rounded, edges[moves].tolist(), digits.tolist())]
    return edges


def _common_levels(levels: Levels, counts: Array, rare: float) -> dict[float, int]:
    """By their marks, the rows of the commonest levels that have a code to themselves."""
    common = {*np.flatnonzero(counts >= rare).tolist()} - {levels.rare_code}
    names = [(name, code) for name, code in levels.codes.items() if code in common]
    n_names, found = Counter(code for _, code in names), Counter[float]()
    for name, code in sorted(names):
        if n_names[code] == 1:
            found[mark_of(name)] += int(counts[code])
    return dict(found.most_common(_MOST_LEVELS))
