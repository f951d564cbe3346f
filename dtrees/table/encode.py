"""Encode a table's rows as a block of codes. This is the last pass over the user's data."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from dtrees.kernels.hashing import checksum, named_key, sum_of_hashes
from dtrees.table.parts import Part
from dtrees.table.roles import read_groups, read_offsets, read_times, read_weights
from dtrees.table.schema import Schema
from dtrees.tree.block import Block
from dtrees.tree.sparse import SparseCodes

if TYPE_CHECKING:
    from dtrees.targets.target import Target


def blank_block(
    part: Part, schema: Schema, target: "Target", extras: Collection[str] = ()
) -> Block:
    """`extras` may name the "values" and the "level_numbers", which only some families need."""
    n_numbered = len(schema.crowded_columns) * ("level_numbers" in extras)
    return Block(
        codes=np.zeros((len(part), 0 if schema.is_sparse else len(schema.names)), schema.code_type),
        targets=np.empty((len(part), *target.code_shape), target.code_type),
        weights=np.empty(0 if part.weights is None else len(part)),
        first_row=part.first_row,
        groups=np.empty(0 if part.groups is None else len(part), np.int64),
        values=np.empty((len(part), len(schema.names)) if "values" in extras else (0, 0)),
        level_numbers=np.empty((len(part) * bool(n_numbered), n_numbered), np.uint32),
        offsets=np.empty(0 if part.offset is None else len(part)),
        times=np.empty(0 if part.order is None else len(part)),
    )


def encode_part(part: Part, schema: Schema, target: "Target", whole: Block | None = None) -> Block:
    """Encode a part, into its rows of the blank block `whole` if one is given."""
    whole = blank_block(part, schema, target) if whole is None else whole
    for chunk in part.chunks(part.sparse_rows if schema.is_sparse else None):
        block = _rows_for(chunk, whole)
        if block.codes.size:
            numbers = block.level_numbers if block.level_numbers.size else None
            schema.encode(cells := chunk.cells(), block.codes, numbers=numbers)
        if block.values.size:
            schema.write_values(cells, block.codes, block.values)
        block.targets[:] = target.encode(chunk)[0]
        block.weights[:] = read_weights(chunk)
        block.groups[:] = read_groups(chunk)
        block.offsets[:], block.times[:] = read_offsets(chunk), read_times(chunk)
    block = _rows_for(part, whole)
    return replace(block, codes=schema.encode_sparsely(part)) if schema.is_sparse else block


def block_checksum(block: Block) -> int:
    """A checksum whose XOR over a table's blocks does not depend on how the table was cut."""
    result = 0
    arrays = block.codes, block.targets, block.weights, block.groups, block.offsets
    for role, values in enumerate(arrays):
        place = named_key("block", role), block.first_row
        result ^= (
            values.checksum(*place) if isinstance(values, SparseCodes) else checksum(*place, values)
        )
    return result


def block_content(block: Block, n_observed: int | None) -> int:
    """A checksum of features and targets whose sum ignores the rows' order. 0 if sparse."""
    if isinstance(block.codes, SparseCodes):
        return 0
    targets = block.targets if n_observed is None else block.targets[:, :n_observed]
    return sum_of_hashes(block.codes, targets)


def _rows_for(part: Part, whole: Block) -> Block:
    start = part.first_row - whole.first_row
    return whole.cut(start, start + len(part))
