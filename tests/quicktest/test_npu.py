"""Detection and options, on made-up device trees and command output. No NPU takes part."""

import json
import os
import subprocess

import pytest

from trtkit.errors import BackendError
from trtkit.quicktest import NpuCheck, NpuStatus, check_npu, devices, npu, vitis
from trtkit.quicktest.devices import PHOENIX, STRIX, Device


@pytest.fixture
def install(monkeypatch, tmp_path):
    def install(release):
        root = tmp_path / "RyzenAI" / release
        for name in [
            "vaip_config.json",
            "xclbins/phoenix/1x4.xclbin",
            "xclbins/phoenix/4x4.xclbin",
            "xclbins/strix/AMD_AIE2P_Nx4_Overlay.xclbin",
            "xclbins/strix/AMD_AIE2P_4x4_Overlay.xclbin",
        ]:
            path = root / "voe-4.0-win_amd64" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        monkeypatch.setenv("RYZEN_AI_INSTALLATION_PATH", str(root))
        return root / "voe-4.0-win_amd64"

    return install


@pytest.fixture
def linux(monkeypatch, tmp_path):
    monkeypatch.setattr(npu.platform, "system", lambda: "Linux")
    monkeypatch.setattr(devices, "SYSFS", tmp_path)

    def add(device, revision=0x10, vendor=0x1022, driver="amdxdna"):
        folder = tmp_path / f"bus/pci/devices/{vendor:04x}{device:04x}"
        folder.mkdir(parents=True)
        for name, value in {"vendor": vendor, "device": device, "revision": revision}.items():
            (folder / name).write_text(f"{value:#x}\n")
        if driver:
            (folder / "driver").symlink_to(f"../../drivers/{driver}")

    return add


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(npu.platform, "system", lambda: "Windows")

    def answer(stdout, code=0):
        done = subprocess.CompletedProcess([], code, stdout, "Access denied")
        monkeypatch.setattr(devices.subprocess, "run", lambda *_, **__: done)

    return answer


def listing(version, date="2025-05-16T00:00:00", device="17F0", revision="10"):
    instance = rf"PCI\VEN_1022&DEV_{device}&SUBSYS_17F01022&REV_{revision}\4&1A2B3C4D&0&0142"
    return json.dumps([{"id": instance, "name": "NPU Device", "version": version, "date": date}])


@pytest.mark.parametrize(
    ("device", "revision", "driver", "family", "status"),
    [
        (0x17F0, 0x00, "amdxdna", "(STX)", "OK"),
        (0x17F0, 0x11, "amdxdna", "(STX)", "OK"),
        (0x17F0, 0x20, "amdxdna", "(KRK)", "OK"),
        (0x17F0, 0x10, None, "(STX)", "driver too old"),
        (0x17F0, 0x10, "vfio-pci", "(STX)", "driver too old"),
        (0x1502, 0x00, "amdxdna", "(PHX/HPT)", "NPU unrecognized"),
        (0x17F1, 0x10, "amdxdna", "(unknown family)", "NPU unrecognized"),
    ],
)
def test_linux_devices(linux, install, device, revision, driver, family, status):
    install("1.6.1")
    linux(0x14E8, driver=None)
    linux(device, revision, driver=driver)
    check = check_npu()
    assert (check.status, check.passed, check.device.id) == (status, status == "OK", device)
    assert family in check.summary and f"0x{device:04X}" in check.summary and "\n" not in check.summary


def test_another_vendor_with_the_same_device_id_is_no_npu(linux):
    linux(0x1502, vendor=0x8086)
    assert check_npu().summary == "NPU unrecognized: no AMD NPU found"


