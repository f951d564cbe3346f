"""The options of every command that reads data, and the cluster and files that they stand for."""

import contextlib
import csv
import functools
import logging
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dtrees.errors import InputError
from dtrees.io.files.options import CHECKS, checked_flags
from dtrees.io.files.recognising import FORMATS, STANDARD_INPUT

if TYPE_CHECKING:
    from dtrees.io.files.data import Data
    from dtrees.model.fitted import Fit
    from dtrees.runtime.runner import Runner

_Decorator = Callable[[Callable[..., None]], Callable[..., None]]
Opener = Callable[..., "contextlib.AbstractContextManager[tuple[Data, Runner]]"]
FAMILIES = {  # by the names of --model
    "forest": "RandomForest",
    "bagging": "BaggedTrees",
    "extra-trees": "ExtraTrees",
    "tree": "DecisionTree",
    "id3": "ID3",
    "c45": "C45",
    "chaid": "CHAID",
    "ctree": "ConditionalTree",
    "boosting": "GradientBoosting",
    "mars": "MARS",
    "survival": "RandomSurvivalForest",
    "isolation": "IsolationForest",
    "causal": "CausalForest",
}
_CONNECT_SECONDS = 10

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
drops_missing_target = click.option(
    "--drop-missing-target", is_flag=True, help="Leave out the rows that have no target."
)


def _names(_: click.Context, __: click.Parameter, text: str | None) -> list[str] | None:
    return [name.strip() for name in next(csv.reader([text]))] if text else None


_DATA_OPTIONS = (
    click.argument("data", nargs=-1, required=True),
    click.option(
        "--format", metavar="NAME", help=f"If the names do not tell: {', '.join(FORMATS)}."
    ),
    click.option("--sheet", metavar="NAME", help="Of an Excel workbook.  [default: the first]"),
    click.option("--names", callback=_names, metavar="A,B,...", help="For a file with no header."),
    click.option(
        "--header-row", type=click.IntRange(1), metavar="N", help="The row with the names, from 1."
    ),
    click.option("--separator", help="Between columns, if it is not clear."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--thousands", help="The mark between groups of digits."),
    click.option("--encoding", help="Of text files, if it is not UTF-8."),
    click.option(
        "--date-order", type=click.Choice(["day-first", "month-first"]), help="Of 01/02/2024."
    ),
    click.option(
        "--missing", multiple=True, help="Text for a missing value, in place of ?, NA and the like."
    ),
    click.option("--text", multiple=True, metavar="COLUMN", help="Read it as categories."),
    click.option("--scheduler", metavar="ADDRESS", help="Join this Dask cluster."),
    click.option("--workers", type=click.IntRange(1, 1024), help="Start a local cluster."),
)


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options. The command gets `opened`, which connects and finds the files.

    It takes the fit of a model, if the files are for one.
    """

    @functools.wraps(command)
    def with_data(
        data: Sequence[str], scheduler: str | None, workers: int | None, **given: Any
    ) -> None:
        import dask.config

        from dtrees.io.files.data import Data
        from dtrees.runtime.current import current_runner
        from dtrees.runtime.progress import Progress

        if scheduler and workers:
            raise click.UsageError("Give --scheduler or --workers, not both.")
        said = {name: given.pop(name.replace("-", "_")) or None for name in CHECKS}
        flags = checked_flags(said)
        address = scheduler or dask.config.get("scheduler-address", None)
        if "-" in data and address and not workers:
            raise InputError("A cluster's workers cannot read standard input. Save it to a file.")

        @contextlib.contextmanager
        def opened(fit: "Fit | None" = None) -> Iterator[tuple[Data, "Runner"]]:
            with (
                _with_standard_input(data) as locations,
                _client(address, workers),
                current_runner(None, Progress(None)) as runner,
            ):
                yield Data(locations, flags, runner, fit), runner

        command(opened=opened, **given)

    return all_of(*_DATA_OPTIONS)(with_data)


def all_of(*decorators: _Decorator) -> _Decorator:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


@contextlib.contextmanager
def _with_standard_input(arguments: Sequence[str]) -> Iterator[Sequence[str]]:
    """`-` becomes a private file, since the rows are read more than once."""
    if "-" not in arguments:
        yield arguments
        return
    with tempfile.TemporaryDirectory(prefix="dtrees-") as folder:
        with (path := Path(folder, STANDARD_INPUT)).open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield [str(path) if one == "-" else one for one in arguments]


def _client(address: str | None, workers: int | None) -> contextlib.AbstractContextManager[object]:
    import dask.config

    from dtrees.runtime.dask_internals import CPU_COUNT

    if not (workers or address):
        return contextlib.nullcontext()
    from distributed import Client

    if workers:
        # A task's error reaches the user as one message, so a worker need not log it as well.
        with dask.config.set({"scheduler-address": None}):
            return Client(
                n_workers=workers,
                threads_per_worker=max(1, CPU_COUNT // workers),
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
            )
    try:
        return Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach the scheduler at {address}: {error}. Check --scheduler or "
            "DASK_SCHEDULER_ADDRESS, that the scheduler runs, and for tls:// the certificates."
        ) from error
