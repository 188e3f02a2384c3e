"""Any Plugin as TensorRT's IPluginV3, with its creator. Methods stand in the order that TensorRT calls them."""

import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np

from trtkit import kernel
from trtkit.engine.trt.library import callback_errors, numpy_dtype, trt_dtype
from trtkit.errors import InputError, TensorRTError
from trtkit.kernel import Tensor
from trtkit.kernel.gpu.device import Memory, StreamBridge, gpu, why_no_gpu
from trtkit.plugin import Plugin, registry
from trtkit.plugin.fields import BYTES, as_stored
from trtkit.plugin.runner import GpuRunner
from trtkit.plugin.shapes import Symbol, expression_of
from trtkit.plugin.tracing import called_by, record

FIELD_TYPES = {"int32": "INT32", "float32": "FLOAT32", "uint8": "CHAR"}
_creators: dict[tuple[Any, registry.PluginId], Any] = {}


def register_plugins(trt: Any) -> None:
    """Give this TensorRT module a creator for every Plugin class. Repeat it after redefining one."""
    if not hasattr(trt, "IPluginCreatorV3One"):
        raise InputError(
            f"Expected the tensorrt module, version 10.6 or later, but got {trt!r:.60}."
        )
    plugins = trt.get_plugin_registry()
    for plugin_id, plugin_class in list(registry.classes.items()):
        old = _creators.get((trt, plugin_id))
        if old and old.plugin_class is plugin_class:
            continue
        if old:
            plugins.deregister_creator(old)
        creator = _classes(trt)[1](plugin_class)
        if not plugins.register_creator(creator, plugin_id.namespace):
            raise TensorRTError(
                f"TensorRT has another creator for {plugin_id}. Rename your plugin or its namespace."
            )
        _creators[trt, plugin_id] = creator


def callback(method: Callable[..., Any]) -> Callable[..., Any]:
    """TensorRT prints and drops exceptions. Keep the first, for the kit to raise when TensorRT returns."""

    @wraps(method)
    def guarded(*arguments: Any) -> Any:
        try:
            with called_by("TensorRT"):
                return method(*arguments)
        except BaseException as error:
            callback_errors.setdefault(threading.get_ident(), error)
            raise

    return guarded


