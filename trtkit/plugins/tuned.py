"""Launches of the tuned kernels. Each gives None where shape or alignment calls for the plain kernel."""

import math

from trtkit.kernel import Launch, Tensor
from trtkit.plugin import ceil_div

Pair = tuple[int, int]

# The work that one thread does. The kernels have the same constants.
POOL_BYTES = 32
RESIZE_BANDS = 2
RESIZE_PLANES = 8


def widest_pack(*byte_counts: int) -> int:
    """The widest access, up to 16 bytes, that keeps all these addresses and lengths aligned."""
    return math.gcd(16, *byte_counts)


def rows_per_block(across: int) -> int:
    """Up to 256 threads in all. A power of two keeps the start of each block's data aligned."""
    return 2 ** int(math.log2(max(1, 256 // across)))


def max_pool(x: Tensor, y: Tensor, window: Pair, strides: Pair, pads: Pair) -> Launch | None:
    kernel = {((2, 2), (0, 0)): "max_pool_2x2", ((3, 3), (1, 1)): "max_pool_3x3"}.get(
        (window, pads)
    )
    (height, width), item = y.shape[2:], x.dtype.itemsize
    if kernel is None or strides != (2, 2) or x.shape[2:] != (2 * height, 2 * width):
        return None
    pack = widest_pack(x.address, 2 * y.address, 2 * width * item)
    rows, packs = y.size // width, 2 * width * item // pack
    if pack < (4 if item == 1 else 8) or rows >= 2**30 or packs >= 2**20:
        return None
    across = min(packs, 256)
    down = rows_per_block(across)
    grid = (ceil_div(rows, down * POOL_BYTES // pack), ceil_div(packs, across))
    return Launch(kernel, x, y, rows, height, packs, pack, grid=grid, block=(across, down))


def resize_nearest(x: Tensor, y: Tensor, scale: float) -> Launch | None:
    if not y.size or widest_pack(y.address) < 16:
        return None
    return _resize_bands(x, y, scale) or _resize_planes(x, y, scale)


def _resize_bands(x: Tensor, y: Tensor, scale: float) -> Launch | None:
    out_rows, rows = scale.as_integer_ratio()
    (height, width), out_width, item = x.shape[-2:], y.shape[-1], x.dtype.itemsize
    if not rows <= out_rows <= 8 or height % rows or widest_pack(x.address) < 16:
        return None
    while (
        rows * width * item % 16 or out_rows * out_width * item % 32
    ):  # whole packs, and whole sectors out
        rows, out_rows = 2 * rows, 2 * out_rows
    bands, left_over = divmod(x.size // width, rows)
    packs, across = rows * width * item // 16, out_rows * out_width * item // 16
    if left_over or across > 512 or bands >= 2**30:
        return None
    down = rows_per_block(across)
    return Launch(
        *("resize_bands", x, y, bands, packs, width, out_width, math.ceil(2**16 / scale)),
        grid=ceil_div(bands, down * RESIZE_BANDS),
        block=(across, down),
        shared=down * RESIZE_BANDS * packs * 16,
    )


def _resize_planes(x: Tensor, y: Tensor, scale: float) -> Launch | None:
    plane = math.prod(y.shape[-2:])
    if max(plane, math.prod(x.shape[-2:])) >= 2**31 or widest_pack(plane * y.dtype.itemsize) < 16:
        return None
    planes, packs = y.size // plane, plane * y.dtype.itemsize // 16
    threads = ceil_div(planes, RESIZE_PLANES) * packs
    return Launch(
        "resize_planes", x, y, planes, packs, *x.shape[-2:], y.shape[-1], scale, threads=threads
    )


def batch_tile(template: Tensor, y: Tensor) -> Launch | None:
    if not y.size or widest_pack(template.address, y.address, template.nbytes) < 16:
        return None
    copies, packs = y.shape[0], template.nbytes // 16
    return Launch("tile_packs", template, y, copies, packs, threads=(packs, min(copies, 65_535)))
