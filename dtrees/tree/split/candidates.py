"""A node's candidates: the first columns that vary in it, in an order drawn from its key."""

from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, at, below, generic, helper
from dtrees.kernels.vectors import VECTOR_BYTES, load_padded, store
from dtrees.tree.split.rows import Rows, fetch_row_ahead

# This many rows usually show that the drawn columns vary, which saves a pass over the rest.
_ROWS_TO_PROBE = 12
_WIDEST_ROW_TO_PROBE = 256
FIRST_DRAW = 2  # positions 0 and 1 of a node's key are its children's keys


class Candidates(NamedTuple):
    columns: Array  # those drawn
    varies: Array  # for each column, not zero if it varies in the node
    all_vary: Array  # all ones: the guess that every column varies
    deck: Array  # 0, 1, 2, ... between draws
    disturbed: Array  # the places in the deck that a draw changed

    @staticmethod
    def allocate(n_columns: int, code_type: np.dtype) -> "Candidates":
        return Candidates(
            np.zeros(n_columns + VECTOR_BYTES, np.uint32),
            np.zeros(n_columns + VECTOR_BYTES, code_type),
            np.ones(n_columns, code_type),
            np.arange(n_columns, dtype=np.uint32),
            np.zeros(n_columns, np.uint32),
        )


@generic
def choose_candidates(rows: Rows, key: int, wanted: int, candidates: Candidates) -> int:
    """Fill `candidates.columns` for the node of these rows, and return how many there are."""
    if rows.width > _WIDEST_ROW_TO_PROBE:
        n_found, _ = draw_varying(key, wanted, candidates.all_vary, candidates)
        if _do_all_vary(rows, candidates.columns[:n_found]):
            return n_found
    n_rows = min(len(rows.samples), _ROWS_TO_PROBE)
    while True:
        _mark_varying(rows, n_rows, candidates.varies)
        n_found, n_drawn = draw_candidates(key, wanted, candidates)
        if n_found == n_drawn or n_rows == len(rows.samples):
            return n_found
        n_rows = len(rows.samples)


@helper
def _do_all_vary(rows: Rows, columns: Array) -> bool:
    """Whether every one of the columns varies. The node must have two rows or more."""
    samples, codes, width, _ = rows
    for column in columns:
        first, position = codes[at(samples[0].row * width + column)], 1
        while codes[at(samples[at(position)].row * width + column)] == first:
            position += 1
            if position == len(samples):
                return False
    return True


@helper
def _mark_varying(rows: Rows, n_rows: int, varies: Array) -> None:
    """OR each row's XOR with the first row, a vector of columns at a time."""
    samples, codes, width, _ = rows
    for column in range(0, width, VECTOR_BYTES // codes.itemsize):
        first = load_padded(codes, samples[0].row * width + column)
        differences = first ^ first
        for position in range(1, n_rows):
            fetch_row_ahead(rows, position)
            differences |= first ^ load_padded(codes, samples[at(position)].row * width + column)
        store(varies, column, differences)


@helper
def draw_candidates(key: int, wanted: int, candidates: Candidates) -> tuple[int, int]:
    """Shuffle only as far as needed. Returns how many columns were kept, and how many drawn."""
    return draw_varying(key, wanted, candidates.varies, candidates)


@generic
def does_vary(varies: Any, column: int) -> bool:
    return varies[column] != 0


@helper
def draw_varying(key: int, wanted: int, varies: Any, candidates: Candidates) -> tuple[int, int]:
    columns, deck, disturbed = candidates.columns, candidates.deck, candidates.disturbed
    n_found = n_drawn = 0
    while n_found < wanted and n_drawn < len(deck):
        place = at(n_drawn + below(key, FIRST_DRAW + n_drawn, len(deck) - n_drawn))
        column = deck[place]
        deck[place] = deck[at(n_drawn)]
        disturbed[at(n_drawn)] = place
        columns[at(n_found)] = column
        n_found += does_vary(varies, column)
        n_drawn += 1
    for draw in range(n_drawn):
        deck[disturbed[draw]] = disturbed[draw]
    return n_found, n_drawn
