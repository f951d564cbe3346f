"""Runners execute calls, so that each stage of a fit is written once for threads and clusters.

A call is a tuple of a function and its arguments. An argument may be a delayed object, a handle
from `keep` or `share`, a nested `Step`, or a `Many` of those. The function gets their values.
"""

import os
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import dask.threaded
from dask.delayed import Delayed
from dask.task_spec import List, Task, TaskRef
from dask.typing import Key

from dtrees.runtime.adding import total
from dtrees.runtime.aliases import Client
from dtrees.runtime.allocator import reusing_memory
from dtrees.runtime.blame import marking_errors, raise_if_read_error
from dtrees.runtime.dask_internals import forget_thread_pools, layers_of
from dtrees.runtime.memory import memory_limit
from dtrees.runtime.placing import Home
from dtrees.runtime.progress import Progress
from dtrees.runtime.write_gate import WriteGate

Call = tuple[Any, ...]  # a function, then its arguments
Handle = Any  # a value, or on a cluster a future of it
OnResult = Callable[[int, Any], object]
_FAN_IN = 8  # results that one task adds up
FEW_PARTS = 2  # `most_parts` for a sum that is needed every round, which workers should add up

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_thread_pools)


class Many(list[Any]):
    """A list argument whose items are replaced by their values.

    With a `home`, its call should run on that worker, for as long as the worker lives.
    """

    def __init__(self, items: Iterable[Any] = (), home: Home = None) -> None:
        super().__init__(items)
        self.home = home


class Step:
    """A call as an argument. It runs once, as a task of its own, however many calls use it."""

    def __init__(self, *call: Any, behind: "Graph | None" = None) -> None:
        """`behind` made its delayed arguments. It names their workers, and keeps their handles."""
        self.call, self.behind = call, behind


class Graph:
    """The Dask graph of some calls."""

    def __init__(self, calls: Sequence[Call], token: str = "", number: int = 0) -> None:
        """Graphs with one token and different numbers share task groups on the scheduler."""
        self.tasks: dict[Any, Any] = {}
        self._token = token or uuid.uuid4().hex
        self._number = number
        self._steps: dict[Step, TaskRef] = {}
        self.user_layers: set[int] = set()  # the ids of those that came with delayed arguments
        self.homes: dict[Key, str] = {}  # the preferred worker, for tasks that have one
        self._unresolved: list[tuple[Key, Call]] = []  # a queue, as chains of steps may be long
        self.keys = [self._add(call) for call in calls]
        for key, (function, *arguments) in self._unresolved:
            self.tasks[key] = Task(key, _run_task, function, *map(self._resolve, arguments))
        self.own_keys = {key for key, _ in self._unresolved}

    def _add(self, call: Call) -> tuple[str, int, int]:
        name = getattr(call[0], "__name__", "task").strip("_")
        key = f"dtrees-{name}-{self._token}", self._number, len(self._unresolved)
        self._unresolved.append((key, call))
        if home := home_of(call):
            self.homes[key] = home
        return key

    def _resolve(self, argument: Any) -> Any:
        if isinstance(argument, Many):
            return List([self._resolve(item) for item in argument])
        if isinstance(argument, Step):
            if argument not in self._steps:
                self._steps[argument] = TaskRef(self._add(argument.call))
                self.homes |= argument.behind.homes if argument.behind else {}
            return self._steps[argument]
        if isinstance(argument, Delayed):
            # The partitions of a collection share their layers, which are merged only once.
            for layer in layers_of(argument):
                if id(layer) not in self.user_layers:
                    self.user_layers.add(id(layer))
                    self.tasks.update(layer)
        return TaskRef(argument.key) if isinstance(argument, Delayed | TaskRef) else argument


def _run_task(function: Callable[..., Any], *arguments: Any) -> Any:
    with reusing_memory():
        return marking_errors(function, *arguments)


def home_of(call: Call) -> Home:
    return next((one.home for one in call if isinstance(one, Many) and one.home), None)


class Capacity(NamedTuple):
    """One worker's memory in bytes, and its number of threads."""

    memory: int
    threads: int


