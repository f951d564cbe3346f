"""A file with one row to a line, as pieces of whole lines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dtrees.errors import InputError
from dtrees.io.files.finding import File
from dtrees.runtime.runner import Runner

PIECE_BYTES = MAX_LINE_BYTES = 2**24


@dataclass(frozen=True)
class Lines:
    file: File
    start: int
    size: int
    first_line: int
    n_lines: int

    def numbered(self) -> Iterator[tuple[int, bytes]]:
        """Each line with its number. The file is read only as far as lines are taken."""
        with self.file.open() as opened:
            opened.seek(self.start)
            number, left = self.first_line, self.size
            while left > 0 and (line := opened.readline()):
                yield number, line.removeprefix(b"\xef\xbb\xbf") if number == 1 else line
                number, left = number + 1, left - len(line)


def split_all(files: Sequence[File], runner: Runner, most_lines: int = 2**31) -> list[Lines]:
    splits = runner.gather([(split_lines, file, most_lines) for file in files])
    return [piece for pieces in splits for piece in pieces]


def split_lines(file: File, most_lines: int = 2**31) -> list[Lines]:
    """An empty file has one empty piece."""
    pieces, start, size, first_line, n_lines = [], 0, 0, 1, 0
    with file.open() as opened:
        while line := opened.readline(MAX_LINE_BYTES + 1):
            if len(line) > MAX_LINE_BYTES:
                raise InputError(
                    f"Line {first_line + n_lines:,} of {file} is longer than the limit of "
                    f"{MAX_LINE_BYTES >> 20} MiB. Save the file with one row to a line."
                )
            if size >= PIECE_BYTES or n_lines == most_lines:
                pieces.append(Lines(file, start, size, first_line, n_lines))
                start, size, first_line, n_lines = start + size, 0, first_line + n_lines, 0
            size, n_lines = size + len(line), n_lines + 1
    return [*pieces, Lines(file, start, size, first_line, n_lines)]
