"""Run a model on one provider, in another process.

Providers are native code that can abort, print, and leave files in the working folder. A process
of their own keeps all that from the caller, and can be given its own environment.
"""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from trtkit.errors import ProcessDied, ProcessTimedOut
from trtkit.process import Worker
from trtkit.quicktest.worker import try_session

SECONDS = 3600  # an NPU's compiler can take many minutes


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
    """Run the model file on this provider, with these options, in this environment."""
    with (
        tempfile.TemporaryDirectory(prefix="trtkit-", ignore_cleanup_errors=True) as folder,
        Worker(cwd=folder, env=environment) as worker,
    ):
        request = (str(model), provider, dict(options or {}), inputs)
        try:
            answer = worker.call(try_session, *request, seconds=SECONDS)
        except (ProcessDied, ProcessTimedOut) as error:
            return Attempt(one_line(str(error)))
        log = worker.printed()
    if "outputs" in answer:
        return Attempt(**answer)
    # When a provider does not load, the reason is only in the log.
    reason = answer.get("error") or f"ONNX Runtime could not load the provider. {log[-400:]}"
    return Attempt(one_line(reason.replace(str(model), "the file")))


def one_line(text: str) -> str:
    """The text without its colours and line breaks."""
    return " ".join(re.sub(r"\x1b\[[\d;]*m", "", text).split())
