"""What fits in the workers' memory: the choice of a strategy, and the sizes of its pieces."""

from typing import NamedTuple

from dask.utils import format_bytes

from dtrees.errors import InputError
from dtrees.runtime import config
from dtrees.runtime.runner import Capacity, Runner
from dtrees.training.encoded import EncodedTable

_USABLE_SHARE = 0.7  # Dask pauses a worker at 80%
_IDLE_BYTES = 300 * 2**20  # Python, Dask, pandas and Numba
_COPIES = 3  # a worker's own blocks, their join, and one in transit
_GROWER_BYTES_PER_ROW = 80  # the bag, its candidates' codes, and the nodes of a deep tree
_IN_BAG_SHARE = 0.64
_BUCKET_SHARE = 0.15  # of a worker's memory, for all its threads
_BUCKET_ROWS = range(2**15, 2**21)  # smaller ones waste tasks, and larger ones gain nothing
_BLOCK_BYTES, _FEWEST_ROWS_TO_CUT = 2**25, 2**14


class ShardSizes(NamedTuple):
    subtree_rows: int
    bucket_rows: int


def choose_strategy(
    wanted: str, table: EncodedTable, runner: Runner, state_per_row: int | None = None
) -> str:
    """Choose a strategy, and tell the user why. `state_per_row` replaces a grower's bytes."""
    if runner is runner.local or wanted not in ("auto", "replicated"):
        return "replicated" if wanted == "auto" else wanted
    needed, worker = max(
        ((_replicated_bytes(table, one, state_per_row), one) for one in runner.capacities()),
        key=lambda pair: pair[0] / pair[1].memory,
    )
    reason = (
        f"the encoded table has {format_bytes(table.nbytes)}, so a worker with all of it needs "
        f"about {format_bytes(needed)}, and its limit is {format_bytes(worker.memory)}"
    )
    if wanted == "replicated":
        if _IDLE_BYTES + 2 * table.nbytes > worker.memory:
            raise InputError(f"Cannot replicate: {reason}. Use strategy='auto' or larger workers.")
        return wanted
    strategy = "replicated" if needed <= worker.memory else "sharded"
    runner.progress.explain(f"strategy {strategy!r}: {reason}", is_news=strategy == "sharded")
    return strategy


def _replicated_bytes(table: EncodedTable, worker: Capacity, state_per_row: int | None) -> int:
    has_categories = len(table.schema.layout.category_columns) > 0
    per_row = _GROWER_BYTES_PER_ROW + has_categories * table.row_bytes
    growing = worker.threads * _IN_BAG_SHARE * table.n_rows * per_row
    if state_per_row is not None:
        growing = state_per_row * table.n_rows
    held = max(_COPIES * table.nbytes, (_COPIES - 1) * table.nbytes + growing)
    return int((_IDLE_BYTES + held) / _USABLE_SHARE)


def in_blocks_for_sharding(
    table: EncodedTable, runner: Runner, state_per_row: int = 0
) -> EncodedTable:
    """The table in blocks short enough to share out evenly, but long enough to be worth a task."""
    share = max(-(-table.n_rows // runner.n_threads), _FEWEST_ROWS_TO_CUT)
    most_rows = min(_BLOCK_BYTES // table.row_bytes, 2 * _BLOCK_BYTES // (state_per_row + 1), share)
    fewest_rows = min(most_rows // 8, _FEWEST_ROWS_TO_CUT, config.subtree_rows() or most_rows)
    return table.split(max(1, most_rows)).joined(fewest_rows)


def shard_sizes(table: EncodedTable, n_trees: int, runner: Runner) -> ShardSizes:
    per_thread = min(worker.memory / worker.threads for worker in runner.capacities())
    fitting = int(_BUCKET_SHARE * per_thread / (_GROWER_BYTES_PER_ROW + 3 * table.row_bytes))
    if chosen := config.subtree_rows():
        return ShardSizes(chosen, max(chosen, min(fitting, 8 * chosen)))
    even = int(_IN_BAG_SHARE * table.n_rows * n_trees / (4 * runner.n_threads))
    n_rows = max(2, min(fitting, _BUCKET_ROWS.stop, max(even, _BUCKET_ROWS.start)))
    return ShardSizes(n_rows, n_rows)
