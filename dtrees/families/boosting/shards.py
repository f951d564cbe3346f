"""All the shards of a table: on the threads of one process, or spread over a cluster."""

import itertools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from dtrees.families.boosting.settings import Config
from dtrees.families.boosting.shard import History, Shard
from dtrees.runtime.adding import total
from dtrees.runtime.runner import FEW_PARTS, Handle, Many, Runner, home_of
from dtrees.training.encoded import EncodedTable
from dtrees.tree import Block, Trees

_FEWEST_CELLS_FOR_A_THREAD = 2**19


class Shards(ABC):
    trees: list[Trees]
    are_remote = False

    @abstractmethod
    def ask(self, request: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of the shards' answers, given the trees so far. `request` is their method."""


class LocalShards(Shards):
    def __init__(self, shards: list[list[Shard]], trees: list[Trees]) -> None:
        """Each list of shards gets a thread."""
        self.trees, self.lock, self._shards = trees, threading.Lock(), shards
        self._pool = ThreadPoolExecutor(max(1, len(shards) - 1))  # its threads end with it

    @staticmethod
    def of(
        config: Config, blocks: list[Block], are_held_out: list[bool], n_threads: int
    ) -> "LocalShards":
        n_cells = sum(block.codes.size for block in blocks)
        n_threads = max(1, min(n_threads, n_cells // _FEWEST_CELLS_FOR_A_THREAD))
        shards: list[list[Shard]] = [[] for _ in range(n_threads)]
        for block, is_held_out in zip(blocks, are_held_out, strict=True):
            bounds = [len(block) * thread // n_threads for thread in range(n_threads + 1)]
            for own, (start, stop) in zip(shards, itertools.pairwise(bounds), strict=True):
                if start < stop:
                    own.append(Shard(config, block.cut(start, stop), is_held_out))
        return LocalShards(list(filter(None, shards)), [])

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalShards, (self._shards, list(self.trees))

    def __sizeof__(self) -> int:
        return sum(shard.__sizeof__() for own in self._shards for shard in own)

    def ask(self, request: Callable[..., Any], *arguments: Any) -> Any:
        history = History(len(self.trees), self.trees)

        def answer(own: list[Shard]) -> Any:
            return total(shard.answer(history, request, *arguments) for shard in own)

        others = [self._pool.submit(answer, own) for own in self._shards[1:]]
        return total([answer(self._shards[0]), *(future.result() for future in others)])


@dataclass(frozen=True)
class _Answer:
    value: Any  # None if a shard was out of date

    def __add__(self, other: "_Answer") -> "_Answer":
        is_whole = self.value is not None and other.value is not None
        return _Answer(self.value + other.value if is_whole else None)


class SpreadShards(Shards):
    are_remote = True

    def __init__(self, config: Config, tables: list[EncodedTable], runner: Runner) -> None:
        """The first table is for training, and a second for validation."""
        self.trees, self._runner, self._n_sent = [], runner, 0
        shared = runner.share(config)
        calls = [
            (_make_shards, group, shared, table is not tables[0])
            for table in tables
            for group in table.on(runner).in_groups(config.state_per_row)
        ]
        kept = runner.keep(calls)
        self._groups = [Many([one], home_of(call)) for one, call in zip(kept, calls, strict=True)]

    def ask(self, request: Callable[..., Any], *arguments: Any) -> Any:
        """Sends only the new trees, unless a shard turns out to need them all."""
        n_sent, self._n_sent = self._n_sent, len(self.trees)
        answer = self._ask(History(len(self.trees), self.trees[n_sent:]), request, arguments)
        if answer is None:
            history = self._runner.share(History(len(self.trees), list(self.trees)))
            answer = self._ask(history, request, arguments)
        return answer

    def _ask(self, history: Handle, request: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        calls = [(_answer, group, history, request, arguments) for group in self._groups]
        return self._runner.total(calls, most_parts=FEW_PARTS).value


def _make_shards(blocks: list[Block], config: Config, are_held_out: bool) -> list[Shard]:
    return [Shard(config, block, are_held_out) for block in blocks]


def _answer(
    group: list[list[Shard]],
    history: History,
    request: Callable[..., Any],
    arguments: tuple[Any, ...],
) -> _Answer:
    return total(_Answer(shard.answer(history, request, *arguments)) for shard in group[0])
