"""The third reading of a table: its rows as a block of codes."""

import numpy as np

from dtrees.kernels import Array
from dtrees.kernels.hashing import checksum, named_key
from dtrees.table.parts import Part
from dtrees.table.schema import Schema
from dtrees.table.target import encode_labels, read_groups, read_numbers, read_weights
from dtrees.tree.rules import Block


def blank_block(part: Part, schema: Schema, classes: Array | None) -> Block:
    return Block(
        codes=np.zeros((len(part), len(schema.names)), schema.code_type),
        targets=np.empty(len(part), np.float64 if classes is None else np.uint16),
        weights=np.empty(0 if part.weights is None else len(part)),
        first_row=part.first_row,
        groups=np.empty(0 if part.groups is None else len(part), np.int64),
    )


def encode_part(
    part: Part, schema: Schema, classes: Array | None, whole: Block | None = None
) -> Block:
    """The part's block. If a blank block of the `whole` table is given, it is written there."""
    whole = blank_block(part, schema, classes) if whole is None else whole
    for chunk in part.chunks():
        block = _place_of(chunk, whole)
        schema.encode(chunk.cells(), block.codes)
        if classes is None:
            block.targets[:] = read_numbers(chunk.target, chunk.first_row)
        else:
            block.targets[:] = encode_labels(chunk.target, chunk.first_row, classes)[0]
        block.weights[:] = read_weights(chunk.weights, chunk.first_row)
        block.groups[:] = read_groups(chunk.groups, chunk.first_row)
    return _place_of(part, whole)


def block_checksum(block: Block) -> int:
    """Those of a table's blocks XOR to one that does not depend on how it was cut."""
    result = 0
    for role, values in enumerate((block.codes, block.targets, block.weights, block.groups)):
        result ^= checksum(named_key("block", role), block.first_row, values)
    return result


def _place_of(part: Part, whole: Block) -> Block:
    start = part.first_row - whole.first_row
    return whole.cut(start, start + len(part))
