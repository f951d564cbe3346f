"""An all-to-all exchange of pieces, in a number of tasks that grows linearly with its ends."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

import dask
import numpy as np

from dtrees.runtime.blame import marking_errors
from dtrees.runtime.placing import Home
from dtrees.runtime.runner import Call, Many, Runner, Step, home_of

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

    # Rechunk a [sender, receiver] array of objects from rows to columns. A DataFrame shuffle would
    # copy each piece a dozen times, which took longer than growing the trees.
    meta = np.empty((0, 0), object)
    as_row = dask.delayed(_as_row, traverse=False)
    senders = [tuple(list(x) if isinstance(x, Many) else x for x in call) for call in senders]
    rows = [as_row(*one, dask_key_name=f"dtrees-as_row-{uuid.uuid4().hex}") for one in senders]
    table = da.concatenate([da.from_delayed(row, (1, n_receivers), meta=meta) for row in rows])
    columns = table.rechunk((-1, 1), method="p2p").to_delayed(optimize_graph=False)
    return [Step(np.ravel, column) for column in columns.flat]


def _piece(sent: list[list[Any]], place: int) -> Any:
    return sent[0][place]


def _as_row(function: Callable[..., list[Any]], *arguments: Any) -> np.ndarray:
    return np.fromiter(marking_errors(function, *arguments), object)[None]
