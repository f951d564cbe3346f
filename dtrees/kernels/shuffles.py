"""Instructions that pick by an index known only at run time.

Each has a quick form for x86 and a plain one for any processor, which give the same result.
"""

from llvmlite import ir
from numba import types

from dtrees.kernels.intrinsics import INT32, INT64, Code, Value, instruction
from dtrees.kernels.lanes import CHUNK, call, reordered
from dtrees.kernels.numba_internals import deposits_quickly, has_x86_feature
from dtrees.kernels.vectors import LANES, VectorType

_BYTE = ir.IntType(8)
_SHUFFLED = 16  # a shuffle picks within this many bytes, and gives 0 for an index from 128 up


def _picker(n_bytes: int | None) -> Value:
    """An instruction for a row of `n_bytes` bytes at `array.flat[start]`, or of any length.

    It picks the `LANES` bytes that those of the int64 `places` name.
    """

    @instruction(lambda *_: VectorType(types.uint8, LANES))
    def pick(code: Code, array: Value, start: Value, places: Value) -> Value:
        builder, row = code.builder, code.pointer(_BYTE, n_bytes or 1)
        indices = builder.bitcast(places, ir.VectorType(_BYTE, LANES))
        if n_bytes and has_x86_feature(code.context, "avx2"):
            return _pick_by_shuffling(builder, row, n_bytes, indices)
        picked = indices.type(None)
        for lane in map(INT32, range(LANES)):
            place = builder.zext(builder.extract_element(indices, lane), INT64)
            picked = builder.insert_element(picked, builder.load(builder.gep(row, [place])), lane)
        return picked

    return pick


pick_of_16, pick_of_32, pick_of_64, pick_of_any = map(_picker, (16, 32, 64, None))


def _pick_by_shuffling(builder: ir.IRBuilder, row: Value, n_bytes: int, indices: Value) -> Value:
    count = min(n_bytes, CHUNK)
    piece, name = (
        ir.VectorType(_BYTE, count),
        "avx2.pshuf.b" if count == CHUNK else "ssse3.pshuf.b.128",
    )
    repeated = reordered(builder, indices, indices, [*range(LANES)] * (count // LANES))
    picked = piece(None)
    for first in range(0, n_bytes, count):
        within = builder.sub(repeated, piece([first + at - at % _SHUFFLED for at in range(count)]))
        order = call(builder, f"llvm.uadd.sat.v{count}i8", piece, within, piece(128 - _SHUFFLED))
        address = builder.bitcast(builder.gep(row, [INT64(first)]), piece.as_pointer())
        found = call(builder, f"llvm.x86.{name}", piece, builder.load(address, align=1), order)
        picked = builder.or_(picked, found)
    ends = (
        reordered(builder, picked, picked, range(at, at + LANES)) for at in (0, count - _SHUFFLED)
    )
    return builder.or_(*ends)


@instruction(lambda vector, order: vector)
def permuted(code: Code, vector: Value, order: Value) -> Value:
    """`vector[order]`, for two vectors of `LANES` int32."""
    builder, result = code.builder, vector.type(None)
    if has_x86_feature(code.context, "avx2"):
        return call(builder, "llvm.x86.avx2.permd", vector.type, vector, order)
    for lane in map(INT32, range(LANES)):
        item = builder.extract_element(vector, builder.extract_element(order, lane))
        result = builder.insert_element(result, item, lane)
    return result


@instruction(lambda word, rank: types.int64)
def nth_bit(code: Code, word: Value, rank: Value) -> Value:
    """An int64 with only that bit of `word` which has `rank` set bits below it."""
    builder, word, rank = code.builder, code.as_int64(0), code.as_int64(1)
    if deposits_quickly(code.context):
        return call(builder, "llvm.x86.bmi.pdep.64", INT64, builder.shl(INT64(1), rank), word)
    place = INT64(0)
    for step in map(INT64, (32, 16, 8, 4, 2, 1)):  # a binary search without a branch
        further = builder.add(place, step)
        lower = builder.and_(word, builder.sub(builder.shl(INT64(1), further), INT64(1)))
        place = builder.select(
            builder.icmp_signed("<=", builder.ctpop(lower), rank), further, place
        )
    return builder.shl(INT64(1), place)