def test_linux_reads_the_release_from_the_package_and_ignores_windows_minimums(linux, tmp_path, monkeypatch):
    linux(STRIX)
    assert check_npu().status is NpuStatus.UNKNOWN
    for name, text in {
        "module/amdxdna/version": "2.20.0\n",
        "voe-1.7.0.dist-info/METADATA": "Name: voe\nVersion: 1.7.0.dev1\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("RYZEN_AI_INSTALLATION_PATH", "/opt/venv")
    assert check_npu().summary == "OK: AMD NPU (STX), device 0x17F0, driver 2.20.0, Ryzen AI 1.7.0"


@pytest.mark.parametrize(
    ("release", "output", "status"),
    [
        ("1.4.0", listing("32.0.203.257"), "OK"),
        ("1.4.0", listing("32.0.203.256"), "driver too old"),
        ("1.4.1", listing("32.0.203.257"), "driver too old"),
        ("1.3.0", listing("32.0.203.237", device="1502", revision="00"), "OK"),
        ("1.3.1", listing("32.0.203.237"), "driver too old"),
        ("1.7.1", listing("32.0.203.1000"), "OK"),
        ("1.7.1", listing("32.0.203.99"), "driver too old"),
        ("1.2.0", listing("33.0.0.0", "2027-07-30T00:00:00"), "OK"),
        ("1.2.0", listing("33.0.0.0", "2027-07-31T00:00:00"), "provider too old"),
        ("1.2.0", listing("10.1.0.1", "2030-01-01T00:00:00"), "driver too old"),
        ("1.1", listing("32.0.203.280"), "provider too old"),
        ("1.5.0", listing(None, ""), "unknown"),
        ("1.5.0", listing("-1"), "unknown"),
        ("1.5.0", listing("32.0.203.280", ""), "unknown"),
        ("1.10.0", listing("32.0.203.280"), "unknown"),
        ("1.5.0", "[\r\n\r\n]", "NPU unrecognized"),
        ("1.5.0", "not JSON", "unknown"),
    ],
)
def test_windows_drivers(windows, monkeypatch, release, output, status):
    monkeypatch.setenv("RYZEN_AI_INSTALLATION_PATH", f"C:\\Program Files\\RyzenAI\\{release}\\")
    windows(output)
    check = check_npu()
    assert (check.status, check.release) == (status, release)
    assert check.advice in str(check)


def test_a_failed_listing_is_unknown(windows):
    windows("", code=1)
    assert check_npu().status is NpuStatus.UNKNOWN
    assert "Access denied" in check_npu().advice


def test_a_device_name_stays_text():
    check = NpuCheck(NpuStatus.OK, "", Device(STRIX, "<script>"))
    assert "&lt;script&gt;" in check._repr_html_()


def found(device, release, driver="32.0.203.280"):
    return NpuCheck(NpuStatus.OK, "", Device(device, "NPU", driver), release)


@pytest.mark.parametrize(
    ("release", "device", "xclbin", "target"),
    [
        ("1.4.0", PHOENIX, "phoenix/1x4", None),
        ("1.4.1", STRIX, "strix/AMD_AIE2P_Nx4_Overlay", None),
        ("1.5.0", PHOENIX, "phoenix/4x4", None),
        ("1.5.0", STRIX, "strix/AMD_AIE2P_4x4_Overlay", None),
        ("1.6.0", PHOENIX, "phoenix/4x4", "X1"),
        ("1.7.1", STRIX, None, "X2"),
    ],
)
def test_options(install, monkeypatch, tmp_path, release, device, xclbin, target):
    voe = install(release)
    monkeypatch.setenv("XLNX_VART_FIRMWARE", "stale.xclbin")
    monkeypatch.setenv("XLNX_TARGET_NAME", "stale")
    options, environment = vitis.settings(found(device, release), "key")
    expected = {
        "cache_dir": str(tmp_path / "cache" / "vitisai"),
        "cache_key": "key",
        "enable_cache_file_io_in_mem": None if release.startswith("1.4") else "0",
        "xclbin": xclbin and str(voe / f"xclbins/{xclbin}.xclbin"),
        "target": target,
    }
    assert options == {name: value for name, value in expected.items() if value}
    assert set(os.environ) - set(environment) == {"XLNX_VART_FIRMWARE", "XLNX_TARGET_NAME"}
    assert os.environ["XLNX_VART_FIRMWARE"] == "stale.xclbin"


def test_options_before_1_4(install, monkeypatch):
    install("1.3.1")
    monkeypatch.setenv("XLNX_VART_FIRMWARE", "stale.xclbin")
    options, environment = vitis.settings(found(STRIX, "1.3.1"), "key")
    assert set(options) == {"cacheDir", "cacheKey", "xclbin", "config_file"}
    assert environment["XLNX_VART_FIRMWARE"].endswith("AMD_AIE2P_Nx4_Overlay.xclbin")


def test_missing_firmware_names_the_variable():
    with pytest.raises(BackendError, match=r"4x4\.xclbin.*RYZEN_AI_INSTALLATION_PATH"):
        vitis.settings(found(PHOENIX, "1.6.0"), "key")


def test_the_cache_key_follows_model_device_driver_and_release(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"graph")
    checks = [
        found(STRIX, "1.6"),
        found(STRIX, "1.7"),
        found(PHOENIX, "1.6"),
        found(STRIX, "1.6", "33.0.0.0"),
    ]
    keys = {vitis.cache_key(check, tmp_path) for check in checks * 2}
    (tmp_path / "weights").write_bytes(b"new")
    assert len(keys | {vitis.cache_key(checks[0], tmp_path)}) == 5


@pytest.mark.parametrize(("release", "words"), [("1.8.0", "1.8.0 ships no 4x4.xclbin"), ("1.7.0", "Install .* again")])
def test_firmware_that_a_release_lacks_does_not_blame_the_variable(install, release, words):
    (install(release) / "xclbins/phoenix/4x4.xclbin").unlink()
    with pytest.raises(BackendError, match=words) as raised:
        vitis.settings(found(PHOENIX, release), "key")
    assert "RYZEN_AI_INSTALLATION_PATH" not in str(raised.value)


def test_the_release_may_be_another_interpreters():
    assert npu.check_npu(["1.6.1.dev2025"]).release == "1.6.1"
