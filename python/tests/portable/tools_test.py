"""Builds, reloads, checks and debugs portable ops."""

import json
import os
import pathlib
import re
import shutil
import subprocess
import sys

from absl.testing import absltest, parameterized

from tests import support

SOURCE = """\
#include "opkit/op.h"
void Shift(opkit::Input<float> x, opkit::Output<float> y) {
  for (int64_t i = 0; i < x.size(); ++i) y[i] = x[i] + 1;
}
OPKIT_OP("Shift").Input("x: float").Output("y: float")
    .Shape(opkit::SameAsInput).Kernels(Shift);
"""
STRAY = SOURCE.replace("x[i] + 1", "x[i + 1]")

# A declaration's end, its kernel's parameters, and what the build must say.
X, Y = "opkit::Input<float>", "opkit::Output<float>"
IN, OUT = '.Input("x: float")', '.Output("y: float").Shape(opkit::SameAsInput)'
MISTAKES = [
  (IN, "opkit::Input<double>", 'parameter 1 an input of float64, but "x: float" has another type'),
  (IN + OUT, X, 'kernel 1 has no parameter for "y: float", an output'),
  (IN, f"{X}, int", "parameter 2 an attr of int, but the op has no more attrs"),
  ('.Attr("k: float")', "int", '"k: float" has another type'),
  ('.Output("y: float")', Y, "needs a .Shape() rule, or a DynamicOutput"),
  ('.Input("x: N * float").Attr("N: int")', X, "needs a list"),
  ('.Input("x: flaot")', X, '"x: flaot" names neither an element type'),
  ('.Input("x: resource")', X, "needs a classic op"),
  ('.Attr("k: tensor")', "", "needs a classic op"),
  ('.Attr("k: int = 0.5")', "int", "'0.5' is no int"),
  ('.Input("x: T").Attr("T: {double}")', X, "in kernel 1, T"),
  (IN + OUT + '.InPlace("z", "y")', f"{X}, {Y}", "needs an input that is declared alike"),
  ('.ConstantInput("n: float")', X, "must be an int32 or int64 Input of rank 0 or 1"),
  ('.OnGpu()', "", "OnGpu() must follow .Kernels()"),
  ('.Doc("Text.\\n\\nz: Nothing.")', "", "starts with z:, which names no input"),
]  # fmt: skip

# A gradient's declaration, its kernel's parameters, and what the build must say.
DY, DX = (
  '.Input("y_grad: float")',
  '.Output("x_grad: float").Shape(opkit::SameAsInput)',
)
GRADIENTS = [
  ("", "", "Grad0, is no op of this library"),
  ('.Input("dy: float")' + DX, f"{X}, {Y}", "has the input dy. Call that one of y_grad, x, y"),
  (DY + DX.replace("x_grad", "dx"), f"{X}, {Y}", "has the output dx. Call that one of x_grad"),
  (IN + DX, f"{X}, {Y}", "must take one of y_grad"),
  ('.Input("y_grad: double")' + DX, f"opkit::Input<double>, {Y}", "must have the type of y"),
  (DY + DX + '.Attr("k: int")', f"{X}, {Y}, int", "takes the attr k, but attrs pass by name"),
  (DY + DX + '.Attr("kk: float = 1")', f"{X}, {Y}, float", "takes the attr kk"),
]  # fmt: skip
SHIFT_GRAD = """\
OPKIT_OP("ShiftGrad").Input("x: float").Input("y_grad: float").Output("x_grad: float")
    .Shape(opkit::SameAsInput)
    .Kernels([](opkit::Input<float> a, opkit::Input<float>, opkit::Output<float> b) { b[0] = a[0] + 1; });
"""

