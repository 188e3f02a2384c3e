"""Times as a table with a chart, and the timing of an engine's stages."""

import base64
import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from trtkit.engine.executors.executor import Executor
from trtkit.engine.program import LayerStage, PluginStage, Program
from trtkit.engine.timers import medians
from trtkit.errors import InputError, PluginError
from trtkit.graph.evaluator import evaluate, reference_of
from trtkit.graph.network import Network
from trtkit.graph.reader import read_network
from trtkit.largest_error import NETWORK_TOLERANCE, relative_difference
from trtkit.palette import BLUE
from trtkit.plugin import Plugin
from trtkit.tolerances import mismatch

NO_GPU = "These times are the CPU's, with kernels emulated. They mean nothing for a GPU."


@dataclass(frozen=True, repr=False)
class Timings:
    """Median times in microseconds, by name. In a notebook it shows as a table with a chart."""

    title: str
    ran_on: str
    us: dict[str, float]
    skipped: dict[str, str] = field(default_factory=dict)  # what was not timed, and why
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        width = max(map(len, self.us), default=0)
        lines = [f"{self.title}, on {self.ran_on}"]
        for name, us in self.us.items():
            lines.append(f"  {name:{width}}{us:13,.1f} us  {'#' * round(20 * self._share(us))}")
        return "\n".join([*lines, *self._footnotes()])

    def _repr_html_(self) -> str:
        left = 'style="text-align:left;padding-right:1em"'
        rows = [f"<tr><th {left}>What</th><th>Microseconds</th><th></th></tr>"]
        for name, us in self.us.items():
            number = f'<td style="text-align:right">{us:,.1f}</td>'
            cells = f"<td {left}>{html.escape(name)}</td>{number}<td {left}>{self._bar(us)}</td>"
            rows.append(f"<tr>{cells}</tr>")
        heading = f"<b>{html.escape(self.title)}</b>, on {html.escape(self.ran_on)}"
        notes = "".join(f"<div>{html.escape(note)}</div>" for note in self._footnotes())
        table = f'<table style="margin:6px 0">{"".join(rows)}</table>'
        return f'<div class="mathjax_ignore tex2jax_ignore">{heading}{table}{notes}</div>'

    def _bar(self, us: float) -> str:
        """As an image, which Jupyter shows even in a notebook that it does not trust yet."""
        size = f'width="{max(1, 240 * self._share(us)):.0f}" height="12"'
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size}><rect {size} fill="{BLUE}"/></svg>'
        data = base64.b64encode(svg.encode()).decode()
        return f'<img alt="" src="data:image/svg+xml;base64,{data}">'

    def _share(self, us: float) -> float:
        return us / (max(self.us.values()) or 1)

    def _footnotes(self) -> list[str]:
        return [*(f"Not timed: {name}: {why}" for name, why in self.skipped.items()), *self.notes]


def time_stages(
    program: Program,
    plugins: Sequence[Sequence[Plugin]],
    executor: Executor,
    profile: int,
    tensors: Mapping[str, np.ndarray],
) -> Timings:
    """Check each stage on the tensors of a finished run, then time it."""
    on_cpu = program.target.backend == "cpu"
    network = read_network(onnx.load_from_string(program.model)) if program.model else None
    names = []
    notes = [NO_GPU] if on_cpu else ["Device time, without copies to and from the host."]
    for number, stage in enumerate(program.stages):
        if isinstance(stage, PluginStage):
            names.append(f"{number}: plugin {type(plugins[number][0]).__name__}")
            _check_plugin(plugins[number][0], stage, tensors)
            continue
        kinds = list(dict.fromkeys(stage.operators))
        names.append(f"{number}: layers {', '.join(kinds[:4])}{', ...' if kinds[4:] else ''}")
        if not on_cpu and (reason := _check_layers(network, stage, tensors)):
            notes.append(f"The result of stage {number} was not checked: {reason}")
    stages, whole = executor.timers(profile, [tensors[name] for name in program.inputs])
    us = medians(dict(zip(names, stages, strict=True)) | {"all stages": whole}, on_cpu)
    return Timings("Each stage", executor.ran_on, us, notes=tuple(notes))


def _check_plugin(plugin: Plugin, stage: PluginStage, tensors: Mapping[str, np.ndarray]) -> None:
    arrays = [np.asarray(tensors[name]) if name else None for name in stage.inputs]
    for name, expected in zip(stage.outputs, reference_of(plugin, arrays), strict=True):
        if difference := mismatch(np.asarray(tensors[name]), expected):
            raise PluginError(
                f"{plugin} was not timed: {name!r} {difference} as its reference has it. "
                "trtkit.check(plugin) says more."
            )


def _check_layers(
    network: Network | None, stage: LayerStage, tensors: Mapping[str, np.ndarray]
) -> str | None:
    """Compare with ONNX Runtime, or give the reason why that cannot be done."""
    if network is None:
        return "the engine holds no model."
    try:
        given = {name: np.asarray(tensors[name]) for name in stage.inputs}
        expected = evaluate(network, given, stage.outputs)
    except InputError as error:
        return str(error)
    for name in stage.outputs:
        difference = relative_difference(tensors[name], expected[name])
        if difference > NETWORK_TOLERANCE:
            raise PluginError(
                f"The engine was not timed: {name!r} differs from ONNX Runtime's by "
                f'{difference:.3g} in relative norm. Compare with a build for backend="cpu".'
            )
    return None
