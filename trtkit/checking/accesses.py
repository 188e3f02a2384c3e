"""The record of what a plugin's kernels read and write, for counting and for drawing."""

from trtkit.checking.trials import JUNK
from trtkit.errors import InputError
from trtkit.kernel.emulator.building import Build
from trtkit.kernel.emulator.module import emulate
from trtkit.kernel.emulator.sandboxed import Watch
from trtkit.kernel.emulator.watching import Observation, observe
from trtkit.plugin import Plugin
from trtkit.plugin.arrays import as_inputs
from trtkit.plugin.binding import tactics_of
from trtkit.plugin.on_cpu import Work


def record_accesses(
    plugin: Plugin, *inputs: object, tactic: str = "plain", seconds: float = 5
) -> Observation:
    """Run a tactic once on the CPU, unoptimized, so that each access in the source is one here.

    The result's `record` has the accesses, and its `findings` any race or stray access.
    """
    tactics = {each.name: each for each in tactics_of(plugin)}
    if tactic not in tactics:
        raise InputError(f"{plugin} has no tactic {tactic!r}. Choose from {', '.join(tactics)}.")
    work = Work.of(plugin, as_inputs(plugin, inputs), tactics[tactic])
    module = emulate(work.tactic.source, work.dtype, Build.LITERAL)
    return observe(module, work.buffers, work.bind, Watch(JUNK[0], seconds, recording=True))
