"""Neighbourhoods, connected parts and bounds of 2-D arrays, in plain NumPy."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np
from PIL import Image


def around(values: np.ndarray, radius: int, combine: Callable[..., np.ndarray]) -> np.ndarray:
    """Combine each value with its neighbours in a square."""
    values = np.pad(values, radius, "edge")
    for _ in range(2):
        length = len(values) - 2 * radius
        values = reduce(combine, (values[i : i + length] for i in range(2 * radius + 1))).T
    return values


def cells(values: np.ndarray, side: int, combine: Callable[..., np.ndarray]) -> np.ndarray:
    """Combine each square of `side` pixels into one value."""
    values = np.pad(values, [(0, -length % side) for length in values.shape], "edge")
    for _ in range(2):
        values = reduce(combine, (values[i::side] for i in range(side))).T
    return values


def connected(mask: np.ndarray) -> Iterator[np.ndarray]:
    """The (row, column) pairs of each connected part of `mask`."""
    # A spare column keeps one row's end from touching the next row's start.
    width = mask.shape[1] + 1
    steps = [down * width + across for down in (-1, 0, 1) for across in (-1, 0, 1)]
    unseen = set((np.argwhere(mask) @ (width, 1)).tolist())
    while unseen:
        part = [unseen.pop()]
        for place in part:
            for step in steps:
                if place + step in unseen:
                    unseen.remove(place + step)
                    part.append(place + step)
        yield np.column_stack(np.divmod(part, width))


def bounds(mask: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """The rows and columns that hold all of the mask, and `margin` more."""
    rows = np.flatnonzero(mask.any(1))
    columns = np.flatnonzero(mask.any(0))
    return tuple(slice(max(0, used[0] - margin), used[-1] + 1 + margin) for used in (rows, columns))


def resize(values: np.ndarray, scale: float, method: int = Image.Resampling.BILINEAR) -> np.ndarray:
    """The picture at this scale."""
    height, width = (max(1, round(length * scale)) for length in values.shape)
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize((width, height), method))
