"""Which flags of a fit its model keeps, and which of those serve for later files."""

import codecs
from collections.abc import Callable, Sequence
from typing import Any

from dtrees.errors import InputError
from dtrees.io.files.finding import File
from dtrees.io.files.options import Flags
from dtrees.io.files.reader import Reader
from dtrees.table.columns import Kind

# Remembered flags that are dropped if cells of this kind can be read only without them.
DROPPED_ON_MISFIT = {Kind.NUMBER: ("decimal", "thousands"), Kind.DATE: ("date-order",)}


def carried_marks(remembered: Flags, given: Flags) -> dict[str, Any]:
    """The remembered flags about cells. A new decimal mark also drops the one for thousands."""
    names = ["date-order", "missing"]
    decimal = remembered.get("decimal", ".")
    if given.get("decimal", decimal) == decimal != given.get("thousands"):
        names += ["decimal", "thousands"]
    return {name: remembered[name] for name in names if name in remembered and name not in given}


def carried_encoding(remembered: Flags, given: Flags, files: Sequence[File]) -> dict[str, Any]:
    """The remembered encoding, unless a file is UTF-8, which it could misread in silence."""
    if "encoding" in given or (encoding := remembered.get("encoding")) is None:
        return {}
    return {} if any(_is_utf8_and_not(encoding, file) for file in files) else {"encoding": encoding}


def _is_utf8_and_not(encoding: str, file: File) -> bool:
    """Whether the file is UTF-8 rather than this encoding, by the first block that differs."""
    takes_ascii = "a\n".encode(encoding).endswith(b"a\n")
    with file.open() as opened:
        while block := opened.read(2**20):
            if not (takes_ascii and block.isascii()):
                try:
                    return "\0" not in codecs.getincrementaldecoder("utf-8")().decode(block)
                except UnicodeError:
                    return False
    return False


def carried_layout(
    remembered: Flags, given: Flags, open_with: Callable[[Flags], Reader], features: Sequence[str]
) -> dict[str, Any]:
    """The separator, and the names or their row, unless the file's own header fits the model."""
    separator, names, row = (
        {name: remembered[name]} if name in remembered and name not in given else {}
        for name in ("separator", "names", "header-row")
    )
    if "names" in given or "header-row" in given:
        names, row = {}, {}
    if not (separator or names or row):
        return {}

    def n_found(layout: Flags) -> int:
        try:
            reader = open_with({**given, **layout})
        except InputError:
            return -1
        reader.expect(features)
        return len(set(features) & set(reader.names))

    with_header = max(separator | row, row, separator, {}, key=n_found)
    if not names or 2 * n_found(with_header) > len(features):
        return with_header
    return max(names | separator, names, key=n_found)
