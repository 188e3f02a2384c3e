"""Answers that use TensorRT's own API. No wrong one may pass, and each must get the true reason."""

import pytest

pytest.importorskip("jupytext")
pytest.importorskip("tensorrt_rtx")

from tests.teach.solutions import solutions
from trtkit.teach import exercise

RAISING = "raise ValueError([str(parser.get_error(index)) for index in range(parser.num_errors)])"
ADDING = "config.add_optimization_profile(make_profile(builder, network, batches))"
BUILDING = 'must(builder.build_serialized_network(network, config), "build")'
PROFILE = "make_profile(builder, network, batches)"
DIVIDING = "expr_builder.operation(trt.DimensionOperation.FLOOR_DIV, shape[axis], window)"
LINEAR = "offered.format != trt.TensorFormat.LINEAR"
SAME_TYPE = "offered.type == in_out[0].desc.type"
ITEM = "inputs[0].desc.type.itemsize"
FOUND_BY = '"plugin_namespace": creator.plugin_namespace'
WINDOW = "np.int32([self.window])"
SCALE = "np.float32([scale])"
IS_VALID = "not 0 < scale < np.inf"
ACCEPTED, REFUSED = "a combination accepted wrongly", "a combination refused"
TOO_SMALL = "a workspace that is too small"

