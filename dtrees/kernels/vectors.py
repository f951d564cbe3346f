"""64-byte vectors for kernels, with Python's operators.

LLVM maps them to whatever registers the processor has. Every operation is exact or rounded as
IEEE 754 says, lane by lane, so results do not depend on the processor. A scalar beside a vector
stands for that value in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from dtrees.kernels.compiling import Array
from dtrees.kernels.intrinsics import INT32, INT64, Code, Value, instruction
from dtrees.kernels.numba_internals import cgutils, is_x86_without

Vector = Any
VECTOR_BYTES = 64
LANES = 8  # of a vector of 64-bit numbers
SMALL = 2**52  # whole numbers below it fit a float's mantissa
_ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}  # in Python and in LLVM
_ARITHMETIC |= {"and": "and_", "or": "or_", "xor": "xor", "lshift": "shl", "rshift": "ashr"}


class VectorType(types.Type):
    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype = dtype
        self.count = count or 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype} x {self.count})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.count))


def _spread(context: Any, builder: ir.IRBuilder, value: Any, given: Any, wanted: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    blank = ir.Constant(context.get_value_type(wanted), None)
    lane = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(blank, lane, INT32(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(INT32, wanted.count)(None))


def _vector_among(*operands: Any) -> Any:
    vectors = {operand for operand in operands if isinstance(operand, VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def _define_operator(symbol: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    def result_type(left, right):  # type: ignore[no-untyped-def]  # Numba rejects annotations here
        vector = _vector_among(left, right)
        return VectorType(types.boolean, vector.count) if vector and gives_mask else vector

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        vector = _vector_among(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, vector.dtype, *(_spread(context, builder, *p, vector) for p in pairs))

    type_callable(symbol)(lambda context: result_type)
    lower_builtin(symbol, VectorType, VectorType)(lower)
    lower_builtin(symbol, VectorType, types.Number)(lower)
    lower_builtin(symbol, types.Number, VectorType)(lower)


def _define_arithmetic(name: str, on_integers: str) -> None:
    def emit(builder: ir.IRBuilder, dtype: Any, left: Value, right: Value) -> Value:
        prefix = "f" if isinstance(dtype, types.Float) else ""
        is_logical = on_integers == "ashr" and not dtype.signed
        return getattr(builder, "lshr" if is_logical else prefix + on_integers)(left, right)

    _define_operator(getattr(operator, f"__{name}__"), emit)
    _define_operator(getattr(operator, f"__i{name}__"), emit)


def _define_comparison(symbol: Any, sign: str) -> None:
    def emit(builder: ir.IRBuilder, dtype: Any, left: Value, right: Value) -> Value:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(sign, left, right)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(sign, left, right)

    _define_operator(symbol, emit, gives_mask=True)


for _instructions in _ARITHMETIC.items():
    _define_arithmetic(*_instructions)
for _comparison in {operator.gt: ">", operator.ge: ">=", operator.eq: "=="}.items():
    _define_comparison(*_comparison)


def aligned_empty(size: int, dtype: type) -> Array:
    """An array that starts on a cache line, so that no vector in it spans two."""
    spacious: Array = np.empty(size + VECTOR_BYTES, dtype)
    start = -spacious.ctypes.data % VECTOR_BYTES // spacious.itemsize
    return spacious[start : start + size]


def aligned_zeros(size: int, dtype: type = np.int64) -> Array:
    zeros = aligned_empty(size, dtype)
    zeros.fill(0)
    return zeros


def _vector_of(array: Any, *_: Any) -> VectorType:
    return VectorType(array.dtype)


def _spread_argument(code: Code, argument: int, wanted: VectorType) -> Any:
    return _spread(code.context, code.builder, code.values[argument], code.types[argument], wanted)


@instruction(_vector_of)
def load(code: Code, array: Value, offset: Value) -> Value:
    """The vector that starts at `array.flat[offset]`."""
    layout = code.context.get_value_type(code.result)
    return code.builder.load(code.pointer(layout, layout.count), align=1)


@instruction(_vector_of)
def load_padded(code: Code, array: Value, offset: Value) -> Value:
    """Like `load`, with zeros in the lanes that lie past the end of the array."""
    (address, remaining), builder = code.address(), code.builder
    layout = code.context.get_value_type(code.result)
    spare, before = cgutils.alloca_once(builder, layout), builder.block
    with builder.if_then(builder.icmp_signed("<", remaining, INT64(layout.count)), False):
        builder.store(layout(None), spare)
        cgutils.raw_memcpy(builder, spare, address, remaining, VECTOR_BYTES // layout.count)
        copy, copied = builder.bitcast(spare, address.type), builder.block
    source = builder.phi(address.type)
    source.add_incoming(address, before)
    source.add_incoming(copy, copied)
    return builder.load(builder.bitcast(source, layout.as_pointer()), align=1)


@instruction(_vector_of)
def load_repeated(code: Code, array: Value, offset: Value) -> Value:
    """The `LANES` items from `array.flat[offset]` on, over and over to fill a vector."""
    layout = code.context.get_value_type(code.result)
    items = code.builder.load(code.pointer(ir.VectorType(layout.element, LANES), LANES), align=1)
    order = [lane % LANES for lane in range(layout.count)]
    return code.builder.shuffle_vector(items, items, ir.VectorType(INT32, layout.count)(order))


@instruction(lambda *_: VectorType(types.int64))
def load_spaced(code: Code, array: Value, offset: Value) -> Value:
    """Every eighth unsigned item from `array.flat[offset]` on, as a vector of int64."""
    n_bits, builder = code.types[0].dtype.bitwidth, code.builder
    groups = code.pointer(ir.VectorType(ir.IntType(LANES * n_bits), LANES), LANES * LANES)
    firsts = builder.trunc(builder.load(groups, align=1), ir.VectorType(ir.IntType(n_bits), LANES))
    return builder.zext(firsts, ir.VectorType(INT64, LANES))


@instruction(lambda *_: types.UniTuple(VectorType(types.int64), 2))
def load_pairs(code: Code, array: Value, starts: Value, offset: Value) -> Value:
    """For each lane the int64 at `array.flat[start + offset]`, and as a second vector the next."""
    builder, pieces = code.builder, []
    for lane in range(LANES):
        place = builder.add(builder.extract_element(starts, INT32(lane)), code.as_int64(2))
        own = code._replace(types=(code.types[0], types.int64), values=(array, place))
        pieces.append(builder.load(own.pointer(ir.VectorType(INT64, 2), 2), align=8))
    while len(pieces) > 2:
        both = ir.VectorType(INT32, count := 2 * pieces[0].type.count)(list(range(count)))
        pieces = [
            builder.shuffle_vector(*pieces[at : at + 2], both) for at in range(0, len(pieces), 2)
        ]
    return _unzipped(code, *pieces)


@instruction(lambda *_: types.void)
def store(code: Code, array: Value, offset: Value, vector: Value) -> None:
    """Write a vector from `array.flat[offset]` on."""
    lanes = _spread_argument(code, 2, _vector_of(*code.types))
    code.builder.store(lanes, code.pointer(lanes.type, lanes.type.count), align=1)


@instruction(lambda value: VectorType(types.unliteral(value)))
def spread(code: Code, value: Value) -> Value:
    """A vector with this value in every lane."""
    return _spread_argument(code, 0, code.result)


@instruction(lambda mask, *choices: _vector_among(*choices))
def where(code: Code, mask: Value, chosen: Value, otherwise: Value) -> Value:
    """`chosen` in the lanes where the mask is true, and `otherwise` in the rest."""
    return code.builder.select(mask, *(_spread_argument(code, one, code.result) for one in (1, 2)))


@instruction(lambda first, second: types.UniTuple(first, 2))
def unzip(code: Code, first: Value, second: Value) -> Value:
    """The even lanes of two vectors, and their odd lanes."""
    return _unzipped(code, first, second)


def _unzipped(code: Code, first: Value, second: Value) -> Value:
    count = first.type.count
    orders = (ir.VectorType(INT32, count)(list(range(start, 2 * count, 2))) for start in range(2))
    halves = [code.builder.shuffle_vector(first, second, order) for order in orders]
    return code.context.make_tuple(code.builder, code.result, halves)


@instruction(lambda integers: VectorType(types.float64))
def to_float(code: Code, integers: Value) -> Value:
    """Each int64 as the nearest float64."""
    builder, bits, floats = code.builder, integers.type, ir.VectorType(ir.DoubleType(), LANES)
    if not is_x86_without(code.context, "avx512dq"):
        return builder.sitofp(integers, floats)
    # Older x86 would convert lane by lane. Plant each half in the mantissa of a power of two
    # instead, and take the powers away: only the last addition rounds.
    low = builder.or_(builder.and_(integers, bits(2**32 - 1)), bits(0x43300000 << 32))
    high = builder.xor(builder.lshr(integers, bits(32)), bits(0x45300000 << 32 | 2**31))
    high = builder.fsub(builder.bitcast(high, floats), floats(2.0**84 + 2.0**63 + 2.0**52))
    return builder.fadd(high, builder.bitcast(low, floats))


@instruction(lambda integers: VectorType(types.float64))
def small_to_float(code: Code, integers: Value) -> Value:
    """Integers in [0, `SMALL`) as float64, in two instructions on any processor."""
    builder, floats = code.builder, ir.VectorType(ir.DoubleType(), LANES)
    planted = builder.or_(integers, integers.type(0x43300000 << 32))
    return builder.fsub(builder.bitcast(planted, floats), floats(float(SMALL)))


def _other_type(value: Any) -> Any:
    if isinstance(value, VectorType):
        return VectorType(_other_type(value.dtype), value.count)
    return getattr(types, f"{'int' if isinstance(value, types.Float) else 'float'}{value.bitwidth}")


@instruction(_other_type)
def reinterpret(code: Code, value: Value) -> Value:
    """The bits of a float as an integer, or the reverse, for a vector or a scalar."""
    return code.builder.bitcast(value, code.context.get_value_type(code.result))


@instruction(lambda vector, lane: vector.dtype)
def lane_of(code: Code, vector: Value, lane: Value) -> Value:
    return code.builder.extract_element(vector, lane)


@instruction(lambda mask: types.int64)
def lane_bits(code: Code, mask: Value) -> Value:
    """An integer with a bit for each lane that is true."""
    return code.builder.zext(code.builder.bitcast(mask, ir.IntType(mask.type.count)), INT64)


@instruction(lambda floats: floats.dtype)
def largest(code: Code, floats: Value) -> Value:
    """The largest lane. None may be NaN."""
    builder = code.builder
    for distance in (4, 2, 1):
        partners = ir.VectorType(INT32, LANES)([lane ^ distance for lane in range(LANES)])
        other = builder.shuffle_vector(floats, floats, partners)
        floats = builder.select(builder.fcmp_ordered(">", floats, other), floats, other)
    return builder.extract_element(floats, INT32(0))
