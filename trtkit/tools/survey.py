"""`trtkit.survey`: every node that a backend cannot build, in one go and with no GPU."""

import importlib.util
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import onnx

from trtkit.engine import backends
from trtkit.engine.trt.bindings import TITLES, Messages
from trtkit.engine.trt.creators import has_creator
from trtkit.engine.trt.onnx_parser import errors_elsewhere
from trtkit.errors import InputError, Notice, TrtkitError
from trtkit.graph.dependence import decides_a_size, dependence
from trtkit.graph.network import Layer, Network
from trtkit.graph.nodes import label, plugin_id_of
from trtkit.graph.reader import read_network
from trtkit.graph.sessions import Session
from trtkit.onnx_file import ModelLike
from trtkit.plugin import TensorDesc
from trtkit.tables import table
from trtkit.tools.cuts import between_subgraphs, sequences
from trtkit.tools.guessed_types import guess_descs


@dataclass(frozen=True)
class Obstacle:
    """One node, and why it is listed."""

    name: str  # the node's or, if it has none, its first output's
    op_type: str
    domain: str
    reason: str


@dataclass(frozen=True, repr=False)
class Survey:
    """The nodes that a backend cannot build. Iterate over it, or show it in a notebook."""

    backend: str
    asked: str  # whose answer this is
    total: int  # of nodes in the model
    nodes: tuple[Obstacle, ...]
    undecided: tuple[Obstacle, ...]  # refused, but for inputs whose types had to be guessed

    @property
    def passed(self) -> bool:
        """Whether every node was accepted."""
        return not self.nodes and not self.undecided

    def as_dict(self) -> dict[str, Any]:
        """Return the whole survey, ready for JSON."""
        return {"passed": self.passed, **asdict(self)}

    def __iter__(self) -> Iterator[Obstacle]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)

    def __bool__(self) -> bool:
        """As a list's, which programs may rely on. That is the reverse of a verdict's, so warn."""
        message = (
            "A survey is true if it lists nodes that cannot be built, and not if it passed. "
            "Test survey.passed, or survey.nodes."
        )
        warnings.warn(message, Notice, stacklevel=2)
        return bool(self.nodes)

    def __repr__(self) -> str:
        rows = [f"  {name} ({operator}): {reason}" for name, operator, reason in self._rows()]
        return "\n".join([self._headline(), *rows])

    def _repr_html_(self) -> str:
        columns = ("Node", "Operator", "Why") if not self.passed else ()
        return table(self._rows(), columns, self._headline())

    def _headline(self) -> str:
        if self.passed:
            return f"{self.asked} accepts each of the {self.total} nodes."
        doubt = f", and {len(self.undecided)} are undecided" if self.undecided else ""
        return f"{self.asked} cannot build {len(self.nodes)} of the {self.total} nodes{doubt}."

    def _rows(self) -> list[tuple[str, str, str]]:
        doubt = "Undecided, since the types of its inputs are not known. "
        listed = [*self.nodes, *(replace(n, reason=doubt + n.reason) for n in self.undecided)]
        return [(n.name, f"{n.op_type}, domain {n.domain}", n.reason) for n in listed]


def survey(model: ModelLike, backend: str = "auto") -> Survey:
    """Ask a backend about each node of a model on its own, and list all that it refuses.

    "auto" is the backend that `build` would use, or with no GPU TensorRT-RTX if it is installed.
    """
    network = read_network(model)
    judge = _Judge(network, backend)
    refused: list[Obstacle] = []
    undecided: list[Obstacle] = []
    for layer in network.layers:
        if reason := judge.why_not(layer):
            node = layer.proto
            obstacle = Obstacle(label(node), node.op_type, node.domain or "ai.onnx", reason)
            (undecided if judge.is_in_doubt(layer) else refused).append(obstacle)
    return Survey(judge.backend, judge.title, len(network.layers), tuple(refused), tuple(undecided))


