"""The container of models and checkpoints: safetensors, with JSON metadata and a checksum."""

import hashlib
import json
from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.io.storage import Location, read_bytes, read_start, shown
from dtrees.io.writing import MODEL, FileKind, replacing
from dtrees.kernels import Array
from dtrees.model.contents import Contents
from dtrees.redaction import safe_cause

FORMAT_VERSION = 4
_KEY = "dtrees"
_HEADER_LENGTH_BYTES = 8
_MOST_HEADER_BYTES = 10**8  # the limit of safetensors
_FIRST_BYTES = 2**20  # nearly any header, and the whole of a small file
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_BULKY = ("schema", "report")  # go into an array, since safetensors limits its header to 100 MB


class NewerFormatError(InputError):
    pass


def write(location: Location, contents: Contents, kind: FileKind = MODEL) -> None:
    import safetensors.numpy  # not at the top, since workers need not have it

    metadata = dict(contents.metadata)
    bulk = json.dumps(
        {key: metadata.pop(key) for key in _BULKY if key in metadata},
        allow_nan=False,
        separators=(",", ":"),
    )
    text = json.dumps(metadata, allow_nan=False)
    arrays = {name: np.ascontiguousarray(array) for name, array in contents.arrays.items()}
    arrays["details"] = np.frombuffer(bulk.encode(), np.uint8)
    arrays["checksum"] = _checksum(text, arrays)
    with replacing(location, kind) as file:
        file.write(safetensors.numpy.save(arrays, {_KEY: text}))


def read(location: Location) -> Contents:
    import safetensors.numpy

    try:
        header, data, n_bytes = _read_header(location)
        text = header.pop("__metadata__")[_KEY]
        metadata = json.loads(text)
        check_version(metadata, shown(location))
        if n_bytes not in (None, max(array["data_offsets"][1] for array in header.values())):
            raise ValueError("its size is not the one in its header")
        arrays = safetensors.numpy.load(data or read_bytes(location))
        if not np.array_equal(arrays.pop("checksum"), _checksum(text, arrays)):
            raise ValueError("its checksum does not match")
        metadata |= json.loads(arrays.pop("details").tobytes())
    except InputError:
        raise
    except (*_DAMAGE, safetensors.SafetensorError) as error:
        raise damaged(shown(location)) from safe_cause(error)
    return Contents(metadata, arrays)


def version_of(location: Location) -> int | None:
    """From its header alone. None if that is damaged."""
    try:
        return json.loads(_read_header(location)[0]["__metadata__"][_KEY])["format_version"]
    except _DAMAGE:
        return None


def _read_header(location: Location) -> tuple[dict[str, Any], bytes | None, int | None]:
    """Also the whole file if it is small, and how many bytes follow the header, if known."""
    start, size = read_start(location, _FIRST_BYTES)
    whole = start if len(start) < _FIRST_BYTES else None
    end = _HEADER_LENGTH_BYTES + int.from_bytes(start[:_HEADER_LENGTH_BYTES], "little")
    if end > _MOST_HEADER_BYTES or not start.startswith(b"{", _HEADER_LENGTH_BYTES):
        raise ValueError("it starts with no header")
    if end > len(start):
        start, size = read_start(location, end)
    return json.loads(start[_HEADER_LENGTH_BYTES:end]), whole, size - end if size else None


def check_version(metadata: dict[str, Any], subject: str) -> None:
    if metadata["format_version"] > FORMAT_VERSION:
        raise NewerFormatError(
            f"{subject} has format version {metadata['format_version']}, and this dtrees reads up "
            f"to {FORMAT_VERSION}. Upgrade dtrees to the newer release that saved it."
        )


def damaged(subject: str) -> InputError:
    return InputError(
        f"{subject} is damaged, or is not a dtrees model. "
        "Copy the file again, or save the model again with its save method."
    )


def digest_of(values: dict[str, Any]) -> str:
    """A short name for these values, which is the same in every process."""

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    text = json.dumps(values, sort_keys=True, default=plain)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _checksum(text: str, arrays: dict[str, Array]) -> Array:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)
