"""survey, new and run: from a model that TensorRT cannot build to an engine that matches it."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import trtkit
from tests.support import ROOT, command, define_add, noise, onnx_runtime, python
from tests.tools.test_comparison import named
from tests.tools.test_swapping import operators
from trtkit import make_model, mnist
from trtkit.cli import app
from trtkit.errors import InputError, Notice
from trtkit.graph.reader import read_network
from trtkit.tools.comparison import _trials
from trtkit.tools.new.node_facts import node_facts
from trtkit.tools.new.scaffold import write_plugin

X = noise(np.random.default_rng(0), (4, 5, 3, 3)) / 50
NASTY = '"""\nraise SystemExit("<b>$x$</b>") #'
AWKWARD = make_model(
    [
        make_node("Det", ["x"], ["a"], "volume"),
        make_node("Relu", ["a"], ["b"]),
        make_node("Mystery", ["b"], ["c"], NASTY, domain="acme", gain=0.1, axes=[1, 2], note=NASTY),
        make_node("Abs", ["c"], ["d"]),
        make_node("Det", ["x"], ["e"]),
        make_node("NonZero", ["e"], ["f"], "where"),
    ],
    {"x": X},
    ["d", "f"],
)


def test_a_survey_lists_every_node_in_one_go(rtx):
    found = trtkit.survey(AWKWARD, rtx)
    assert [(node.name, node.op_type, node.domain) for node in found] == [
        ("volume", "Det", "ai.onnx"),
        (NASTY, "Mystery", "acme"),
        ("e", "Det", "ai.onnx"),
        ("where", "NonZero", "ai.onnx"),
    ]
    assert not found.passed and not found.undecided and "cannot build 4 of the 6 nodes" in repr(found)
    assert "<b>$x" not in found._repr_html_() and "depends on the data" in found._repr_html_()
    assert [node.name for node in trtkit.survey(AWKWARD, "cpu")] == [NASTY]


@pytest.mark.parametrize("backend", ["cpu", "tensorrt-rtx", "tensorrt"])
def test_a_survey_passes_what_builds(backend, rtx):
    for model in (mnist.model("int8"), mnist.model(plugins=False)):
        found = trtkit.survey(model, backend)
        assert found.passed and len(found) == 0 and found.total == len(model.graph.node)


@pytest.mark.parametrize("first", ["Neg", "Mystery"])
def test_a_survey_sees_past_a_shape_that_inference_cannot_follow(first, rtx):
    """Before opset 14, a computed Reshape has no rank, and a guess would make the Transpose look wrong."""
    nodes = [
        make_node(first, ["x"], ["a"]),
        make_node("Shape", ["a"], ["shape"]),
        make_node("Concat", ["shape", "one"], ["longer"], axis=0),
        make_node("Reshape", ["a", "longer"], ["b"]),
        make_node("Transpose", ["b"], ["y"], perm=[4, 3, 2, 1, 0]),
    ]
    model = make_model(nodes, {"x": X}, ["y"], {"one": np.array([1])})
    model.opset_import[0].version = 11
    for backend in (rtx, "cpu"):
        found = trtkit.survey(model, backend)
        assert not found.undecided and [node.op_type for node in found] == ["Mystery"] * (first == "Mystery")


SEQUENCE = [make_node("SplitToSequence", ["x"], ["list"]), make_node("Identity", ["list"], ["same"])]
JOINED = make_node("ConcatFromSequence", ["same"], ["a"], axis=0)
INSERTED = [make_node("SequenceInsert", ["same", "more"], ["longer"]), make_node("SequenceLength", ["longer"], ["y"])]


@pytest.mark.parametrize(
    ("nodes", "plugin", "listed"),
    [
        ([*SEQUENCE, JOINED, make_node("Neg", ["a"], ["y"])], None, []),
        ([*SEQUENCE, JOINED], ("a", "y"), []),
        ([*SEQUENCE, *INSERTED], ("x", "more"), ["same"]),
        ([make_node("SplitToSequence", ["x"], ["y"])], None, ["y"]),
        ([make_node("Unique", ["x"], ["a"])], ("a", "y"), []),
    ],
    ids=["inside", "before a plugin", "past a plugin", "as an output", "a data-dependent shape before a plugin"],
)
def test_a_survey_for_the_cpu_agrees_with_a_build(nodes, plugin, listed):
    added = [trtkit.plugin_node(define_add(1)(), *plugin)] if plugin else []
    model = make_model([*nodes, *added], {"x": X}, ["y"])
    found = trtkit.survey(model, "cpu")
    assert [node.name for node in found] == listed and not found.undecided
    if listed:
        with pytest.raises(InputError):
            trtkit.build(model, [4], "cpu")
    else:
        assert trtkit.build(model, [4], "cpu")(X).size == X.size


