"""64-byte vectors for kernels, with Python's operators.

LLVM maps them to whatever registers the processor has. Every operation is exact or rounded as
IEEE 754 says, lane by lane, so results do not depend on the processor. A scalar beside a vector
stands for that value in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from dtrees.kernels.intrinsics import INT32, INT64, address_of, checked_address, typed_intrinsic
from dtrees.kernels.numba_internals import cgutils, is_x86_without

Vector = Any
VECTOR_BYTES = 64
LANES = 8  # of a vector of 64-bit numbers


class _VectorType(types.Type):
    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype = dtype
        self.count = count or 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype} x {self.count})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.count))


def _spread(context: Any, builder: Any, value: Any, given: Any, wanted: _VectorType) -> Any:
    if isinstance(given, _VectorType):
        return value
    blank = ir.Constant(context.get_value_type(wanted), None)
    lane = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(blank, lane, INT32(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(INT32, wanted.count)(None))


def _vector_among(*operands: Any) -> Any:
    vectors = {operand for operand in operands if isinstance(operand, _VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def _define_operator(symbol: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    def result_type(left, right):  # type: ignore[no-untyped-def]  # Numba rejects annotations here
        vector = _vector_among(left, right)
        return _VectorType(types.boolean, vector.count) if vector and gives_mask else vector

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _vector_among(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, vector.dtype, *(_spread(context, builder, *p, vector) for p in pairs))

    type_callable(symbol)(lambda context: result_type)
    lower_builtin(symbol, _VectorType, _VectorType)(lower)
    lower_builtin(symbol, _VectorType, types.Number)(lower)
    lower_builtin(symbol, types.Number, _VectorType)(lower)


def _define_arithmetic(name: str, on_integers: str, on_floats: str) -> None:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        instruction = on_floats if isinstance(dtype, types.Float) else on_integers
        return getattr(builder, instruction)(left, right)

    _define_operator(getattr(operator, f"__{name}__"), emit)
    _define_operator(getattr(operator, f"__i{name}__"), emit)


def _define_comparison(symbol: Any, sign: str) -> None:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(sign, left, right)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(sign, left, right)

    _define_operator(symbol, emit, gives_mask=True)


_define_arithmetic("add", "add", "fadd")
_define_arithmetic("sub", "sub", "fsub")
_define_arithmetic("mul", "mul", "fmul")
_define_arithmetic("truediv", "", "fdiv")
_define_arithmetic("and", "and_", "")
_define_arithmetic("or", "or_", "")
_define_arithmetic("xor", "xor", "")
_define_arithmetic("lshift", "shl", "")
_define_arithmetic("rshift", "ashr", "")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
_define_comparison(operator.eq, "==")


def _vector_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = _VectorType(signature.args[0].dtype)
    address = checked_address(context, builder, signature, values, vector.count)
    return builder.bitcast(address, context.get_value_type(vector).as_pointer())


@typed_intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector that starts at `array.flat[offset]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_vector_address(context, builder, signature, values), align=1)

    return _VectorType(array.dtype)(array, offset), emit


@typed_intrinsic
def load_padded(_: Any, array: Any, offset: Any) -> Any:
    """Like `load`, with zeros in the lanes that lie past the end of the array."""
    vector = _VectorType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, remaining = address_of(context, builder, signature, values)
        layout = context.get_value_type(vector)
        spare, before = cgutils.alloca_once(builder, layout), builder.block
        with builder.if_then(builder.icmp_signed("<", remaining, INT64(vector.count)), False):
            builder.store(layout(None), spare)
            cgutils.raw_memcpy(builder, spare, address, remaining, array.dtype.bitwidth // 8)
            copy, copied = builder.bitcast(spare, address.type), builder.block
        source = builder.phi(address.type)
        source.add_incoming(address, before)
        source.add_incoming(copy, copied)
        return builder.load(builder.bitcast(source, layout.as_pointer()), align=1)

    return vector(array, offset), emit


@typed_intrinsic
def load_repeated(_: Any, array: Any, offset: Any) -> Any:
    """The `LANES` items from `array.flat[offset]` on, over and over to fill a vector."""
    vector = _VectorType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = checked_address(context, builder, signature, values, LANES)
        layout = ir.VectorType(address.type.pointee, LANES)
        items = builder.load(builder.bitcast(address, layout.as_pointer()), align=1)
        order = [lane % LANES for lane in range(vector.count)]
        return builder.shuffle_vector(items, items, ir.VectorType(INT32, vector.count)(order))

    return vector(array, offset), emit


@typed_intrinsic
def load_spaced(_: Any, array: Any, offset: Any) -> Any:
    """Every eighth unsigned item from `array.flat[offset]` on, as a vector of int64."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = checked_address(context, builder, signature, values, LANES * LANES)
        layout = ir.VectorType(ir.IntType(LANES * array.dtype.bitwidth), LANES)
        groups = builder.load(builder.bitcast(address, layout.as_pointer()), align=1)
        firsts = builder.trunc(groups, ir.VectorType(address.type.pointee, LANES))
        return builder.zext(firsts, ir.VectorType(INT64, LANES))

    return _VectorType(types.int64)(array, offset), emit


