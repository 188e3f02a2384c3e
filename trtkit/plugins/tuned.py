"""Arithmetic that the tuned launches share. It uses operators alone, so it exports to C++."""

import operator
from functools import reduce

from trtkit.plugin import maximum


def widest_pack(*byte_counts: int, most: int = 16) -> int:
    """The widest access, up to `most` bytes, that keeps these addresses and lengths aligned."""
    bits = reduce(operator.or_, byte_counts, most)
    return bits & -bits  # the lowest bit that is set


def rows_per_block(across: int) -> int:
    """Up to 256 threads in all. A power of two keeps the start of each block's data aligned."""
    return 1 << (maximum(1, 256 // across).bit_length() - 1)
