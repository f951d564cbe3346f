"""What compiled code is made of. It knows no trees."""

from dtrees.kernels.compiling import Array, helper, kernel, plain_helper
from dtrees.kernels.intrinsics import at, int64

__all__ = ["Array", "at", "helper", "int64", "kernel", "plain_helper"]
