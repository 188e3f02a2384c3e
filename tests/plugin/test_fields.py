import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trtkit
from tests.support import EVERYTHING, python
from trtkit.errors import InputError, MissingPluginError, PluginError
from trtkit.plugin import blob
from trtkit.plugins import MaxPool, ResizeNearest

INT32 = st.integers(-(2**31), 2**31 - 1)


def test_every_type_survives_a_round_trip():
    loaded = trtkit.deserialize(EVERYTHING.serialize())
    assert (loaded.pair, loaded.gain, loaded.raw, loaded.text) == ((2, -3), 1.5, b"a\x00\xff\x00", "größe 数")
    assert (loaded.flag, loaded.many, loaded.weights.tolist()) == (True, (), [0.5, 2.0])
    assert loaded == EVERYTHING and hash(loaded) == hash(EVERYTHING)
    assert loaded != dataclasses.replace(EVERYTHING, flag=False)


@given(st.tuples(INT32, INT32), st.floats(width=32, allow_nan=False), st.binary(), st.text())
def test_any_value_survives(pair, gain, raw, text):
    loaded = trtkit.deserialize(dataclasses.replace(EVERYTHING, pair=pair, gain=gain, raw=raw, text=text).serialize())
    assert (loaded.pair, np.float32(loaded.gain), loaded.raw, loaded.text) == (
        pair,
        np.float32(gain),
        raw,
        text,
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("pair", value) for value in [(2**40, 1), (np.int64(2**40), 1), (1.5, 2), (1, 2, 3), 2, "ab"]],
        *[("gain", 1e40), ("gain", "1"), ("flag", 2), ("text", b"a"), ("text", "\ud800"), ("raw", 3)],
        *[("weights", ["a"]), ("weights", [1e40]), ("many", None)],
        *[("weights", value) for value in ([16777217], [0.5, -16777217], np.array([[16777217]]))],
        *[("gain", 16777217), ("many", (16777217,))],
    ],
)
def test_a_value_that_does_not_fit_names_its_field(name, value):
    with pytest.raises(InputError, match=f"Field {name} "):
        dataclasses.replace(EVERYTHING, **{name: value})


def test_whole_numbers_that_float32_holds_are_kept():
    plugin = dataclasses.replace(EVERYTHING, weights=[16777216, 2**40], gain=10**12)
    assert (plugin.weights.tolist(), plugin.gain) == ([16777216, 2**40], 10**12)
    with pytest.raises(InputError, match="Field weights"):
        type(plugin).from_stored(plugin.stored_fields() | {"weights": np.int32([16777217])})


def test_fields_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        MaxPool().strides = (1, 1)
    with pytest.raises(ValueError, match="read-only"):
        EVERYTHING.weights[0] = 1


def test_a_type_that_cannot_be_stored_is_refused():
    with pytest.raises(PluginError, match="Field table has type"):

        class Bad(MaxPool):
            table: dict = None


def test_the_bytes_are_as_documented():
    data = ResizeNearest(1.5).serialize()
    assert data[:-4] == (
        b"TKP1\x11\0\0\0ResizeNearest_TRT\x01\0\0\x001\x06\0\0\0trtkit\x01\0\0\0\x05\0\0\0scalef\x01\0\0\0\0\0\xc0\x3f"
    )
    assert b"".join(span.data for span in blob.read(data).spans) == data


def test_every_truncation_and_mutation_is_refused(rng):
    data = EVERYTHING.serialize()
    damaged = [data[:size] for size in range(len(data))] + [data + b"\0", "text", None]
    for _ in range(2000):
        mutant = bytearray(data)
        for place in rng.choice(len(data), rng.integers(1, 4), replace=False):
            mutant[place] ^= rng.integers(1, 256)
        damaged.append(bytes(mutant))
    for mutant in damaged:
        with pytest.raises(InputError):
            trtkit.deserialize(mutant)


def test_an_unknown_plugin_is_named():
    with pytest.raises(MissingPluginError, match=r"MaxPoolPlugin \(version '9', namespace 'trtkit'\)"):
        trtkit.deserialize(blob.write(MaxPool.plugin_id._replace(version="9"), {}))


def test_shipped_plugins_load_with_no_other_import():
    assert "scale=0.7" in python(f"import trtkit; print(trtkit.deserialize({ResizeNearest(0.7).serialize()!r}))").stdout