def test_a_survey_is_true_as_a_list_is_and_says_so():
    for model, has_nodes in ((AWKWARD, True), (mnist.model(), False)):
        with pytest.warns(Notice, match="Test survey.passed") as said:
            assert bool(trtkit.survey(model, "cpu")) == has_nodes
        assert said[0].filename == __file__


def test_a_survey_knows_plugins_and_their_types():
    model = make_model([trtkit.plugin_node(define_add(1)(), ["x"], ["y"], "add")], {"x": X.astype(float)}, ["y"])
    assert "not float64" in trtkit.survey(model, "cpu").nodes[0].reason


def test_from_a_refused_model_to_a_verified_engine(rtx, tmp_path):
    nodes = [make_node("Det", ["x"], ["a"], "volume"), make_node("Abs", ["a"], ["file"])]
    onnx.save(make_model(nodes, {"x": X}, ["file"]), tmp_path / "m.onnx")
    np.save(tmp_path / "a=b.npy", np.asfortranarray(X.astype(">f4")))

    def run(line, code=0):
        done = command(*line.split(), cwd=tmp_path)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    assert json.loads(run("survey m.onnx --json", 1))["nodes"][0]["name"] == "volume"
    printed = run("new m.onnx --node volume --tolerance 1e-3")
    assert "det_plugin.py, det_plugin.cu" in printed and "(288, 5, 3, 3)" in printed
    assert "check(DetPlugin(), tolerance=0.001)" in (tmp_path / "det_plugin.py").read_text()
    assert "exists already" in run("new m.onnx --node volume", 2)
    assert "never written" in python("det_plugin.py", "", cwd=tmp_path, check=False).stdout

    kernel = tmp_path / "det_plugin.cu"
    work = """const T* m = x + 9 * i;
    y[i] = m[0] * (m[4] * m[8] - m[5] * m[7]) - m[1] * (m[3] * m[8] - m[5] * m[6])
        + m[2] * (m[3] * m[7] - m[4] * m[6]);"""
    kernel.write_text(kernel.read_text().replace("// TODO: store y[i]", work))
    run("build m.onnx --use-plugins --plugins det_plugin.py --saveEngine=e --profile 1/2/8")
    line = "run e --plugins det_plugin.py --input x=a=b.npy --compare m.onnx"
    assert "PASSED" in run(f"{line} --output y.npz")
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["file"], np.abs(np.linalg.det(X)), atol=1e-4)

    kernel.write_text(kernel.read_text().replace("y[i] = ", "y[i] = (i == 7) + "))
    report = json.loads(run(f"{line} --json", 1))
    assert not report["passed"] and report["outputs"][0]["difference"] > 0.02
    assert report["outputs"][0]["absolute_difference"] > 0.1
    assert "made by the plugin DetPlugin" in " ".join(run(line, 1).split())


def written(model, node, folder, work=""):
    """The plugin that `trtkit new` writes, with `work` in its kernel."""
    path = write_plugin(node_facts(model, node), folder)[0]
    kernel = path.with_suffix(".cu")
    kernel.write_text(kernel.read_text().replace("// TODO", f"{work} //"))
    return defined_in(path)


def defined_in(path):
    names = {"__file__": str(path), "__name__": path.stem}
    exec(path.read_text(), names)
    return next(value for name, value in names.items() if name.endswith("Plugin") and name != "Plugin")()


@pytest.mark.parametrize(
    ("node", "weights"),
    [
        (make_node("LeakyRelu", ["x"], ["y"], alpha=0.3), {}),
        (make_node("Mul", ["x", "x"], ["y"]), {}),
        (make_node("Clip", ["x", "", "top"], ["y"]), {"top": np.float32(np.inf)}),
        (make_node("TopK", ["x", "k"], ["y", "at"], axis=1), {"k": np.array([2])}),
        (make_node("Transpose", ["x"], ["y"], perm=[1, 0, 3, 2]), {}),
        (make_node("Pad", ["x", "pads"], ["y"], mode="edge"), {"pads": np.array([0, 0, 1, 0, 0, 0, 1, 2])}),
        (make_node("Split", ["x"], ["y", "z"], axis=1, num_outputs=2), {}),
    ],
    ids=lambda each: getattr(each, "op_type", ""),
)
def test_a_new_plugin_lacks_only_its_kernels_work(node, weights, tmp_path):
    model = make_model([node], {"x": X}, list(node.output), weights)
    plugin = written(model, "y", tmp_path)
    assert trtkit.check(plugin).mistake == "outputs never written"
    with pytest.warns(Notice, match="does not compute.*its result is"):  # offered, with the right shapes and types
        assert operators(trtkit.use_plugins(model, [type(plugin)])) == [node.op_type]


