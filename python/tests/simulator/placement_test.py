"""No test on the simulated GPU passes without its kernel."""

import os
import pathlib
import unittest.mock

import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from tensorflow.python.eager import context, execute

import tf_opkit
from tests import support
from tf_opkit import testing
from tf_opkit._simulator import placement
from tf_opkit._toolchain import simulated

os.environ["OPKIT_CACHE"] = support.CACHE

# Each op but Zero gives 1 on the GPU, and 0 on the CPU.
SOURCE = """
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op_kernel.h"
template <int kValue>
struct Give : tensorflow::OpKernel {
  using OpKernel::OpKernel;
  void Compute(tensorflow::OpKernelContext* c) override {
    if (num_outputs()) c->set_output(0, tensorflow::Tensor(kValue));
  }
};
#define OP(name, input) \\
  REGISTER_KERNEL_BUILDER(Name(name).Device("CPU"), Give<0>); \\
  REGISTER_OP(name).Input(input).SetShapeFn(tensorflow::shape_inference::UnknownShape)
#define ON_GPU(name, more, value) REGISTER_KERNEL_BUILDER(Name(name).Device("GPU") more, Give<value>)
OP("OnGpu", "x: T").Output("y: int32").Attr("T: type");
ON_GPU("OnGpu", .HostMemory("y").TypeConstraint<float>("T"), 1);
ON_GPU("OnGpu", .HostMemory("y").TypeConstraint<bool>("T"), 1);
OP("Zero", "x: T").Output("y: int32").Attr("T: type");
ON_GPU("Zero", .HostMemory("y").TypeConstraint<float>("T"), 0);
OP("CpuOnly", "x: float").Output("y: int32");
OP("ReadsVariable", "x: resource").Output("y: int32");
ON_GPU("ReadsVariable", .HostMemory("y"), 1);
OP("SetsVariable", "x: resource").SetIsStateful();
ON_GPU("SetsVariable", , 1);
"""
START = """
import tensorflow as tf, tf_opkit
ops = tf_opkit.load_sources({!r})
"""
NEVER_RAN = """\
Simulated GPU: 1 of 5 custom GPU kernels ran. These never ran:
  OnGpu (T = bool)
  ReadsVariable
  SetsVariable
  Zero (T = float)
"""


def in_session(function):
  with tf.Graph().as_default() as graph:
    result = function()
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
    with tf.compat.v1.Session(graph=graph, config=config) as session:
      return session.run(result)


def in_branch(function):
  def branch(on):
    return tf.cond(on, function, lambda: -1)

  return tf.function(branch)(tf.constant(True))


EAGER_AND_TRACED = [lambda f: f(), lambda f: tf.function(f)()]
MODES = [*EAGER_AND_TRACED, in_session, in_branch]


def on_gpu(op, make_input):
  def call():
    x = make_input()
    with tf.device("GPU:0"):
      return op(x)

  return call


class TestCase(tf.test.TestCase, parameterized.TestCase):
  def setUp(self):
    super().setUp()
    if not simulated.is_on():
      self.skipTest("it needs the simulated GPU")
    source = pathlib.Path(tf.compat.v1.test.get_temp_dir(), "placed.cc")
    source.write_text(SOURCE)
    self.start = START.format(str(source))
    self.ops = tf_opkit.load_sources(source)