class _Judge:
    """Knows each tensor's type at one size of the inputs, and which parser to ask."""

    def __init__(self, network: Network, backend: str) -> None:
        self.network = network
        self.backend = backend = _choose(backend)
        # Full TensorRT parses only on a GPU. TensorRT-RTX has the same parser, less its plugins.
        stand_in = backend == "tensorrt" and backends.why_not(backend)
        self.parser = "tensorrt-rtx" if stand_in else backend
        self.messages = None if backend == "cpu" else Messages(self.parser)
        self.title = self.messages.title if self.messages else "ONNX Runtime"
        if stand_in:
            self.title += f", standing in for {TITLES[backend]},"

        guess = guess_descs(network)
        self.descs = guess.descs
        self.guessed = guess.unsure
        self.found = dependence(network, guess.inferred)
        self.sequences = sequences(network)
        self.between = between_subgraphs(network)

    def why_not(self, layer: Layer) -> str | None:
        if any(each.plugin_class for each in layer.nested):
            return "A plugin inside it cannot be staged. Move that to the main graph."
        if layer.plugin_class:
            return self._why_not_plugin(layer)
        if unknown := layer.unknown:
            if self.parser == "tensorrt" and self._tensorrt_has(unknown):
                return None
            return f"{unknown[0].op_type} is not part of ONNX, and no plugin is defined for it."
        if self.sequences.intersection(layer.outputs) & {*self.between, *self.network.outputs}:
            return "It makes a sequence, and only tensors can leave an engine or pass a plugin."
        if self.messages is None:
            return self._ask_onnx_runtime(layer)
        if decides_a_size(layer, self.found) and self._leaves_its_stage(layer):
            return "Its shape depends on the data. Write a plugin that gives it an upper bound."
        if errors := errors_elsewhere(self.parser, self._alone(layer)):
            lines = errors[0].text.removeprefix(f"{layer}: ").splitlines()
            return " ".join(lines[:2])  # the rest repeats the log
        return None

    def is_in_doubt(self, layer: Layer) -> bool:
        return not layer.unknown and not self.guessed.isdisjoint(layer.reads)

    def _alone(self, layer: Layer) -> onnx.ModelProto:
        """The layer as a model, with the constants, shape arithmetic and sequences it reads."""
        given = self.found.on_data - self.sequences - set(layer.outputs)
        alone = self.network.subgraph(filter(None, layer.outputs), given)
        inputs = [self.descs[name] for name in alone.inputs]
        outputs = [TensorDesc(name, self.descs[name].dtype) for name in alone.outputs]
        return alone.to_onnx(inputs + outputs)

    def _ask_onnx_runtime(self, layer: Layer) -> str | None:
        try:
            Session(self._alone(layer).SerializeToString(), threads=False)
        except InputError as error:
            return " ".join(str(error.__cause__ or error).split())
        return None

    def _why_not_plugin(self, layer: Layer) -> str | None:
        try:
            assert layer.plugin
            layer.plugin.infer_dtypes([self.descs[n].dtype if n else None for n in layer.inputs])
        except TrtkitError as error:
            return str(error)
        for name in (layer.inputs[position] for position in layer.plugin.__shape_inputs__):
            if self.messages and name in self.found.on_data:
                return f"Its shape input {name!r} depends on the data. Make it a constant."
        return None

    def _tensorrt_has(self, layers: list[Layer]) -> bool:
        assert self.messages
        return all(has_creator(self.messages.trt, plugin_id_of(each.proto)) for each in layers)

    def _leaves_its_stage(self, layer: Layer) -> bool:
        """Whether such a shape reaches another stage or an output."""
        edges = [*self.between, *self.network.outputs]
        edges += [name for each in self.network.layers if each.plugin_class for name in each.inputs]
        unsized = [name for name in edges if name in self.found.sized_by_data]
        return layer in self.network.subgraph(unsized).layers


def _choose(backend: str) -> str:
    chosen, _ = backends.choose(backend)
    has_rtx = importlib.util.find_spec("tensorrt_rtx") is not None
    return "tensorrt-rtx" if backend == "auto" and chosen == "cpu" and has_rtx else chosen
