"""A compact node's candidates, `LANES` at a time as the bytes of one int64, and their codes."""

from dtrees.kernels import at, helper, int64, mix, view
from dtrees.kernels.compiling import outlined
from dtrees.kernels.intrinsics import count_bits, lowest_bit
from dtrees.kernels.lanes import CHUNK, joined, load_chunk, load_lanes, store_lanes
from dtrees.kernels.shuffles import nth_bit, pick_of_16, pick_of_32, pick_of_64, pick_of_any
from dtrees.kernels.vectors import LANES, lane_bits
from dtrees.tree.compact.rows import Span
from dtrees.tree.compact.workspace import Compact
from dtrees.tree.split.candidates import FIRST_DRAW, Candidates, draw_candidates

_WORD_BITS = 6  # a row of up to 2 ** 6 columns has a bit for each in one word
_ROWS_TO_PROBE = 16
_RANDOM_BITS = 56
_EVERY_BYTE = 0x0101010101010101


@helper
def all_columns(width: int) -> int:
    """A bit for each of the first 64 columns."""
    return ~(-2 << (min(width, 64) - 1))


@helper
def find_candidates(
    span: Span, may_vary: int, key: int, wanted: int, candidates: Candidates, compact: Compact
) -> tuple[int, int]:
    """How many there are, and the columns that vary. A wide table's are drawn at once."""
    if compact.row_bits > _WORD_BITS:
        return _draw_among_many(span, key, wanted, candidates, compact), may_vary
    varying = _find_varying(span, int64(0), may_vary, compact)
    return min(wanted, count_bits(varying)), varying


@helper
def _find_varying(span: Span, column: int, may_vary: int, compact: Compact) -> int:
    """Of 64 columns from this one on. It stops early if all that may vary are seen to."""
    codes, starts, end = compact.codes, compact.starts, span.first + span.n_rows
    start = column + starts[at(span.first)]
    first, second = load_chunk(codes, start), load_chunk(codes, start + CHUNK)
    in_first = in_second = first ^ first
    n_read = int64(1)
    while True:
        stop = min(end, span.first + 4 * n_read + _ROWS_TO_PROBE)
        if may_vary >> CHUNK:
            for position in range(span.first + n_read, stop):
                start = column + starts[at(position)]
                in_first |= first ^ load_chunk(codes, start)
                in_second |= second ^ load_chunk(codes, start + CHUNK)
        else:
            for position in range(span.first + n_read, stop):
                in_first |= first ^ load_chunk(codes, column + starts[at(position)])
        varying, n_read = lane_bits(joined(in_first, in_second) > 0) & may_vary, stop - span.first
        if (varying == may_vary) | (stop == end):
            return varying


@outlined
def _draw_among_many(
    span: Span, key: int, wanted: int, candidates: Candidates, compact: Compact
) -> int:
    width = len(candidates.deck)
    for column in range(0, width, 64):
        varying = _find_varying(span, column, all_columns(width - column), compact)
        for bit in range(64):
            candidates.varies[at(column + bit)] = varying >> bit & 1
    return draw_candidates(key, wanted, candidates)[0]


@helper
def next_candidates(
    undrawn: int, key: int, first: int, n_lanes: int, candidates: Candidates, compact: Compact
) -> tuple[int, int]:
    """Those from place `first` on, and what is left of the bits `undrawn`.

    Spare lanes repeat the last, and so lose every tie with it.
    """
    columns, column, n_undrawn = int64(0), int64(0), count_bits(undrawn)
    fraction = mix(key, FIRST_DRAW + first) if first else key
    for lane in range(n_lanes):
        if compact.row_bits > _WORD_BITS:
            column = int64(candidates.columns[at(first + lane)])
        else:  # each draw takes the whole part of a product, and leaves the fraction to the next
            fraction = (fraction & (2**_RANDOM_BITS - 1)) * (n_undrawn - lane)
            bit = nth_bit(undrawn, fraction >> _RANDOM_BITS)
            undrawn, column = undrawn ^ bit, lowest_bit(bit)
        columns |= column << 8 * lane
    return columns | (int64(at(column) * at(_EVERY_BYTE)) << 8 * (n_lanes - 1)), undrawn


@helper
def pick_codes(span: Span, columns: int, compact: Compact) -> None:
    """Copy the codes of these columns to `picked`, and repeat the last row's to fill a chunk."""
    codes, picked, n_rows = compact.codes, compact.picked, span.n_rows
    starts = view(compact.starts, span.first, n_rows)
    if compact.row_bits <= 4:
        for row in range(n_rows):
            store_lanes(picked, row * LANES, pick_of_16(codes, starts[at(row)], columns))
    elif compact.row_bits == 5:
        for row in range(n_rows):
            store_lanes(picked, row * LANES, pick_of_32(codes, starts[at(row)], columns))
    elif compact.row_bits == 6:
        for row in range(n_rows):
            store_lanes(picked, row * LANES, pick_of_64(codes, starts[at(row)], columns))
    else:
        for row in range(n_rows):
            store_lanes(picked, row * LANES, pick_of_any(codes, starts[at(row)], columns))
    last = load_lanes(picked, (n_rows - 1) * LANES)
    store_lanes(picked, n_rows * LANES, joined(joined(last, last), joined(last, last)))