def test_a_new_plugin_for_one_of_onnx_runtimes_operators_is_found_by_name(tmp_path):
    model = make_model([make_node("FastGelu", ["x"], ["y"], domain="com.microsoft")], {"x": X}, ["y"])
    plugin = written(model, "y", tmp_path)
    assert np.array_equal(plugin.reference(X), onnx_runtime(model, x=X)[0])
    with pytest.warns(Notice, match="takes the place"):
        assert trtkit.build(model, [4], "cpu").plugins == [[plugin]]


def test_a_new_plugin_is_swapped_in_only_at_attributes_where_it_is_right(tmp_path):
    nodes = [make_node("Softmax", ["x"], ["a"], axis=-1), make_node("Softmax", ["a"], ["y"], axis=0)]
    model = make_model(nodes, {"x": X}, ["y"])
    work = """const T* row = x + i / 3 * 3;
    T top = fmaxf(row[0], fmaxf(row[1], row[2]));
    y[i] = expf(x[i] - top) / (expf(row[0] - top) + expf(row[1] - top) + expf(row[2] - top));"""
    with pytest.warns(Notice, match=r"Left node 'y'.*SoftmaxPlugin\(axis=0\) does not compute"):
        result = trtkit.use_plugins(model, [type(written(model, "a", tmp_path, work))])
    assert operators(result) == ["SoftmaxPlugin", "Softmax"]
    np.testing.assert_allclose(trtkit.build(result, [4], "cpu")(X), onnx_runtime(model, x=X)[0], 1e-5)


def test_a_released_plugin_is_swapped_in_only_where_it_is_right(tmp_path):
    shutil.copytree(ROOT / "tests/released/second/new", tmp_path, dirs_exist_ok=True)
    kernel = tmp_path / "leaky_relu_plugin.cu"
    kernel.write_text(kernel.read_text().replace("alpha_value *", "0.25f *"))
    nodes = [make_node("LeakyRelu", ["x"], ["a"], alpha=0.25), make_node("LeakyRelu", ["a"], ["y"], alpha=0.5)]
    plugin = defined_in(kernel.with_suffix(".py"))
    with pytest.warns(Notice, match="Left node 'y'"):
        result = trtkit.use_plugins(make_model(nodes, {"x": X}, ["y"]), [type(plugin)])
    assert operators(result) == ["LeakyReluPlugin", "LeakyRelu"]


def test_a_new_plugin_tries_values_around_the_nodes_constants(tmp_path):
    model = make_model([make_node("Clip", ["x", "", "top"], ["y"])], {"x": X}, ["y"], {"top": np.float32(1e7)})
    x = written(model, "y", tmp_path).example_shapes()[-1][0]
    assert set(np.sign(x - 1e7).ravel()) == {-1, 0, 1}


def test_a_new_plugin_gets_distinct_sizes_and_valid_indices(tmp_path):
    node = make_node("RoiAlign", ["x", "boxes", "images"], ["y"], output_height=2, output_width=2)
    model = make_model([node], {"x": X[:, :1], "boxes": np.ones((4, 4), np.float32), "images": np.arange(4)}, ["y"])
    plugin = written(named(model, x=["n", None, "h", "w"], boxes=["r"], images=["r"]), "y", tmp_path)
    assert plugin.infer_shapes([(2, 1, 9, 8), (7, 4), (7,)]) == [(7, 1, 2, 2)]
    (x, boxes, images), *_ = [each for each in plugin.example_shapes() if np.array_equal(each[0], (3, 1, 29, 35))]
    assert len(boxes) == 4 and set(images) == {0, 1, 2} and (boxes[:, :2] <= boxes[:, 2:]).all() and boxes.max() > 5
    assert plugin.reference(np.ones(x, np.float32), boxes, images).shape == (4, 1, 2, 2)
    nodes = read_network(model)
    tensors = {"x": X[:, :1], "boxes": np.float32([[0, 0, 1, 1]] * 9), "images": np.zeros(9, np.int64)}
    tried = [each["boxes"] for _, each in _trials(nodes, tensors, ["x", "boxes"], all_kinds=True)]
    assert len(tried) > 9 and all((each[:, :2] <= each[:, 2:]).all() for each in tried)  # so has a comparison


