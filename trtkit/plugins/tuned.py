"""Launches of the tuned kernels. Each gives None where shape or alignment calls for the plain kernel."""

import math

from trtkit.kernel import Launch, Tensor
from trtkit.plugin import ceil_div

Pair = tuple[int, int]

# The work that one thread does. The kernels have the same constants.
POOL_BYTES = 32
RESIZE_PLANES = 8
TILE_COPIES = 4


def widest_pack(*byte_counts: int) -> int:
    """The widest access, up to 16 bytes, that keeps all these addresses and lengths aligned."""
    return math.gcd(16, *byte_counts)


def max_pool(x: Tensor, y: Tensor, window: Pair, strides: Pair, pads: Pair) -> Launch | None:
    kernel = {((2, 2), (0, 0)): "max_pool_2x2", ((3, 3), (1, 1)): "max_pool_3x3"}.get((window, pads))
    (height, width), item = y.shape[2:], x.dtype.itemsize
    if kernel is None or strides != (2, 2) or x.shape[2:] != (2 * height, 2 * width):
        return None
    pack = widest_pack(x.address, 2 * y.address, 2 * width * item)
    if pack < max(4, 2 * item) or max(height, width) >= 2**20:
        return None
    rows, packs = y.size // width, 2 * width * item // pack
    across = min(packs, 256)
    down = 2 ** int(math.log2(256 // across))  # a power of two keeps each block's rows aligned
    grid = (ceil_div(rows, down * POOL_BYTES // pack), ceil_div(packs, across))
    return Launch(kernel, x, y, rows, height, packs, pack, grid=grid, block=(across, down))


def resize_nearest(x: Tensor, y: Tensor, scale: float) -> Launch | None:
    plane = math.prod(y.shape[-2:])
    if not y.size or max(plane, math.prod(x.shape[-2:])) >= 2**31:
        return None
    if widest_pack(y.address, plane * y.dtype.itemsize) < 16:
        return None
    planes, packs = y.size // plane, plane * y.dtype.itemsize // 16
    threads = ceil_div(planes, RESIZE_PLANES) * packs
    return Launch("resize_packs", x, y, planes, packs, *x.shape[-2:], y.shape[-1], scale, threads=threads)


def batch_tile(template: Tensor, y: Tensor) -> Launch | None:
    if not y.size or widest_pack(template.address, y.address, template.nbytes) < 16:
        return None
    copies, packs = y.shape[0], template.nbytes // 16
    return Launch("tile_packs", template, y, copies, packs, threads=ceil_div(copies, TILE_COPIES) * packs)
