"""A table as blocks of codes, wherever they are held."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dtrees.kernels import Array, named_key
from dtrees.kernels.hashing import checksum
from dtrees.metrics.error_sums import check_squares
from dtrees.model.origin import Origin
from dtrees.model.prediction import run_rows
from dtrees.runtime.placing import in_groups
from dtrees.runtime.runner import Handle, Many, Runner
from dtrees.table.schema import Schema
from dtrees.targets.target import Target
from dtrees.targets.totals import Totals
from dtrees.tree import Block, Sampling

# Small, as a task holds its whole group unspilled, and a shuffle makes several copies of it.
_GROUP_BYTES, _GROUPS_IN_MEMORY = 2**28, 32


@dataclass(frozen=True)
class EncodedTable:
    schema: Schema
    target: Target
    blocks: list[Handle]  # in order; one for each partition, or one for a table in memory
    lengths: list[int]
    totals: Totals
    roles: list[str]  # of the columns beside the features, as named in `Part`
    was_in_memory: bool
    runner: Runner  # which holds the blocks
    extras: tuple[str, ...] = ()  # as in `Request`
    target_name: str | None = None
    target_findings: Any = None  # what the survey found of the target
    bin_values: Array = field(default_factory=lambda: np.empty(0))  # if the request asked for them
    extremes: dict[int, Array] = field(default_factory=dict)  # by column, as in `Survey`
    read_again: "Callable[..., EncodedTable] | None" = None  # with changes to its `Request`

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    @property
    def width(self) -> int:
        """How many codes a row stores, on average."""
        if self.schema.is_sparse:
            return 1 + self.totals.n_codes // self.n_rows
        return len(self.schema.names)

    @property
    def row_bytes(self) -> int:
        cell = self.schema.code_type.itemsize + 8 * ("values" in self.extras)
        cell = 2 * (cell + 4) if self.schema.is_sparse else cell  # with an index, by row and column
        targets = np.dtype(self.target.code_type).itemsize * math.prod(self.target.code_shape)
        numbers = 4 * len(self.schema.crowded_columns) * ("level_numbers" in self.extras)
        return self.width * cell + numbers + targets + 8 * len({*self.roles} - {"target"})

    @property
    def nbytes(self) -> int:
        return self.n_rows * self.row_bytes

    def check_squares(self, purpose: str) -> None:
        check_squares(self.totals.deviations.floats()[0] / self.totals.n_rows, purpose)

    def origin(self, seed: int, sampling: Sampling) -> Origin:
        known = self.n_rows, self.totals.checksum, sampling, self.target_name
        return Origin(seed, *known, content=self.totals.content)

    def runs(
        self, width: int, most_rows: int | None = None
    ) -> Iterator[tuple[Handle, tuple[int, int]]]:
        """Blocks with ranges of their rows, which fit in cache and keep all threads busy."""
        threads_per_block = -(-self.runner.n_threads // len(self.blocks))
        for block, length in zip(self.blocks, self.lengths, strict=True):
            step = most_rows or run_rows(length, width, threads_per_block)
            yield from ((block, (start, start + step)) for start in range(0, length, step))

    def total(self, function: Callable[..., Any], *arguments: Any, stage: str = "") -> Any:
        """The sum of `function(block, *arguments)` over the runs."""
        shared = self.runner.share(arguments)
        runs = self.runs(self.width)
        return self.runner.total([(_on_run, function, *run, shared) for run in runs], stage)

    def checksum_of(self, name: str) -> int:
        """That of a field of the blocks which the table's own checksum leaves out."""
        return int(np.bitwise_xor.reduce(self.total(_checksums, name)))

    def in_groups(self, state_per_row: int = 0) -> list[Many]:
        """The blocks by worker, as many to a group as one task should take."""
        runner = self.runner
        memory = min(worker.memory // worker.threads for worker in runner.capacities())
        most_rows = max(
            1, min(memory // _GROUPS_IN_MEMORY, _GROUP_BYTES) // (self.row_bytes + state_per_row)
        )
        blocks, homes = zip(*runner.settled(self.blocks, self.lengths), strict=True)
        groups = in_groups(homes, self.lengths, runner.homes(), most_rows)
        return [Many((blocks[index] for index in group), homes[group[0]]) for group in groups]

    def split(self, most_rows: int) -> "EncodedTable":
        """The table with blocks of over `most_rows` cut into equal pieces."""
        blocks, lengths = [], []
        for block, length in zip(self.blocks, self.lengths, strict=True):
            n_pieces = -(-length // most_rows)
            bounds = [length * piece // n_pieces for piece in range(n_pieces + 1)]
            calls = [(Block.cut, block, *pair) for pair in itertools.pairwise(bounds)]
            blocks += self.runner.keep(calls) if n_pieces > 1 else [block]
            lengths += np.diff(bounds).tolist()
        return replace(self, blocks=blocks, lengths=lengths)

    def on(self, runner: Runner) -> "EncodedTable":
        """The table with its blocks sent to this runner's cluster, unless they are there."""
        if runner is self.runner:
            return self
        return replace(self, blocks=[runner.share(block) for block in self.blocks], runner=runner)

    def joined(self, fewest_rows: int) -> "EncodedTable":
        """The table with neighbouring blocks joined until each has this many rows."""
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


def _on_run(
    function: Callable[..., Any], block: Block, rows: tuple[int, int], arguments: tuple[Any, ...]
) -> Any:
    return function(block.cut(*rows), *arguments)


def _checksums(block: Block, name: str) -> list[int]:
    return [checksum(named_key(name), block.first_row, getattr(block, name))]
