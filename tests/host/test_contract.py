"""A plugin that breaks each rule of TensorRT's contract, and the verdict that it gets."""

import copy
import ctypes
import math
import sys
import time

import numpy as np
import pytest

import trtkit
from tests.host.specimen import SHAPES, SOURCE, Crop, CropCreator, crop, reference, trt
from tests.support import python
from trtkit.checking.contract.formats import element_offsets
from trtkit.host.tensors import PluginTensor
from trtkit.kernel.device import why_no_gpu
from trtkit.teach.exercises.kinds.by_hand import check_adopted

INT32, FLOAT32, LINEAR = trt.PluginFieldType.INT32, trt.PluginFieldType.FLOAT32, trt.TensorFormat.LINEAR
no_gpu = pytest.mark.skipif(not why_no_gpu(), reason="is about machines with no GPU")


def serializing(make):
    def get_fields_to_serialize(self):
        self.fields = make(self)
        return trt.PluginFieldCollection(self.fields)

    return {"get_fields_to_serialize": get_fields_to_serialize}


def gain_of(self):
    return trt.PluginField("gain", np.float32([self.gain]), FLOAT32)


def cut_of(self):
    return trt.PluginField("cut", np.int32([self.cut]), INT32)


def freed_one_by_one(self):
    fields = trt.PluginFieldCollection()
    fields.append(cut_of(self))
    fields.append(gain_of(self))
    return fields


def renamed(self, **fields):
    Crop.__init__(self, **fields)
    self.plugin_name = "Other"


def constant_width(self, inputs, shape_inputs, builder):
    dims = trt.DimsExprs(inputs[0])
    dims[3] = builder.constant(max(inputs[0][3].get_constant_value() - self.cut, 1))
    return [dims]


def size_tensor_that_is_no_output(self, inputs, shape_inputs, builder):
    dims = trt.DimsExprs(inputs[0])
    dims[0] = builder.declare_size_tensor(1, dims[0], dims[0])
    return [dims]


def opt_from_a_size_tensor(self, inputs, shape_inputs, builder):
    count = builder.declare_size_tensor(0, inputs[0][0], inputs[0][0])
    return [trt.DimsExprs([builder.declare_size_tensor(0, count, count)])]


def keep_configured_shape(self, inp, out):
    self.shape = tuple(out[0].desc.dims)


def keep_first_shape(self, inp, out):
    Crop.on_shape_change(self, inp, out)
    self.shape = getattr(self, "shape", tuple(out[0].dims))


def launch_kept_shape(self, shape, *rest):
    Crop.launch(self, self.shape, *rest)


def launch_kept_address(self, shape, x, *rest):
    self.x = getattr(self, "x", x)
    Crop.launch(self, shape, self.x, *rest)


def launch_one_too_many(self, shape, x, y, workspace, stream):
    n = math.prod(shape)
    self.module.enqueue("crop", x, workspace, n, shape[-1], self.cut, threads=n, stream=stream)
    self.module.enqueue("scale", workspace, y + 4, n, self.gain, threads=n, stream=stream)


def launch_by_tactic(self, *arguments):
    self.gain = 0.5 if self.tactic == 1 else 0.25
    Crop.launch(self, *arguments)


def always_float32(self, inp, out):
    self.module = trtkit.kernel.compile(SOURCE)


def accepting(test):
    return {"supports_format_combination": lambda self, pos, in_out, count: test(pos, [x.desc for x in in_out])}


def is_plain(desc):
    return desc.format == LINEAR and desc.type == trt.float32


def clone_with_all(self):
    twin = type(self)()
    twin.__dict__.update(self.__dict__)
    return twin


def sharing(**members):
    """Its copies share the dict `self.state`, as NVIDIA's way of cloning leaves them."""

    def init(self, **fields):
        Crop.__init__(self, **fields)
        self.state = {"gain": self.gain}

    return {"__init__": init, "clone": clone_with_all, **members}


def share_shape(self, inp, out):
    Crop.on_shape_change(self, inp, out)
    self.state["shape"] = tuple(out[0].dims)


def launch_with_shared_gain(self, *arguments):
    self.gain = self.state["gain"]
    Crop.launch(self, *arguments)


