"""Rows of another format as CSV, so that their cells are judged and read as those of text are."""

import contextlib
import csv
import functools
import io
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dtrees.errors import InputError
from dtrees.io.files.finding import File, check_same_columns
from dtrees.io.files.spelling import Needs, Spelling
from dtrees.io.files.text import TextFiles
from dtrees.runtime.runner import Runner

Rows = Generator[Sequence[Any], None, None]
AS_CSV: dict[str, Any] = {"separator": ",", "encoding": "utf-8"}  # how `as_csv` writes
_ROWS_AT_A_TIME = 256
# A last column, always filled, so that no row passes for a blank one or for a header.
_MARKER_NAME, _MARKER = "\0", "\1"


@dataclass(frozen=True)
class Transcript(File):
    """A CSV file that is written as it is read."""

    title: str = ""
    rows: Callable[[], Rows] = field(kw_only=True, repr=False, compare=False)

    def __str__(self) -> str:
        return self.title

    @property
    def is_compressed(self) -> bool:
        return True

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        with _Stream(self.rows) as stream:
            yield io.BufferedReader(stream)


class _Stream(io.RawIOBase):
    def __init__(self, make_rows: Callable[[], Rows]) -> None:
        self._make_rows = make_rows
        self._rewind()

    def _rewind(self) -> None:
        self._rows, self._written, self._position = self._make_rows(), io.BytesIO(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._written.readinto(buffer)):
            self._written = io.BytesIO(as_csv(itertools.islice(self._rows, _ROWS_AT_A_TIME)))
            size = self._written.readinto(buffer)
        self._position += size
        return size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        goal = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position}[whence]
        if goal < self._position:
            self._rewind()
        while self._position < goal and self.read(min(goal - self._position, 2**20)):
            pass
        return self._position

    def close(self) -> None:
        self._rows.close()
        super().close()


def as_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")  # JSON may hold half a character


def number_text(number: float, spelling: Spelling) -> str:
    """As the user's own text would have it, so that one decimal mark serves all cells."""
    if number != number:
        return ""
    return repr(number).removesuffix(".0").replace(".", spelling.decimal or ".")


def _marked(make_rows: Callable[[], Rows]) -> Rows:
    with contextlib.closing(make_rows()) as rows:
        for row in rows:
            yield row and [*row, _MARKER]


class TranscribedFiles:
    """Files that name their columns apart from their rows."""

    def __init__(
        self,
        names_by_file: dict[File, list[str]],
        transcribe: Callable[[list[str]], list[Transcript]],
        spelling: Spelling,
    ) -> None:
        """`transcribe` gives the rows of all files, with these columns and no header."""
        self._names_by_file = names_by_file
        self._written = list(dict.fromkeys(itertools.chain(*names_by_file.values())))
        if not (transcripts := transcribe(self._written)):
            raise InputError(f"{next(iter(names_by_file))} has no rows. Save it again.")
        self._text = TextFiles(
            [replace(one, rows=functools.partial(_marked, one.rows)) for one in transcripts],
            replace(spelling, names=[*self._written, _MARKER_NAME], **AS_CSV),
        )
        self.respell(())
        self.units = self._text.units

    def respell(self, wanted: Sequence[str]) -> None:
        self._text.respell(wanted)
        self.names = self.features = self._text.names[:-1]

    def as_written(self, needs: Needs) -> dict[str, str]:
        """For each column that is read, the name that the files give it."""
        pairs = zip(self.names, self._written, strict=True)
        return {name: own for name, own in pairs if name in needs.kinds or name in needs.kept}

    def read(self, needs: Needs, runner: Runner) -> Any:
        among = set(self.as_written(needs).values()) if needs.others_may_differ else None
        check_same_columns(self._names_by_file, among)
        return self._text.read(needs, runner)
