"""A file's format. A flag or the name picks it, and the first bytes can object."""

import re
from typing import TYPE_CHECKING, NamedTuple

from dtrees.errors import InputError

if TYPE_CHECKING:  # the command's help lists the formats, and should not wait for fsspec
    from dtrees.io.files.finding import File


class Format(NamedTuple):
    title: str
    extensions: tuple[str, ...]
    start: bytes | None  # a pattern for its first bytes
    flags: tuple[str, ...] = ()  # those about reading that apply to it
    is_text: bool = False


_HEADER = ("names", "header-row")
_CELLS = ("decimal", "thousands", "date-order", "missing", "text")
_BOM = rb"(\xef\xbb\xbf)?"
FORMATS = {  # by the names of --format
    "csv": Format("delimited text", (), None, (*_HEADER, "separator", "encoding", *_CELLS), True),
    "parquet": Format("Parquet", (".parquet",), rb"PAR1"),
    "arrow": Format(
        "Arrow", (".arrow", ".arrows", ".feather", ".ipc"), rb"ARROW1\0|FEA1\0|\xff{4}.{3}\0"
    ),
    "json": Format(
        "JSON",
        (".json", ".jsonl", ".ndjson"),
        _BOM + rb'(\s|(#|//)[^\n]*+)*+(\[\s*+)?\{\s*+"[^"\n]*"\s*:',
        ("encoding", *_CELLS),
        True,
    ),
    "arff": Format(
        "ARFF", (".arff",), _BOM + rb"(\s|%[^\n]*+)*+(?i:@relation)\s", ("encoding", *_CELLS), True
    ),
    "libsvm": Format(
        "libsvm",
        (".libsvm", ".svm", ".svmlight"),
        rb"(\s|#[^\n]*+|[-+.\d]++ *\r?\n)*+[-+.,\deE]++[ \t]+(qid:\d+[ \t]+)?\d+:[-+.\deE]+(\s|\Z)",
        is_text=True,
    ),
    "excel": Format(
        "an Excel workbook",
        (".xlsx", ".xlsm"),
        rb"PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/)",
        ("sheet", *_HEADER, *_CELLS),
    ),
    "stata": Format("a Stata file", (".dta",), rb"<stata_dta>"),
    "spss": Format("an SPSS file", (".sav", ".zsav"), rb"\$FL[23]@"),
    "sas": Format("a SAS file", (".sas7bdat",), rb"\0{12}\xc2\xea\x81\x60"),
    "xport": Format("a SAS transport file", (".xpt",), rb"HEADER RECORD\*{7}LIB"),
}
STANDARD_INPUT = "dtrees standard input"  # the name of the private file that holds it
_PACKED = {  # which the right extension makes readable
    rb"\x1f\x8b": ("is compressed with gzip", ".gz"),
    rb"\xfd7zXZ\0": ("is compressed with xz", ".xz"),
    rb"BZh\d1AY&SY": ("is compressed with bzip2", ".bz2"),
}
_UNREADABLE = {
    rb"\x28\xb5\x2f\xfd": "is compressed with Zstandard. Unpack it first.",
    rb".{257}ustar(\0|  \0)": "is a tar archive. Unpack it first.",
    rb"\xd0\xcf\x11\xe0": "is an old Excel workbook, or has a password. Save it as plain .xlsx.",
    rb"PK\x03\x04.{26}mimetype": "is an OpenDocument file. Save it as .xlsx or CSV.",
}
_RECORD = rb'^[ \t\[]*+\{\s*+"[^"\n]*"\s*:'  # of JSON, at the start of a line
_START_BYTES = 2**16


def format_of(file: "File", given: str | None, usual: str | None, has_layout: bool) -> str:
    """The name of the file's format.

    `given` is the user's --format, and `usual` that of the model's fit. `has_layout` tells whether
    the user gave --names or --separator.
    """
    with file.open() as opened:
        start = opened.read(_START_BYTES)
    for pattern, packing in _PACKED.items():
        if re.match(pattern, start):
            raise _packed(file, *packing)
    for pattern, cause in _UNREADABLE.items():
        if re.match(pattern, start, re.DOTALL):
            raise InputError(f"{file} {cause}")
    seen = next((name for name, one in FORMATS.items() if _starts_as(one, start)), None)
    named = next((name for name, one in FORMATS.items() if file.extension in one.extensions), None)
    if given is None and seen is not None and seen in ("parquet", usual):
        return seen
    if named != "parquet" and seen is None and _is_delimited(start, has_layout):
        named = None  # as some programs name their exports
    chosen = given or named or "csv"
    if seen is None and chosen != "excel" and start.startswith(b"PK\x03\x04"):
        raise _packed(file, "is a zip archive", ".zip")
    if seen is None or seen == chosen:
        return chosen
    if FORMATS[seen].is_text and chosen == "csv" and (given or (has_layout and seen == "libsvm")):
        return chosen  # the user knows better than a likeness
    may_rename = not (given or file.is_standard_input)
    renaming = f", or end its name with {FORMATS[seen].extensions[0]}" if may_rename else ""
    raise InputError(
        f"{file} seems to be {FORMATS[seen].title}, not {FORMATS[chosen].title}. "
        f"Pass --format {seen}{renaming}."
    )


def _packed(file: "File", cause: str, extension: str) -> InputError:
    advice = "Unpack it first" if file.is_standard_input else f"End its name with {extension}"
    return InputError(f"{file} {cause}. {advice}.")


def _starts_as(format: Format, start: bytes) -> bool:
    return format.start is not None and re.match(format.start, start, re.DOTALL) is not None


def _is_delimited(start: bytes, has_layout: bool) -> bool:
    """Whether it is delimited text, rather than a damaged file of another format."""
    if re.search(rb"[\0-\x08]|^@(?i:attribute|data)", start, re.MULTILINE):
        return False
    if re.match(_BOM + rb"\s*[\[{%]", start) or re.search(_RECORD, start, re.MULTILINE):
        return False
    return has_layout or sum(bool(re.search(rb"[,;\t|]", one)) for one in start.splitlines()) > 1
