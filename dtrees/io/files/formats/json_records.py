"""JSON: a list of records, or one record to a line."""

import functools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from dtrees.errors import InputError
from dtrees.io.files.finding import File, refuse_nested
from dtrees.io.files.formats.lines import Lines, split_lines
from dtrees.io.files.formats.transcripts import Rows, TranscribedFiles, Transcript
from dtrees.io.files.spelling import Needs, Spelling
from dtrees.runtime.runner import Runner

MAX_LIST_BYTES = 2**27
_CONSTANTS = {"NaN": None, "Infinity": "inf", "-Infinity": "-inf"}
_AS_RECORDS = "Save a list of records or a record to a line, as pandas does with orient='records'."
_BLANK: dict[str, Any] = {}
_Part = Lines | File  # some lines, or a whole document


class _Keys(NamedTuple):
    names: list[str]
    nested: set[str]  # those that hold a list or an object somewhere


class JsonFiles(TranscribedFiles):
    """A key that a record lacks is a gap."""

    def __init__(self, files: Sequence[File], spelling: Spelling, runner: Runner) -> None:
        splits = runner.gather([(_split, file) for file in files])
        parts = [part for split in splits for part in split]
        found = runner.gather([(_keys, part, spelling) for part in parts])
        names: dict[File, list[str]] = {file: [] for file in files}
        self._nested: dict[str, File] = {}
        for part, keys in zip(parts, found, strict=True):
            names[_file_of(part)] += keys.names
            self._nested |= dict.fromkeys(keys.nested, _file_of(part))
        for file in (file for file in files if not names[file]):
            raise InputError(f"{file} has no records. Save it again, or leave it out.")
        if len(self._nested) == len(set().union(*names.values())):
            raise InputError(f"{files[0]} holds lists or objects in place of cells. {_AS_RECORDS}")
        filled = [part for part, keys in zip(parts, found, strict=True) if keys.names]
        super().__init__(
            names, lambda names: [_transcript(part, names, spelling) for part in filled], spelling
        )

    def read(self, needs: Needs, runner: Runner) -> Any:
        names = self.as_written(needs).values()
        refuse_nested({name: self._nested[name] for name in names if name in self._nested})
        return super().read(needs, runner)


def _file_of(part: _Part) -> File:
    return part.file if isinstance(part, Lines) else part


def _split(file: File) -> Sequence[_Part]:
    with file.open() as opened:
        start = opened.read(4096).lstrip(b"\xef\xbb\xbf \t\r\n")
    is_one_document = start.startswith((b"[", b"{\n", b"{\r"))
    return [file] if is_one_document else split_lines(file)


def _keys(part: _Part, spelling: Spelling) -> _Keys:
    names: dict[str, Any] = {}
    nested: set[str] = set()
    for record in filter(None, _records(part, spelling)):
        names |= record
        if not {list, dict}.isdisjoint(map(type, record.values())):
            nested.update(key for key, value in record.items() if isinstance(value, list | dict))
    return _Keys(list(names), nested)


def _transcript(part: _Part, names: list[str], spelling: Spelling) -> Transcript:
    file, title = _file_of(part), f"the records of {part}"
    if isinstance(part, Lines):
        title = f"{file}, counted from line {part.first_line:,}" if part.start else str(file)
    rows = functools.partial(_rows, part, names, spelling)
    return Transcript(file.url, part.size, title=title, rows=rows)


def _rows(part: _Part, names: list[str], spelling: Spelling) -> Rows:
    for record in _records(part, spelling):
        yield [] if record is None else list(map(record.get, names))


def _records(part: _Part, spelling: Spelling) -> Iterator[dict[str, Any] | None]:
    """Numbers stay text, so that no digit is lost. An empty line gives None."""
    mark, file = spelling.decimal or ".", _file_of(part)
    decoder = json.JSONDecoder(
        parse_int=str,
        parse_float=str if mark == "." else lambda text: text.replace(".", mark),
        parse_constant=_CONSTANTS.get,
    )

    def parse(text: bytes, first_line: int) -> Any:
        try:
            return decoder.decode(text.decode(spelling.encoding).removeprefix("\ufeff").rstrip())
        except json.JSONDecodeError as error:
            raise InputError(
                f"Cannot read {file} as JSON: at line {first_line + error.lineno - 1:,}, column "
                f"{error.colno:,}, it is damaged, cut short or no table ({error.msg}). "
                + _AS_RECORDS
            ) from None
        except UnicodeError as error:
            raise InputError(
                f"Cannot read {file} as JSON: it is damaged, or not {spelling.encoding} text "
                f"({error}). Save it as UTF-8."
            ) from None
        except RecursionError:
            raise InputError(f"{file} is nested too deeply for a table. {_AS_RECORDS}") from None

    records: Iterable[Any]
    if isinstance(part, Lines):
        records = (
            parse(line, number) if line.strip() else _BLANK for number, line in part.numbered()
        )
    else:
        advice = "Save it as JSON lines, which are read in pieces."
        document = parse(part.read_whole(MAX_LIST_BYTES, advice), 1)
        records = document if isinstance(document, list) else [document]
    for record in records:
        if not isinstance(record, dict):
            raise InputError(f"{file} has {str(record)[:60]!r} in place of a record. {_AS_RECORDS}")
        yield None if record is _BLANK else record
