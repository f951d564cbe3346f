"""Send pieces from many tasks to many others, without a task for each pair."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

import dask
import pandas as pd
import pyarrow as pa

from dtrees.table.source import Call
from dtrees.training.runner import Many, Runner, Step


def shuffle(senders: Sequence[Call], receivers: Sequence[Call], runner: Runner) -> list[Call]:
    """The receivers' calls, each with one more argument: its pieces, in any order.

    A sender returns pairs of a receiver's index and a piece.
    """
    if runner is runner.local or len(receivers) == 1:
        sent = Many(Step(_listed, *sender) for sender in senders)
        return [(*call, Step(_pick, index, sent)) for index, call in enumerate(receivers)]

    import dask.dataframe as dd  # slow to import

    # Dask's peer-to-peer shuffle moves DataFrames, so each piece travels as one cell of bytes.
    pack = dask.delayed(_send_pieces, traverse=False)
    with dask.config.set({"dataframe.convert-string": False}):
        mail = dd.from_delayed(
            [pack(*sender) for sender in senders], _frame([], []), verify_meta=False
        )
        divisions = list(range(len(receivers) + 1))
        boxes = mail.set_index("receiver", divisions=divisions, shuffle_method="p2p").to_delayed()
    return [
        (_Unpacking(call[0]), *call[1:], box) for call, box in zip(receivers, boxes, strict=True)
    ]


def _listed(function: Callable[..., Any], *arguments: Any) -> dict[int, Any]:
    return dict(function(*arguments))


def _pick(receiver: int, sent: list[dict[int, Any]]) -> list[Any]:
    return [pieces[receiver] for pieces in sent if receiver in pieces]


def _send_pieces(function: Callable[..., Any], *arguments: Any) -> pd.DataFrame:
    packed = {receiver: pickle.dumps(piece, 5) for receiver, piece in function(*arguments)}
    return _frame(list(packed), list(packed.values()))


def _frame(receivers: list[int], pieces: list[bytes]) -> pd.DataFrame:
    cells = pd.arrays.ArrowExtensionArray(pa.array(pieces, pa.large_binary()))
    return pd.DataFrame({"receiver": pd.array(receivers, "int64"), "piece": cells})


class _Unpacking:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.__name__ = function, function.__name__

    def __call__(self, *arguments: Any) -> Any:
        cells = pa.array(arguments[-1]["piece"])
        return self._function(*arguments[:-1], [pickle.loads(cell.as_buffer()) for cell in cells])