@cache
def _classes(trt: Any) -> tuple[type, type]:
    """The base classes belong to one TensorRT module, so the bridge is defined once for each."""
    capabilities = (
        trt.IPluginV3,
        trt.IPluginV3OneCore,
        trt.IPluginV3OneBuild,
        trt.IPluginV3OneRuntime,
    )

    def as_field(name: str, stored: np.ndarray) -> Any:
        kind = getattr(trt.PluginFieldType, FIELD_TYPES[stored.dtype.name])
        # Text ends in a NUL, as it does when it comes from the ONNX parser.
        return trt.PluginField(
            name, np.append(stored, np.uint8(0)) if stored.dtype == BYTES else stored, kind
        )

    def from_field(field: Any) -> np.ndarray:
        if field.type.name in ("CHAR", "UNKNOWN"):
            data = field.data.tobytes()
            return as_stored(
                field.name, data.removesuffix(b"\0") if field.type.name == "CHAR" else data
            )
        return as_stored(field.name, field.data if field.size else np.empty(0, np.int32))

    def tensors(descriptions: Any, addresses: Any) -> list[Tensor]:
        pairs = zip(descriptions, addresses, strict=True)
        return [
            Tensor(tuple(each.dims), numpy_dtype(each.type), address) for each, address in pairs
        ]

    class Bridge(*capabilities):  # type: ignore[misc]
        def __init__(self, plugin: Plugin, phase: Any) -> None:
            for capability in capabilities:
                capability.__init__(self)
            # C++ sees these only when they are set on the instance.
            self.plugin_name, self.plugin_version, self.plugin_namespace = plugin.plugin_id
            self.num_outputs = plugin.num_outputs
            self.plugin, self.phase = plugin, phase
            self.on_gpu: dict[str, Any] = {}
            self.free: Callable[[], None] = lambda: None

        @callback
        def get_capability_interface(self, kind: Any) -> Any:
            loaded = self.phase == trt.TensorRTPhase.RUNTIME
            return None if loaded and kind == trt.PluginCapabilityType.BUILD else self

        @callback
        def clone(self) -> Any:
            return Bridge(self.plugin, self.phase)

        # Build

        @callback
        def get_output_data_types(self, input_types: Any) -> list[Any]:
            return [
                trt_dtype(trt, dtype)
                for dtype in self.plugin.infer_dtypes(list(map(numpy_dtype, input_types)))
            ]

        @callback
        def get_output_shapes(self, inputs: Any, shape_inputs: Any, builder: Any) -> list[Any]:
            def size(each: Any) -> Any:
                return (
                    each.get_constant_value()
                    if each.is_constant()
                    else Symbol(each, builder, trt.DimensionOperation)
                )

            outputs = []
            for shape in self.plugin.infer_shapes(
                [tuple(size(dims[i]) for i in range(len(dims))) for dims in inputs]
            ):
                outputs.append(trt.DimsExprs(len(shape)))
                for axis, each in enumerate(shape):
                    outputs[-1][axis] = expression_of(each, builder)
            return outputs

        @callback
        def supports_format_combination(self, position: int, in_out: Any, num_inputs: int) -> bool:
            offered = [
                each.desc for each in in_out[: position + 1]
            ]  # later ones are not filled in yet
            # The lean runtime has no builder, and no names for formats.
            if hasattr(trt, "TensorFormat") and offered[-1].format != trt.TensorFormat.LINEAR:
                return False
            try:
                dtypes = [numpy_dtype(each.type) for each in offered]
                if position < num_inputs - 1:
                    return dtypes[0] in map(np.dtype, self.plugin.dtypes)
                return (
                    dtypes[-1]
                    == [*dtypes[:num_inputs], *self.plugin.infer_dtypes(dtypes[:num_inputs])][
                        position
                    ]
                )
            except InputError:
                return False

        @callback
        def configure_plugin(self, inputs: Any, outputs: Any) -> None:
            for corner in (
                "min",
                "max",
            ):  # as plain numbers, for the checks that a symbol cannot answer
                self.plugin.infer_shapes([tuple(getattr(each, corner)) for each in inputs])

        @callback
        def get_fields_to_serialize(self) -> Any:
            # A collection only points at its fields, so both are kept for as long as this plugin lives.
            self.fields = [
                as_field(name, stored) for name, stored in self.plugin.stored_fields().items()
            ]
            self.listed = trt.PluginFieldCollection(self.fields)
            self.collection = trt.PluginFieldCollection_(self.listed)
            record("serialize", self.plugin, fields=[field.name for field in self.fields])
            return self.collection

        # Run

        @callback
        def attach_to_context(self, resource_context: Any) -> Any:
            if (
                not why_no_gpu()
            ):  # the last call before running starts, and the types are not known yet
                for source in filter(None, (self.plugin.source, self.plugin.tuned_source)):
                    for dtype in self.plugin.dtypes:
                        kernel.compile(source, dtype, "gpu")
            return Bridge(self.plugin, self.phase)

        @callback
        def set_tactic(self, tactic: int) -> None:
            """There is only the default one."""

        @callback
        def on_shape_change(self, inputs: Any, outputs: Any) -> None:
            dtypes = [numpy_dtype(each.type) for each in inputs]
            if dtypes != self.on_gpu.get("dtypes") and not why_no_gpu():
                self.free()
                with gpu():
                    memory, state = Memory(), self.on_gpu
                    self.free = gpu().on_collection(self, memory.free, state.clear)
                    state.update(
                        runner=GpuRunner(self.plugin, dtypes, memory),
                        streams=StreamBridge(),
                        dtypes=dtypes,
                    )

        @callback
        def enqueue(
            self,
            input_desc: Any,
            output_desc: Any,
            inputs: Any,
            outputs: Any,
            workspace: int,
            stream: int,
        ) -> None:
            kernel.pick_device("gpu")
            with gpu(), self.on_gpu["streams"].on(stream) as ours:
                self.on_gpu["runner"].enqueue(
                    tensors(input_desc, inputs), tensors(output_desc, outputs), ours
                )

        @callback
        def destroy(self) -> None:
            self.free()

    class Creator(trt.IPluginCreatorV3One):
        def __init__(self, plugin_class: type[Plugin]) -> None:
            trt.IPluginCreatorV3One.__init__(self)
            self.name, self.plugin_version, self.plugin_namespace = plugin_class.plugin_id
            self.plugin_class = plugin_class
            self.fields = [
                as_field(name, np.empty(0, each.storage))
                for name, each in plugin_class.fields.items()
            ]
            self.field_names = trt.PluginFieldCollection(self.fields)

        @callback
        def create_plugin(self, name: str, fields: Any, phase: Any) -> Any:
            stored = {field.name: from_field(field) for field in fields}
            plugin = self.plugin_class.from_stored(stored)
            if phase == trt.TensorRTPhase.RUNTIME:
                record("load", plugin, fields=list(stored))
            return Bridge(plugin, phase)

    return Bridge, Creator
