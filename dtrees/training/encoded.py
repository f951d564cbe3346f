"""A table as blocks of codes, wherever they are held."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from dtrees.table.schema import Schema
from dtrees.table.totals import Totals
from dtrees.training.runner import Handle, Many, Runner
from dtrees.tree.compiled import Array
from dtrees.tree.rules import Block


@dataclass(frozen=True)
class Coding:
    """How features and targets become a block."""

    schema: Schema
    classes: Array | None
    centre: float

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)


@dataclass(frozen=True)
class EncodedTable:
    coding: Coding
    blocks: list[Handle]  # in order; one for each partition, or one for a table in memory
    lengths: list[int]
    totals: Totals
    has_weights: bool
    runner: Runner  # which holds the blocks

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    @property
    def row_bytes(self) -> int:
        schema, target_bytes = self.coding.schema, 2 if self.coding.n_classes else 8
        return len(schema.names) * schema.code_type.itemsize + target_bytes + 8 * self.has_weights

    @property
    def nbytes(self) -> int:
        return self.n_rows * self.row_bytes

    def split(self, most_rows: int) -> "EncodedTable":
        """With the longer blocks cut up."""
        blocks, lengths = [], []
        for block, length in zip(self.blocks, self.lengths, strict=True):
            n_pieces = -(-length // most_rows)
            bounds = [length * piece // n_pieces for piece in range(n_pieces + 1)]
            calls = [(Block.cut, block, *pair) for pair in itertools.pairwise(bounds)]
            blocks += self.runner.keep(calls) if n_pieces > 1 else [block]
            lengths += np.diff(bounds).tolist()
        return replace(self, blocks=blocks, lengths=lengths)

    def on(self, runner: Runner) -> "EncodedTable":
        """With the blocks sent to a cluster, unless they are there."""
        if runner is self.runner:
            return self
        return replace(self, blocks=[runner.share(block) for block in self.blocks], runner=runner)

    def joined(self, fewest_rows: int) -> "EncodedTable":
        """With neighbouring blocks joined until each has this many rows."""
        groups: list[list[int]] = []
        n_rows = fewest_rows
        for index, length in enumerate(self.lengths):
            if n_rows >= fewest_rows:
                groups.append([])
                n_rows = 0
            groups[-1].append(index)
            n_rows += length
        if n_rows < fewest_rows / 2 and len(groups) > 1:
            groups[-2:] = [groups[-2] + groups[-1]]
        if len(groups) == len(self.blocks):
            return self
        members = [Many(self.blocks[index] for index in group) for group in groups]
        joins = iter(self.runner.keep([(Block.join, many) for many in members if len(many) > 1]))
        blocks = [next(joins) if len(many) > 1 else many[0] for many in members]
        lengths = [sum(self.lengths[index] for index in group) for group in groups]
        return replace(self, blocks=blocks, lengths=lengths)
