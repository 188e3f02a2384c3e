"""The methods of IPluginV3: where each is in C++, and what Python has to take and return."""

import inspect
from ctypes import POINTER, c_bool, c_int32, c_size_t, c_void_p
from dataclasses import dataclass
from typing import Any

from trtkit.host.abi import Collection
from trtkit.host.contract_error import ContractError, RefusedInputs
from trtkit.host.python_call import PythonCall

NO_BUILD = "TensorRT would fail to build the engine."
NO_PLUGIN = "TensorRT would get a null plugin, and fail or crash."
NO_RUN = "TensorRT would fail the run."


@dataclass(frozen=True)
class PluginMethod:
    """One method. `slot` is its place in the vtable of its interface."""

    slot: int
    c_result: Any
    parameters: str
    returns: str
    on_failure: str = NO_BUILD
    is_optional: bool = False


METHODS = {
    # IPluginCreatorV3One
    "create_plugin": PluginMethod(
        4, c_void_p, "name, field_collection, phase", "a new plugin", NO_PLUGIN
    ),
    # IPluginV3
    "destroy": PluginMethod(3, None, "", "None", "TensorRT would only print it.", is_optional=True),
    "get_capability_interface": PluginMethod(
        4,
        c_void_p,
        "type",
        "self, whose class must inherit IPluginV3OneCore, IPluginV3OneBuild and "
        "IPluginV3OneRuntime",
        NO_PLUGIN,
    ),
    "clone": PluginMethod(5, c_void_p, "", "a new plugin", NO_PLUGIN),
    # IPluginV3OneBuild
    "configure_plugin": PluginMethod(4, c_int32, "inp, out", "None"),
    "get_output_data_types": PluginMethod(
        5, c_int32, "input_types", "a list with a trt.DataType for each output"
    ),
    "get_output_shapes": PluginMethod(
        6,
        c_int32,
        "inputs, shape_inputs, expr_builder",
        "a list with a trt.DimsExprs for each output",
    ),
    "supports_format_combination": PluginMethod(
        7, c_bool, "pos, in_out, num_inputs", "a bool", "TensorRT would take that for False."
    ),
    "get_workspace_size": PluginMethod(
        9,
        c_size_t,
        "inp, out",
        "the bytes as an int, 0 or more",
        "TensorRT would go on, with a workspace of 0 bytes.",
        is_optional=True,
    ),
    "get_valid_tactics": PluginMethod(11, c_int32, "", "a list of ints", is_optional=True),
    "get_aliased_input": PluginMethod(
        15,
        c_int32,
        "output_index",
        "an input's index, or -1",
        "TensorRT would take that for -1.",
        is_optional=True,
    ),
    # IPluginV3OneRuntime
    "set_tactic": PluginMethod(4, c_int32, "tactic", "None", NO_RUN),
    "on_shape_change": PluginMethod(5, c_int32, "inp, out", "None", NO_RUN),
    "enqueue": PluginMethod(
        6, c_int32, "input_desc, output_desc, inputs, outputs, workspace, stream", "None", NO_RUN
    ),
    "attach_to_context": PluginMethod(7, c_void_p, "resource_context", "a new plugin", NO_PLUGIN),
    "get_fields_to_serialize": PluginMethod(
        8, POINTER(Collection), "", "a trt.PluginFieldCollection"
    ),
}
AT_RUN_TIME = ("attach_to_context", "set_tactic", "on_shape_change", "enqueue")
MOST_QUOTED = 120  # characters of a wrong result
MAY_REFUSE = ("get_output_data_types", "get_output_shapes", "configure_plugin", "on_shape_change")


def require_defined(name: str, owner: object) -> None:
    """Raise ContractError if a Python object has only the bindings' stub for a required method."""
    method = METHODS[name]
    found = getattr(owner, name, None)
    is_stub = found is None or inspect.isbuiltin(getattr(found, "__func__", found))
    if is_stub and not method.is_optional:
        fix = f"Define {_signature(name)}, which returns {method.returns}."
        text = f"is not defined in {type(owner).__name__}. {method.on_failure} {fix}"
        raise ContractError("a missing method", name, text)


def require_all_defined(runtime: object) -> None:
    """Look at the methods of a Python plugin that may never be reached with no GPU."""
    for name in AT_RUN_TIME if runtime is not None else ():
        require_defined(name, runtime)
        signature = inspect.signature(getattr(runtime, name), follow_wrapped=False)
        try:
            signature.bind(*METHODS[name].parameters.split(","))
        except TypeError:
            raise _wrong_parameters(name) from None


def require_success(name: str, result: Any, call: PythonCall) -> None:
    """Raise ContractError if the result that C++ got, or what Python did, means failure."""
    method = METHODS[name]
    if call.error:
        if isinstance(call.error, KeyboardInterrupt):
            raise call.error
        kind = RefusedInputs if name in MAY_REFUSE and call.raised_on_purpose else ContractError
        text = f"raised {call.describe_error()}. {method.on_failure}"
        raise kind("an exception in a method", name, text) from call.error
    if call.code and not call.entered:
        raise _wrong_parameters(name)
    if method.returns == "None" and isinstance(call.returned, int) and call.returned < 0:
        text = f"returned {call.returned}. TensorRT would take that for success. Raise to fail."
        raise ContractError("a status that TensorRT ignores", name, text)
    if not _has_failed(name, result, call):
        return
    if call.code:
        returned = repr(call.returned)
        if len(returned) > MOST_QUOTED:
            returned = f"{returned[:MOST_QUOTED]} ..."
        text = f"returned {returned}. {method.on_failure} Return {method.returns}."
        raise ContractError("a wrong kind of result", name, text)
    kind = RefusedInputs if name in MAY_REFUSE else ContractError
    raise kind("a method that fails", name, f"returned {result or 'null'}. {method.on_failure}")


def _has_failed(name: str, result: Any, call: PythonCall) -> bool:
    if name in ("get_workspace_size", "get_aliased_input"):  # C++ gets a default, and no status
        return call.entered and not (
            hasattr(call.returned, "__index__") and call.returned == result
        )
    if name == "get_valid_tactics":
        return result < 0
    if name == "supports_format_combination":  # what cannot be converted becomes False
        return not result and isinstance(call.returned, tuple | list | str)
    if name == "destroy":
        return False
    return result != 0 if METHODS[name].c_result is c_int32 else not result


def _wrong_parameters(name: str) -> ContractError:
    text = f"cannot take its arguments. {METHODS[name].on_failure} Define it as {_signature(name)}."
    return ContractError("a method with the wrong parameters", name, text)


def _signature(name: str) -> str:
    parameters = filter(None, ["self", METHODS[name].parameters])
    return f"`{name}({', '.join(parameters)})`"
