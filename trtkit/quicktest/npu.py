"""The Ryzen AI check: do the NPU, its driver and the installed release belong together?"""

import html
import os
import platform
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from importlib import metadata
from pathlib import PureWindowsPath

from trtkit.quicktest.devices import PHOENIX, STRIX, Device, find_on_linux, find_on_windows

INSTALL_VARIABLE = "RYZEN_AI_INSTALLATION_PATH"
Version = tuple[int, ...]

# For each Ryzen AI release: the oldest Windows driver that it takes, and the latest date of one.
DRIVERS: dict[Version, tuple[str, str]] = {
    (1, 2): ("32.0.201.204", "2027-07-30"),
    (1, 3): ("32.0.203.237", "2027-11-26"),
    (1, 3, 1): ("32.0.203.242", "2028-01-17"),
    (1, 4): ("32.0.203.257", "2028-03-25"),
    (1, 4, 1): ("32.0.203.259", "2028-05-13"),
    (1, 5): ("32.0.203.280", "2028-07-01"),
    (1, 6): ("32.0.203.280", "2028-10-07"),
    (1, 7): ("32.0.203.280", "2029-01-22"),
}


class NpuStatus(StrEnum):
    """Whether the three belong together, or the first thing that does not."""

    OK = "OK"
    UNKNOWN = "unknown"
    NPU_UNRECOGNIZED = "NPU unrecognized"
    DRIVER_TOO_OLD = "driver too old"
    PROVIDER_TOO_OLD = "provider too old"


@dataclass(frozen=True)
class NpuCheck:
    """What `check_npu` found. `release` is the version of Ryzen AI Software."""

    status: NpuStatus
    advice: str
    device: Device | None = None
    release: str | None = None

    @property
    def passed(self) -> bool:
        """Whether the status is OK."""
        return self.status is NpuStatus.OK

    @property
    def summary(self) -> str:
        """One line, without the advice."""
        if self.device is None:
            return f"{self.status}: no AMD NPU found"
        return (
            f"{self.status}: {self.device.name}, device 0x{self.device.id:04X}, "
            f"driver {self.device.driver_version or 'not found'}, "
            f"Ryzen AI {self.release or 'not found'}"
        )

    def __str__(self) -> str:
        return f"{self.summary}. {self.advice}"

    def _repr_html_(self) -> str:
        return f"<p><b>Ryzen AI</b> {html.escape(self.summary)}<br>{html.escape(self.advice)}</p>"


def check_npu(voe: Sequence[str] | None = None) -> NpuCheck:
    """Look for AMD's NPU and judge its driver. This runs no model: `run` does.

    voe: the versions of AMD's package of that name, if they are another interpreter's.
    """
    system = platform.system()
    release = installed_release(voe)
    try:
        device = find_on_windows() if system == "Windows" else find_on_linux()
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        advice = f"Cannot list the PCI devices ({error!s:.250}). Try `xrt-smi examine`."
        return NpuCheck(NpuStatus.UNKNOWN, advice, None, release)
    return NpuCheck(*judge(device, release, system), device, release)


def installed_release(voe: Sequence[str] | None) -> str | None:
    """Return the Ryzen AI release, from its folder's name on Windows, or else from `voe`."""
    if voe is None:
        voe = [package.version for package in metadata.distributions(name="voe")]
    name = PureWindowsPath(os.environ.get(INSTALL_VARIABLE, "")).name
    for text in [name, *voe]:
        if found := re.match(r"(?:ryzen.?ai.?)?(\d+\.\d+(?:\.\d+)?)", text, re.IGNORECASE):
            return found[1]
    return None


def numbers(version: str) -> Version:
    """Return a version as numbers, which compare rightly."""
    return tuple(map(int, version.split(".")))


def judge(device: Device | None, release: str | None, system: str) -> tuple[NpuStatus, str]:
    """Return whether the device, driver and release belong together, with advice."""
    unrecognized = NpuStatus.NPU_UNRECOGNIZED
    if device is None:
        return unrecognized, "If this is a Ryzen AI PC, enable the NPU in its BIOS."
    if device.id not in (PHOENIX, STRIX):
        return unrecognized, "The kit knows no options for this NPU. Use AMD's own quicktest."
    if system != "Windows" and device.id == PHOENIX:
        return unrecognized, "Ryzen AI on Linux supports only STX and KRK. Use Windows."
    if system != "Windows" and device.driver_version is None:
        advice = "No amdxdna driver is bound to the NPU. Install AMD's XRT packages."
        return NpuStatus.DRIVER_TOO_OLD, advice
    if release is None:
        advice = "Install AMD's Ryzen AI Software and name its interpreter with --python."
        return NpuStatus.UNKNOWN, advice
    if numbers(release) < min(DRIVERS):
        return NpuStatus.PROVIDER_TOO_OLD, "Install Ryzen AI Software 1.2 or later."
    fault = judge_windows_driver(device, release) if system == "Windows" else None
    return fault or (NpuStatus.OK, "Run `trtkit quicktest` to try it.")


def judge_windows_driver(device: Device, release: str) -> tuple[NpuStatus, str] | None:
    """Return what is wrong with the driver's version or date, with advice, or else None."""
    row = max(known for known in DRIVERS if known <= numbers(release))
    oldest, cutoff = DRIVERS[row]
    install = f"Install NPU driver {oldest} or later."
    if not device.driver_version or not re.fullmatch(r"\d+(\.\d+){3}", device.driver_version):
        return NpuStatus.UNKNOWN, f"Cannot read the driver's version. {install}"
    if numbers(device.driver_version) < numbers(oldest):
        return NpuStatus.DRIVER_TOO_OLD, install
    if row[:2] != numbers(release)[:2]:
        advice = "This release is newer than the kit's table. See AMD's notes for its driver."
        return NpuStatus.UNKNOWN, advice
    if device.driver_date is None:
        advice = f"Cannot read the driver's date. Check that it is not after {cutoff}."
        return NpuStatus.UNKNOWN, advice
    if device.driver_date > cutoff:
        advice = f"It takes no driver made after {cutoff}. Update Ryzen AI Software."
        return NpuStatus.PROVIDER_TOO_OLD, advice
    return None