def gain_on_the_class(self, cut=1, gain=1.0):
    Crop.__init__(self, cut)
    del self.gain
    type(self).gain = gain


def only_the_first_base(self, **_):
    super(Crop, self).__init__()
    self.plugin_name = "Crop"


def launch_into_input(self, shape, x, y, workspace, stream):
    Crop.launch(self, shape, x, x, workspace, stream)


def needs_a_gpu(*_):
    raise ModuleNotFoundError(name="cupy")


BROKEN = {  # the members that differ, the method that the verdict names, and its mistake
    "class attribute": ({"num_outputs": 1}, "num_outputs", "a member that is not set"),
    "class name": ({"plugin_name": "Crop"}, "plugin_name", "a member that is not set"),
    "no base init": ({"__init__": lambda self, **_: None}, "create_plugin", "an exception in a method"),
    "other name": (
        {"__init__": renamed, "clone": lambda self: type(self)()},
        "plugin_name",
        "names that differ from the creator's",
    ),
    "no capability": (
        {"get_capability_interface": lambda self, kind: None},
        "get_capability_interface",
        "a wrong kind of result",
    ),
    "clone is self": ({"clone": lambda self: self}, "clone", "a clone that is not a new plugin"),
    "copy.copy": ({"clone": lambda self: copy.copy(self)}, "clone", "an exception in a method"),
    "clone forgets": ({"clone": lambda self: type(self)(self.cut)}, "clone", "a clone that loses state"),
    "clone forgets the shape": ({"clone": lambda self: type(self)()}, "clone", "a clone that loses state"),
    "attach is self": (
        {"attach_to_context": lambda self, context: self},
        "attach_to_context",
        "a clone that is not a new plugin",
    ),
    "attach forgets": (
        {"attach_to_context": lambda self, context: type(self)(self.cut)},
        "attach_to_context",
        "an attached clone that loses state",
    ),
    "parameters": ({"configure_plugin": lambda self: None}, "configure_plugin", "a method with the wrong parameters"),
    "one type": ({"get_output_data_types": lambda self, x: x[0]}, "get_output_data_types", "a wrong kind of result"),
    "bool": ({"get_output_data_types": lambda *_: [trt.bool]}, "get_output_data_types", "a type that TensorRT forbids"),
    "nested lists": (
        {"get_output_shapes": lambda self, x, *_: [[x[0][n] for n in range(4)]]},
        "get_output_shapes",
        "a wrong kind of result",
    ),
    "uncut": ({"get_output_shapes": lambda self, x, *_: [x[0]]}, "get_output_shapes", "a wrong shape function"),
    "unset sizes": (
        {"get_output_shapes": lambda *_: [trt.DimsExprs(4)]},
        "get_output_shapes",
        "a wrong shape function",
    ),
    "constant": ({"get_output_shapes": constant_width}, "get_output_shapes", "a dynamic size read as a constant"),
    "size tensor": ({"get_output_shapes": size_tensor_that_is_no_output}, "get_output_shapes", "a wrong size tensor"),
    "opt": ({"get_output_shapes": opt_from_a_size_tensor}, "get_output_shapes", "a wrong shape function"),
    "later tensor": (
        accepting(lambda pos, descs: all(map(is_plain, descs))),
        "supports_format_combination",
        "a format that depends on a later tensor",
    ),
    "nothing": (accepting(lambda pos, descs: False), "supports_format_combination", "no format that it accepts"),
    "format raises": (
        accepting(lambda pos, descs: descs[9]),
        "supports_format_combination",
        "an exception in a method",
    ),
    "any layout": (
        accepting(lambda pos, descs: descs[pos].type == trt.float32),
        "supports_format_combination",
        "a layout that it accepts and gets wrong",
    ),
    "any output type": (
        accepting(lambda pos, descs: is_plain(descs[0]) and descs[pos].format == LINEAR),
        "supports_format_combination",
        "a type that it accepts and gets wrong",
    ),
    "half": (
        {"types": (trt.float32, trt.float16), "on_shape_change": always_float32},
        "supports_format_combination",
        "a type that it accepts and gets wrong",
    ),
    "-1 in configure": (
        {"configure_plugin": lambda self, inp, out: np.zeros(tuple(inp[0].desc.dims)).fill(0)},
        "configure_plugin",
        "a size taken while it is dynamic",
    ),
    "configured state": (
        {"configure_plugin": keep_configured_shape, "launch": launch_kept_shape, "clone": clone_with_all},
        "get_fields_to_serialize",
        "a field not serialized",
    ),
    "first shape": (
        {"on_shape_change": keep_first_shape, "launch": launch_kept_shape},
        "on_shape_change",
        "a shape kept from an earlier call",
    ),
    "no workspace": ({"get_workspace_size": lambda *_: 0}, "get_workspace_size", "a workspace that is too small"),
    "workspace at opt": (
        {"get_workspace_size": lambda self, inp, out: 4 * math.prod(out[0].opt)},
        "get_workspace_size",
        "a workspace that is too small",
    ),
    "workspace from dims": (
        {"get_workspace_size": lambda self, inp, out: 4 * math.prod(out[0].desc.dims)},
        "get_workspace_size",
        "a workspace that is too small",
    ),
    "workspace raises": ({"get_workspace_size": lambda *_: 1 // 0}, "get_workspace_size", "an exception in a method"),
    "workspace float": ({"get_workspace_size": lambda *_: 1e6}, "get_workspace_size", "a wrong kind of result"),
    "tactic 0": ({"get_valid_tactics": lambda self: [0, 1]}, "get_valid_tactics", "tactics that are not valid"),
    "tactic twice": ({"get_valid_tactics": lambda self: [1, 1]}, "get_valid_tactics", "tactics that are not valid"),
    "wrong tactic": (
        {"get_valid_tactics": lambda self: [1, 2], "launch": launch_by_tactic},
        "get_valid_tactics",
        "a tactic that is wrong",
    ),
    "field left out": (serializing(lambda self: [cut_of(self)]), "get_fields_to_serialize", "a field not serialized"),
    "list of fields": (
        {"get_fields_to_serialize": lambda self: [cut_of(self)]},
        "get_fields_to_serialize",
        "a wrong kind of result",
    ),
    "freed": (
        {"get_fields_to_serialize": freed_one_by_one},
        "get_fields_to_serialize",
        "serialized fields that are freed",
    ),
    "int64 as INT32": (
        serializing(lambda self: [trt.PluginField("cut", np.array([self.cut]), INT32), gain_of(self)]),
        "get_fields_to_serialize",
        "a field of the wrong type",
    ),
    "wide UNKNOWN": (
        serializing(lambda self: [trt.PluginField("cut", np.int32([self.cut])), gain_of(self)]),
        "get_fields_to_serialize",
        "a field of the wrong type",
    ),
    "strided": (
        serializing(lambda self: [trt.PluginField("cut", np.int32([2, 0, 2])[::2], INT32), gain_of(self)]),
        "get_fields_to_serialize",
        "a field of the wrong type",
    ),
    "FLOAT16 field": (
        serializing(
            lambda self: [cut_of(self), trt.PluginField("gain", np.float16([0.5]), trt.PluginFieldType.FLOAT16)]
        ),
        "create_plugin",
        "an exception in a method",
    ),
    "list as a buffer": (
        serializing(lambda self: [trt.PluginField("cut", [self.cut], INT32)]),
        "get_fields_to_serialize",
        "an exception in a method",
    ),
    "stream 0": (
        {"launch": lambda self, *arguments: Crop.launch(self, *arguments[:-1], 0)},
        "enqueue",
        "a launch on another stream",
    ),
    "out of bounds": ({"launch": launch_one_too_many}, "enqueue", "an index out of bounds"),
    "typo": ({"launch": lambda self, *_: self.modul}, "enqueue", "an exception in a method"),
    "destroy": ({"destroy": lambda self: 1 // 0}, "destroy", "an exception in a method"),
    "exit": ({"launch": lambda *_: sys.exit(3)}, "enqueue", "an exception in a method"),
    "status": ({"on_shape_change": lambda *_: -1}, "on_shape_change", "a status that TensorRT ignores"),
    "uint8": (
        {"get_output_data_types": lambda *_: [trt.uint8]},
        "get_output_data_types",
        "a type that TensorRT forbids",
    ),
    "a comma": (accepting(lambda pos, descs: (True,)), "supports_format_combination", "a wrong kind of result"),
    "store into an input": ({"launch": launch_into_input}, "enqueue", "a store into an input"),
    "super": ({"__init__": only_the_first_base}, "create_plugin", "a crash"),
    "runs once": (
        sharing(on_shape_change=share_shape, launch=lambda self, _, *x: Crop.launch(self, self.state.pop("shape"), *x)),
        "enqueue",
        "an enqueue that runs only once" if why_no_gpu() else "an exception in a method",
    ),
    "two contexts": (
        sharing(on_shape_change=share_shape, launch=lambda self, _, *x: Crop.launch(self, self.state["shape"], *x)),
        "attach_to_context",
        "state that copies share",
    ),
    "destroy frees for all": (
        sharing(destroy=lambda self: self.state.clear(), launch=launch_with_shared_gain),
        "destroy",
        "state that copies share",
    ),
    "two layers": ({"__init__": gain_on_the_class}, "create_plugin", "state kept outside the plugin"),
    "host access": ({"launch": lambda self, shape, x, *_: ctypes.string_at(x, 4)}, "enqueue", "a crash"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_rule_is_named_with_its_method(name):
    members, method, mistake = BROKEN[name]
    verdict = trtkit.check(crop(**members), SHAPES)
    assert not verdict and (verdict.message.split()[0], verdict.mistake) == (method, mistake), verdict


@pytest.mark.parametrize(("count", "quoted"), [(3, "b'aaa'."), (200, f"b'{'a' * 118} ...")])
def test_a_wrong_result_is_quoted_and_a_long_one_is_cut(count, quoted):
    verdict = trtkit.check(crop(get_fields_to_serialize=lambda self: b"a" * count), SHAPES)
    assert f"returned {quoted}" in verdict.message, verdict


def test_a_missing_method():
    members = {name: value for name, value in vars(Crop).items() if name not in ("set_tactic", "__dict__")}
    verdict = trtkit.check(trtkit.adopt(CropCreator(type("Crop", Crop.__bases__, members))), SHAPES)
    assert verdict.mistake == "a missing method" and "Define `set_tactic(self, tactic)`" in verdict.message


def created_by(create_plugin, listed=("cut", "gain")):
    creator = type("Creator", (CropCreator,), {"create_plugin": create_plugin})(listed=listed)
    return trtkit.adopt(creator, {"cut": 2, "gain": 0.5}, reference)


def remembering(self, name, fields, phase):
    if phase == trt.TensorRTPhase.BUILD:
        self.values = {field.name: field.data[0].item() for field in fields}
    return Crop(**self.values)


def ready_only_when_loaded(self, name, fields, phase):
    members = {"get_valid_tactics": lambda self: [1, 2]}
    if phase == trt.TensorRTPhase.BUILD:
        members["on_shape_change"] = lambda *_: None
    return type("Crop", (Crop,), members)(*(field.data[0].item() for field in fields))


def always_the_same(self, *_):
    return vars(self).setdefault("plugin", Crop(2, 0.5))


@pytest.mark.parametrize(
    ("create_plugin", "mistake"),
    [
        (remembering, "state kept outside the plugin"),
        (ready_only_when_loaded, "a plugin that cannot be timed"),
        (always_the_same, "a clone that is not a new plugin"),
        (lambda self, name, fields: Crop(), "a method with the wrong parameters"),
        (lambda *_: None, "a wrong kind of result"),
        pytest.param(
            lambda self, name, fields, phase: Crop(int(fields[0].data)),
            "an exception in a method",
            marks=pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="int(array) only warns"),
        ),
    ],
)
def test_a_broken_creator(create_plugin, mistake):
    assert trtkit.check(created_by(create_plugin), SHAPES).mistake == mistake


def test_fields_arrive_in_the_order_of_field_names():
    def by_position(self, name, fields, phase):
        values = [field.data[0].item() for field in fields]
        return Crop(*(values[::-1] if phase == trt.TensorRTPhase.BUILD else values))

    assert (verdict := trtkit.check(created_by(by_position, ("gain", "cut")), SHAPES)), verdict


def test_a_plugin_may_serialize_what_a_run_changes():
    class Keeping(Crop):
        tactic = 0

        def get_valid_tactics(self):
            return [5]

        def get_fields_to_serialize(self):
            self.fields = [cut_of(self), gain_of(self), trt.PluginField("tactic", np.int32([self.tactic]), INT32)]
            return trt.PluginFieldCollection(self.fields)

    plugin = created_by(lambda self, name, fields, phase: Keeping(*(fields[n].data[0].item() for n in (0, 1))))
    assert (verdict := trtkit.check(plugin, SHAPES)), verdict


def test_a_type_that_is_accepted_may_not_be_refused_later():
    def configure_plugin(self, inp, out):
        assert inp[0].desc.type == trt.float32

    verdict = trtkit.check(crop(types=(trt.float32, trt.float16), configure_plugin=configure_plugin))
    assert verdict.mistake == "a format that it accepts and then refuses" and "accepts float16" in verdict.message


def test_what_the_kit_does_not_give_is_not_the_plugins_fault():
    shaped = trtkit.check(crop(get_output_shapes=lambda self, inputs, shape_inputs, _: [shape_inputs[0]]), SHAPES)
    assert shaped.mistake == "the plugin cannot be checked here" and "needs a shape input" in shaped.message
    two_inputs = crop(None, enqueue=lambda self, descs, *_: descs[1])
    assert "The kit chose 1 input(s)" in trtkit.check(two_inputs).message


def test_one_shape_and_del_are_remarked_on():
    verdict = trtkit.check(crop(__del__=lambda self: None), SHAPES[:1])
    assert verdict and "Not checked: dynamic sizes" in verdict.message and "__del__ never runs" in verdict.message


def test_a_right_plugin_passes_in_each_type_and_tactic(device):
    verdict = trtkit.check(crop(types=(trt.float32, trt.float16), get_valid_tactics=lambda self: [3, 7]), SHAPES)
    assert verdict and "(float32, float16; 2 tactics)" in verdict.message and "emulated" in verdict.message, verdict
    assert "Warning" not in verdict.message and "Not checked" not in verdict.message
    assert device == "cpu" or "and GPU (" in verdict.message


def test_without_a_reference_the_copies_are_held_against_the_first():
    assert "It has no reference" in trtkit.check(crop(None), SHAPES).message
    forgetful = crop(None, **serializing(lambda self: [cut_of(self)]))
    assert "self.gain was 0.5, and is 1.0" in trtkit.check(forgetful, SHAPES).message


def test_a_wrong_kernel_is_not_blamed_on_a_copy():
    verdict = trtkit.check(crop(lambda x: x[..., 2:] / 2), SHAPES)
    assert verdict.mistake == "wrong values" and verdict.arrays[0].shape == (1, 2, 3, 3)


def test_temporary_fields_that_survive_get_a_warning():
    plugin = crop(get_fields_to_serialize=lambda self: trt.PluginFieldCollection([cut_of(self), gain_of(self)]))
    verdict = trtkit.check(plugin, SHAPES)
    assert verdict and "frees `cut`, `gain`" in verdict.message


def test_a_field_that_the_parser_would_drop():
    verdict = trtkit.check(trtkit.adopt(CropCreator(listed=["cut"]), {"cut": 2, "gain": 0.5}, reference))
    assert verdict.mistake == "a field that the creator does not list" and "'gain'" in verdict.message


@no_gpu
def test_a_creator_that_the_registry_cannot_find():
    script = """
    from tests.host.specimen import *

    creator = CropCreator()
    assert trt.get_plugin_registry().register_creator(creator, "mine")
    print(trtkit.check(trtkit.adopt(creator), SHAPES).mistake)
    """
    assert python(script).stdout == "a creator registered under another namespace\n"


@no_gpu
def test_a_creator_that_a_cell_defined_again():
    script = """
    from tests.host.specimen import *

    earlier, later = (type("Again", (CropCreator,), {})() for _ in range(2))
    assert [trt.get_plugin_registry().register_creator(each, "") for each in (earlier, later)] == [True, False]
    print(["holds an earlier Again" in trtkit.check(trtkit.adopt(x), SHAPES).message for x in (earlier, later)])
    """
    assert python(script).stdout == "[False, True]\n"


def test_reading_past_an_input_is_not_blamed_on_the_workspace():
    def launch(self, shape, x, y, workspace, stream):
        n = math.prod(shape)
        self.module.enqueue("scale", x + 64, y, n, 1, threads=n, stream=stream)
        self.module.enqueue("scale", workspace, y, n, 1, threads=n, stream=stream)

    assert trtkit.check(crop(launch=launch), SHAPES).mistake == "an index out of bounds"


def test_a_plugin_may_insist_on_fixed_sizes():
    def get_output_shapes(self, inputs, *rest):
        if not inputs[0][3].is_constant():
            raise ValueError("the width must be fixed")
        return constant_width(self, inputs, *rest)

    verdict = trtkit.check(crop(get_output_shapes=get_output_shapes), SHAPES)
    assert verdict and "axis 3 of input 0" in verdict.message


def test_a_hang_is_a_verdict():
    verdict = trtkit.check(crop(configure_plugin=lambda *_: time.sleep(99)), SHAPES, seconds=0.1)
    assert verdict.mistake == "a hang" and verdict.message.startswith("configure_plugin")


@no_gpu
@pytest.mark.parametrize(
    ("launch", "mistake"),
    [
        (lambda *_: None, "an enqueue that launches nothing"),
        (launch_kept_address, "an address that enqueue was not given"),
    ],
)
def test_what_only_the_emulator_sees(launch, mistake):
    assert trtkit.check(crop(launch=launch), SHAPES).mistake == mistake


@no_gpu
def test_an_enqueue_that_needs_a_gpu_is_left_out_and_the_rest_is_checked():
    verdict = trtkit.check(crop(launch=needs_a_gpu), SHAPES)
    assert verdict and "Not checked, for want of a GPU: what it computes" in verdict.message
    assert "as far as a CPU can tell" in verdict.message and "matches" not in verdict.message
    assert check_adopted(crop(launch=needs_a_gpu), SHAPES).mistake == "an answer that cannot run here"
    forgetful = {"launch": needs_a_gpu, "clone": lambda self: type(self)(self.cut)}
    assert trtkit.check(crop(**forgetful), SHAPES).mistake == "a clone that loses state"
    unseen = crop(**forgetful, **serializing(lambda self: [cut_of(self)]))
    assert "what clone loses: self.gain was 0.5" in trtkit.check(unseen, SHAPES).message
    unreached = crop(on_shape_change=needs_a_gpu, enqueue=lambda self, inputs, outputs: None)
    assert trtkit.check(unreached, SHAPES).mistake == "a method with the wrong parameters"


LIBRARY = ctypes.CDLL(None)  # whatever is called through ctypes may be CUDA


@no_gpu
def test_calls_that_fail_silently_with_no_gpu_are_not_taken_for_none():
    def launch_half(self, shape, x, y, workspace, stream):
        LIBRARY.getpid()
        Crop.launch(self, shape[1:], x, y, workspace, stream)

    silent = trtkit.check(crop(launch=lambda *_: LIBRARY.getpid()), SHAPES)
    assert silent and "Not checked, for want of a GPU" in silent.message
    assert trtkit.check(crop(launch=launch_half), SHAPES).mistake == "the plugin cannot be checked here"


def test_layouts_are_those_of_tensorrts_manual():
    def offset(layout, at):
        offsets, size = element_offsets(PluginTensor((2, 3, 4, 5), np.dtype(np.float16), layout))
        return offsets[at], size

    assert offset(1, (1, 2, 3, 4)) == (np.ravel_multi_index((1, 1, 3, 4, 0), (2, 2, 4, 5, 2)), 160)  # CHW2
    assert offset(2, (1, 2, 3, 4)) == (np.ravel_multi_index((1, 3, 4, 2), (2, 4, 5, 8)), 320)  # HWC8


def test_a_notebooks_plugin_reaches_a_new_process():
    """With a GPU, every check goes this way."""
    script = """
    import functools, inspect, trtkit
    from tests.host import specimen
    from trtkit.checking.contract import check_contract as contract

    exec(inspect.getsource(specimen))  # as cells do, in __main__
    MODULE = kernel.compile(SOURCE)
    cached = functools.cache(lambda: MODULE)
    Crop.on_shape_change = lambda self, inp, out: setattr(self, "module", cached())
    contract._in_a_fork = contract._in_a_new_process
    print(trtkit.check(crop(), SHAPES))
    """
    assert python(script).stdout.startswith("Passed")