WRONG = [
    ("add_layers", ["(-1, 1,", "(1, 1,"], "a wrong input", "(1, 1, 28, 28)"),
    ("add_layers", ["trt.float32", "trt.float16"], "a wrong input", "HALF"),
    ("add_layers", ["network.mark_output(pooled)", ""], "no output", "mark_output"),
    ("add_layers", ["pooled.name", "pool.name"], "a wrong output", "tensor's `name`"),
    ("add_layers", ["relu.get_output(0)", "image"], "wrong layers", "['POOLING']"),
    ("add_layers", ["RELU", "TANH"], "a wrong setting", "TANH, not RELU"),
    ("add_layers", ["MAX", "AVERAGE"], "a wrong setting", "AVERAGE, not MAX"),
    ("add_layers", ["pool.stride_nd = (window, window)", ""], "a wrong setting", "stride_nd is (1, 1)"),
    ("add_layers", ["MAX, (window, window)", "MAX, (2, 2)"], "a wrong setting", "window of 3"),
    ("add_layers", ["relu.get_output(0)", "relu"], "your code raised TypeError", "add_pooling_nd"),
    ("make_profile", ["return profile", ""], "a wrong result", "Return the profile"),
    ("make_profile", ["first == -1", "True"], "a wrong optimization profile", "`bias`"),
    ("make_profile", ["first == -1", "index == 0 and first == -1"], "a wrong optimization profile", "no shapes"),
    ("make_profile", ["(batch, *rest)", "(batch, 1, 28, 28)"], "a wrong optimization profile", "`tokens`"),
    ("make_profile", ["in batches", "in batches[::-1]"], "a wrong optimization profile", "It needs"),
    ("build_plan", [ADDING, ""], "TensorRT refused to build", "no optimization profile"),
    ("build_plan", [ADDING, PROFILE], "TensorRT refused to build", "no optimization profile"),
    ("build_plan", ["network, batches))", "network, (1, 1, 1)))"], "a wrong optimization profile", "(1, 5, 8)"),
    ("build_plan", ["not parser.parse(model)", "False"], "a wrong network", "Parse `model`"),
    ("build_plan", [BUILDING, "config"], "nothing built", "build_serialized_network"),
    ("build_plan", [f"return {BUILDING}", BUILDING], "a wrong result", "Return the plan"),
    ("build_plan", [RAISING, "return None"], "a failure that goes unnoticed", "raise"),
    ("build_plan", [RAISING, "raise ValueError('no')"], "a failure with no reason", "get_error"),
    ("v3_shapes", ["FLOOR_DIV", "CEIL_DIV"], "a wrong shape function", "get_output_shapes"),
    ("v3_shapes", ["(2, 3)", "(3,)"], "a wrong shape function", "get_output_shapes"),
    ("v3_shapes", ["constant(self.window)", "constant(2)"], "a wrong shape function", "window=[3]"),
    ("v3_shapes", ["return [shape]", "return shape"], "a wrong kind of result", "get_output_shapes"),
    ("v3_shapes", [DIVIDING, "shape[axis] // self.window"], "an exception in a method", "TypeError"),
    (
        "v3_shapes",
        [DIVIDING, "expr_builder.constant(shape[axis].get_constant_value() // self.window)"],
        "a dynamic size read as a constant",
        "get_output_shapes",
    ),
    ("v3_formats", [LINEAR, "False"], ACCEPTED, "HWC8"),
    ("v3_formats", ["(trt.float32, trt.float16)", "(trt.float32,)"], REFUSED, "HALF"),
    ("v3_formats", ["offered.type in (trt.float32, trt.float16)", "True"], ACCEPTED, "INT8"),
    ("v3_formats", ["position == 0", "True"], ACCEPTED, "the output of a FLOAT input"),
    ("v3_formats", ["in_out[position]", "in_out[1]"], "a format that depends on a later tensor", "in_out[1]"),
    ("v3_formats", [f"return {SAME_TYPE}", SAME_TYPE], "a wrong kind of result", "None"),
    ("v3_workspace", ["].max", "].opt"], TOO_SMALL, "largest shape"),
    ("v3_workspace", ["].max", "].desc.dims"], TOO_SMALL, "(-1, 3, -1, -1)"),
    ("v3_workspace", ["inputs[0].max", "outputs[0].max"], TOO_SMALL, "largest shape"),
    ("v3_workspace", [ITEM, "1"], TOO_SMALL, "bytes"),
    ("v3_workspace", [ITEM, "4"], "a workspace that is larger than it need be", "HALF"),
    ("v3_workspace", [" // ", " / "], "a wrong kind of result", "whole number"),
    ("v3_enqueue", ["stream=stream", "stream=0"], "a launch on another stream", "enqueue"),
    ("v3_enqueue", ["height, new_width)", "height, width)"], "wrong values", "cause in `enqueue`"),
    ("v3_enqueue", ["in passes", "in passes[:1]"], "wrong values", "uninitialized memory"),
    ("v3_enqueue", ["in passes", "in passes[::-1]"], "wrong values", "uninitialized memory"),
    ("v3_enqueue", ["step, self.window)", "step, 2)"], None, "window=[3]"),
    ("v3_enqueue", ["n * c * height * new_width", "n * c * height * width"], "an index out of bounds", "of `x`"),
    ("v3_fields", [WINDOW, "np.int32([2])"], None, "window=[3]"),
    ("v3_fields", [WINDOW, "np.float32([self.window])"], None, "window"),
    ("v3_fields", [WINDOW, "[self.window]"], "an exception in a method", "TypeError"),
    ("v3_fields", ['"window"', '"size"'], None, "window"),
    ("v3_fields", ["trt.PluginFieldCollection(self.fields)", "self.fields"], "a wrong kind of result", "Collection"),
    ("v3_fields", ["self.fields", "fields"], "serialized fields that are freed", "self"),
    ("v3_node", [f", {FOUND_BY}", ""], "plugin not found", "('TwoPassPool', '1', '')"),
    ("v3_node", ["creator.plugin_version", "int(creator.plugin_version)"], "plugin not found", "strings"),
    ("v3_node", ["creator.plugin_version", '"1"'], "plugin not found", "'12'"),
    ("v3_node", [", **fields", ""], "wrong fields", "window"),
    ("v3_node", ['domain="course", ', ""], "ONNX's own domain", "domain"),
    ("mend_loading", ["trt.nptype(inputs[0].type)", "self.dtype"], "a field not serialized", "configure_plugin"),
    ("mend_loading", ["trt.nptype(inputs[0].type)", "np.float32"], "wrong for one type", "float16"),
    ("mend_loading", ["MendedConfigured(Configured)", "MendedConfigured"], "another class", "inherit"),
    ("mend_ownership", ["self.clone()", "self"], "a clone that is not a new plugin", "attach_to_context"),
    ("mend_ownership", ["self.clone()", "type(self)(2)"], "an attached clone that loses state", "window=[3]"),
    ("mend_launch", ["stream=stream", "stream=0"], "a launch on another stream", "enqueue"),
    ("v2_fields", [SCALE, "np.array([scale])"], "a wrong value", "float32 array"),
    ("v2_fields", [", trt.PluginFieldType.FLOAT32", ""], "wrong fields", "UNKNOWN"),
    ("v2_fields", ["!= 28", "!= 52"], "good bytes refused", "28 bytes"),
    ("v2_fields", ["!= 28", "< 28"], "another exception", "29 bytes"),
    ("v2_fields", [IS_VALID, "scale <= 0"], "damaged bytes accepted", "nan"),
    ("v2_fields", [IS_VALID, "not scale > 0"], "damaged bytes accepted", "inf"),
    ("port_resize", ['"2"', '"1"'], "other names", "'2'"),
    ("port_resize", ["def set_tactic", "def setTactic"], "a missing method", "set_tactic"),
    ("port_resize", ["        self.num_outputs = 1\n", ""], "a member that is not set", "num_outputs"),
    ("port_resize", ["ResizeV3(self.scale)", "ResizeV3(1.5)"], None, "scale=[0.75]"),
    ("port_resize", ["FLOOR_DIV", "CEIL_DIV"], "a wrong shape function", "get_output_shapes"),
    ("port_resize", ["offered.type == trt.float32 and ", ""], "a type that it accepts and gets wrong", ""),
    ("port_resize", [" and offered.format == trt.TensorFormat.LINEAR", ""], None, "layout"),
    ("port_resize", ["as_ratio(self.scale)", "(int(8 * self.scale), 8)"], "a wrong shape function", "scale=[0.6"),
    ("port_resize", ["class ResizeV3Creator", "class Creator"], "a missing class", "ResizeV3Creator"),
]
RIGHT = [
    ("add_layers", ["relu.get_output(0)", "image", "pooled = pool.get_output(0)",
                    "pooled = network.add_activation(pool.get_output(0), trt.ActivationType.RELU).get_output(0)"]),
    ("make_profile", ["first == -1", "True", "(batch, *rest)", "(batch if first < 0 else first, *rest)"]),
    ("build_plan", [BUILDING, f"bytes({BUILDING})", RAISING, "raise RuntimeError(parser.get_error(0).desc())"]),
    ("v3_shapes", ["trt.DimsExprs(inputs[0])", "trt.DimsExprs([inputs[0][axis] for axis in range(4)])"]),
    ("v3_formats", ["position == 0", "position < num_inputs", SAME_TYPE, "in_out[1].desc.type == in_out[0].desc.type"]),
    ("v3_workspace", ["return n", "return 255 + np.int64(1) * n"]),
    ("v3_enqueue", ["threads=count", "grid=count // 32 + 1, block=32"]),
    ("v3_fields", ["self.fields", "self.kept", WINDOW, "np.array(self.window, np.int32)"]),
    ("v3_node", ['domain="course"', "domain=creator.plugin_namespace"]),
    ("mend_ownership", ["self.clone()", "type(self)(self.window)"]),
    ("v2_fields", ['struct.unpack("<f6i", data)', "np.frombuffer(data, np.float32)"]),
    ("port_resize", ["return [trt.float32]", "return [input_types[0]]"]),
]  # fmt: skip


@pytest.mark.parametrize(("name", "changes", "mistake", "words"), WRONG)
def test_a_wrong_answer_gets_its_reason(name, changes, mistake, words, tmp_path):
    solution = solutions()[name]
    verdict = solution.check(solution.changed(*changes), tmp_path)
    assert verdict.status == "Not yet" and words in verdict.message, verdict
    assert mistake in (None, verdict.mistake), verdict


@pytest.mark.parametrize(("name", "changes"), RIGHT)
def test_another_right_answer_passes(name, changes, tmp_path):
    solution = solutions()[name]
    verdict = solution.check(solution.changed(*changes), tmp_path)
    assert verdict.passed, verdict


@pytest.mark.parametrize("name", ["add_layers", "v3_shapes", "mend_loading", "port_resize"])
def test_an_answer_of_the_wrong_kind_is_named(name):
    verdict = exercise(name, 3)
    assert verdict.status == "Not yet" and verdict.message.startswith("Pass the")