class Runner:
    """Runs calls on the threads of this process. Its subclass `Cluster` runs them on workers."""

    client: Client | None = None

    def __init__(self, n_threads: int, progress: Progress | None = None) -> None:
        self.local = self  # the runner for the threads of this process
        self.progress = progress or Progress()
        self._n_threads = n_threads
        self._gate: WriteGate | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        """Stop what still runs, and free what is kept."""
        if failure[0] is not None and self._gate is not None:
            self._gate.close(self.client)

    def write_gate(self) -> WriteGate:
        """A gate for calls that write files. It closes if the runner exits with an error."""
        self._gate = self._gate or WriteGate()
        return self._gate

    def beside(self, source: Any) -> "Runner":
        """The runner to read a source with: local threads if its rows are in memory."""
        return self if source.is_lazy else self.local

    @property
    def n_threads(self) -> int:
        return self._n_threads

    def capacities(self) -> list[Capacity]:
        return [Capacity(memory_limit(), self.n_threads)]

    def share(self, value: Any) -> Handle:
        """A handle to a value that many calls use, so that it is sent to each worker once."""
        return value

    def keep(self, calls: Sequence[Call]) -> list[Handle]:
        """Start the calls, and return handles to results that stay where they were computed."""
        return self.gather(calls)

    def run(self, calls: Sequence[Call], on_result: OnResult) -> None:
        """Pass each call's index and result to `on_result`, in any order."""
        graph = Graph(calls)
        indices = {key: index for index, key in enumerate(graph.keys)}

        def after_task(key: Any, result: Any, *_: Any) -> None:
            if key in indices:
                marking_errors(on_result, indices[key], result)

        callbacks = [(None, None, None, after_task, None)]
        is_serial = self.n_threads == 1 or len(graph.tasks) == 1
        get = dask.get if is_serial else partial(dask.threaded.get, num_workers=self.n_threads)
        try:
            get(graph.tasks, graph.keys, callbacks=callbacks)
        except Exception as error:
            if graph.user_layers:
                raise_if_read_error(error)
            raise

    def fetch(self, handles: Iterable[Handle], on_result: OnResult) -> None:
        """Like `run`, but for the handles of kept results."""
        for index, value in enumerate(handles):
            on_result(index, value)

    def homes(self) -> list[Home]:
        """The address of the worker of each thread."""
        return [None] * self.n_threads

    def settled(self, handles: list[Handle], sizes: list[int]) -> list[tuple[Handle, Home]]:
        """Balance kept results across the workers, and return each handle with its worker."""
        return [(handle, None) for handle in handles]

    def spread(self, calls: Sequence[Call], on_result: Callable[[int, Any, Handle], None]) -> None:
        """Like `run`, for calls that share a large input. `on_result` also gets a handle."""
        self.run(calls, lambda index, result: on_result(index, result, result))

    def gather(
        self, calls: Sequence[Call], stage: str = "", steps: Sequence[int] = ()
    ) -> list[Any]:
        """Run the calls and return their results in order.

        `stage` names a progress bar. Each call advances it by its `steps`, or else by one.
        """
        if not calls:
            return []
        results: list[Any] = [None] * len(calls)
        steps = steps or [1] * len(calls)
        with self.progress.stage(stage, sum(steps)) as advance:

            def on_result(index: int, result: Any) -> None:
                results[index] = result
                advance(steps[index])

            self.run(calls, on_result)
        return results

    def total(
        self,
        calls: Sequence[Call],
        stage: str = "",
        most_parts: int = 2 * _FAN_IN,
        then: Callable[[Any], Any] | None = None,
    ) -> Any:
        """Add up the results in order. At most `most_parts` partial sums are sent to the caller.

        With `then`, a worker applies that function to the whole sum, and only its result is sent.
        """
        sizes = [1] * len(calls)
        while len(calls) > (1 if then else most_parts):
            groups = [slice(start, start + _FAN_IN) for start in range(0, len(calls), _FAN_IN)]
            calls = [_summed(calls[group]) for group in groups]
            sizes = [sum(sizes[group]) for group in groups]
        calls = [(then, Step(*calls[0]))] if then else calls
        return total(self.gather(calls, stage, sizes))

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return self.gather([(function, item) for item in items])


def _summed(calls: Sequence[Call]) -> Call:
    return total, Many((Step(*call) for call in calls), home_of(calls[0]))