def test_a_new_plugin_for_a_data_dependent_shape_has_an_upper_bound(tmp_path):
    model = make_model([make_node("NonZero", ["x"], ["at"])], {"x": X[:, 0, 0, 0]}, ["at"])
    work = "if (i == 0) { *count = 0; for (int j = 0; j < n; j++) if (x[j] != 0) y[(*count)++] = j; }"
    plugin = written(model, "at", tmp_path, work)
    assert plugin.__bounded__ == {0: 1} and trtkit.check(plugin)
    engine = trtkit.build(trtkit.use_plugins(model, [type(plugin)]), [4], "cpu")
    assert engine.plugins == [[plugin]] and engine(np.float32([0, 3, 0, 1])).tolist() == [[1, 3]]


def test_a_new_plugin_gets_the_values_that_decide_its_shape(tmp_path):
    nodes = [make_node("Shape", ["like"], ["shape"]), make_node("Expand", ["x", "shape"], ["y"])]
    model = make_model(nodes, {"x": np.float32(2), "like": X}, ["y"])
    plugin = written(model, "y", tmp_path, "y[i] = x0[0];")
    assert plugin.__shape_inputs__ == (1,) and trtkit.check(plugin)
    engine = trtkit.build(trtkit.use_plugins(model, [type(plugin)]), [(1, 2, 4)], "cpu")
    assert [plugin] in engine.plugins and np.array_equal(engine(np.float32(2), X[:3]), np.full_like(X[:3], 2))


def test_a_custom_node_names_its_shape_inputs(tmp_path):
    node = make_node("Crop", ["x", "size"], ["y"], domain="acme", tensorrt_plugin_shape_input_indices=[1])
    plugin = written(make_model([node], {"x": X}, ["y"], {"size": np.int32([2, 3])}), "y", tmp_path)
    assert plugin.__shape_inputs__ == (1,) and not plugin.fields and "long long x1_1" in plugin.source.text


def test_a_new_plugin_for_a_custom_node_keeps_its_text_as_text(tmp_path):
    plugin = written(AWKWARD, NASTY, tmp_path)
    assert (plugin.gain, plugin.axes, plugin.note) == (0.1, (1, 2), NASTY)
    assert plugin.plugin_id == ("Mystery", "1", "acme") and plugin.example_shapes()[:2] == [[(1, 5)], [(2, 5)]]
    assert trtkit.survey(AWKWARD, "cpu").passed and len(list(tmp_path.iterdir())) == 2
    with pytest.raises(InputError, match=r"no node called 'Det'. It has \['volume', 'e'\]"):
        node_facts(AWKWARD, "Det")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "once for each of <input x: float32"),
        ("--input y=x.npy", "once for each"),
        ("--input x=x.npy --input x=x.npy", "once for each"),
        ("--input x=missing.npy", "does not exist"),
        ("--input x=m.onnx", "not a .npy file"),
        ("--input x=short.npy", "not a .npy file"),
        ("--input x=objects.npy", "not a .npy file"),
        *[(f"--input x={name}.npy", f"{name}.npy .* damaged") for name in ("crlf", "cr", "in_data", "header")],
        ("--input x=wide.npy", "is float64, but must be float32"),
        ("--input x=x.npy --output x.npy", "would overwrite"),
        ("--input x=x.npy --compare other.onnx", "built from"),
    ],
)
def test_run_names_what_is_wrong(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = make_model([make_node("Neg", ["x"], ["y"])], {"x": X}, ["y"])
    onnx.save(model, "m.onnx")
    onnx.save(mnist.model(plugins=False), "other.onnx")
    trtkit.build(model, [4], "cpu").save("e")
    for name, array in {"x": X, "wide": X.astype(float), "objects": np.array([{}])}.items():
        np.save(name, array)
    saved = (tmp_path / "x.npy").read_bytes()
    damaged = {
        "short": saved[:-9],
        "crlf": saved.replace(b"\n", b"\r\n"),
        "cr": saved.replace(b"\n", b"\r"),
        "in_data": saved[:-9] + b"\r" + saved[-9:],
        "header": saved.replace(b"}", b"\r"),
    }
    for name, data in damaged.items():
        (tmp_path / f"{name}.npy").write_bytes(data)
    with pytest.raises(InputError, match=message):
        app(["run", "e", "--backend=cpu", *options.split()], standalone_mode=False)
