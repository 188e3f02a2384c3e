"""Two clocks. Rivals take turns, so that a drift in speed touches all alike."""

import time
from collections.abc import Callable
from typing import Any

from trtkit.kernel.device import gpu

Timer = Callable[[], float]  # one sample, in microseconds


def on_host(call: Callable[[], Any], repeats: int = 1) -> Timer:
    """For a call that returns only when its work is done."""

    def sample() -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - start) * 1e6 / repeats

    return sample


def on_device(enqueue: Callable[[], Any], stream: Any = None, repeats: int = 10) -> Timer:
    """For a call that puts work on a stream (None: the default one)."""

    def sample() -> float:
        with gpu() as device:
            start, end = device.pycuda.Event(), device.pycuda.Event()
            enqueue()  # keeps the GPU busy, so that the clock does not start on an empty queue
            start.record(stream)
            for _ in range(repeats):
                enqueue()
            end.record(stream)
            end.synchronize()
            return end.time_since(start) * 1000 / repeats

    return sample


def race(timers: dict[str, Timer], rounds: int) -> dict[str, list[float]]:
    """The first round only warms up."""
    samples = [{name: timer() for name, timer in timers.items()} for _ in range(rounds + 1)]
    return {name: [sample[name] for sample in samples[1:]] for name in timers}
