"""When an accelerator passes. Its answers are made up here; test_openvino.py runs a real one."""

import os
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from trtkit.largest_error import TOLERANCE, largest_error
from trtkit.quicktest import NpuCheck, NpuStatus, Outcome, run, runner
from trtkit.quicktest.attempt import Attempt
from trtkit.quicktest.devices import PHOENIX, STRIX, Device
from trtkit.quicktest.runner import CPU, VITIS, judge

Y = np.array([-100, 0, 50], np.float32)


@pytest.mark.parametrize(
    ("tried", "outcome", "words"),
    [
        (Attempt(None, {"y": Y}, {CPU: 400}), "failed", "0 of 400"),
        (Attempt(None, {"y": Y}, {"X": 398, CPU: 2}), "passed", "398 of 400"),
        (Attempt(None, {"y": Y}, {}), "unverified", "did not say where"),
        (Attempt(None, {"y": Y + 3}, {}), "failed", "by 3.00%"),
        (Attempt(None, {"y": Y + 1}, {"X": 1}), "passed", "at most 1.00%"),
        (Attempt(None, {"y": Y + 3}, {"X": 1}), "failed", "'y' differs from the CPU's by 3.00%"),
        (Attempt(None, {}, {"X": 1}), "failed", "'y' differs"),
        (Attempt(None, {"y": Y.astype(np.float16)}, {"X": 1}), "failed", "in shape, type"),
        (Attempt("out of memory"), "failed", "out of memory"),
    ],
)
def test_verdict(tried, outcome, words):
    result = judge("X", tried, {"y": Y})
    assert result.outcome == outcome
    assert words in result.reason


@pytest.mark.parametrize(
    ("actual", "expected", "same"),
    [
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1], True),
        ([np.nan, 1], [0.0, 1], False),
        ([-np.inf], [np.inf], False),
        ([np.inf, 5], [np.inf, 1], False),
        ([1e-9], [0.0], True),
        ([0.0, 0.0], [1e-4, 2e-4], False),
        ([], [], True),
        (1.0, 1.0, True),
        ([[1.0]], [1.0], False),
        ([999], [1000], False),
        (np.uint8([200, 0]), np.uint8([200, 1]), True),
        (np.int8([-128]), np.int8([127]), False),
        (["a"], ["b"], False),
    ],
)
def test_difference(actual, expected, same):
    assert (largest_error(np.array(actual), np.array(expected))[1] <= TOLERANCE) == same


@pytest.fixture
def installed(monkeypatch):
    def installed(provider, npu=None):
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [provider, CPU])
        if npu:
            monkeypatch.setattr(runner, "check_npu", lambda voe: npu)

    return installed


def test_a_listed_provider_that_does_not_load_never_passes_on_the_cpu(installed):
    installed("CANNExecutionProvider")  # the session is real, and falls back with a mere warning
    found, named = run(), run(provider="cann")
    assert (found.passed, found.results[-1].outcome) == (True, Outcome.SKIPPED)
    assert (named.passed, named.results[-1].outcome) == (False, Outcome.UNAVAILABLE)


def test_a_provider_that_starts_but_cannot_run_the_model_fails(installed, monkeypatch):
    installed("CANNExecutionProvider")
    monkeypatch.setattr(runner, "starts", lambda runtime, provider: True)
    assert run().results[-1].outcome is Outcome.FAILED


@pytest.mark.parametrize(
    ("status", "device", "outcome", "words"),
    [
        (NpuStatus.NPU_UNRECOGNIZED, None, "skipped", "Advice."),
        (NpuStatus.DRIVER_TOO_OLD, Device(STRIX, "NPU"), "failed", "Advice."),
        (NpuStatus.PROVIDER_TOO_OLD, Device(STRIX, "NPU"), "failed", "Advice."),
        (NpuStatus.OK, Device(PHOENIX, "NPU"), "failed", "4x4.xclbin"),
        (NpuStatus.OK, Device(STRIX, "NPU"), "failed", "could not load the provider"),
    ],
)
def test_the_npu_check_decides_the_exit(installed, status, device, outcome, words):
    installed(VITIS, NpuCheck(status, "Advice.", device, "1.6.0"))
    report = run()
    assert (report.results[1].outcome, report.passed) == (outcome, outcome == "skipped")
    assert words in report.results[1].reason


def test_a_provider_that_never_returns_fails_even_if_it_was_not_named(installed, monkeypatch, tmp_path):
    installed("CANNExecutionProvider")
    hanging = "import json, time\nif 'CANN' in open('request.json').read():\n    time.sleep(600)\n"
    (tmp_path / "sitecustomize.py").write_text(hanging)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    real = runner.attempt
    short = lambda runtime, model, name, x: real(replace(runtime, seconds=600 if name == CPU else 1), model, name, x)  # noqa: E731
    monkeypatch.setattr(runner, "attempt", short)
    result = run().results[-1]
    assert result.outcome is Outcome.FAILED and "no answer in 1 s" in result.reason and "--timeout" in result.reason
