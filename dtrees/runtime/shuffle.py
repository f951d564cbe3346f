"""An all-to-all exchange of pieces, in a number of tasks that grows linearly with its ends."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dtrees.runtime.placing import Home
from dtrees.runtime.runner import Call, Graph, Many, Runner, Step, home_of

# With so few pairs, a task for each costs less than Dask's shuffle, which goes through the disk.
_MOST_PAIRS_PER_TASK = 8


def shuffle(senders: Sequence[Call], homes: list[Home], runner: Runner) -> list[Any]:
    """For each receiver, a call argument that resolves to the pieces meant for it.

    Each sender returns a list with one piece per receiver. `homes` are the workers where the
    receivers should run. A large shuffle ignores them and lets Dask choose.
    """
    n_receivers = len(homes)
    n_pairs, n_ends = len(senders) * n_receivers, len(senders) + n_receivers
    if runner is runner.local or n_pairs <= _MOST_PAIRS_PER_TASK * n_ends:
        sent = [Step(*sender) for sender in senders]
        return [
            Many((Step(_piece, Many([one], home_of(one.call)), place) for one in sent), home)
            for place, home in enumerate(homes)
        ]

    import dask.array as da  # slow to import

    # Rechunk a [receiver, sender] array of objects from columns to rows. A DataFrame shuffle would
    # copy each piece a dozen times, which took longer than growing the trees.
    graph = Graph([(_as_column, *sender) for sender in senders])
    name, chunks = graph.keys[0][0], ((n_receivers,), (1,) * len(senders))
    assert graph.keys == [(name, 0, place) for place in range(len(senders))], "not an array's keys"
    table = da.Array(graph.tasks, name, chunks, meta=np.empty((0, 0), object))
    rows = table.rechunk((1, -1), method="p2p").to_delayed(optimize_graph=False)
    return [Step(_as_list, row, behind=graph) for row in rows.flat]


def _piece(sent: list[list[Any]], place: int) -> Any:
    return sent[0][place]


def _as_column(function: Callable[..., list[Any]], *arguments: Any) -> np.ndarray:
    return np.fromiter(function(*arguments), object)[:, None]


def _as_list(row: np.ndarray) -> list[Any]:
    """Dask takes an array of objects for tiny, and would move it to any idle worker."""
    return list(row.flat)
