"""Send pieces from many tasks to many others, without a task for each pair."""

from collections.abc import Callable, Sequence
from typing import Any

import dask
import numpy as np

from dtrees.table.source import Call
from dtrees.training.runner import Many, Runner, Step
from dtrees.tree.compiled import Array


def shuffle(senders: Sequence[Call], n_receivers: int, runner: Runner) -> list[Any]:
    """For each receiver, an argument for its call: the pieces that are meant for it.

    Each sender returns a list with one piece for each receiver.
    """
    if runner is runner.local or n_receivers == 1:
        sent = Many(Step(*sender) for sender in senders)
        return [Step(_pick, receiver, sent) for receiver in range(n_receivers)]

    import dask.array as da  # slow to import

    # A table of objects is cut by column in place of by row. Dask's shuffle of DataFrames would
    # copy each piece a dozen times, which took longer than growing the trees.
    meta = np.empty((0, 0), object)
    rows = [dask.delayed(_as_row, traverse=False)(*sender) for sender in senders]
    table = da.concatenate([da.from_delayed(row, (1, n_receivers), meta=meta) for row in rows])
    columns = table.rechunk((-1, 1), method="p2p").to_delayed(optimize_graph=False)
    return [Step(np.ravel, column) for column in columns.flat]


def _pick(receiver: int, sent: list[list[Any]]) -> list[Any]:
    return [pieces[receiver] for pieces in sent]


def _as_row(function: Callable[..., list[Any]], *arguments: Any) -> Array:
    return np.fromiter(function(*arguments), object)[None]