class PlacementTest(TestCase):
  def refuses(self, cause):
    return self.assertRaisesRegex(
      tf.errors.InternalError, rf"placed on the GPU.*{cause}.*\[placement\]"
    )

  @parameterized.product(mode=MODES)
  def test_a_call_of_constants_is_not_folded(self, mode):
    self.assertEqual(mode(on_gpu(self.ops.on_gpu, lambda: tf.ones([]))), 1)
    self.assertEqual(mode(lambda: self.ops.on_gpu(1.0) * 2), 2)

  @parameterized.product(mode=MODES)
  def test_a_type_with_no_gpu_kernel_raises(self, mode):
    call = on_gpu(self.ops.on_gpu, lambda: tf.constant(1, tf.int64))
    with self.refuses("no GPU kernel fits"):
      mode(call)
    with unittest.mock.patch.dict(os.environ, OPKIT_GPU_IGNORE="placement"):
      self.assertEqual(mode(call), 0)
    self.assertEqual(mode(lambda: self.ops.on_gpu(np.int64(1))), 0)

  @parameterized.product(
    mode=EAGER_AND_TRACED, name=["reads_variable", "sets_variable"]
  )
  def test_a_variables_handle_raises(self, mode, name):
    variable, op = tf.Variable(1.0), getattr(self.ops, name)

    def call(handle):
      return y if isinstance(y := op(handle), tf.Tensor) else None

    with self.refuses("takes a variable"):
      mode(on_gpu(call, lambda: variable.handle))

  @parameterized.product(mode=EAGER_AND_TRACED)
  def test_a_variables_value_goes_to_the_gpu(self, mode):
    variable = tf.Variable(1.0)
    self.assertEqual(mode(on_gpu(self.ops.on_gpu, lambda: variable)), 1)

  @parameterized.product(mode=MODES)
  def test_an_op_with_no_gpu_kernel_may_go_to_the_cpu(self, mode):
    call = on_gpu(lambda x: self.ops.cpu_only(x + 1), lambda: tf.constant(1.0))
    self.assertEqual(mode(call), 0)

  def test_tensorflows_own_wrappers_are_checked(self):
    x, attrs = tf.constant(1, tf.int64), ("T", tf.int64.as_datatype_enum)
    with self.refuses("no GPU kernel fits"), tf.device("GPU:0"):
      execute.execute(b"OnGpu", 1, [x], attrs, context.context())

  def test_check_op_says_gpu_only_if_the_kernel_ran(self):
    def check(function, *types):
      samples = [(np.ones(1, each),) for each in types]
      return testing.check_op(function, samples, gradients=False)

    zero, before = self.ops.zero, placement.runs("Zero")
    self.assertIn("GPU", check(zero, np.float64, np.float32))
    self.assertGreater(placement.runs("Zero"), before)
    self.assertIn("GPU", check(tf.function(zero), np.float32))
    for function in zero, lambda x: (zero(tf.ones(1)), self.ops.on_gpu(x)):
      with self.assertWarnsRegex(UserWarning, "not checked, as no sample"):
        self.assertNotIn("GPU", check(function, np.float64))
    variable = tf.Variable(1.0)
    with self.assertRaisesRegex(AssertionError, "GPU check.*takes a variable"):
      check(lambda _: self.ops.reads_variable(variable.handle), np.float32)


class RunnerTest(TestCase):
  @parameterized.parameters(
    ("1.0", [], 0, NEVER_RAN),
    ("1", [], 1, "The run fails, as it tested no GPU kernel"),
    ("1", ["-k", "test_it"], 0, "0 of 5 custom GPU kernels ran"),
  )
  def test_pytest(self, argument, options, status, wanted):
    file = self.create_tempfile(
      "it_test.py", f"{self.start}def test_it(): ops.on_gpu({argument})"
    )
    options = [*options, "-p", "tf_opkit.pytest_plugin", "--opkit-simulate-gpu"]
    output = support.in_new_process(
      "import os, pytest; os.chdir(folder); raise SystemExit(int(pytest.main(options)))",
      env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
      status=status,
      folder=os.path.dirname(file),
      options=options,
    )
    self.assertIn(wanted, output)

  @parameterized.parameters(
    ("1.0", "1", 0, NEVER_RAN),
    ("1", "1", 1, "The run fails, as it tested no GPU kernel"),
    ("1", "", 0, "0 of 5 custom GPU kernels ran"),
  )
  def test_bazel(self, argument, is_variant, status, wanted):
    warnings = self.create_tempfile()
    support.in_new_process(
      "import sys; sys.path.append(startup); import _opkit_gpu; _opkit_gpu.start()\n"
      f"{self.start}ops.on_gpu({argument})\n"
      "_opkit_gpu.require_a_kernel(); _opkit_gpu._report()",
      env={
        "OPKIT_SIMULATE_GPU": "1",
        "_OPKIT_GPU_VARIANT": is_variant,
        "TESTBRIDGE_TEST_ONLY": "",
        "TEST_WARNINGS_OUTPUT_FILE": warnings.full_path,
      },
      status=status,
      startup=support.ROOT / "third_party/py/startup",
    )
    self.assertIn(wanted, warnings.read_text())


if __name__ == "__main__":
  tf.test.main()
