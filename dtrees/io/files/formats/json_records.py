"""JSON: a list of records, or one record to a line.

`pyarrow.json` takes no list, refuses "NA" beside numbers and rounds long ids, so `json` parses.
"""

import functools
import json
from collections.abc import Iterable, Iterator, Sequence

import dask.dataframe as dd

from dtrees.errors import InputError
from dtrees.io.files.cells import CellReader
from dtrees.io.files.finding import File
from dtrees.io.files.formats.lines import Lines, split_lines
from dtrees.io.files.formats.records import MOST_CELLS, NumberedRows, Records
from dtrees.io.files.header import Header, checked_names
from dtrees.io.files.options import ReadOptions
from dtrees.io.files.reader import Needs, refuse_nested
from dtrees.runtime.runner import Runner

MAX_LIST_BYTES = 2**27
_CONSTANTS = {"NaN": None, "Infinity": "inf", "-Infinity": "-inf"}
_AS_RECORDS = "Save a list of records or a record to a line, as pandas does with orient='records'."
_Part = Lines | File  # some lines, or a whole document


class JsonReader(CellReader):
    """A key that a record lacks is a missing value."""

    layout = "json"

    def __init__(self, files: Sequence[File], options: ReadOptions, runner: Runner) -> None:
        splits = runner.gather([(_split, file) for file in files])
        parts = [(file, part) for file, split in zip(files, splits, strict=True) for part in split]
        found = runner.gather([(_keys, part, options) for _, part in parts])
        # By file and key: whether it holds a list or an object in any record.
        self._keys: dict[File, dict[str, bool]] = {file: {} for file in files}
        for (file, _), keys in zip(parts, found, strict=True):
            for key, is_nested in keys.items():
                self._keys[file][key] = self._keys[file].get(key) or is_nested
        headers = {}
        for file, keys in self._keys.items():
            if not keys:
                raise InputError(f"{file} has no records. Save it again, or leave it out.")
            if all(keys.values()):
                raise InputError(f"{file} holds lists or objects in place of cells. {_AS_RECORDS}")
            headers[file] = Header(checked_names(list(keys), str(file)))
        super().__init__(headers, options)

    def read(self, needs: Needs, runner: Runner) -> dd.DataFrame:
        nested = {
            name: file
            for file, keys in self._keys.items()
            for name, is_nested in zip(self._headers[file].names, keys.values(), strict=True)
            if is_nested
        }
        refuse_nested({name: nested[name] for name in needs.among(nested)})
        return super().read(needs, runner)

    def _pieces(self, runner: Runner) -> list[Records]:
        calls = [(_split, file, 1 + MOST_CELLS // len(keys)) for file, keys in self._keys.items()]
        pieces = []
        for (file, keys), parts in zip(self._keys.items(), runner.gather(calls), strict=True):
            for part in parts:
                rows = functools.partial(_rows, part, list(keys), self._options)
                if isinstance(part, Lines):
                    size, counted = max(part.size, part.n_lines * len(keys)), "line"
                else:
                    size, counted = part.size, "record"
                pieces.append(Records(file, self._headers[file], self.layout, size, rows, counted))
        return pieces


def _split(file: File, most_lines: int = 2**31) -> Sequence[_Part]:
    with file.open() as opened:
        start = opened.read(4096).lstrip(b"\xef\xbb\xbf \t\r\n")
    is_one_document = start.startswith((b"[", b"{\n", b"{\r"))
    return [file] if is_one_document else split_lines(file, most_lines)


def _keys(part: _Part, options: ReadOptions) -> dict[str, bool]:
    """The keys in order of first use, and whether each has a list or an object in any record."""
    keys: dict[str, object] = {}
    nested: set[str] = set()
    for _, record in _records(part, options):
        keys |= record
        if not {list, dict}.isdisjoint(map(type, record.values())):
            nested.update(key for key, value in record.items() if isinstance(value, list | dict))
    return {key: key in nested for key in keys}


def _rows(part: _Part, keys: list[str], options: ReadOptions) -> NumberedRows:
    return ((number, list(map(record.get, keys))) for number, record in _records(part, options))


def _records(part: _Part, options: ReadOptions) -> Iterator[tuple[int, dict[str, object]]]:
    """Each with the number of its line, or its place in the list. Numbers stay text."""
    mark, file = options.decimal or ".", part.file if isinstance(part, Lines) else part
    decoder = json.JSONDecoder(
        parse_int=str,
        parse_float=str if mark == "." else lambda text: text.replace(".", mark),
        parse_constant=_CONSTANTS.get,
    )

    def parse(text: bytes, first_line: int) -> object:
        try:
            return decoder.decode(text.decode(options.encoding).removeprefix("\ufeff").rstrip())
        except json.JSONDecodeError as error:
            raise InputError(
                f"Cannot read {file} as JSON: at line {first_line + error.lineno - 1:,}, column "
                f"{error.colno:,}, it is damaged, cut short or no table ({error.msg}). "
                + _AS_RECORDS
            ) from None
        except UnicodeError as error:
            raise InputError(
                f"Cannot read {file} as JSON: it is damaged, or not {options.encoding} text "
                f"({error}). Save it as UTF-8."
            ) from None
        except RecursionError:
            raise InputError(f"{file} is nested too deeply for a table. {_AS_RECORDS}") from None

    records: Iterable[tuple[int, object]]
    if isinstance(part, Lines):
        records = ((at, parse(line, at)) for at, line in part.numbered() if line.strip())
    else:
        advice = "Save it as JSON lines, which are read in pieces."
        document = parse(part.read_whole(MAX_LIST_BYTES, advice), 1)
        records = enumerate(document if isinstance(document, list) else [document], 1)
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(f"{file} has {str(record)[:60]!r} in place of a record. {_AS_RECORDS}")
        yield number, record
