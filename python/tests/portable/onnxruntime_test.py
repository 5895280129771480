"""Portable ops in ONNX Runtime, in models written by hand. It imports no TensorFlow."""

import concurrent.futures
import functools
import importlib
import importlib.util
import json
import os
import pathlib
import random
import re
import shutil

import numpy as np
from absl.testing import absltest, parameterized

import tf_opkit
from tests import support
from tests.portable import expected, library
from tests.portable.expected import N, W, X, close
from tf_opkit._binary import elf
from tf_opkit._build import bundled
from tf_opkit._inspect import onnx_checks
from tf_opkit._load import onnxruntime, other_hosts
from tf_opkit._opdef import onnx_models
from tf_opkit._opdef.onnx_models import Node
from tf_opkit._runtime.opdef import specs
from tf_opkit._runtime.portable import onnx_node, table
from tf_opkit._ship import op_module

os.environ |= {"OPKIT_CACHE": support.CACHE, "ORT_DISABLE_TELEMETRY": "1"}

HEADER = (
  '#include <string_view>\n#include "opkit/op.h"\nusing namespace opkit;\n'
)
# The defaults are spelled in each way that a spec allows.
NEWER = r"""
#include <vector>
Status Told(Input<float>, Output<float>, int64_t i, float f, bool b,
            std::string_view s, Type t, Shape u, std::vector<int> ints,
            std::vector<float> floats, std::vector<bool> bools,
            std::vector<std::string_view> strings, std::vector<Type> types,
            std::vector<Shape> shapes, std::vector<int> none) {
  Status said(Code::kOutOfRange, "<", i, " ", f, " ", b, " ", t, " ", u);
  const auto add = [&](const auto& list) {
    for (auto item : list) said = Status(said.code(), said.message(), " ", item);
  };
  add(std::vector<int>(s.begin(), s.end())), add(ints), add(floats), add(bools);
  add(strings), add(types), add(shapes), add(none), add(std::string_view(">"));
  return said;
}
OPKIT_OP("Acme>Told").Input("x: float").Output("y: float").Shape(Elementwise)
    .Attr("i: int >= -9223372036854775 = -4611686018427")
    .Attr("f: float=-.25e1").Attr("b: bool = True")
    .Attr(R"(s: string = "a\"\\\x41\7\1011\n,]=")").Attr("t: type = DT_BFLOAT16")
    .Attr("u: shape = { unknown_rank: true }").Attr("ints: list(int) = [ -1,2 ]")
    .Attr("floats: list(float) = [inf, 1., 3]").Attr("bools: list(bool) = [false, true]")
    .Attr("strings: list({'a,', ']'}) = [']', 'a,']")
    .Attr("types: list(type) = [DT_HALF, DT_UINT8]")
    .Attr("shapes: list(shape) = [{}, {dim {size: -1} dim: {size: 20}}]")
    .Attr("none: list(int) = [ ]").Kernels(Told);

void Grid(Context& context, Output<int32_t, 2> y) {
  context.ParallelFor(50, [&](int64_t i) {
    context.ParallelFor(70, [&](int64_t j) { y(i, j) = i * j; }, 1 << 20);
  }, 1 << 20);
}
OPKIT_OP("Grid").Output("y: int32").Kernels(Grid)
    .Shape([](Shapes& s) { s.SetOutput(0, {50, 70}); });
"""


def ort():
  if not importlib.util.find_spec("onnxruntime"):
    raise absltest.SkipTest("this Python lacks onnxruntime")
  module = importlib.import_module("onnxruntime")
  module.set_default_logger_severity(4)
  return module


@functools.cache
def newer():
  (source := library.folder() / "newer.cc").write_text(HEADER + NEWER)
  return str(
    tf_opkit.build_library(source, source.with_suffix(".so"), cuda=False)
  )


@functools.cache
def linked():
  """Returns portable.cc's file, as the command builds it from the source."""
  file = library.folder() / "linked.so"
  support.opkit(
    "build", "--onnxruntime", library.TESTDATA / "portable.cc", "-o", file
  )
  return str(file)


@functools.cache
def ops():
  files = map(elf.Elf, [library.path(), library.path("everywhere"), newer()])
  found = (table.ops_of(other_hosts.load(x, x.data)) for x in files)
  return {name: op for each in found for name, op in each.items()}


