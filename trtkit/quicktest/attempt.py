"""Run a model on one provider, in another process.

Providers are native code that can abort, print to standard output and leave files in the working folder.
A process of their own keeps all that from the caller, and can be given its own environment.
"""

import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Attempt:
    """Either `error`, or the outputs and each provider's number of nodes (empty if unknown)."""

    error: str | None = None
    outputs: dict[str, np.ndarray] = field(default_factory=dict)
    nodes: dict[str, int] = field(default_factory=dict)


def attempt(
    model: Path,
    provider: str,
    inputs: dict[str, np.ndarray],
    options: Mapping[str, str] | None = None,
    environment: Mapping[str, str] | None = None,
) -> Attempt:
    request = {
        "model": str(model),
        "provider": provider,
        "options": dict(options or {}),
        "inputs": inputs,
    }
    with tempfile.TemporaryDirectory(prefix="trtkit-", ignore_cleanup_errors=True) as folder:
        Path(folder, "request").write_bytes(pickle.dumps(request))
        # -P keeps this package's file names from hiding other modules.
        command = [sys.executable, "-P", str(Path(__file__).absolute().with_name("worker.py"))]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
        log = re.sub(r"\x1b\[[\d;]*m", "", done.stderr.decode(errors="replace"))
        if done.returncode:
            return Attempt(one_line(f"The process died with code {done.returncode}. {log[-400:]}"))
        answer = pickle.loads(Path(folder, "answer").read_bytes())
    if "outputs" in answer:
        return Attempt(**answer)
    # When a provider does not load, the reason is only in the log.
    error = answer.get("error") or f"ONNX Runtime could not load the provider. {log[-400:]}"
    return Attempt(one_line(error.replace(str(model), "the file")))


def one_line(text: str) -> str:
    return " ".join(text.split())
