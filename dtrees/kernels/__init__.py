"""Building blocks for compiled code. Nothing here depends on trees."""

from dtrees.kernels.compiling import Array, generic, helper, kernel, plain_helper, variant
from dtrees.kernels.exact import ExactSums
from dtrees.kernels.hashing import below, mix, named_key, row_uniforms
from dtrees.kernels.intrinsics import at, int64, view
from dtrees.kernels.portable_math import logarithms
