"""Vectors of narrow numbers, with the operators of `vectors.py`: loads, conversions and folds."""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types

from dtrees.kernels.intrinsics import INT32, Code, Value, instruction
from dtrees.kernels.numba_internals import cgutils
from dtrees.kernels.vectors import LANES, VectorType

CHUNK = 4 * LANES  # so that a chunk of uint16 fills a vector


def reordered(builder: ir.IRBuilder, first: Value, second: Value, order: Iterable[int]) -> Value:
    """These lanes of the two vectors laid end to end."""
    order = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(order))(order))


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *operands: Value) -> Value:
    shape = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), operands)


def _loader(order: list[int]) -> Callable[..., Any]:
    """An instruction that loads these items, counted from `array.flat[offset]`."""

    @instruction(lambda array, offset: VectorType(array.dtype, len(order)))
    def load(code: Code, array: Value, offset: Value) -> Value:
        lane, n_items = code.context.get_value_type(code.result.dtype), max(order) + 1
        items = code.builder.load(code.pointer(ir.VectorType(lane, n_items), n_items), align=1)
        return reordered(code.builder, items, items, order)

    return load


load_lanes = _loader([*range(LANES)])
load_lanes_twice = _loader([*range(LANES)] * 2)
load_two_lanes = _loader([*range(2 * LANES)])
load_chunk = _loader([*range(CHUNK)])
load_one_to_a_row = _loader([place // LANES for place in range(CHUNK)])  # each fills `LANES` lanes


@instruction(lambda *_: types.void)
def store_lanes(code: Code, array: Value, offset: Value, lanes: Value) -> None:
    """Write a vector of the array's own type, from `array.flat[offset]` on."""
    assert code.types[2].dtype == code.types[0].dtype
    code.builder.store(lanes, code.pointer(lanes.type, lanes.type.count), align=1)


def _converter(dtype: Any) -> Callable[..., Any]:
    """An instruction that converts each lane as C does. It only ever widens unsigned integers."""

    @instruction(lambda vector: VectorType(dtype, vector.count))
    def convert(code: Code, vector: Value) -> Value:
        given, builder = code.types[0].dtype, code.builder
        if types.float32 in (given, dtype):
            cast = builder.sitofp if dtype == types.float32 else builder.fptosi
        else:
            cast = builder.zext if given.bitwidth < dtype.bitwidth else builder.trunc
        return cast(vector, code.context.get_value_type(code.result))

    return convert


as_uint16, as_int32, as_float32 = map(_converter, (types.uint16, types.int32, types.float32))


@instruction(lambda: VectorType(types.int32, LANES))
def lane_numbers(code: Code) -> Value:
    return ir.VectorType(INT32, LANES)(list(range(LANES)))


@instruction(lambda first, second: VectorType(first.dtype, 2 * first.count))
def joined(code: Code, first: Value, second: Value) -> Value:
    return reordered(code.builder, first, second, range(code.result.count))


@instruction(lambda first, second: VectorType(first.dtype, 2 * first.count))
def zipped(code: Code, first: Value, second: Value) -> Value:
    """The lanes of two vectors in turn, which `unzip` undoes."""
    count = first.type.count
    return reordered(
        code.builder, first, second, (i // 2 + i % 2 * count for i in range(2 * count))
    )


@instruction(lambda vector: types.UniTuple(VectorType(vector.dtype, vector.count // 2), 2))
def halves(code: Code, vector: Value) -> Value:
    count = vector.type.count // 2
    parts = [reordered(code.builder, vector, vector, range(at, at + count)) for at in (0, count)]
    return code.context.make_tuple(code.builder, code.result, parts)


@instruction(lambda integers: integers)
def count_lane_bits(code: Code, integers: Value) -> Value:
    return call(code.builder, f"llvm.ctpop.v{LANES}i32", integers.type, integers)


def _folder(operation: str) -> Callable[..., Any]:
    """An instruction that folds `LANES` int32 into one."""

    @instruction(lambda integers: types.int32)
    def fold(code: Code, integers: Value) -> Value:
        return call(code.builder, f"llvm.vector.reduce.{operation}.v{LANES}i32", INT32, integers)

    return fold


sum_of, union_of, least_of, most_of = map(_folder, ("add", "or", "smin", "smax"))
