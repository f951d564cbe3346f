"""Single instructions for kernels, which Numba lacks or would wrap in checks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dtrees.kernels.numba_internals import cgutils, check_bounds, value_of

# Widens a narrow integer, or keeps Numba from compiling a helper again for a constant argument.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]

_BYTE, INT32, INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
typed_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def address_of(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """Where `array[offset]` lies, and how many items start there."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    offset = context.cast(builder, values[1], signature.args[1], types.int64)
    return builder.gep(array.data, [offset]), builder.sub(array.nitems, offset)


def checked_address(context: Any, builder: Any, signature: Any, values: Any, n_items: int) -> Any:
    """Of so many items from `array[offset]` on. They are checked if Numba checks bounds."""
    address, remaining = address_of(context, builder, signature, values)
    check_bounds(context, builder, INT64(n_items - 1), remaining)
    return address


@typed_intrinsic
def at(_: Any, index: Any) -> Any:
    """An index that is not negative, which spares `array[at(index)]` the test for it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, values[0], index, types.int64)

    return types.uint64(index), emit


@typed_intrinsic
def view(_: Any, array: Any, start: Any, length: Any) -> Any:
    """`array[start : start + length]`, without the cost of clipping it to the array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, remaining = address_of(context, builder, signature, values)
        check_bounds(context, builder, values[2], builder.add(remaining, INT64(1)))
        part = context.make_array(array)(context, builder, values[0])
        part.data, part.nitems = address, values[2]
        part.shape = cgutils.pack_array(builder, [values[2]])
        return value_of(part)

    return array(array, start, types.int64), emit


@typed_intrinsic
def swap(_: Any, array: Any, first: Any, second: Any) -> Any:
    """Exchange two items, each in one piece even if it is a record."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        item = ir.VectorType(_BYTE, context.get_abi_sizeof(context.get_data_type(array.dtype)))
        places = []
        for offset in values[1:]:
            address = checked_address(context, builder, signature, [values[0], offset], 1)
            places.append(builder.bitcast(address, item.as_pointer()))
        items = [builder.load(place, align=1) for place in places]
        for one, place in zip(items, places[::-1], strict=True):
            builder.store(one, place, align=1)

    return types.void(array, types.int64, types.int64), emit


@typed_intrinsic
def add_pair(_: Any, array: Any, offset: Any, first: Any, second: Any) -> Any:
    """Add to `array.flat[offset]` and to the next int64, in one instruction."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = checked_address(context, builder, signature, values, 2)
        pair = ir.VectorType(INT64, 2)(None)
        for lane, value in enumerate(values[2:]):
            pair = builder.insert_element(pair, value, INT32(lane))
        address = builder.bitcast(address, pair.type.as_pointer())
        builder.store(builder.add(builder.load(address, align=8), pair), address, align=8)

    return types.void(array, offset, types.int64, types.int64), emit


@typed_intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch `array.flat[offset]` into the cache. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, _ = address_of(context, builder, signature, values)
        shape = ir.FunctionType(ir.VoidType(), [_BYTE.as_pointer(), INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for_reading, every_level, data = INT32(0), INT32(3), INT32(1)
        pointer = builder.bitcast(address, _BYTE.as_pointer())
        builder.call(function, [pointer, for_reading, every_level, data])

    return types.void(array, offset), emit


@typed_intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """How many bits of an int64 are set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.int64), emit


@typed_intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The place of the lowest bit that is set in an int64, which may not be zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), emit