@functools.cache
def files():
  return linked(), *(onnxruntime.library_of(ops()[x]) for x in ("Cube", "Grid"))


def node(name, inputs="x", outputs="y", **values):
  signature = ops()[name].signature
  return onnx_models.node_of(signature, values, list(inputs), list(outputs))


def model(nodes, inputs="x", outputs="y", **types):
  """Each tensor's name is a letter, and it is of float32 unless `types` says."""
  names = [x for each in nodes for x in (*each.inputs, *each.outputs) if x]
  types = dict.fromkeys(names, "float32") | types
  return onnx_models.model(nodes, list(inputs), list(outputs), types)


def session(data, libraries=None, threads=1):
  options = ort().SessionOptions()
  options.intra_op_num_threads = threads
  for file in libraries or files():
    options.register_custom_ops_library(file)
  return ort().InferenceSession(data, options)


def run(nodes, inputs, outputs="y", libraries=None, threads=1, **types):
  types = {
    k: x.dtype.name.replace("object", "string") for k, x in inputs.items()
  } | types
  made = session(model(nodes, inputs, outputs, **types), libraries, threads)
  found = made.run(None, inputs)
  return found if outputs[1:] else found[0]


class RunningTest(parameterized.TestCase):
  def setUp(self):
    super().setUp()
    ort()

  def test_two_libraries_among_built_in_ops_at_any_size(self):
    nodes = [
      node("Cube", "x", "a", T="float32", k=2),
      Node("Neg", "a", "b"),
      node("Pool", "b", "cd"),
      node("Accumulate", "dd", "ef", N=2),
      Node("Add", "ef", "y"),
    ]
    made = session(model(nodes), threads=2)
    for rows in 3, 0, 100_000:
      x = np.random.default_rng(rows).normal(size=(rows, 4)).astype(np.float32)
      wanted = 3 * (-2 * x**3).reshape(rows, 2, 2).max(2)
      close(made.run(None, {"x": x})[0], wanted)

  @parameterized.product(
    name=[x for x in onnx_models.TYPE_NAMES[1:14] if x != "string"],
    shape=[(), (0, 2), (2, 3)],
  )
  def test_each_type(self, name, shape):
    x = np.arange(np.prod(shape)).reshape(shape).astype(name)
    found = run([node("Flip", T=name)], {"x": x}, y=name)
    self.assertEqual(found.dtype, x.dtype)
    np.testing.assert_array_equal(found, np.flip(x), strict=True)

  @parameterized.parameters("float16", "bfloat16")
  def test_a_narrow_float_is_not_widened(self, name):
    nodes = [
      Node("Cast", "x", "a", {"to": onnx_models.TYPE_NAMES.index(name)}),
      node("Flip", "a", "b", T=name),
      Node("Cast", "b", "y", {"to": 1}),
    ]
    close(run(nodes, {"x": W}, a=name, b=name), np.flip(W))

  @parameterized.parameters(True, False)
  def test_strings(self, is_linked):
    file = linked() if is_linked else onnxruntime.library_for(library.path())
    nodes = [node("Words", "x", "a"), node("Flip", "a", "y", T="string")]
    text = np.array("é  " + "b" * 300, object)
    found = run(nodes, {"x": text}, libraries=[file], a="string", y="string")
    self.assertEqual(found.tolist(), ["b" * 300, "", "é"])
    nothing = np.zeros([0], object)
    flip = node("Flip", T="string")
    self.assertEmpty(run([flip], {"x": nothing}, libraries=[file], y="string"))

  def test_lists_constants_and_sizes_from_the_data(self):
    total = node("Total", "xnx", Types=["float32", "int32", "float32"])
    close(run([total], {"x": W, "n": N}), 2 * W.sum() + N.sum())
    inputs = {"x": X, "s": np.int32([3, 8]), "c": np.array(2, np.int64)}
    close(run([node("Spread", "xsc")], inputs), np.resize(X, (2, 3, 8)))
    nodes = [node("Positive", "x", "a"), Node("Neg", "a", "y")]
    close(run(nodes, {"x": X[0]}), -X[0][X[0] > 0])
    close(run([node("Steps", "", count=3)], {}, y="float64"), [0, 1, 2])

  def test_state_lasts_and_is_neither_folded_nor_merged(self):
    nodes = [node("Count", "", x) for x in "ab"] + [Node("Add", "ab", "y")]
    made = session(model(nodes, "", a="int64", b="int64", y="int64"))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
      sums = list(pool.map(lambda _: int(made.run(None, {})[0]), range(200)))
    self.assertEqual(sum(sums), 200 * 201)

  @parameterized.parameters(1, 2)
  def test_uses_the_sessions_threads(self, threads):
    found = run([node("Threads", "")], {}, threads=threads, y="uint32")
    self.assertLen(set(found), threads)

  def test_a_loop_inside_a_loop(self):
    found = run([node("Grid", "")], {}, threads=2, y="int32")
    close(found, np.outer(range(50), range(70)))

  @parameterized.parameters(
    ("Echo", {}, expected.DEFAULT_ECHO),
    ("Echo", expected.ATTRS | {"type": "int32", "s": "é".encode(), "strings": [b"", b"b" * 300]}, expected.ECHO),
    ("Echo", {"ints": [], "s": b"a\0b"}, "<-3 0.5 1 a?b float16 >"),
    ("EchoMore", {"shape": (0, -1), "shapes": [(), (2,)], "bools": [True, False], "types": ["int32"]}, expected.MORE_ECHO),
  )  # fmt: skip
  def test_attrs_arrive_whole(self, name, values, said):
    with self.assertRaisesRegex(Exception, f"{name}: {re.escape(said)}"):
      run([node(name, **values)], {"x": X})

  def test_an_attr_that_the_op_has_gained_takes_its_default(self):
    said = (
      "Acme>Told: <-4611686018427 -2.5 1 bfloat16 unknown 97 34 92 65 7 65 49 10 44 "
      "93 61 -1 2 inf 1 3 0 1 ] a, float16 uint8 [] [?, 20] >"
    )
    whole = node("Acme>Told")
    for each in whole, whole._replace(attrs={onnx_node.ATTR: "1:"}):
      with self.assertRaisesRegex(Exception, re.escape(said)):
        run([each], {"x": X})

  def test_a_model_of_the_first_release_runs(self):
    data = bytes.fromhex(STORED)
    close(session(data).run(None, {"x": X})[0], 2 * X**3)

  @parameterized.parameters(
    ("", [-1], "INVALID_ARGUMENT.*Fail: "),
    ("exception", [1], "Fail: Exception: boom"),
    ("thread", [1], "Fail: far"),
    ("never", [1], "Fail: y was never allocated"),
    ("", [2**50], "Fail: |alloc"),
  )
  def test_a_kernels_error_is_the_runs(self, how, sizes, message):
    with self.assertRaisesRegex(Exception, message):
      run([node("Fail", how=how.encode())], {"x": np.int64(sizes)}, threads=2)

  def test_too_many_axes_are_refused(self):
    with self.assertRaisesRegex(Exception, "Times: .*1[67]"):
      run([node("Times")], {"x": np.ones([1] * 17, np.float32)})


