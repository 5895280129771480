"""Ported wrappers and tests, which run here on TensorFlow's built-in ops."""

from absl.testing import absltest, parameterized

from tests import support
from tests.port import library

WRAPPER = (
  "import tensorflow as tf\ndef load(): return tf.load_op_library('ops.so')\n"
)


class PythonTest(library.PortTest):
  def run_code(self, code):
    start = "import sys; sys.dont_write_bytecode = True; sys.path[:0] = paths\n"
    return support.in_new_process(start + code, paths=[self.home]).splitlines()

  def test_a_wrapper_imports_and_leaves_eager_mode_on(self):
    left = self.port(
      {
        "__init__.py": "from ops import path\n",
        "helper.py": "",
        "ops.py": """\
        import helper
        import tensorflow as flow
        from tensorflow.contrib.util import loader
        from tensorflow.python.framework import ops
        path = flow.resource_loader.get_path_to_datafile("ops.so")
        load = lambda: loader.load_op_library(path)
        flow.NotDifferentiable("OldOp")
        slices = ops.IndexedSlices
        if __name__ == "__main__":
          with flow.Session():
            print "done"
        """,
      }
    )
    self.assertEqual(
      left,
      [
        "ops.py:10: This file uses TensorFlow 1's flow.Session. Run tf_upgrade_v2 on it."
      ],
    )
    said = self.run_code(
      "import old_ops; print(old_ops.path); print(tf.executing_eagerly())"
    )
    self.assertEqual(said, [str(self.root / "ops.so"), "True"])

  @parameterized.parameters(
    ("import tensorflow as tf", "tf.RegisterShape"),
    ("from tensorflow.python.framework import ops", "ops.RegisterShape"),
    (
      "from tensorflow.python.framework.ops import RegisterShape",
      "RegisterShape",
    ),
  )
  def test_a_shape_function_still_gives_static_shapes(self, start, name):
    self.port(
      {
        "shapes.py": f"""\
        {start}
        _register_shape = "taken"
        @{name}("Where")
        def _shape(op):
        \treturn [[op.inputs[0].get_shape()[0], 1]]
        {name}("Unique")(None)
        """
      }
    )
    said = self.run_code(
      "where = tf.raw_ops.Where\n"
      "show = lambda: print(where(condition=[True] * 3).shape, tf.unique([1]).y.shape)\n"
      "tf.function(show, autograph=False)()\n"
      "import old_ops.shapes\n"
      "tf.function(show, autograph=False)()\n"
    )
    self.assertEqual(said, ["(None, 1) (None,)", "(3, 1) (None,)"])

  def test_a_test_of_graphs_passes(self):
    self.port(
      {
        "ops.py": WRAPPER,
        "ops_test.py": """\
        import tensorflow as tf
        from tensorflow.examples.old_ops import ops
        class OpsTest(tf.test.TestCase):
          def test(self):
            with self.test_session():
              x = tf.placeholder(tf.int32)
              for i in xrange(2):
                print "sum", (x + i).eval({x: 1})
        """,
      }
    )
    said = self.run_code(
      "from old_ops import ops_test; ops_test.OpsTest('test').debug()"
    )
    self.assertEqual(said, ["sum 1", "sum 2"])

  def test_only_an_ops_own_old_test_turns_eager_mode_off(self):
    graphs = "import tensorflow as tf\ndef test(x): tf.identity(x).eval()\n"
    files = {
      "ops.py": WRAPPER + "def run(x): x.eval()\n",
      "test_helpers.py": graphs,
      "user.py": "import test_helpers\n",
      "eager_test.py": graphs + "tf.constant(1).numpy()\n",
      "models/model_test.py": graphs,
    }
    self.port(files)
    self.assertEqual({name: self.read(name) for name in files}, files)

  def test_a_wrapper_that_turns_eager_mode_off_is_listed(self):
    (left,) = self.port(
      {"ops.py": WRAPPER + "tf.compat.v1.disable_eager_execution()\n"}
    )
    self.assertStartsWith(left, "ops.py:3: This turns eager mode off")

  @parameterized.parameters(
    ("from tensorflow.contrib.old_ops.python import ops as o", "from old_ops.python import ops as o"),
    ("from tensorflow.contrib.old_ops.python.ops import load", "from old_ops.python.ops import load"),
    ("from tensorflow.contrib.first_name.python import ops", "from old_ops.python import ops"),
    ("from tensorflow.contrib import old_ops", "import old_ops"),
    (
      "import tensorflow.contrib.old_ops.python.ops\ntensorflow.contrib.old_ops.python.ops.load()",
      "import old_ops.python.ops\nold_ops.python.ops.load()",
    ),
    ("from tensorflow.contrib.layers import utils",) * 2,
    ("from tensorflow.python import ops",) * 2,
  )  # fmt: skip
  def test_imports_through_tensorflows_tree(self, old, new):
    self.port(
      {
        "__init__.py": "",
        "python/ops.py": WRAPPER,
        "utils.py": "",
        "user.py": old,
      }
    )
    self.assertEqual(self.read("user.py"), new)

  @parameterized.parameters(
    ("print", "print()"),
    ("print 1, # one", 'print(1, end=" ") # one'),
    ("print >>f, 'a' % (1,\n 2)", "print('a' % (1,\n 2), file=f)"),
    ("if x: print 'a;b'; y = 1", "if x: print('a;b'); y = 1"),
    ("print(1)", "print(1)"),
    ("try: f()\nexcept (A, B), e: g()", "try: f()\nexcept (A, B) as e: g()"),
  )
  def test_python_2(self, old, new):
    self.assertEmpty(self.port({"ops.py": f"{WRAPPER}print 0\n{old}\n"}))
    self.assertEqual(self.read("ops.py"), f"{WRAPPER}print(0)\n{new}\n")

  @parameterized.parameters(
    "x = `y`", "x = 0777", "x = (", "x = '''", "import", ")"
  )
  def test_what_python_3_cannot_read_is_listed(self, line):
    (left,) = self.port({"ops.py": f"{WRAPPER}tf.NoGradient('A')\n{line}\n"})
    self.assertStartsWith(left, "ops.py:4: Python 3 cannot read this")
    self.assertIn("tf.no_gradient", self.read("ops.py"))

  @parameterized.parameters(
    ("", "a / b / 2", True),
    ("", "a /= 2", True),
    ("", "2.0 * a + b / c", True),
    ("", "a // b, 2.0 // a, 'a / b'  # a / b", False),
    ("", "a / 12.0, 1e3 / a, float(a) / b, a / float(b), a / 'b'", False),
    ("from __future__ import (division, print_function)", "a / b", False),
    ("name = f'{1}'", "a / b", False),
  )
  def test_a_division_that_may_have_rounded_is_listed(
    self, start, line, is_listed
  ):
    left = self.port({"ops.py": f"{start}\n{WRAPPER}{line}\n"})
    self.assertEqual(
      [x.partition(",")[0] for x in left], ["ops.py:4: In Python 2"] * is_listed
    )


if __name__ == "__main__":
  absltest.main()
