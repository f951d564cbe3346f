"""Sums of products as integers, which no order or grouping can change."""

from dtrees.kernels.intrinsics import Code, Value, instruction

UNIT = 2.0**61  # stands for one, in a sum whose terms' magnitudes add up to about one at most


@instruction(lambda integers, floats: integers)
def add_truncated(code: Code, integers: Value, floats: Value) -> Value:
    """A vector of int64 plus the whole parts of a vector of floats, which must fit."""
    return code.builder.add(integers, code.builder.fptosi(floats, integers.type))
