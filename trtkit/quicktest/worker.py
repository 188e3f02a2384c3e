"""One ONNX Runtime session, which `attempt.py` runs in another process."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

CPU = "CPUExecutionProvider"


def run_session(
    model: str, provider: str, options: dict[str, str], inputs: dict[str, Any]
) -> dict[str, Any]:
    """The outputs and each provider's number of nodes, or nothing if the provider is not active."""
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    settings.enable_profiling = True
    providers: list[Any] = [(provider, options), CPU]
    if provider == CPU:
        # The reference is the model as written: fused int8 kernels saturate on some processors.
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        providers = [CPU]
    session = onnxruntime.InferenceSession(model, settings, providers, enable_fallback=False)
    session.disable_fallback()  # or a failed run is quietly repeated on the CPU
    if provider not in session.get_providers():
        return {}
    outputs = {
        name: array
        for output, value in zip(session.get_outputs(), session.run(None, inputs), strict=True)
        for name, array in flatten(output.name, value)
    }
    nodes = assigned_nodes(session) or profiled_nodes(session)
    return {"outputs": outputs, "nodes": dict(nodes)}


def flatten(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """An output may be a sequence or a map of tensors, or an absent optional one."""
    if isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten(f"{name}[{key}]", item)
    elif value is not None:
        yield name, np.asarray(value)


def assigned_nodes(session: Any) -> Counter[str]:
    """Nodes per provider. Only ONNX Runtime 1.24 and later can say."""
    nodes: Counter[str] = Counter()
    for subgraph in getattr(session, "get_provider_graph_assignment_info", list)():
        nodes[subgraph.ep_name] += len(subgraph.get_nodes())
    return nodes


def profiled_nodes(session: Any) -> Counter[str]:
    """Nodes per provider, from the record of what ran. A fused stretch of the model counts as one."""
    try:
        events = json.loads(Path(session.end_profiling()).read_bytes())
    except (OSError, ValueError):
        return Counter()
    ran = {
        event["name"]: event["args"]["provider"]
        for event in events
        if event.get("args", {}).get("provider")
    }
    return Counter(ran.values())


def try_session(*request: Any) -> dict[str, Any]:
    """What `run_session` gives, or its error as text."""
    try:
        return run_session(*request)
    except Exception as error:  # ONNX Runtime's errors have no common base
        return {"error": str(error)}
