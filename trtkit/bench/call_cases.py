"""Whole calls, as a user makes them: from NumPy, from a GPU tensor, and at changing sizes."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import numpy_helper

from trtkit import mnist
from trtkit.bench.benchmark import Row
from trtkit.bench.mnist_cases import Digits
from trtkit.bench.plugin_cases import device_time, import_torch, tensorrt_backend
from trtkit.engine import build
from trtkit.engine.timers import on_host
from trtkit.errors import BackendError, PluginError
from trtkit.kernel.device import gpu
from trtkit.kernel.gpu.pinned import pinned_zeros
from trtkit.plugins import MaxPool

COUNT = 10_000
SIZES_IN_TURN = (3, 7)


def from_numpy(case: str) -> Row:
    """Time the fused engine, the plugin-free one and eager PyTorch, from pinned memory or not."""
    digits = Digits(COUNT)
    x = pinned_zeros(digits.images.shape)
    x[...] = digits.images
    layers = mnist.model(plugins=False)
    with build(mnist.model(fused=True), [COUNT]) as fused, build(layers, [COUNT]) as plain:
        peer = "onnxruntime" if plain.backend == "cpu" else "tensorrt"
        calls = {"trtkit": lambda: fused(x), peer: lambda: plain(x)}
        calls["trtkit, pageable"] = lambda: fused(digits.images)
        skipped = {}
        try:
            network = _in_pytorch()
            calls["torch"] = lambda: network(x)
            calls["torch, pageable"] = lambda: network(digits.images)
        except BackendError as error:
            skipped["torch"] = str(error)
        for name, call in calls.items():
            digits.distance(name, call())
        timers = {name: on_host(call) for name, call in calls.items()}
        row = Row.timed(case, timers, 5 if plain.backend == "cpu" else 25, fused.ran_on)
    row.skipped.update(skipped)
    row.aim_for(2.5, "torch")
    return row


def from_a_gpu_tensor(case: str) -> Row:
    """Time one call and a wait for its result, against the device time of the same engine."""
    torch = _torch_on_gpu()
    digits = Digits(COUNT)
    x = torch.from_numpy(digits.images).cuda()
    stream = torch.cuda.current_stream()
    with build(mnist.model(fused=True), [COUNT]) as engine:

        def call() -> Any:
            logits = engine(x)
            stream.synchronize()
            return logits

        for _ in range(4):  # the first few calls each take another way
            digits.distance("trtkit", call().cpu().numpy())
        timers = {"trtkit": on_host(call, 20), "device time": device_time(engine, digits.images)}
        row = Row.timed(case, timers, 25, engine.ran_on)
    row.targets["within 40 us of the device time"] = row.us <= row.peers["device time"] + 40
    return row


def direct_call(case: str) -> Row:
    """Time `MaxPool()(x)` on a small PyTorch tensor, to its result, against PyTorch's pool."""
    torch = _torch_on_gpu()

    class OwnPool(MaxPool, namespace="bench"):
        """A user's plugin is bound anew for each call."""

    def pytorchs(x: Any) -> Any:
        y = torch.nn.functional.max_pool2d(x, 2)
        stream.synchronize()  # as a plugin's call does
        return y

    x = torch.randn(8, 8, 28, 28, device="cuda")
    stream = torch.cuda.current_stream()
    pools: dict[str, Callable[[Any], Any]] = {
        "trtkit": lambda x: MaxPool()(x),
        "a user's plugin": lambda x: OwnPool()(x),
        "torch": pytorchs,
    }
    for name, pool in [*pools.items()] * 4:  # the first few calls each take another way
        if not torch.equal(pool(x), pytorchs(x)):
            raise PluginError(f"The pooling of {name} is wrong, so it was not timed.")
    timers = {name: on_host(partial(pool, x), 100) for name, pool in pools.items()}
    row = Row.timed(case, timers, 15, f"GPU ({gpu().name})")
    row.targets["under 60 us"] = row.us < 60
    return row


def two_sizes_in_turn(case: str) -> Row:
    """Time two batch sizes in turn on one optimization profile, against the smaller repeated."""
    digits = Digits(max(SIZES_IN_TURN))
    batches = [digits.images[:size] for size in SIZES_IN_TURN]
    in_turn = itertools.cycle(batches)
    with build(mnist.model(), [(1, 4, 8)]) as engine:
        for x in batches * 2:
            digits.distance("trtkit", engine(x))
        timers = {
            "trtkit": on_host(lambda: engine(next(in_turn)), 100),
            "one size": on_host(lambda: engine(batches[0]), 100),
        }
        row = Row.timed(case, timers, 15, engine.ran_on)
    if engine.backend != "cpu":
        row.targets["within 1.5x of one size repeated"] = row.us <= 1.5 * row.peers["one size"]
    return row


def _torch_on_gpu() -> Any:
    tensorrt_backend()  # or else our side would run on the CPU
    return import_torch()


def _in_pytorch() -> Callable[[np.ndarray], np.ndarray]:
    torch = _torch_on_gpu()
    layers = torch.nn.functional
    stored = mnist.model(plugins=False).graph.initializer
    weights = {w.name: torch.tensor(numpy_helper.to_array(w), device="cuda") for w in stored}

    @torch.inference_mode()
    def network(images: np.ndarray) -> np.ndarray:
        x = torch.from_numpy(images).cuda()
        for name, window in (("conv1", 2), ("conv2", 3)):
            x = layers.conv2d(x, weights[f"{name}.weight"], weights[f"{name}.bias"], padding=2)
            x = layers.max_pool2d(layers.relu(x), window)
        logits = layers.linear(x.flatten(1), weights["dense.weight"], weights["dense.bias"])
        return logits.cpu().numpy()

    return network


CASES = {
    "mnist-call-10000": from_numpy,
    "tensor-call-10000": from_a_gpu_tensor,
    "direct-call": direct_call,
    "two-batch-sizes": two_sizes_in_turn,
}