KERNELS = """\
#include "opkit/op.h"
using In = opkit::Input<float>;
using Out = opkit::Output<float>;
#define DECLARE(name, types, ...) OPKIT_OP(name).Input("a: T").Input("b: T") \\
    .Output("y: T").Output("z: T").Attr("T: " types).Attr("max_size: float") \\
    .Attr("shift: float").Shape(opkit::Elementwise).Kernels(__VA_ARGS__)
#define KERNEL(name, first, second) \\
    void name(In a, In b, Out y, Out z, float first, float second) { \\
      opkit::Require(first > 0, "A path that is seldom taken ", second); \\
      y[0] = a[0] * first + second, z[0] = b[0]; \\
    }
KERNEL(Right, max_size, shift)
KERNEL(OwnNames, p, q)
KERNEL(Swapped, shift, max_size)
KERNEL(Spelled, offset, maxSize)
template <typename T>
static void Inputs(opkit::Context&, opkit::Input<T> b, opkit::Input<T> a, opkit::Output<T> y,
                   opkit::Output<T> z, float, float) { y[0] = a[0] - b[0], z[0] = 0; }
"""
# The types that an op declares, its kernels, and what the build must say.
MISLEADING = [
  ("{float}", "Right", ""),
  ("type", "OwnNames", ""),
  ("{float}", "Swapped", "the parameter shift of kernel 1 would get the attr max_size"),
  ("{float}", "Spelled", "the parameter maxSize of kernel 1 would get the attr shift"),
  ("{float, double}", "Right, Inputs<double>", "the parameter b of kernel 2 would get the input a"),
  ("{float}", "[](In, In, Out z, Out y, float, float) { y[0] = 1, z[0] = 2; }", "the parameter z .* output y"),
  ("{half, float, int32}", "Right", "T may be float16, int32, but no kernel takes that"),
]  # fmt: skip

LIMITS = """\
#include "opkit/op.h"
template <typename T>
void Limits(opkit::Input<T> x, opkit::Output<T> y) {
  using L = std::numeric_limits<T>;
  constexpr T kLowest = L::lowest();
  const T all[] = {
      kLowest, L::max(), L::min(), L::epsilon(), L::denorm_min(), L::infinity(),
      L::quiet_NaN(), L::signaling_NaN(), L::round_error(), T(L::digits),
      T(L::max_exponent), T(L::min_exponent), T(L::digits10), T(abs(x[0] / -4))};
  std::memcpy(y.data(), all, sizeof all);
}
static_assert(std::numeric_limits<opkit::QInt8>::lowest().value == -128);
static_assert(std::numeric_limits<opkit::QUInt16>::max().value == 65535);
OPKIT_OP("Limits").Input("x: T").Output("y: T").Attr("T: {half, bfloat16, float}")
    .Shape([](opkit::Shapes& shapes) { shapes.SetOutput(0, {14}); })
    .Kernels(Limits<opkit::Half>, Limits<opkit::BFloat16>, Limits<float>);
"""


