"""A batch's declaration in the checker, the build, `opkit diff` and a reload."""

import itertools
import json
import os
import pathlib
import re

import numpy as np
from absl.testing import absltest, parameterized

import tf_opkit
from tests import pages, support
from tests.portable import library
from tf_opkit import testing

os.environ["OPKIT_CACHE"] = support.CACHE

X = np.random.default_rng(0).uniform(0.5, 1, (4, 2, 3)).astype(np.float32)
W = X[1, 1]
FALSE_CLAIMS = {
  "FalseElementwise": "declared Elementwise, but its elements",
  "FalsePairs": "but refuses 1 of them",
  "FalseRows": "of output 0 is .* when its .* items run in",
  "FalseSum": "of output 1 is .* when its .* items run in",
}


class CheckerTest(parameterized.TestCase):
  def test_check_op(self):
    ops = tf_opkit.load_library(library.path("batched"))
    testing.check_op(ops.blend, [(X, W), (X[0, 0], W), (X[:0], W)])
    for function in ops.squared, ops.rebase:
      testing.check_op(function, [(X,)], gradients=False)
    for name, function, sample in [
      ("FalseElementwise", ops.false_elementwise, (X,)),
      ("FalsePairs", ops.false_pairs, (X,)),
      ("FalseRows", ops.false_rows, (W,)),
      ("FalseSum", ops.false_sum, (X, W, X, X[..., 0])),
    ]:
      message = f"(?s)The {name} batch check failed.*{FALSE_CLAIMS[name]}"
      with self.assertRaisesRegex(AssertionError, message):
        testing.check_op(function, [sample], gradients=False)

  def test_check_op_tests_the_gradient_op_too(self):
    ops = tf_opkit.load_library(library.path("batched"))
    with self.assertRaisesRegex(
      AssertionError, "The FalseGrad batch check failed"
    ):
      testing.check_op(ops.backwards, [(X,)])

  def test_opkit_check(self):
    arguments = "check", library.path("batched"), "--json", "--budget=3"
    ops = [*FALSE_CLAIMS, "Rebase", "Squared", "BlendGrad"]
    output = support.opkit(*arguments, *(f"--op={x}" for x in ops), status=1)
    report = json.JSONDecoder().raw_decode(output[output.index("{") :])[0]
    errors = [x for x in report["findings"] if x["level"] == "error"]
    self.assertEqual(
      {(x["op"], x["check"]) for x in errors},
      set(itertools.product(FALSE_CLAIMS, ["batch"])),
    )


IN, OUT = "opkit::Input<float, 2>", "opkit::Output<float, 2>"
# What follows an op's input and output, its parameters, and what the build must say.
MISTAKES = [
  ('.Batched("x", "z")', f"{IN}, {OUT}", 'Batched("z") names no input or output'),
  ('.Batched("x")', f"{IN}, {OUT}", '"y: float" must be named in Batched() or'),
  ('.Batched("y")', f"{IN}, {OUT}", "Batched() must name an input"),
  ('.Batched("x", "y")', f"opkit::Input<float>, {OUT}", '"x: float" is Batched(), so its parameter needs a rank'),
  ('.Batched("x", "y").SummedOverBatch("y")', f"{IN}, {OUT}", "y is both"),
  ('.SummedOverBatch("x", "y")', f"{IN}, {OUT}", '"x: float" is an input'),
  ('.Batched("x", "y").Stateful()', f"{IN}, {OUT}", "it is stateful"),
  ('.Batched("x", "y")', f"{IN}, opkit::DynamicOutput<float, 2>", "is a DynamicOutput"),
  ('.ConstantInput("n: int32").Batched("x", "y", "n")', f"{IN}, opkit::Input<int32_t, 1>, {OUT}", "is a ConstantInput()"),
]  # fmt: skip
HEADER = '#include "opkit/op.h"\n'


def declaration(name, end, parameters=f"{IN}, {OUT}", x="x", y="y"):
  return (
    f'OPKIT_OP("{name}").Input("{x}: float").Output("{y}: float")'
    f".Shape(opkit::SameAsInput){end}.Kernels([]({parameters}) {{}});\n"
  )


class DeclarationTest(parameterized.TestCase):
  def build(self, source):
    (file := pathlib.Path(self.create_tempdir(), "op.cc")).write_text(
      HEADER + source
    )
    tf_opkit.build_library(file, file.with_suffix(".so"), cuda=False)
    return str(file.with_suffix(".so"))

  def test_the_docs_example(self):
    ops = tf_opkit.load_library(
      self.build(pages.files_of("hosts.md")["dot.cc"])
    )
    np.testing.assert_allclose(ops.row_dot(X, W), X @ W, rtol=1e-6)

  def test_a_mistake_is_named(self):
    with self.assertRaises(tf_opkit.BuildError) as caught:
      self.build(
        "".join(declaration(f"Op{i}", *x[:2]) for i, x in enumerate(MISTAKES))
      )
    for i, (_, _, message) in enumerate(MISTAKES):
      self.assertRegex(str(caught.exception), f"Op{i}: .*{re.escape(message)}")

  @support.only_before_a_release
  def test_a_gradient_must_take_the_batch_too(self):
    source = declaration("Op", '.Batched("x", "y").Gradient("Grad")')
    with self.assertRaisesRegex(
      tf_opkit.BuildError, "y_grad of Grad must be Batched"
    ):
      self.build(source + declaration("Grad", "", x="y_grad", y="x_grad"))

  @support.only_before_a_release
  def test_diff_reports_a_lost_batch(self):
    old, new = (
      self.build(declaration("Op", x)) for x in ('.Batched("x", "y")', "")
    )
    self.assertIn(
      "no longer Batched()", support.opkit("diff", old, new, status=1)
    )
    support.opkit("diff", new, old)

  @support.only_before_a_release
  def test_a_reload_expires_a_map_that_was_traced_for_another_batch(self):
    support.in_new_process(
      """
      import unittest, tf_opkit

      def load(rank):
        return tf_opkit.load_inline(source, defines={"RANK": str(rank)})

      ops, x = load(1), tf.constant([[1.0, 2.0], [3.0, 4.0]])
      mapped = tf.function(lambda x: tf.vectorized_map(ops.op, x)).get_concrete_function(x)
      load(2)
      with unittest.TestCase().assertRaisesRegex(Exception, "Op lost its vectorizing rule"):
        mapped(x)
      mapped = tf.function(lambda x: tf.vectorized_map(ops.op, x)).get_concrete_function(x)
      load("2 + 0")
      mapped(x)
      """,
      source=HEADER
      + declaration(
        "Op", '.Batched("x", "y")', f"{IN}, {OUT}".replace("2", "RANK")
      ),
    )


if __name__ == "__main__":
  absltest.main()
