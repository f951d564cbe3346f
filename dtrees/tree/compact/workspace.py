"""The buffers in which a compact subtree grows, and the trees that may have such subtrees."""

from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array
from dtrees.kernels.vectors import LANES, VECTOR_BYTES, aligned_empty, aligned_zeros
from dtrees.tree.bag import SAMPLE
from dtrees.tree.layout import Layout
from dtrees.tree.rules import UNLIMITED, Rules
from dtrees.tree.split.criteria import GINI, SQUARED_ERROR

N_CODES = 256
MOST_COLUMNS = 256  # a column's number is a byte
MOST_CLASSES = 32  # each has a bit in a lane
ROWS_IN_A_RUN = 256
MOST_COARSE_ROWS = 2048  # a larger node has a bin for each code
FINE_BINS = 4  # whose lanes stand for the cuts within two coarse bins

_PENDING = np.dtype(  # the fields of a `Node`
    [(name, np.int32) for name in ("node", "first", "n_rows", "depth")]
    + [(name, np.int64) for name in ("key", "weight", "may_vary")]
    + [("gain_unit", np.float64)]
)


class Compact(NamedTuple):
    """A node's rows lie side by side in `starts`, `weights` and `targets`.

    Those have two halves, and a split moves the rows to the same places in the other. Past both is
    room for a copy of some rows.
    """

    codes: Array  # row after row
    row_bits: int  # a row takes 2 ** row_bits bytes of them
    starts: Array  # of each row's codes
    weights: Array  # scaled to fit
    targets: Array  # a class, or the bits of a float32 from 0 to 1
    half: int
    picked: Array  # [row, lane]: the candidates' codes
    terms: Array  # [row, first or second]: the pair of numbers that each row of a run adds
    offsets: Array  # [row]: which pair of a bin it adds them to, if there are several
    places: Array  # [row, lane]: the cells that it adds them to
    cells: Array  # [bin, pair, lane, first or second], all zero between uses
    fine_cells: Array  # as `cells`, for `refining.py`
    fine_words: Array  # the same memory, with a pair to an item
    orders: Array  # [sides, lane]: for a bit per row that goes right, the rows in their new order
    leaf_samples: Array
    stack: Array  # the nodes that are still to be grown

    @staticmethod
    def allocate(table: Any, n_rows: int, width: int, rules: Rules) -> "Compact | None":
        """None for the kinds of table and rule whose kernels need no code for compact subtrees."""
        if not (_is_plain(rules) and isinstance(table, np.ndarray) and table.dtype == np.uint8):
            return None
        room = min(n_rows, rules.compact_rows)
        row_bits, half = max(3, (width - 1).bit_length()), room + 2 * LANES
        n_pairs = ((rules.n_sums + 1) // 2 + 1) * bool(room)  # with one for the number of rows
        n_places = 2 * half + min(room, MOST_COARSE_ROWS) + 2 * LANES
        fine_words = aligned_empty((FINE_BINS + 1) * n_pairs * LANES, np.int64)
        return Compact(
            codes=aligned_empty((room << row_bits) + VECTOR_BYTES, np.uint8),
            row_bits=row_bits,
            starts=np.empty(n_places, np.int32),
            weights=np.empty(n_places, np.int32),
            targets=np.empty(n_places, np.int32),
            half=half,
            picked=aligned_empty(half * LANES, np.uint8),
            terms=aligned_empty(2 * ROWS_IN_A_RUN, np.int32),
            offsets=aligned_empty(ROWS_IN_A_RUN, np.uint16),
            places=aligned_empty(ROWS_IN_A_RUN * LANES, np.uint16),
            cells=aligned_zeros((N_CODES + 1) * n_pairs * LANES * 2, np.int32),
            fine_cells=fine_words.view(np.int32),
            fine_words=fine_words,
            orders=_ORDERS,
            leaf_samples=np.empty(room, SAMPLE),
            stack=np.empty(room + 1, _PENDING),
        )


_ORDERS = np.argsort(np.arange(2**LANES)[:, None] >> np.arange(LANES) & 1, kind="stable").astype(
    np.uint8
)


def may_be_compact(rules: Rules, layout: Layout) -> bool:
    """Whether compact subtrees know all these rules, and have room for these codes."""
    return (
        rules.criterion in (GINI, SQUARED_ERROR)
        and rules.n_sums <= MOST_CLASSES
        and len(layout.n_codes) <= MOST_COLUMNS
        and layout.n_codes.max() <= N_CODES
        and rules.max_leaves == UNLIMITED
        and _is_plain(rules)
        and not len(rules.directions)
    )


def _is_plain(rules: Rules) -> bool:
    return rules.multi_output is None and not (rules.random_cuts or rules.set_words)
