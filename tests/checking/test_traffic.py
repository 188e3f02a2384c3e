"""trtkit.traffic: against Nsight Compute, against the rules written out slowly, and on bad input."""

import json
import os
import shutil
from collections import Counter

import numpy as np
import pytest

import trtkit
from tests.checking import profiled
from trtkit import Launch, Plugin
from trtkit.errors import InputError, KernelError
from trtkit.plugins import MaxPool


def body(text):
    case = profiled.specimen("own", {"own": text})
    return trtkit.traffic(case.plugin, case.x)


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("ncu"), reason="Nsight Compute is not on PATH")
@pytest.mark.skipif(
    "PYTEST_XDIST_WORKER" in os.environ, reason="ncu's counters need the GPU alone, so run this without -n"
)
def test_counts_equal_those_of_nsight_compute():
    cases = {name: case for name, case in profiled.everything().items() if name not in profiled.DIFFER}
    card = profiled.nsight_counts()
    assert len(cases) >= 15
    assert {name: case.counts() for name, case in cases.items()} == {name: card[name] for name in cases}


def test_counts_equal_those_recorded_from_nsight_compute():
    card = json.loads(profiled.RECORDED.read_text())["counts"]
    assert profiled.everything().keys() == card.keys()
    cases = profiled.lessons("1[01]_*") | {name: profiled.specimen(name) for name in profiled.AGREE}
    assert {name: case.counts() for name, case in cases.items()} == {name: card[name] for name in cases}


def test_the_manual_lists_the_true_differences():
    card = json.loads(profiled.RECORDED.read_text())["counts"]
    manual = (profiled.ROOT / "docs/traffic.md").read_text()
    for name in profiled.DIFFER:
        pairs = [(a, b) for a, b in zip(profiled.specimen(name).counts(), card[name], strict=True) if a != b]
        ours, theirs = (", ".join(map(str, side)) for side in zip(*pairs, strict=True))
        assert f"| {ours} | {theirs} |" in next(line for line in manual.splitlines() if f"`{name}`" in line)


def test_random_indices_cost_what_the_rules_say(rng):
    class Gather(Plugin):
        dtypes = (np.int32,)
        source = """__global__ void gather(const int* x, int* y) {
            __shared__ int s[512];
            int index = x[threadIdx.x];
            if (index >= 0) s[index] = x[index];
        }"""

        def launch(self, x, y):
            return Launch("gather", x, y, grid=1, block=200)

        def reference(self, x):
            return x

    for _ in range(10):
        x = rng.integers(-200, 512, 512, dtype=np.int32)
        warps = [[int(i) for i in warp if i >= 0] for warp in np.split(x[:200], range(32, 200, 32))]
        warps = [warp for warp in warps if warp]
        _, load, store = trtkit.traffic(Gather(), x).lines
        assert load.cost == sum(len({i // 8 for i in warp}) for warp in warps)
        assert load.fewest == sum(-(-len(set(warp)) // 8) for warp in warps)
        assert store.cost == sum(max(Counter(i % 32 for i in set(warp)).values()) for warp in warps)
        assert store.fewest == store.requests == len(warps)
        assert store.idle_lanes == sum(32 - len(warp) for warp in warps)


def test_lanes_on_different_turns_or_in_different_calls_do_not_share_a_request():
    assert body("for (int k = 0; k < 64; k++) if (k == t) y[k] = 1;").global_store_sectors == 64
    assert body("int k = 0; while (k++ < 2) for (int j = 0; j < 2; j++) if (t % 2 == j) y[t] = k;").sectors == 32
    assert body("auto put = [&] { y[t] = 1; }; if (t % 2) put(); if (t % 2 == 0) put();").sectors == 16
    assert body("for (int k = 0; k < t % 3; k++) n++; y[t] = n;").sectors == 8


def test_a_load_counts_again_after_a_barrier_or_a_store():
    assert body("y[t] = x[t] + x[t];").global_load_sectors == 8
    assert body("float a = x[t]; __syncthreads(); y[t] = a + x[t];").global_load_sectors == 16
    assert body("y[t] = x[t]; y[t + 64] = x[t];").global_load_sectors == 16


def test_atomics_are_listed_apart():
    seen = body("atomicAdd(&y[8 * t], 1.0f);")
    assert (seen.sectors, seen.global_store_sectors, seen.lines[0].action) == (64, 0, "atomic")


def test_the_table_names_lines_and_keeps_text_as_text():
    seen = body("\nif (t<n/256 && n>0) y[8 * t] = 1;")
    (row,) = seen.lines
    assert row.cells()[:6] == ["2", "global store", "1", "8 (fewest 1)", "", "75%"]
    page = seen._repr_html_()
    assert "t&lt;n/256" in page and "<n" not in page and "sectors: 8, fewest possible: 1" in page
    assert "8 (fewest 1)" in repr(seen) and "emulated" in repr(seen)


def test_a_race_is_mentioned_and_a_crash_raises():
    assert "either may come first" in repr(body("y[0] = t;"))
    with pytest.raises(KernelError, match="out of bounds"):
        body("y[n + t] = 1;")


def test_a_kernel_that_touches_nothing_costs_nothing():
    seen = body("")
    assert seen.lines == () and "0 sectors" in seen._repr_html_()


def test_bad_input_is_refused():
    x = np.ones((1, 1, 3, 3), np.float32)
    with pytest.raises(InputError, match="with its brackets"):
        trtkit.traffic(MaxPool, x)
    with pytest.raises(InputError, match="Choose from plain"):
        trtkit.traffic(MaxPool(), x, tactic="fast")
    with pytest.raises(InputError, match="smaller input"):
        trtkit.traffic(MaxPool(), np.ones((1, 1, 2000, 2000), np.float32))
    with pytest.raises(InputError, match="limit of 2,000,000 accesses"):
        body("while (x[t] > 0) n++;")
