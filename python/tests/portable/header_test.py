"""What opkit/op.h offers, through plain tf.load_op_library."""

import concurrent.futures
import pathlib
import re
import subprocess

import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from tensorflow.core.framework import op_def_pb2, types_pb2
from tensorflow.python.framework import kernels, op_def_registry

from tests import calling, support
from tests.portable import library
from tf_opkit._binary import elf, record
from tf_opkit._opdef import contents

ops = tf.load_op_library(library.path())
# All of TensorFlow's, but for those that the docs rule out.
ELEMENT_TYPES = [
  tf.as_dtype(number).name
  for name, number in types_pb2.DataType.items()
  if not re.search(r"INVALID|_REF|RESOURCE|VARIANT|FLOAT[48]|INT[24]$", name)
]


def shapes_of(function, *shapes):
  specs = [tf.TensorSpec(shape) for shape in shapes]
  graph = tf.function(function, autograph=False).get_concrete_function(*specs)
  return [str(output.shape) for output in graph.outputs]


class HeaderTest(tf.test.TestCase, parameterized.TestCase):
  def test_the_record_says_what_tensorflow_registered(self):
    held = record.read(elf.Elf(library.path())).contents
    op_list = op_def_pb2.OpList.FromString(held.op_list)
    self.assertLen(op_list.op, 13)
    for op in op_list.op:
      self.assertEqual(calling.without_docs(op), op_def_registry.get(op.name))
      self.assertCountEqual(
        [kernel for kernel in held.kernels if kernel.op == op.name],
        [
          contents.Kernel.parse(kernel.SerializeToString())
          for kernel in kernels.get_registered_kernels_for_op(op.name).kernel
          if kernel.device_type == "CPU"  # Another test may have added XLA's.
        ],
      )

  def test_it_links_to_no_tensorflow(self):
    self.assertNotIn("tensorflow", str(elf.Elf(library.path()).needed))

  @parameterized.product(name=ELEMENT_TYPES, mode=calling.MODES[:2])
  def test_every_element_type(self, name, mode):
    dtype, random = tf.as_dtype(name), np.random.default_rng(0)
    for shape in (), (0,), (2, 0, 3), (7,), (2, 3), (1,) * 15 + (2,):
      x = random.integers(0, 2 if dtype.is_bool else 100, shape)
      if name == "string":
        x = np.vectorize(lambda n: b"\xff\0" * n + b".", [object])(x)
      x = tf.constant(np.asarray(x).astype(dtype.as_numpy_dtype), dtype)
      y = np.asarray(calling.run(mode, ops.flip, x))
      self.assertEqual(y.shape, shape)
      self.assertEqual(y.ravel().tolist(), np.ravel(x.numpy()).tolist()[::-1])

  @parameterized.parameters(tf.half, tf.bfloat16)
  def test_narrow_floats_convert_as_numpys(self, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype.as_numpy_dtype)
    with np.errstate(all="ignore"):
      wide = every.astype(np.float32)
      np.testing.assert_array_equal(ops.convert(every, tf.float32), wide)
      bits = np.random.default_rng(0).integers(0, 2**32, 10**5, np.uint32)
      x = np.concatenate([wide, wide[1:] / 2 + wide[:-1] / 2, bits.view("f")])
      np.testing.assert_array_equal(
        ops.convert(x, dtype).numpy().astype(np.float32),
        x.astype(every.dtype).astype(np.float32),
      )

  @parameterized.parameters(*calling.MODES)
  def test_several_outputs_and_a_temporary(self, mode):
    x = np.random.default_rng(1).integers(-9, 9, (3, 7)).astype(np.float32)
    sums, tops = calling.run(mode, lambda x: ops.pool(x, window=3), x)
    self.assertAllEqual(sums, x[:, :6].reshape(3, 2, 3).sum(2))
    self.assertAllEqual(tops, x[:, :6].reshape(3, 2, 3).max(2))

  @parameterized.parameters(*calling.MODES)
  def test_lists(self, mode):
    x = np.arange(40, dtype=np.float32).reshape(20, 2)
    sums = calling.run(mode, lambda *xs: ops.accumulate(xs), *x)
    self.assertAllEqual(sums, x.cumsum(0))
    self.assertEqual(
      calling.run(mode, lambda *xs: ops.total(xs), [1, 2], 0.5), 3.5
    )

  @parameterized.parameters(*calling.MODES)
  def test_an_output_that_the_data_sizes(self, mode):
    text = b"a " + b"long" * 99 + b"  \0"
    self.assertEqual(list(calling.run(mode, ops.words, text)), text.split(b" "))

  def test_attrs_of_every_kind(self):
    given = {"i": 127, "f": -2.25, "b": False, "s": "é", "shape": [0, None]}
    given |= {"type": tf.uint64, "ints": [0, -(2**62)], "floats": [1.5, 0.0]}
    given |= {"strings": ["", "b"], "shapes": [[], [2]]}
    for options, said in [
      ({}, "<-3 0.5 1 a unknown float16 >"),
      (given, f"<127 -2.25 0 é [0, ?] uint64 0 {-(2**62)} 1.5 0  b [] [2] >"),
    ]:
      with self.assertRaisesRegex(tf.errors.OutOfRangeError, re.escape(said)):
        ops.say(**options)

  def test_one_rule_gives_graphs_their_shapes(self):
    self.assertEqual(shapes_of(ops.flip, [2, None]), ["(2, None)"])
    self.assertEqual(shapes_of(ops.flip, None), ["<unknown>"])
    self.assertEqual(shapes_of(ops.pool, None), ["(None, None)"] * 2)
    self.assertEqual(shapes_of(lambda: ops.words("a")), ["(None,)"])
    with self.assertRaisesRegex(ValueError, r"x must have rank 2.*\[3\]"):
      shapes_of(ops.pool, [3])

  @calling.needs_attrs_in_shape_rules
  def test_a_rule_sees_attrs(self):
    self.assertEqual(shapes_of(ops.pool, [None, 7]), ["(None, 3)"] * 2)
    both = shapes_of(lambda *xs: ops.accumulate(xs), [2, None], [None, 3])
    self.assertEqual(both, ["(2, 3)"] * 2)

  def test_state_lasts_and_calls_take_turns(self):
    count = tf.function(ops.count, autograph=False).get_concrete_function()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
      counts = list(pool.map(lambda _: int(count()), range(200)))
    self.assertCountEqual(counts, range(1, 201))
    self.assertTrue(op_def_registry.get("Count").is_stateful)

  def test_constant_state_comes_from_attrs(self):
    self.assertAllEqual(ops.look_up([2, 0], [5, 6, 7]), [7, 5])
    self.assertAllEqual(ops.look_up([0], [8]), [8])
    self.assertFalse(op_def_registry.get("LookUp").is_stateful)

  def test_in_place_only_where_nobody_holds_the_input(self):
    x = tf.constant([5, 5])
    self.assertAllEqual(ops.is_in_place(x), [0, 0])
    self.assertAllEqual(x, [5, 5])
    chain = calling.run("function", lambda x: ops.is_in_place(ops.flip(x)), x)
    self.assertAllEqual(chain, [1, 1])

  def test_parallel_for_covers_each_element_once(self):
    random = np.random.default_rng(2)
    for size in [0, 1, 2**18 - 1, 2**18, *random.integers(0, 2**21, 5)]:
      x = random.normal(size=size).astype(np.float32)
      y = calling.run(
        "function", lambda x: ops.times(ops.times(ops.times(x))), x
      )
      np.testing.assert_array_equal(y, 8 * x)

  @parameterized.parameters((3, ""), (1, ""), (3, "1"))
  def test_threads_and_the_fallback(self, threads, only_c_api):
    output = support.in_new_process(
      """
      tf.config.threading.set_intra_op_parallelism_threads(threads)
      ops = tf.load_op_library(path)
      pool = tf.function(ops.pool).get_concrete_function(tf.TensorSpec([1, 4]))
      print(len(set(ops.threads().numpy())) > 1, pool.outputs[0].shape)
      print(pool(tf.ones([1, 4])).sums.numpy(), ops.times(tf.ones(2**20)).numpy().mean())
      """,
      env={"OPKIT_ONLY_C_API": only_c_api},
      path=library.path(),
      threads=threads,
    )
    shared = calling.HAS_THREADS and threads > 1 and not only_c_api
    shape = (
      "(1, 2)" if calling.SEES_ATTRS and not only_c_api else "(None, None)"
    )
    self.assertEqual(output, f"{shared} {shape}\n[[2. 2.]] 2.0\n")

  def test_tf_opkit_gives_a_library_the_bindings_of_a_later_tensorflow(self):
    # This copy knows no version of TensorFlow, as if all had come after it.
    data = pathlib.Path(library.path()).read_bytes()
    hidden, count = re.subn(rb"(?m)^\d\d \d\d (\w+ [_\d])", rb"10 10 \1", data)
    self.assertGreater(count, 10)
    file = self.create_tempfile("hidden.so", hidden, "wb").full_path
    subprocess.check_call(["objcopy", "--remove-section=.tf_opkit", file])
    program = """
      import tf_opkit
      tf.config.threading.set_intra_op_parallelism_threads(2)
      ops = (tf_opkit.load_library if by_us else tf.load_op_library)(path)
      print(len(set(ops.threads().numpy())) > 1, float(ops.times(2.0)))
    """
    for by_us in False, True:
      self.assertEqual(
        support.in_new_process(program, path=file, by_us=by_us),
        f"{by_us and calling.HAS_THREADS} 4.0\n",
      )

  @parameterized.parameters(
    ("exception", [], "Internal", r"Exception: boom \?"),
    ("number", [], "Internal", "unknown type"),
    ("rule", [], "Internal", "Exception: rule"),
    ("axis", [], "InvalidArgument", "has no axis 1"),
    ("attr", [], "Internal", "wrong type for how: string"),
    ("thread", [], "InvalidArgument", "far"),
    ("twice", [], "Internal", "y is allocated twice"),
    ("never", [], "Internal", "y was never allocated"),
    ("", [-1], "InvalidArgument", r"y cannot have shape \[-1\]"),
    ("", [0, 2**40, 2**40], "InvalidArgument", "y cannot have shape"),
    ("", [-(2**63)], "Internal", "y needs a whole shape"),
    ("", [1] * 17, "Unimplemented", "up to 16 axes"),
    ("", [2**50], "ResourceExhausted", ""),
    ("", [[1]], "InvalidArgument", "sizes must have rank 1"),
    ("temporary", [2**50], "ResourceExhausted", "Out of memory"),
    ("temporary", [-2], "InvalidArgument", "a temporary cannot have shape"),
  )
  def test_a_kernels_fault_is_an_error(self, how, sizes, code, message):
    with self.assertRaisesRegex(getattr(tf.errors, f"{code}Error"), message):
      ops.fail(np.int64(sizes), how)

  @parameterized.parameters(
    (lambda: ops.say(i=128), "i cannot be 128"),
    (lambda: ops.pool([[1.0]], window=0), "No size is 1/0"),
    (lambda: ops.pool([[1.0]], window=-1), "sums cannot have shape"),
    (lambda: ops.flip(tf.ones([1] * 17)), "up to 16 axes, not 17"),
    (
      lambda: ops.accumulate([[1.0], [[1.0]]]),
      r"\[1\] and \[1, 1\] must be equal",
    ),
    (lambda: ops.total([True]), "xs is of bool, and not float32"),
    (
      lambda: ops.total([tf.Variable(1).handle]),
      "resource, which needs a classic op",
    ),
    (lambda: ops.look_up([0], []), "Need values"),
    (lambda: ops.convert(1.0, tf.int32), "Could not find device"),
  )
  def test_a_bad_call_is_an_error(self, call, message):
    with self.assertRaisesRegex(tf.errors.OpError, message):
      call()


if __name__ == "__main__":
  tf.test.main()
