"""The nodes of a compact subtree that are still to be grown.

Large nodes go depth first. Tiny ones are put off, and then taken size by size. Those that follow
one another then take the same branches and share no rows, so the processor overlaps their work.
"""

from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, at, helper, int64

import os
MOST_TINY_ROWS = int(os.environ.get("PAIR", 16))
_LARGE = MOST_TINY_ROWS + 1
_ROWS_TO_PUT_OFF = int(os.environ.get("DD", 512))
_ROOM = _ROWS_TO_PUT_OFF + 2 * MOST_TINY_ROWS  # of the stack for each tiny size

_NODE = np.dtype(
    [(name, np.int32) for name in ("node", "first", "n_rows", "depth")]
    + [("key", np.int64)]
    + [("weight", np.int64)]  # the sum of its rows' `weights`
    + [("may_vary", np.int64)]  # a bit for each column that varied in its parent
    + [("gain_unit", np.float64)]  # the gain of a weight of one times a target of one squared
)


class Pending(NamedTuple):
    nodes: Array  # a stack for each tiny size, and then one for all larger nodes
    tops: Array  # [size]

    @staticmethod
    def allocate(n_rows: int) -> "Pending":
        return Pending(np.empty(_LARGE * _ROOM + n_rows // _LARGE + 1, _NODE), _ROOM * np.arange(_LARGE + 1))


class Turn(NamedTuple):
    size: int  # of the nodes that are being taken, or 0 when none is left
    n_put_off: int  # rows


@helper
def push(pending: Pending, n_rows: int) -> Any:
    """A record for a node of this many rows, to be filled in."""
    size = at(min(n_rows, _LARGE))
    pending.tops[size] += 1
    return pending.nodes[at(pending.tops[size] - 1)]


@helper
def pop(pending: Pending, turn: Turn) -> Any:
    """Its record is valid until the next `push`."""
    pending.tops[at(turn.size)] -= 1
    return pending.nodes[at(pending.tops[at(turn.size)])]


@helper
def first_turn(n_rows: int) -> Turn:
    return Turn(min(n_rows, _LARGE), int64(0))


@helper
def count_put_off(turn: Turn, n_rows: int) -> Turn:
    return Turn(turn.size, turn.n_put_off + n_rows * (n_rows < _LARGE))


@helper
def next_turn(pending: Pending, turn: Turn) -> Turn:
    size, n_put_off = turn
    if size == _LARGE and n_put_off >= _ROWS_TO_PUT_OFF:
        size -= 1
    while size and pending.tops[at(size)] == size * _ROOM:
        size -= 1
    if not size and pending.tops[_LARGE] > _LARGE * _ROOM:
        return Turn(int64(_LARGE), int64(0))
    return Turn(size, n_put_off)
