"""All the shards of a table: on the threads of one process, or spread over a cluster."""

import functools
import itertools
import math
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
_FEWEST_CELLS_FOR_A_TREE = 2**15  # on a thread of its own, which would else wait for the GIL
_USE_OF_A_THREAD = 0.8  # that shares the rows, and waits for the others at each level


class Shards(ABC):
    trees: list[Trees]
    are_remote = False
    grow_whole = False  # whether one of them has all training rows, and `grow_round` serves

    @abstractmethod
    def ask(self, request: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of the shards' answers, given the trees so far. `request` is their method."""

    def grow_round(self, grow: Callable[[Shard, int], Trees]) -> list[Trees]:
        """A round's trees, each from `grow(the shard of all training rows, the tree's number)`."""
        raise NotImplementedError


class LocalShards(Shards):
    def __init__(self, shards: list[list[Shard]], trees: list[Trees], n_growers: int) -> None:
        """Each list of shards gets a thread. Or `n_growers` threads grow a tree each."""
        self.trees, self.lock, self._shards = trees, threading.Lock(), shards
        self._n_growers, self.grow_whole = n_growers, n_growers > 0
        self._pool = ThreadPoolExecutor(max(1, len(shards) - 1, n_growers))  # they end with it

    @staticmethod
    def of(
        config: Config, blocks: list[Block], are_held_out: list[bool], n_threads: int
    ) -> "LocalShards":
        """The first block has the training rows."""
        n_cells = sum(block.codes.size for block in blocks)
        n_growers, n_threads = _count_threads(config, n_cells, n_threads)
        shards: list[list[Shard]] = [[] for _ in range(n_threads)]
        for block, is_held_out in zip(blocks, are_held_out, strict=True):
            bounds = [len(block) * thread // n_threads for thread in range(n_threads + 1)]
            for own, (start, stop) in zip(shards, itertools.pairwise(bounds), strict=True):
                if start < stop:
                    own.append(Shard(config, block.cut(start, stop), is_held_out))
        return LocalShards(list(filter(None, shards)), [], n_growers)

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalShards, (self._shards, list(self.trees), self._n_growers)

    def __sizeof__(self) -> int:
        return sum(shard.__sizeof__() for own in self._shards for shard in own)

    def ask(self, request: Callable[..., Any], *arguments: Any) -> Any:
        history = History(len(self.trees), self.trees)

        def answer(own: list[Shard]) -> Any:
            return total(shard.answer(history, request, *arguments) for shard in own)

        others = [self._pool.submit(answer, own) for own in self._shards[1:]]
        return total([answer(self._shards[0]), *(future.result() for future in others)])

    def grow_round(self, grow: Callable[[Shard, int], Trees]) -> list[Trees]:
        shard, map_ = self._shards[0][0], self._pool.map if self._n_growers > 1 else map
        history = History(len(self.trees), self.trees)
        return shard.answer(history, Shard.grow_round, functools.partial(grow, shard), map_)


def _count_threads(config: Config, n_cells: int, n_threads: int) -> tuple[int, int]:
    """How many threads grow whole trees, which may be none, and how many share the rows."""
    by_rows = max(1, min(n_threads, n_cells // _FEWEST_CELLS_FOR_A_THREAD))
    by_trees = min(n_threads, config.n_scores) if n_cells >= _FEWEST_CELLS_FOR_A_TREE else 1
    busy = config.n_scores / math.ceil(config.n_scores / by_trees)  # threads, on average
    if config.grows_whole and busy >= _USE_OF_A_THREAD * by_rows:
        return by_trees, 1
    return 0, by_rows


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