class ToolsTest(parameterized.TestCase):
  def setUp(self):
    super().setUp()
    self.folder = pathlib.Path(self.create_tempdir("my café"))

  def opkit(self, line, source=SOURCE, **options):
    (self.folder / "op.cc").write_text(source)
    return support.opkit(*line.split(), folder=self.folder, **options)

  def run_code(self, code, **variables):
    return support.in_new_process(code, folder=self.folder, **variables)

  def test_builds_and_is_inspected_with_no_tensorflow(self):
    (self.folder / "op.cc").write_text(SOURCE)
    program = "import tf_opkit; tf_opkit.build_library('op.cc', 'op.so')"
    subprocess.run(
      [sys.executable, "-S", "-c", program],  # With no site-packages.
      cwd=self.folder,
      env={
        "PATH": os.environ["PATH"],
        "PYTHONPATH": support.ROOT / "python",
        "PYTHONDONTWRITEBYTECODE": "1",
        "OPKIT_CACHE": self.folder / "cache",
      },
      check=True,
    )
    self.assertRegex(self.opkit("inspect op.so"), r"(?s)[Pp]ortable.*Shift")

  def test_each_mistake_in_a_declaration_is_named(self):
    source = '#include "opkit/op.h"\n' + "".join(
      f'OPKIT_OP("Op{i}"){end}.Kernels([]({parameters}) {{}});\n'
      for i, (end, parameters, _) in enumerate(MISTAKES)
    )
    lines = self.opkit("build op.cc -o op.so", source, status=1).splitlines()
    for i, (_, _, message) in enumerate(MISTAKES):
      (line,) = [line for line in lines if f"Op{i}: " in line]
      self.assertIn(message, line)
    self.assertIn("op.cc:2: Op0", "".join(lines))
    self.assertFalse((self.folder / "op.so").exists())

  @parameterized.parameters("g++", "clang++")
  def test_an_op_that_would_not_mean_what_it_says_is_refused(self, compiler):
    if not shutil.which(compiler):
      self.skipTest(f"there is no {compiler}")
    (self.folder / "kernels.h").write_text(KERNELS)
    source = '#include "kernels.h"\n' + "".join(
      f'DECLARE("Op{i}", "{types}", {kernels});\n'
      for i, (types, kernels, _) in enumerate(MISLEADING)
    )
    said = self.opkit(
      "build op.cc -o op.so", source, status=1, env={"CXX": compiler}
    )
    for i, (_, _, message) in enumerate(MISLEADING):
      if message:
        self.assertRegex(said, f"Op{i}: {message}")
      else:
        self.assertNotIn(f"Op{i}: ", said)

  def test_names_that_python_cannot_tell_apart_are_refused(self):
    twin = SOURCE[SOURCE.index("OPKIT_OP") :]
    source = SOURCE.replace('"Shift"', '"A>B"') + twin.replace(
      '"Shift"', '"A_B"'
    )
    self.assertIn(
      "A>B and A_B would share the Python name A_B",
      self.opkit("build op.cc -o op.so", source, status=1),
    )

  def test_a_library_that_hides_a_module_is_named(self):
    (self.folder / "gain.py").touch()
    (self.folder / "op.cc").write_text(SOURCE)
    said = self.run_code("""
      import os, sys, tf_opkit
      os.chdir(folder)
      sys.stderr = sys.stdout
      for name in "_gain.so", "gain.so":
        tf_opkit.build_library("op.cc", name)
    """)
    self.assertEqual(said.count("hides"), 1)
    self.assertIn(" gain.so hides gain.py", said)

  def test_each_element_type_has_its_limits(self):
    self.run_code(
      """
      import ml_dtypes, numpy as np, tf_opkit
      ops = tf_opkit.load_inline(source)
      for dtype in np.float16, ml_dtypes.bfloat16, np.float32:
        info = ml_dtypes.finfo(dtype)
        np.testing.assert_array_equal(
          ops.limits(np.ones([], dtype)).numpy().astype(float),
          np.float64([
            info.min, info.max, info.tiny, info.eps, info.smallest_subnormal, np.inf, np.nan,
            np.nan, 0.5, info.nmant + 1, info.maxexp, info.minexp + 1, info.precision, 0.25,
          ]),
        )
      """,
      source=LIMITS,
    )

  @parameterized.parameters("g++", "clang++")
  def test_a_compile_error_has_the_users_line_and_portable_advice(
    self, compiler
  ):
    if not shutil.which(compiler):
      self.skipTest(f"there is no {compiler}")
    source = SOURCE.replace("> y)", "> y, float* z)").replace("x[i]", "x(i, i)")
    source += "OpKernelContext* context;"
    said = self.opkit(
      "build op.cc -o op.so", source, status=1, env={"CXX": compiler}
    )
    self.assertRegex(said, r"op.cc:3:\d+: error: .*one index for each axis")
    self.assertRegex(
      said, r"op.cc:6:\d+: error: .*No input, output or attr fits"
    )
    self.assertRegex(said, r"float ?\*")
    self.assertIn("Hint: A portable op is declared with OPKIT_OP()", said)
    self.assertNotRegex(said, "opkit/private|op_kernel.h")

  def test_each_mistake_in_a_gradient_is_named(self):
    source = '#include "opkit/op.h"\n'
    for i, (end, parameters, _) in enumerate(GRADIENTS):
      source += (
        f'OPKIT_OP("Op{i}"){IN}{OUT}.Attr("k: float").Gradient("Grad{i}")'
        f".Kernels([]({X}, {Y}, float) {{}});\n"
      )
      if end:
        source += f'OPKIT_OP("Grad{i}"){end}.Kernels([]({parameters}) {{}});\n'
    said = self.opkit("build op.cc -o op.so", source, status=1)
    for i, (_, _, message) in enumerate(GRADIENTS):
      self.assertRegex(said, f"Op{i}: .*{message}")

  def test_the_build_refuses_a_gradient_that_is_not_whole(self):
    def declared(name, inputs, outputs, end=""):
      specs = [f'.Input("{x}: float")' for x in inputs.split()]
      specs += [f'.Output("{x}: float")' for x in outputs.split()]
      parameters = [X] * len(inputs.split()) + [Y] * len(outputs.split())
      return (
        f'OPKIT_OP("{name}"){"".join(specs)}{end}.Shape(opkit::Elementwise)'
        f".Kernels([]({', '.join(parameters)}) {{}});\n"
      )

    ops = [
      ("NoInput", "x w", "y", '.Gradient("Grad")'),
      ("NoOutput", "x", "y z", '.Gradient("Grad")'),
      ("Sound", "x w", "y z", '.Gradient("Grad").NoGradient("w").NoGradient("z")'),
      ("Grad", "y_grad", "x_grad"),
      ("Flat", "x", "y", '.Gradient("FlatGrad")'),
      ("FlatGrad", "y_grad", "x_grad", '.NoGradient("y_grad")'),
      ("Saves", "x", "y z", '.Gradient("Saves1").NoGradient("z")'),
      ("Saves1", "z y_grad", "x_grad", '.Gradient("Saves2")'),
      ("Saves2", "x_grad_grad", "z_grad y_grad_grad", '.Gradient("Saves3")'),
      ("Saves3", "z_grad_grad y_grad_grad_grad", "x_grad_grad_grad"),
      ("Third", "x x_grad_grad", "x_grad", '.Gradient("Third1")'),
      ("Third1", "x_grad_grad x_grad_grad_2", "x_grad x_grad_grad_grad"),
    ]  # fmt: skip
    start = '#include "opkit/op.h"\n'
    source = start + "".join(declared(*op) for op in ops)
    said = self.opkit("build op.cc -o op.so", source, status=1)
    found = dict(re.findall(r"(?m)^  (\w+): (.*)", said))
    self.assertCountEqual(found, ["NoInput", "NoOutput", "Flat", "Saves"])
    self.assertIn(
      'Give Grad the output w_grad, or declare .NoGradient("w")',
      found["NoInput"],
    )
    self.assertIn("Give Grad the input z_grad", found["NoOutput"])
    self.assertIn("forward mode wrong", found["Flat"])
    self.assertIn("Saves2 gives the gradient of z", found["Saves"])

    source = start + declared("Grad", "y_grad", "x_grad", '.NoGradient("v")')
    said = self.opkit("build op.cc -o op.so", source, status=1)
    self.assertIn('NoGradient("v") names no input or output', said)

  def test_an_edit_of_a_declared_gradient_reaches_every_caller(self):
    output = self.run_code(
      """
      import tf_opkit
      def slope():
        with tf.GradientTape() as tape:
          tape.watch(x := tf.constant(3.0))
          y = ops.shift(x)
        return tape.gradient(y, x)
      traced = tf.function(slope, autograph=False)
      for edit in ("", ""), ("+ 1", "+ 2"), ('"x: float").Input("y_grad', '"y: float").Input("y_grad'):
        ops = tf_opkit.load_inline(source.replace(*edit))
        print(int(slope()), int(traced()))
      tf_opkit.load_inline(source.replace('.Gradient("ShiftGrad")', ""))
      for call in slope, traced:
        try:
          call()
        except LookupError:
          print("none")
      """,
      source=SOURCE.replace(".Kernels", '.Gradient("ShiftGrad").Kernels')
      + SHIFT_GRAD,
    )
    self.assertEqual(output, "4 4\n5 5\n5 5\nnone\nnone\n")

  def test_a_misshapen_gradient_is_an_error(self):
    wide = SHIFT_GRAD.replace(
      "opkit::SameAsInput", "[](opkit::Shapes& s) { s.SetOutput(0, {1}); }"
    )
    said = self.run_code(
      """
      import tf_opkit
      with tf.GradientTape() as tape:
        y = tf_opkit.load_inline(source).shift(x := tf.Variable([1.0, 2.0]))
      try:
        tape.gradient(y, x)
      except ValueError as error:
        print(error)
      """,
      source=SOURCE.replace(".Kernels", '.Gradient("ShiftGrad").Kernels')
      + wide,
    )
    self.assertIn(
      "ShiftGrad gave x_grad as float32(1,), but x is float32(2,)", said
    )

  @parameterized.parameters("g++", "clang++")
  def test_a_plain_command_builds_it_with_no_warning(self, compiler):
    if not shutil.which(compiler):
      self.skipTest(f"there is no {compiler}")
    flags = self.opkit("config --portable --cxxflags --ldflags").strip()
    line = f"{compiler} op.cc -o op.so {flags} -Wall -Wextra -Werror"
    subprocess.run(line, shell=True, cwd=self.folder, check=True)
    code = "print(tf.load_op_library(folder + '/op.so').shift(1.0).numpy())"
    self.assertEqual(self.run_code(code), "2.0\n")

  def test_diff_sees_a_change(self):
    self.opkit("build op.cc -o old.so")
    self.opkit("build op.cc -o new.so", SOURCE.replace("float", "double"))
    self.opkit("diff old.so old.so")
    self.assertIn("Shift", self.opkit("diff old.so new.so", status=1))

  def test_check_passes_a_sound_op_and_places_a_stray_index(self):
    self.assertRegex(self.opkit("check op.cc --budget=2"), "Shift +passed")
    for is_new in True, False:
      said = self.opkit("check op.cc --budget=2 --json", STRAY, status=1)
      self.assertEqual("compiling" in said, is_new)
    found = json.JSONDecoder().raw_decode(said[said.index("{") :])[0][
      "findings"
    ]
    (error,) = [x for x in found if x["level"] == "error"]
    self.assertEqual(error["check"], "out-of-bounds")
    self.assertRegex(error["message"], r"index \d+ is outside x")
    self.assertIn("op.cc:3", error["place"])

  def test_check_gives_a_portable_kernels_line_and_advice(self):
    source = SOURCE.replace("+ 1", "+ ++calls").replace(
      "void", "int calls; void"
    )
    source = source.replace(".Kernels", '.Gradient("ShiftGrad").Kernels')
    source += SHIFT_GRAD.replace("b[0] = a[0] + 1;", "")
    source += SOURCE[SOURCE.index("OPKIT_OP") :].replace('"Shift"', '"Bare"')
    said = self.opkit("check op.cc --budget=0.1", source, status=1)
    self.assertRegex(said, r"Shift: .*Add \.Stateful\(\).* at op.cc:2\. ")
    self.assertRegex(said, r"ShiftGrad: .*unwritten.* at op.cc:9\. ")
    self.assertRegex(
      said, r"warning: Bare: It has no gradient.* \.Gradient\(\)"
    )

  def test_check_does_not_pass_over_a_gradient_in_silence(self):
    (self.folder / "slopes.py").write_text(
      "import tensorflow as tf\n"
      "tf.RegisterGradient('Shift')(lambda op, dy: op.inputs[1])\n"
      "tf.RegisterGradient('Kept')(lambda op, dy: dy)"
    )
    kept = SOURCE[SOURCE.index("OPKIT_OP") :].replace(
      '"Shift")', '"Kept").Stateful()'
    )
    said = self.opkit(
      "check op.cc --budget=0.1 --import slopes", SOURCE + kept, status=1
    )
    self.assertIn("error: Shift: Its gradient function raises IndexError", said)
    self.assertRegex(said, r"(?s)Kept +passed.*Skipped: the gradient's values")

  def test_debug_places_a_stray_index(self):
    (self.folder / "use.py").write_text(
      "import tf_opkit\ntf_opkit.load_sources('op.cc').shift([1.0, 2.0])"
    )
    self.assertRegex(
      self.opkit("debug use.py", STRAY, status=134),
      r"(?s)index 2 is outside x, which has shape \[2\].*use.py:2.*op.cc:3, in Shift",
    )

  def test_an_edit_reaches_every_caller(self):
    output = self.run_code(
      """
      import tf_opkit
      load = lambda *edit: tf_opkit.load_inline(source.replace(*edit))
      ops, x = load("", ""), tf.ones([])
      callers = [ops.shift] + [
        tf.function(ops.shift, autograph=False, jit_compile=jit) for jit in (False, True)
      ]
      for number in "121":
        load("+ 1", "+ " + number)
        print(*(int(call(x)) for call in callers))
      wide = load("float", "double")
      print(*(call(tf.ones([], tf.double)).dtype.name for call in callers))
      print(int(tf.function(wide.shift, jit_compile=True)(tf.ones([], tf.double))))
      """,
      source=SOURCE,
    )
    self.assertEqual(
      output, "2 2 2\n3 3 3\n2 2 2\nfloat64 float64 float64\n2\n"
    )

  def test_what_ships_cannot_reload(self):
    self.opkit("build op.cc -o op.so")
    self.assertNotIn(b"OPKIT ORDERS", (self.folder / "op.so").read_bytes())


if __name__ == "__main__":
  absltest.main()
