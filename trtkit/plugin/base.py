"""The Plugin base class: defining one registers it, and calling one runs it."""

from collections.abc import Sequence
from typing import Any, dataclass_transform

from trtkit import kernel
from trtkit.errors import InputError, PluginError
from trtkit.plugin import blob, keywords, registry
from trtkit.plugin.arity import count_inputs
from trtkit.plugin.arrays import is_on_gpu
from trtkit.plugin.decorators import WorkspaceMethod, decorated
from trtkit.plugin.definition import Definition, declare_fields
from trtkit.plugin.events import record
from trtkit.plugin.hooks import Hooks
from trtkit.result import as_list


@dataclass_transform(frozen_default=True)
class Plugin(Definition):
    """Subclass this. Annotated attributes become typed, frozen, serialized fields.

        class Twice(Plugin):
            source = "__global__ void twice(const float* x, float* y, int n) {...}"

            def launch(self, x, y):
                return Launch("twice", x, y, y.size, threads=y.size)

            def reference(self, x):
                return 2 * x

    The class line takes `name`, `version` and `namespace`, by which TensorRT finds the plugin.
    Three more keywords set tensors apart, by their positions:

    bounded={0: 1}: output 0 has a data-dependent size on axis 1. The shape function gives an upper
        bound, and the kernel stores the true size in an int32 count that follows the outputs.
        A list, such as [0], means the first axis of each.
    shape_inputs=[1]: the shape function and `launch` get input 1's values, as a tuple of ints.
    aliases={0: 0}: output 0 is input 0's memory, and starts with its contents.

    A class that lacks source, launch or reference can be a base for others, but cannot be used.
    """

    def __init_subclass__(
        cls,
        name: str | None = None,
        version: str = "1",
        namespace: str = registry.NAMESPACE,
        bounded: Sequence[int] | dict[int, int] | None = None,
        shape_inputs: Sequence[int] | None = None,
        aliases: dict[int, int] | None = None,
    ) -> None:
        super().__init_subclass__()
        _read_sources(cls)
        cls.dtypes = tuple(as_list(cls.dtypes))
        cls.fields = declare_fields(cls)
        cls.plugin_id = registry.PluginId(name or cls.__name__, str(version), namespace)
        keywords.read_keywords(cls, bounded, shape_inputs, aliases)
        others = bool(cls.__bounded__) + len(decorated(cls.__mro__, WorkspaceMethod))
        cls.num_inputs = count_inputs(cls, cls.num_outputs + others)
        if not _missing_part(cls):
            keywords.require_fitting_inputs(cls)
            registry.register(cls)

    def __post_init__(self) -> None:
        if part := _missing_part(type(self)):
            raise PluginError(
                f"{type(self).__name__} has no `{part}`. Define source, launch and reference."
            )
        for name, field in self.fields.items():
            value = field.as_if_loaded(getattr(self, name))
            object.__setattr__(self, name, value)  # the usual way is frozen
        try:
            self.validate()
        except ValueError as error:
            raise InputError(f"{self}: {error}.") from error
        record("create", self, **{name: getattr(self, name) for name in self.fields})

    def __call__(self, *inputs: Any, device: str = "auto", in_place: bool = False) -> Any:
        """Run the CUDA source, and give one output as an array or several as a tuple.

        inputs: NumPy arrays, or GPU tensors from PyTorch or CuPy, which give GPU tensors back.
        device: "gpu", "cpu" for the emulator, or "auto" for the GPU if there is one.
        in_place: update the caller's own inputs that are in `aliases`, and not copies of them.
        """
        if any(map(is_on_gpu, inputs)):
            if device == "cpu":
                raise InputError(f"{self} got a GPU tensor. Pass NumPy arrays to run on the CPU.")
            device = "gpu" if device == "auto" else device
        if kernel.pick_device(device) == "cpu":
            from trtkit.plugin.cpu_runner import run  # only now: defining a plugin needs neither
        else:
            from trtkit.plugin.gpu_call import run
        if in_place:
            from trtkit.plugin.in_place import call_in_place

            return call_in_place(self, inputs, run)
        return run(self, inputs)

    def serialize(self) -> bytes:
        """Return the plugin's name and fields as bytes, which `trtkit.deserialize` reads."""
        stored = self.stored_fields()
        data = blob.write(self.plugin_id, stored)
        record("serialize", self, fields=list(stored), bytes=len(data))
        return data


def deserialize(data: bytes, module: str | None = None) -> Plugin:
    """Return the plugin that `serialize` wrote. Its class must be defined: nothing is imported.

    `module` says where that class was defined, for the error if it is not.
    """
    parsed = blob.read(data)
    plugin = registry.find(parsed.plugin_id, module).from_stored(parsed.fields)
    record("load", plugin, fields=list(parsed.fields), bytes=len(data))
    return plugin


def _read_sources(cls: type[Plugin]) -> None:
    """Read files now, so that a later edit changes only a new class."""
    own = vars(cls)
    if ("source" in own or "launch" in own) and "tuned_source" not in own:
        cls.tuned_source = None  # the parent's tuned kernels would hide this class's own
    if cls.source is not None:
        cls.source = kernel.Source.of(cls.source)
    if cls.tuned_source is not None:
        cls.tuned_source = kernel.Source.of(cls.tuned_source)


def _missing_part(cls: type[Plugin]) -> str | None:
    for name in ("source", "launch", "reference"):
        part = getattr(cls, name)
        if part is getattr(Hooks, name) or getattr(part, "__isabstractmethod__", False):
            return name
    return None
