"""Single instructions for kernels, which Numba lacks or would wrap in checks."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dtrees.kernels.numba_internals import cgutils, check_bounds, value_of

# Widens a narrow integer, or keeps Numba from compiling a helper again for a constant argument.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]

Value: TypeAlias = ir.Value
_BYTE, INT32, INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class Code(NamedTuple):
    """The place in a kernel where an instruction is written."""

    context: Any
    builder: ir.IRBuilder
    types: Any  # the Numba types of the instruction's arguments
    values: tuple[Value, ...]
    result: Any  # the Numba type of its result

    def as_int64(self, argument: int) -> Value:
        return self.context.cast(
            self.builder, self.values[argument], self.types[argument], types.int64
        )

    def array(self) -> Any:
        return self.context.make_array(self.types[0])(self.context, self.builder, self.values[0])

    def address(self, argument: int = 1) -> tuple[Value, Value]:
        """The address of an offset into the first argument, and the number of items from there."""
        array, offset = self.array(), self.as_int64(argument)
        return self.builder.gep(array.data, [offset]), self.builder.sub(array.nitems, offset)

    def pointer(self, layout: ir.Type, n_items: int, argument: int = 1) -> Value:
        """A pointer to `n_items` items at an offset, checked if Numba checks bounds."""
        address, remaining = self.address(argument)
        check_bounds(self.context, self.builder, INT64(n_items - 1), remaining)
        return self.builder.bitcast(address, layout.as_pointer())


def instruction(result_type: Callable[..., Any]) -> Callable[[Any], Callable[..., Any]]:
    """Decorate a function that writes LLVM code. `result_type` maps its argument types."""

    def define(write: Callable[..., Any]) -> Callable[..., Any]:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Value:
            return write(
                Code(context, builder, signature.args, values, signature.return_type), *values
            )

        typer = functools.wraps(write)(lambda _, *given: (result_type(*given)(*given), emit))
        return intrinsic(typer)

    return define


@instruction(lambda index: types.uint64)
def at(code: Code, index: Value) -> Value:
    """Mark an index as not negative, so that `array[at(index)]` skips the test for that."""
    return code.as_int64(0)


@instruction(lambda array, *_: array)
def view(code: Code, array: Value, start: Value, length: Value) -> Value:
    """`array[start : start + length]`, without the cost of clipping it to the array."""
    (address, remaining), part, length = code.address(), code.array(), code.as_int64(2)
    check_bounds(code.context, code.builder, length, code.builder.add(remaining, INT64(1)))
    part.data, part.nitems, part.shape = address, length, cgutils.pack_array(code.builder, [length])
    return value_of(part)


@instruction(lambda *_: types.void)
def swap(code: Code, array: Value, first: Value, second: Value) -> None:
    """Exchange two items, each in one piece even if it is a record."""
    size = code.context.get_abi_sizeof(code.context.get_data_type(code.types[0].dtype))
    places = [code.pointer(ir.VectorType(_BYTE, size), 1, argument) for argument in (1, 2)]
    items = [code.builder.load(place, align=1) for place in places]
    for one, place in zip(items, places[::-1], strict=True):
        code.builder.store(one, place, align=1)


@instruction(lambda *_: types.void)
def add_pair(code: Code, array: Value, offset: Value, first: Value, second: Value) -> None:
    """Add to `array.flat[offset]` and to the next int64, in one instruction."""
    builder, pair = code.builder, ir.VectorType(INT64, 2)(None)
    for lane in range(2):
        pair = builder.insert_element(pair, code.as_int64(2 + lane), INT32(lane))
    address = code.pointer(pair.type, 2)
    builder.store(builder.add(builder.load(address, align=8), pair), address, align=8)


@instruction(lambda *_: types.int64)
def load_word(code: Code, array: Value, offset: Value) -> Value:
    """`array.flat[offset]` and the next int32 as one int64."""
    return code.builder.load(code.pointer(INT64, 2), align=4)


@instruction(lambda *_: types.void)
def add_word(code: Code, array: Value, offset: Value, word: Value) -> None:
    """Add two int32, as from `load_word`, in one instruction. Neither sum may pass 0 or 2 ** 31."""
    address = code.pointer(INT64, 2)
    code.builder.store(
        code.builder.add(code.builder.load(address, align=4), word), address, align=4
    )


@instruction(lambda *_: types.void)
def prefetch(code: Code, array: Value, offset: Value) -> None:
    """Start to fetch `array.flat[offset]` into the cache. Any offset is safe."""
    shape = ir.FunctionType(ir.VoidType(), [_BYTE.as_pointer(), INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(code.builder.module, shape, "llvm.prefetch.p0")
    for_reading, every_level, data = INT32(0), INT32(3), INT32(1)
    pointer = code.builder.bitcast(code.address()[0], _BYTE.as_pointer())
    code.builder.call(function, [pointer, for_reading, every_level, data])


@instruction(lambda word: types.int64)
def count_bits(code: Code, word: Value) -> Value:
    return code.builder.ctpop(code.as_int64(0))


@instruction(lambda word: types.int64)
def lowest_bit(code: Code, word: Value) -> Value:
    """The place of the lowest bit that is set in an int64, which may not be zero."""
    return code.builder.cttz(code.as_int64(0), cgutils.true_bit)


@instruction(lambda word: types.int64)
def highest_bit(code: Code, word: Value) -> Value:
    """The place of the highest bit that is set in an int64, which may not be zero."""
    return code.builder.sub(INT64(63), code.builder.ctlz(code.as_int64(0), cgutils.true_bit))
