"""Portable ops in LiteRT, or else in the interpreter that TensorFlow has."""

import functools
import importlib.util
import re

import numpy as np
import tensorflow as tf
from absl.testing import absltest, parameterized

import tf_opkit
from tests import support
from tests.portable import expected, library
from tests.portable.expected import X, close

if HAS_LITERT := importlib.util.find_spec("ai_edge_litert"):
  from ai_edge_litert.interpreter import Interpreter, load_delegate
else:
  Interpreter, load_delegate = (
    tf.lite.Interpreter,
    tf.lite.experimental.load_delegate,
  )

ops = tf_opkit.load_library(library.path("everywhere"))
more = tf_opkit.load_library(library.path())


@functools.cache
def delegate():
  sources = [
    library.TESTDATA / f"{name}.cc" for name in ("everywhere", "portable")
  ]
  support.opkit(
    "build",
    "--litert",
    *sources,
    "-o",
    file := library.folder() / "delegate.so",
  )
  return str(file)


def converted(function, shape=X.shape, dtype=tf.float32):
  module = tf.Module()
  module.f = tf.function(
    lambda x: function(x), [tf.TensorSpec(shape, dtype)], autograph=False
  )
  converter = tf.lite.TFLiteConverter.from_concrete_functions(
    [module.f.get_concrete_function()], module
  )
  converter.allow_custom_ops = True
  return converter.convert()


def runner(model):
  interpreter = Interpreter(
    model_content=model, experimental_delegates=[load_delegate(delegate())]
  )
  run = interpreter.get_signature_runner()
  return lambda x: run(x=x)["output_0"]


class LiteRtTest(parameterized.TestCase):
  @parameterized.parameters(
    *((lambda x, f=f: f(ops, x, tf.constant),) for f, _, _ in expected.CASES.values()),
    (lambda x: ops.cube(ops.cube(x + 1)) - x,),
    (lambda x: more.total([x, tf.cast(x * 9, tf.int32)]),),
    (lambda x: more.flip(tf.cast(x * 9, tf.int64)),),
    (lambda x: more.look_up(tf.cast(x > 0, tf.int32), [7, -300]),),
    (lambda x: tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, ops.cube(y)), (0, x))[1],),
  )  # fmt: skip
  def test_gives_tensorflows_result(self, function):
    close(runner(converted(function))(X), function(tf.constant(X)).numpy())

  @parameterized.parameters(
    (lambda x: ops.windows(x) + 1,),
    (lambda x: ops.positive(x[:, 1]) * 2,),
    (lambda x: ops.cube(ops.spread(x, tf.shape(x), 2)),),
  )
  def test_sizes_that_change(self, function):
    run = runner(converted(function, [None, 4]))
    for rows in 3, 50, 1:
      x = np.random.default_rng(rows).normal(size=(rows, 4)).astype(np.float32)
      close(run(x), function(tf.constant(x)).numpy())

  def test_state_lasts(self):
    run = runner(
      converted(lambda x: more.count() + tf.cast(x[0, 0] > 9, tf.int64))
    )
    self.assertEqual([run(X) for _ in range(3)], [1, 2, 3])

  @parameterized.parameters(
    (ops.echo, re.escape(expected.DEFAULT_ECHO)),
    (lambda x: ops.echo(x, type=tf.int32, **expected.ATTRS), re.escape(expected.ECHO)),
    (lambda x: ops.echo(x, ints=[]), 'no value for the attr "ints: .*drops an empty list'),
    # Its message has a ? for a NUL. The lengths take 1, 2 and 4 bytes.
    (lambda x: ops.echo(x, strings=["a\0b", "", "a\0" + "b" * 255, "c", "a\0" + "d" * 65535]), r" 7 a\?b  a\?b{255} c a\?ddd"),
    (lambda x: ops.echo(x, type=tf.qint32), 'no value for the attr "type: .*drops uint16 and the quantized'),
    (lambda x: ops.echo_more(x, shape=[2]), 'converter drops the attr "shape: shape'),
    (lambda x: ops.cube(x, k=0), "Cube: Need k != 0"),
    (lambda x: more.flip(tf.gather(["a", "b"], tf.cast(x > 0, tf.int32))), "strings, resources or quantized"),
  )  # fmt: skip
  def test_attrs_arrive_whole_or_are_refused(self, function, message):
    with self.assertRaisesRegex((RuntimeError, ValueError), message):
      runner(converted(function))(X)

  @parameterized.parameters(
    (b"b\0f\0i\0", b"i\0f\0b\0"), (b"ints\0\1\7s\0", b"s\0ts\0\1\7z\0")
  )
  def test_an_attr_of_another_type_is_refused(self, names, others):
    model = converted(ops.echo)
    with self.assertRaisesRegex((RuntimeError, ValueError), "other types"):
      runner(model.replace(names, others))(X)

  def test_a_quint8_does_not_pass_for_a_uint8(self):
    x = np.uint8([1, 2])
    close(runner(converted(more.flip, [2], tf.uint8))(x), x[::-1])
    with self.assertRaisesRegex((RuntimeError, ValueError), "the quantized"):
      runner(converted(more.flip, [2], tf.quint8))(x)

  def test_damaged_attrs_never_crash(self):
    model = converted(lambda x: ops.echo(x, type=tf.int32, **expected.ATTRS))
    start, random = model.index(b"floats\0"), np.random.default_rng(0)
    end = (
      model.index(b"$\x01", start) if b"$\x01" in model[start:] else start + 400
    )
    refused = 0
    for _ in range(300):
      damaged = bytearray(model)
      damaged[random.integers(start, end)] = random.integers(256)
      with self.assertRaises((RuntimeError, ValueError)) as raised:
        runner(bytes(damaged))(X)
      refused += "damaged" in str(raised.exception)
    self.assertGreater(refused, 0)

  def test_needs_nothing_else(self):
    if not HAS_LITERT:
      self.skipTest("this Python lacks ai-edge-litert")
    model = self.create_tempfile(
      content=converted(ops.cube, [1]), mode="wb"
    ).full_path
    program = """if True:
      import sys
      sys.modules.update(tensorflow=None, tf_opkit=None)
      import numpy as np
      from ai_edge_litert.interpreter import Interpreter, load_delegate
      interpreter = Interpreter(sys.argv[1], experimental_delegates=[load_delegate(sys.argv[2])])
      print(interpreter.get_signature_runner()(x=np.float32([2]))["output_0"])
    """
    self.assertEqual(library.python("-c", program, model, delegate()), "[8.]\n")

  def test_tensorflow_is_not_given_the_delegate(self):
    with self.assertRaisesRegex(tf_opkit.OpLibraryError, "without --litert"):
      tf_opkit.load_library(delegate())

  def test_a_classic_op_is_refused(self):
    source = self.create_tempfile("op.cc", "int x;").full_path
    said = support.opkit(
      "build", "--litert", source, "-o", f"{source}.so", status=1
    )
    self.assertIn("LiteRT runs only portable ops", said)


if __name__ == "__main__":
  absltest.main()
