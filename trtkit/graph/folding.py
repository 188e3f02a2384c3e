"""Constant folding: arithmetic on weights that several subgraphs repeat is done once, in the build.

TensorRT-RTX leaves much of it for every run. A transformer's position encoding would then be
computed again after each plugin.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from trtkit.errors import InputError
from trtkit.graph.dependence import dependence
from trtkit.graph.network import Network
from trtkit.graph.partition import Subgraph
from trtkit.graph.sessions import run_layers

MOST_BYTES = 2**28  # for all copies of one tensor, since each plan stores its own


def fold_repeated_constants(network: Network, subgraphs: Sequence[Subgraph]) -> list[Subgraph]:
    """Return the network's subgraphs, with weights in place of the constants that they repeat."""
    of_layers = [each for each in subgraphs if isinstance(each, Network)]
    made = Counter(name for each in of_layers for name in each.position)
    repeated = {name for name in _foldable(network) if made[name] > 1}
    rests = [each.subgraph(each.outputs, repeated) for each in of_layers]
    copies = Counter(name for rest in rests for name in rest.inputs if name in repeated)
    if not copies:
        return list(subgraphs)
    try:
        values = zip(copies, run_layers(network.subgraph(copies), {}), strict=True)
    except InputError:  # TensorRT has types and operators that ONNX Runtime lacks
        return list(subgraphs)
    folded = {name: x for name, x in values if x.nbytes * copies[name] <= MOST_BYTES}
    return [_with_weights(x, folded) if isinstance(x, Network) else x for x in subgraphs]


def _foldable(network: Network) -> set[str]:
    """The computed constants. TensorRT must see quantization, so that and all after it stays."""
    constant = dependence(network).constant
    kept: set[str] = set()
    for layer in network.layers:
        if layer.op_type in ("QuantizeLinear", "DequantizeLinear") or kept & {*layer.reads}:
            kept.update(layer.outputs)
    return {name for name in constant - kept if network.constant(name) is None}


def _with_weights(subgraph: Network, folded: Mapping[str, np.ndarray]) -> Network:
    rest = subgraph.subgraph(subgraph.outputs, folded)
    result = replace(rest, inputs=subgraph.inputs)
    for name in (name for name in rest.inputs if name in folded):
        result.weights[name] = ir.Value(name=name, const_value=ir.tensor(folded[name]))
    return result
