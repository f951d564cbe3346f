"""All randomness is a hash of a key and a position, so any worker can recompute any of it."""

import hashlib

import numpy as np

from dtrees.kernels.compiling import Array, helper, kernel
from dtrees.kernels.intrinsics import at, int64

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)


def named_key(*parts: object) -> int:
    """A 63-bit key for a purpose, such as `named_key(seed, "bag", tree)`."""
    digest = hashlib.blake2b(" ".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


@helper
def mix(key: int, position: int) -> int:
    """63 random bits: the SplitMix64 stream of `key` at `position`."""
    bits = np.uint64(key) + (np.uint64(position) + np.uint64(1)) * _GOLDEN_RATIO
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
    return int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))


@helper
def uniform(key: int, position: int) -> float:
    """A number in [0, 1)."""
    return (mix(key, position) >> 10) * 2.0**-53


@helper
def below(key: int, position: int, limit: int) -> int:
    """An integer in [0, limit), for a limit under 2**31."""
    return ((mix(key, position) >> 31) * limit) >> 32


def row_uniforms(key: int, first_row: int, n_rows: int) -> Array:
    uniforms = np.empty(n_rows)
    _fill_uniforms(key, first_row, uniforms)
    return uniforms


@kernel
def _fill_uniforms(key: int, first_row: int, uniforms: Array) -> None:
    for row in range(len(uniforms)):
        uniforms[row] = uniform(key, first_row + row)


def checksum(key: int, first_row: int, values: Array) -> int:
    """A checksum of the rows' bytes. The checksums of a table's pieces XOR to the table's."""
    return _checksum(key, first_row, _as_bytes(values)) if values.size else 0


def sum_of_hashes(first: Array, second: Array) -> int:
    """A checksum of two arrays' rows that ignores their order. Those of pieces add up to it."""
    return _sum_of_hashes(_as_bytes(first), _as_bytes(second)) if first.size else 0


def _as_bytes(values: Array) -> Array:
    rows = np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
    rows.flags.writeable = False  # one signature, whoever owns the memory
    return rows


@kernel
def _checksum(key: int, first_row: int, rows: Array) -> int:
    total = 0
    for row in range(len(rows)):
        total ^= _hash_of(mix(key, first_row + row), rows[row])
    return total


@kernel
def _sum_of_hashes(first: Array, second: Array) -> int:
    total = 0
    for row in range(len(first)):
        total += _hash_of(_hash_of(int64(0), first[row]), second[row]) >> 32
    return total


@helper
def _hash_of(state: int, row: Array) -> int:
    width = len(row)
    for start in range(0, width - 7, 8):  # a fixed count of bytes is read in one piece
        state = mix(state, _word(row, start, int64(8)))
    if width & 7:
        state = mix(state, _word(row, width & ~7, width & 7))
    return state


@helper
def _word(row: Array, start: int, n_bytes: int) -> int:
    word = 0
    for byte in range(n_bytes):
        word |= int64(row[at(start + byte)]) << (8 * byte)
    return word
