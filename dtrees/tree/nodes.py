"""A node in one int64. The accessors serve kernels and, on arrays, NumPy code.

    bit    63 ... 37 | 36      | 35 ... 17 | 16            | 15 ... 0
    split  left child  has set   column      missing right   cut
    leaf   0           0         its output, in bits 0 to 35

The right child follows the left. A code above the cut goes right, and code 0 means missing.
A split that has a set needs no cut: the set has a bit for each code that goes right.
A leaf's output is a class if all its rows have that class, else `n_pure` plus a row of values.
`n_pure` is the number of classes, or 0 for leaves that hold numbers.
"""

from typing import Any

from dtrees.kernels import plain_helper

MISSING = 0
MAX_COLUMNS = 2**19
MAX_NODES = 2**27
_CHILD_SHIFT, _SET_SHIFT = 37, 36


@plain_helper
def split_node(column: Any, cut: Any, missing_right: Any) -> Any:
    """A split that has no children yet."""
    return (column << 17) | (missing_right << 16) | cut


@plain_helper
def with_children(node: Any, left_child: Any) -> Any:
    return (node & (2**_CHILD_SHIFT - 1)) | (left_child << _CHILD_SHIFT)


@plain_helper
def left_child(node: Any) -> Any:
    """Zero for a leaf, since the root is nobody's child."""
    return (node >> _CHILD_SHIFT) & (MAX_NODES - 1)


@plain_helper
def column_of(node: Any) -> Any:
    return (node >> 17) & (MAX_COLUMNS - 1)


@plain_helper
def cut_of(node: Any) -> Any:
    return node & 0xFFFF


@plain_helper
def missing_goes_right(node: Any) -> Any:
    return (node >> 16) & 1


@plain_helper
def goes_right(node: Any, code: Any) -> Any:
    # Taking one from every code wraps the missing code, and it alone, round to the top.
    shift = missing_goes_right(node)
    return ((code - shift) & 0xFFFF) > cut_of(node) - shift


@plain_helper
def with_set(node: Any) -> Any:
    return (node & ~0xFFFF) | (1 << _SET_SHIFT)


@plain_helper
def has_set(node: Any) -> Any:
    return (node >> _SET_SHIFT) & 1


@plain_helper
def sends_right(node: Any, words: Any, code: Any) -> Any:
    """1 if a split of either kind sends the code right, else 0. No branch depends on the node."""
    side = goes_right(node, code) * 1
    if len(words):
        bit = (words[(code >> 6) * has_set(node)] >> (code & 63)) & 1
        side ^= (side ^ bit) & has_set(node)
    return side
