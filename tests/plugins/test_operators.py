"""The kernels and the NumPy references, against oracles written as plain loops."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import trtkit
from tests.support import noise
from trtkit.errors import InputError
from trtkit.plugins import BatchTile, MaxPool, ResizeNearest

SEEDS = st.integers(0, 1000)


def windows(size, window, stride, pad, ceil_mode):
    found = []
    for start in itertools.count(-pad, stride):
        fits = start + window <= size + pad
        if not (fits or (ceil_mode and start < size and start - stride + window < size + pad)):
            return found
        found.append([i for i in range(start, start + window) if 0 <= i < size])


def both(plugin, *inputs, device):
    y = plugin(*inputs, device=device)
    np.testing.assert_array_equal(y, plugin.reference(*inputs), strict=True)
    return y


AXES = st.integers(1, 4).flatmap(
    lambda window: st.tuples(st.integers(1, 12), st.just(window), st.integers(1, 4), st.integers(0, window - 1))
)


@given(AXES, AXES, st.booleans(), st.sampled_from(MaxPool.dtypes), SEEDS)
def test_max_pool(device, down, across, ceil_mode, dtype, seed):
    rows, columns = windows(*down, ceil_mode), windows(*across, ceil_mode)
    size, *fields = zip(down, across, strict=True)
    x, pool = noise(np.random.default_rng(seed), (2, 2, *size), dtype), MaxPool(*fields, ceil_mode)
    if not rows or not columns:
        with pytest.raises(InputError, match="does not fit"):
            pool(x, device=device)
        return
    expected = [
        [[[max(plane[r, c] for r in rs for c in cs) for cs in columns] for rs in rows] for plane in item] for item in x
    ]
    assert both(pool, x, device=device).tolist() == np.array(expected).tolist()


@given(
    st.lists(st.integers(1, 9), min_size=2, max_size=4),
    st.floats(0.2, 4),
    st.sampled_from(ResizeNearest.dtypes),
    SEEDS,
)
def test_resize_nearest(device, shape, scale, dtype, seed):
    x, single = noise(np.random.default_rng(seed), shape, dtype), np.float32(scale)
    rows, columns = (
        [min(int(np.float32(i) / single), n - 1) for i in range(int(np.float32(n) * single))] for n in shape[-2:]
    )
    assume(rows and columns)
    y = both(ResizeNearest(scale), x, device=device)
    assert y.shape == (*shape[:-2], len(rows), len(columns))
    for (i, row), (j, column) in itertools.product(enumerate(rows), enumerate(columns)):
        assert np.array_equal(y[..., i, j], x[..., row, column])


@given(st.integers(0, 9), st.tuples(*[st.integers(1, 5)] * 3), st.sampled_from(BatchTile.dtypes), SEEDS)
def test_batch_tile(device, count, item, dtype, seed):
    template = noise(np.random.default_rng(seed), (1, *item), dtype)
    with trtkit.trace() as events:
        y = both(BatchTile(), np.zeros((count, 3), dtype), template, device=device)
    assert y.tolist() == template.tolist() * count
    assert [event.step for event in events].count("launch") == 1


def test_fractional_scales(device):
    x = np.float32([[0, 1, 2, 3]])
    assert both(ResizeNearest(1.7), x, device=device).tolist() == [[0, 0, 1, 1, 2, 2]]
    for plugin in (ResizeNearest(0.7), trtkit.deserialize(ResizeNearest(0.7).serialize())):
        assert both(plugin, np.ones((10, 10), np.float32), device=device).shape == (7, 7)


def test_ceil_mode_drops_a_window_in_the_padding(device):
    x = np.arange(25, dtype=np.float32).reshape(1, 1, 5, 5)
    y = both(MaxPool((2, 2), (2, 2), (1, 1), True), x, device=device)
    assert y[0, 0].tolist() == [[0, 2, 4], [10, 12, 14], [20, 22, 24]]


@pytest.mark.parametrize("dtype", MaxPool.dtypes)
def test_padding_is_never_a_candidate(device, dtype):
    x = np.array([[[[-4, -3], [-2, -1]]]], dtype)
    assert both(MaxPool(pads=(1, 1)), x, device=device).tolist() == x.tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_nan_anywhere_and_minus_infinity(device, dtype):
    x = np.where(np.eye(4), np.nan, 1).reshape(4, 1, 2, 2).astype(dtype)
    assert np.isnan(both(MaxPool(), x, device=device)).all()
    assert both(MaxPool(), np.full((1, 1, 2, 2), -np.inf, dtype), device=device).item() == -math.inf


def test_no_limit_of_65535(device, rng):
    x = noise(rng, (70_000, 1, 2, 2))
    assert np.array_equal(MaxPool()(x, device=device).ravel(), x.reshape(-1, 4).max(1))
    assert np.array_equal(ResizeNearest(2)(x, device=device), x.repeat(2, 2).repeat(2, 3))
    assert np.array_equal(BatchTile()(x, x[:1], device=device), x[[0] * 70_000])


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: MaxPool(pads=(2, 0)),
        lambda: MaxPool(strides=(0, 1)),
        lambda: MaxPool(pads=(-1, 0)),
        *[lambda scale=scale: ResizeNearest(scale) for scale in (0, -1, math.nan, math.inf, 1e-60)],
        lambda: ResizeNearest(2)(np.ones(3, np.float32)),
        lambda: ResizeNearest(1e12)(np.ones((3, 3), np.float32), device="cpu"),
        lambda: BatchTile()(np.ones(3, np.float32), np.ones((2, 1, 1, 1), np.float32)),
        lambda: BatchTile()(np.ones(3, np.float16), np.ones((1, 1, 1, 1), np.float32)),
    ],
)
def test_nonsense_is_refused(mistake):
    with pytest.raises(InputError):
        mistake()