def times_with(spec, value):
  signature = specs.parse("Times", [], [], [spec])
  return onnx_models.node_of(signature, {spec[0]: value}, "x", "y")


# Each is a model that the ops cannot run, and what the adapter and `opkit diff` say.
MISFITS = [
  (lambda: model([node("Times")], y="float64"), "Times: y is of float64 in the model, and must be of float32"),
  (lambda: model([node("Cube", T="float64")], y="float64"), "Cube: x is of float32 in the model, and must be of float64"),
  (lambda: model([node("Times", "xx")]), "Times: [Tt]he model gives it other tensors"),
  (lambda: model([node("Pool")]), "Pool: [Tt]he model gives it other tensors"),
  (lambda: model([node("Accumulate", "xx", "yz", N=3)]), "Accumulate: [Tt]he model gives it other tensors"),
  (lambda: model([node("Convert", From="float32", to="float32")]), "Convert.* no kernel for float32, float32"),
  (lambda: model([node("Windows", width=0)]), "Windows: width .*(>= 1|at least 1)"),
  (lambda: model([times_with("j: int", 1)]), "Times: .*has the attr j"),
  (lambda: model([times_with("k: int", 1)]), "Times: .*attr k is no"),
  (lambda: model([times_with("k: list(float)", [1.0])]), "Times: .*attr k is no"),
  (lambda: model([times_with("k: list(int)", [1])._replace(type="Gains", domain="opkit.Gains", inputs="xn")], "xn", n="int32"), "Gains: .*attr k is no"),
  (lambda: model([node("Cube", T="float32")._replace(attrs={onnx_node.ATTR: "1:"})]), "Cube: .*no value for the attr .?T"),
  (lambda: model([node("Times")._replace(attrs={onnx_node.ATTR: "2:"})]), "Times: .*a later tf-opkit"),
  (lambda: model([node("Times")._replace(attrs={})]), "Times: .*lacks the attribute"),
  (lambda: model([node("Flip", T="complex64")], x="complex64", y="complex64"), "complex64.*Flip|Flip.*complex64"),
  (lambda: model([node("Times")._replace(type="Gone", domain="opkit.Gone")]), "Gone"),
]  # fmt: skip
# Cube with k = 2. Never change it, as users have such models.
STORED = (
  "08083a89010a580a01781201792204437562652a3e0a0b6f706b69745f6174747273222c313a"
  "3261303730613031353431323032333030313261306130613031366231323035323530303030"
  "30303430a001033a0a6f706b69742e437562651201675a140a0178120f0a0d080112090a0312"
  "016e0a02080462140a0179120f0a0d080112090a0312016e0a02080442040a001011420e0a0a"
  "6f706b69742e437562651001"
)