@typed_intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector from `array.flat[offset]` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = _spread(context, builder, values[2], vector, _VectorType(array.dtype))
        builder.store(lanes, _vector_address(context, builder, signature, values), align=1)

    return types.void(array, offset, vector), emit


@typed_intrinsic
def spread(_: Any, value: Any) -> Any:
    """A vector with this value in every lane."""
    vector = _VectorType(types.unliteral(value))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[0], value, vector)

    return vector(value), emit


@typed_intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """As `numpy.where`."""
    vector = _vector_among(chosen, otherwise)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _spread(context, builder, values[1], chosen, vector)
        second = _spread(context, builder, values[2], otherwise, vector)
        return builder.select(values[0], first, second)

    return vector(mask, chosen, otherwise), emit


@typed_intrinsic
def unzip(_: Any, first: Any, second: Any) -> Any:
    """The even lanes of two vectors, and their odd lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        orders = (list(range(start, 2 * LANES, 2)) for start in range(2))
        halves = [builder.shuffle_vector(*values, ir.VectorType(INT32, LANES)(o)) for o in orders]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(first, 2)(first, second), emit


@typed_intrinsic
def to_float(_: Any, integers: Any) -> Any:
    """Each int64 as the nearest float64."""
    floats = ir.VectorType(ir.DoubleType(), LANES)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not is_x86_without(context, "avx512dq"):
            return builder.sitofp(values[0], floats)
        # Older x86 would convert lane by lane. Plant each half in the mantissa of a power of two
        # instead, and take the powers away: only the last addition rounds.
        bits = values[0].type
        low = builder.or_(builder.and_(values[0], bits(2**32 - 1)), bits(0x43300000 << 32))
        high = builder.xor(builder.lshr(values[0], bits(32)), bits(0x45300000 << 32 | 2**31))
        high = builder.fsub(builder.bitcast(high, floats), floats(2.0**84 + 2.0**63 + 2.0**52))
        return builder.fadd(high, builder.bitcast(low, floats))

    return _VectorType(types.float64)(integers), emit


@typed_intrinsic
def reinterpret(_: Any, value: Any) -> Any:
    """The bits of float64 as int64, or the reverse, for a vector or a scalar."""
    is_vector = isinstance(value, _VectorType)
    is_float = (value.dtype if is_vector else value) == types.float64
    other = types.int64 if is_float else types.float64
    result = _VectorType(other) if is_vector else other

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(value), emit


@typed_intrinsic
def lane_of(_: Any, vector: Any, lane: Any) -> Any:
    """The value in one lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.dtype(vector, lane), emit


@typed_intrinsic
def first_lane(_: Any, mask: Any) -> Any:
    """The first lane that is true, or the number of lanes if none is."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(mask.count))
        return builder.zext(builder.cttz(bits, cgutils.false_bit), INT64)

    return types.int64(mask), emit


@typed_intrinsic
def lane_bits(_: Any, mask: Any) -> Any:
    """An integer with a bit for each lane that is true."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.count)), INT64)

    return types.int64(mask), emit


@typed_intrinsic
def largest(_: Any, floats: Any) -> Any:
    """The largest lane. None may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        best = values[0]
        for distance in (4, 2, 1):
            partners = ir.VectorType(INT32, LANES)([lane ^ distance for lane in range(LANES)])
            other = builder.shuffle_vector(best, best, partners)
            best = builder.select(builder.fcmp_ordered(">", best, other), best, other)
        return builder.extract_element(best, INT32(0))

    return types.float64(floats), emit
