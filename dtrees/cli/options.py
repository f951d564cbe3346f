"""The options of every command that reads data, and the cluster and files that they stand for."""

import codecs
import contextlib
import csv
import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from dtrees.errors import InputError

if TYPE_CHECKING:
    from dtrees.cli.files.data import Data
    from dtrees.model.fitted import Fit
    from dtrees.runtime.runner import Runner

Opener = Callable[..., "contextlib.AbstractContextManager[tuple[Data, Runner]]"]
_CONNECT_SECONDS = 10
_FORMATS = ("csv", "parquet", "arrow", "json", "arff", "libsvm", "excel")
_FORMAT_ALIASES = {"tsv": "csv", "feather": "arrow", "jsonl": "json", "xlsx": "excel"}
_READING_FLAGS = (
    *("format", "sheet", "names", "header-row", "separator", "encoding"),
    *("decimal", "thousands", "date-order", "missing", "text"),
)

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
drops_missing_target = click.option(
    "--drop-missing-target", is_flag=True, help="Leave out the rows that have no target."
)


def _format(_: Any, __: Any, name: str | None) -> str | None:
    return name and _FORMAT_ALIASES.get(name, name)


def _names(_: Any, __: Any, text: str | None) -> list[str] | None:
    return [name.strip() for name in next(csv.reader([text]))] if text else None


def _character(_: Any, __: Any, text: str | None) -> str | None:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text or "", text)
    if character is not None and (len(character) != 1 or character.isalnum() or character == '"'):
        raise click.BadParameter("give one punctuation mark, or the word tab or space.")
    return character


def _encoding(_: Any, __: Any, name: str | None) -> str | None:
    try:
        return name and codecs.lookup(name).name
    except LookupError:
        raise click.BadParameter("give a name such as utf-8, cp1252 or utf-16.") from None


_DATA_OPTIONS = (
    click.argument("data", nargs=-1, required=True),
    click.option(
        "--format",
        type=click.Choice([*_FORMATS, *_FORMAT_ALIASES], case_sensitive=False),
        callback=_format,
        metavar="NAME",
        help=f"If the files' names do not tell: {', '.join(_FORMATS)}.",
    ),
    click.option("--sheet", metavar="NAME", help="Of an Excel workbook.  [default: the first]"),
    click.option("--names", callback=_names, metavar="A,B,...", help="For a file with no header."),
    click.option(
        "--header-row", type=click.IntRange(1), metavar="N", help="The row with the names, from 1."
    ),
    click.option("--separator", callback=_character, help="Between columns, if it is not clear."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--thousands", callback=_character, help="The mark between groups of digits."),
    click.option("--encoding", callback=_encoding, help="Of text files, if it is not UTF-8."),
    click.option(
        "--date-order", type=click.Choice(["day-first", "month-first"]), help="Of 01/02/2024."
    ),
    click.option(
        "--missing", multiple=True, help="Text for a gap, in place of ?, NA and the like."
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
        if scheduler and workers:
            raise click.UsageError("Give --scheduler or --workers, not both.")
        said = {name: given.pop(name.replace("-", "_")) for name in _READING_FLAGS}
        flags = {name: value for name, value in said.items() if value}
        if "names" in flags and "header-row" in flags:
            raise click.UsageError("--names and --header-row each name the columns. Give one.")
        if flags.get("decimal", ".") == flags.get("thousands"):
            raise click.UsageError("--thousands is the decimal mark too. Set --decimal as well.")
        command(opened=functools.partial(_opened, data, flags, scheduler, workers), **given)

    return all_of(*_DATA_OPTIONS)(with_data)


def all_of(*decorators: Any) -> Callable[[Any], Any]:
    return functools.partial(functools.reduce, lambda inner, add: add(inner), decorators[::-1])


@contextlib.contextmanager
def _opened(
    arguments: Sequence[str],
    flags: dict[str, Any],
    scheduler: str | None,
    workers: int | None,
    fit: "Fit | None" = None,
) -> Iterator[tuple["Data", "Runner"]]:
    from dtrees.cli.files.data import Data
    from dtrees.runtime.current import current_runner
    from dtrees.runtime.progress import Progress

    with _client(scheduler, workers), current_runner(None, Progress(None)) as runner:
        yield Data(arguments, flags, runner, fit), runner


def _client(scheduler: str | None, workers: int | None) -> Any:
    import dask.config

    from dtrees.runtime.dask_internals import CPU_COUNT

    address = scheduler or dask.config.get("scheduler-address", None)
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