class RefusingTest(parameterized.TestCase):
  def setUp(self):
    super().setUp()
    ort()

  @parameterized.parameters(
    *MISFITS,
    (lambda: model([node("Pool", "x", ["y", ""])]), "Pool: "),
    (lambda: model([node("LookUp", values=[])], x="int32", y="int32"), "LookUp: Need values"),
  )  # fmt: skip
  def test_a_model_that_does_not_fit_is_refused_as_it_loads(
    self, make, message
  ):
    with self.assertRaisesRegex(Exception, message):
      session(make())

  def test_damaged_attrs_never_crash(self):
    rng, refused = random.Random(0), 0
    for name in ["Acme>Told", "Echo", "EchoMore"] * 100:
      text = (whole := node(name)).attrs[onnx_node.ATTR]
      at = rng.randrange(2, len(text))
      rest = rng.choice(["", *(x + text[at + 1 :] for x in "0128af?")])
      with self.assertRaisesRegex(Exception, name) as raised:
        run(
          [whole._replace(attrs={onnx_node.ATTR: text[:at] + rest})], {"x": X}
        )
      refused += "damaged" in str(raised.exception)
    self.assertBetween(refused, 30, 270)

  def test_a_library_may_come_twice_but_an_op_may_not(self):
    close(run([node("Times")], {"x": X}, libraries=[linked()] * 2), 2 * X)
    both = [linked(), onnxruntime.library_for(library.path())]
    with self.assertRaisesRegex(
      Exception, "Another library .* has the op Flip"
    ):
      session(model([node("Times")]), both)

  def test_a_file_that_lost_its_ops_says_so(self):
    data = pathlib.Path(files()[1]).read_bytes()
    file = self.create_tempfile("cut.so", data[:-1], "wb").full_path
    with self.assertRaisesRegex(Exception, "cut.so has no ops.*do not strip"):
      session(b"", [file])


class FilesTest(parameterized.TestCase):
  def deployed(self, setup, *arguments, **more):
    """Runs Times in a process that has only ONNX Runtime."""
    ort()
    data = self.create_tempfile(content=model([node("Times")]), mode="wb")
    program = f"""if True:
      import sys
      sys.modules.update(tensorflow=None, tf_opkit=None, onnx=None)
      import numpy as np, onnxruntime
      {setup}
      for _ in range(2):
        options = onnxruntime.SessionOptions()
        options.register_custom_ops_library(file)
        print(onnxruntime.InferenceSession(sys.argv[1], options).run(None, dict(x=np.float32([2])))[0])
        del options
    """
    said = library.python("-c", program, data.full_path, *arguments, **more)
    self.assertEqual(said, "[4.]\n[4.]\n")

  def test_the_command_takes_sources_or_a_library(self):
    folder = self.create_tempdir().full_path
    support.opkit(
      "build", "--onnxruntime", library.path(), "-o", f"{folder}/a.so"
    )
    for file in linked(), f"{folder}/a.so":
      self.deployed("file = sys.argv[2]", file, TMPDIR=folder)
    self.assertEqual(os.listdir(folder), ["a.so"])

  def test_a_wheel_gives_a_file_that_needs_nothing_else(self):
    root = pathlib.Path(self.create_tempdir())
    (package := root / "my_ops").mkdir()
    op_module.add_python_files(
      pathlib.Path(shutil.copyfile(library.path(), package / "portable.so"))
    )
    with bundled.library("portable/onnxruntime") as adapter:
      shutil.copyfile(adapter, package / "onnxruntime-adapter.so")
    get = "import my_ops; file = my_ops.onnxruntime.get_library_path()"
    self.deployed(get, folder=root, OPKIT_CACHE="/dev/null", TMPDIR=str(root))
    move = "import shutil; file = shutil.move(file, './a.so'); shutil.rmtree('my_ops')"
    self.deployed(
      f"{get}; {move}", folder=root, OPKIT_CACHE=str(root / "cache")
    )

  def test_tensorflow_is_not_given_the_ops(self):
    ort()
    if not importlib.util.find_spec("tensorflow"):
      self.skipTest("this Python lacks tensorflow")
    program = """if True:
      import sys, onnxruntime, tensorflow as tf, tf_opkit
      for file in sys.argv[2:]:
        onnxruntime.SessionOptions().register_custom_ops_library(file)
        try:
          tf_opkit.load_library(file)
        except tf_opkit.OpLibraryError as error:
          print("without --onnxruntime" in str(error))
      print(float(tf_opkit.load_library(sys.argv[1]).times(2.0)))
    """
    both = linked(), onnxruntime.library_for(library.path())
    said = library.python("-c", program, library.path(), *both)
    self.assertEqual(said, "True\nTrue\n4.0\n")

  def test_the_command_refuses(self):
    source = self.create_tempfile("op.cc", "int x;").full_path
    for arguments, message in [
      ([source], "ONNX Runtime runs only portable ops"),
      ([source, "--litert"], "only one of"),
      ([linked()], "already for ONNX Runtime"),
    ]:
      status = 2 if arguments[1:] else 1
      output = f"{source}.so"
      said = support.opkit(
        "build", "--onnxruntime", *arguments, "-o", output, status=status
      )
      self.assertIn(message, said)
      self.assertFalse(os.path.exists(output))


class InspectingTest(parameterized.TestCase):
  def stored(self, data):
    return self.create_tempfile("model.onnx", data, "wb").full_path

  def test_attrs_decode_to_what_was_encoded(self):
    signature = ops()["Acme>Told"].signature
    defaults = {k: x.default[0] for k, x in signature.attrs.items()}
    text = onnx_node.encode(signature, {})
    self.assertEqual(onnx_node.decode(signature, text), defaults)

  def test_inspect_names_a_files_runtime_and_ops(self):
    for file in linked(), onnxruntime.library_for(library.path()):
      said = support.opkit("inspect", file)
      self.assertRegex(said, "(?s)^Built for ONNX Runtime\n.*  Times\n")

  def test_inspect_lists_a_models_ops(self):
    nodes = [
      node("Acme>Told", "x", "a"),
      Node("Neg", "a", "b"),
      node("Times", "b"),
    ]
    file = self.stored(model(nodes))
    found = json.loads(support.opkit("inspect", "--json", file))
    self.assertEqual(found, {"kind": "onnx", "ops": ["Acme>Told", "Times"]})
    self.assertIn("--onnxruntime", support.opkit("inspect", file))
    said = support.opkit("inspect", self.stored(b"text"), status=1)
    self.assertIn("is not an ONNX model", said)

  def test_diff_passes_a_model_that_runs(self):
    gained = node("Acme>Told", "x", "a")._replace(attrs={onnx_node.ATTR: "1:"})
    file = self.stored(model([gained, node("Times", "a")]))
    said = support.opkit("diff", file, linked(), files()[2])
    self.assertEqual(said, "NEW runs what was saved with OLD.\n")

  def test_diff_finds_each_model_that_does_not(self):
    for make, message in MISFITS:
      found = onnx_checks.breaks(onnx_models.nodes_in(make()), ops())
      self.assertRegex("\n".join(map(": ".join, found)), message)
    file = self.stored(MISFITS[0][0]())
    said = support.opkit("diff", file, library.path(), status=1)
    self.assertRegex(said, f"BREAKS +{MISFITS[0][1]}")


if __name__ == "__main__":
  absltest.main()
