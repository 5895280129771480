"""Edits ops in a running process."""

import os
import re
import tempfile
import textwrap

from absl.testing import absltest

import tf_opkit
from tests import support
from tf_opkit import _patches
from tf_opkit._toolchain import keywords, options

# `load(...)` saves the source with those parts, and loads it.
PREAMBLE = r'''
import contextlib, io, os, pathlib, string, tempfile, unittest
import tf_opkit
os.chdir(folder)
test = unittest.TestCase()
SOURCE = string.Template("""\
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op_kernel.h"
using namespace tensorflow;
inline int& Factor() { static int factor = $factor; return factor; }
template <typename T> struct Scale : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* c) override {
    Tensor y(c->input(0).dtype(), c->input(0).shape());
    y.flat<T>() = c->input(0).flat<T>() * T(Factor());
    if (c->num_inputs() > 1) y.flat<T>() += c->input(1).flat<T>();
    c->set_output(0, y);
  }
};
REGISTER_OP("$op").Input("x: T")$inputs.Output("y: T").Attr("T: {$types}")
    .SetShapeFn(shape_inference::$shape);
#define KERNEL(T) REGISTER_KERNEL_BUILDER( \\
    Name("$op").Device("CPU").TypeConstraint<T>("T"), Scale<T>)
$kernels
""")
def source(factor=2, op="My>Live", inputs="", types="float, double",
           shape="UnchangedShape", kernels="KERNEL(float); KERNEL(double);"):
  return SOURCE.substitute(locals())
def telling(call, *arguments, **options):
  global said
  with contextlib.redirect_stderr(io.StringIO()) as output:
    try:
      return call(*arguments, **options)
    finally:
      said = output.getvalue()
def load(*arguments, **parts):
  pathlib.Path("live.cc").write_text(source(*arguments, **parts))
  return telling(tf_opkit.load_sources, "live.cc")
def gives(value, *calls):
  test.assertEqual([float(tf.reduce_max(call())) for call in calls], [value] * len(calls))
function = lambda f, **options: tf.function(f, autograph=False, **options)
x = tf.ones([1])
'''

# `patched()` lists the attributes of TensorFlow that run our code, once for each layer.
FIND_PATCHES = """
import sys
def patched():
  ours, found = os.path.dirname(tf_opkit.__file__) + "/", []
  modules = [x for name, x in list(sys.modules.items()) if name.startswith("tensorflow.")]
  classes = {id(x): x for module in modules for x in list(vars(module).values()) if issubclass(type(x), type)}
  for owner in *modules, *classes.values():
    prefix = f"{owner.__name__}." if id(owner) in classes else ""
    for name, value in list(vars(owner).items()):
      value = value.fget if type(value) is property else value
      value = value.__func__ if type(value) in (staticmethod, classmethod) else value
      while type(value) is type(patched):
        if value.__code__.co_filename.startswith(ours):
          found.append(prefix + name)
        value = getattr(value, "__wrapped__", None)
  return found
"""


def documented_patches():
  """Returns the attributes in each row of the docs' table, by its first cell."""
  page = (support.ROOT / "docs/live.md").read_text()
  table = re.search(r"(?s)\| From the first .*?---\|\n(.*?)\n\n", page)[1]
  rows = [line.split(" | ") for line in table.splitlines()]
  return {row[0][2:]: re.findall(r"`(.*?)`", row[1]) for row in rows}


class ReloadTest(absltest.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    # One folder, so that the tests share their builds.
    cls.folder = cls.enter_context(
      tempfile.TemporaryDirectory(" é", dir=os.environ.get("TEST_TMPDIR"))
    )

  def run_code(self, code, preamble="", **variables):
    support.in_new_process(
      PREAMBLE + preamble + textwrap.dedent(code),
      folder=self.folder,
      **variables,
    )

  def test_every_caller_runs_an_edit_and_its_undoing(self):
    self.run_code("""
      ops = load(2)
      traced = function(lambda x: ops.my_live(x))
      concrete = traced.get_concrete_function(x)
      model = tf.Module()
      model.f, model.v = traced, tf.Variable(7.)
      with tempfile.TemporaryDirectory() as path:
        tf.saved_model.save(model, path)
        saved = tf.saved_model.load(path)
      data = tf.data.Dataset.from_tensors(x).map(ops.my_live)
      callers = [
        lambda: ops.my_live(x), lambda: traced(x), lambda: concrete(x), lambda: saved.f(x),
        function(lambda: ops.my_live(tf.ones([1])) + 0), lambda: list(data)[0],
      ]
      gives(2, *callers)
      for factor in 3, 2, 3:
        new = load(factor)
        gives(factor, lambda: new.my_live(x), *callers)
        test.assertRegex(said, r"reloaded My>Live. In functions that call it, [^\\n]*\\n$")
      gives(7, lambda: model.v, lambda: saved.v)
      assert load(3) is new and not said
      with test.assertRaisesRegex(tf_opkit.BuildError, "live.cc:4"):
        load("no such name")
      gives(3, *callers)
    """)

  def test_reloads_add_no_registration(self):
    self.run_code("""
      from tf_opkit._load import registry
      for factor in [2, 3] * 10:
        gives(factor, lambda: load(factor).my_live(x))
      test.assertEqual(len(registry.kernel_defs("My>Live")), 2)
    """)

  def test_shapes_and_types_follow_the_edit(self):
    self.run_code("""
      ops = load(2)
      shape = lambda: function(ops.my_live).get_concrete_function(x).outputs[0].shape
      whole, double = tf.constant([1]), tf.constant([1.], tf.float64)
      gives(2, lambda: ops.my_live(double))
      test.assertEqual(shape(), [1])
      load(3, shape="UnknownShape", types="float, double, int32", kernels="KERNEL(int); KERNEL(float);")
      assert "signature" not in said and shape().rank is None
      gives(3, lambda: ops.my_live(x), lambda: ops.my_live(whole), function(lambda: ops.my_live(whole)))
      with test.assertRaisesRegex(tf.errors.NotFoundError, "present build of My>Live has no CPU kernel"):
        ops.my_live(double)
      load(2)
      gives(2, lambda: ops.my_live(double), lambda: ops.my_live(x))
      test.assertEqual(shape(), [1])
    """)

  def test_a_changed_signature_keeps_its_python_name(self):
    self.run_code("""
      def save(f):
        model = tf.Module()
        model.f = f
        with tempfile.TemporaryDirectory() as path:
          try:
            tf.saved_model.save(model, path)
          except Exception as error:
            assert not os.listdir(path)
            return str(error)
        return ""
      traced = lambda f: function(f, input_signature=[tf.TensorSpec([1])])
      def slope(f):
        with tf.GradientTape() as tape:
          tape.watch(x)
          y = f()
        return tape.gradient(y, x)
      old = load(2)
      tf_opkit.register_gradient("My>Live")(lambda op, g: [5 * g, None][:len(op.inputs)])
      concrete = traced(old.my_live).get_concrete_function()
      new = load(3, inputs='.Input("b: T")')
      test.assertRegex(said, "signature of My>Live changed.*Restart Python before you save")
      with test.assertRaisesRegex(TypeError, "my_live.*missing.*'b'"):
        old.my_live(x)
      with test.assertRaisesRegex(tf.errors.FailedPreconditionError, "signature of My>Live.*concrete function"):
        concrete(x)
      gives(4, lambda: old.my_live(x, b=x), function(lambda: new.my_live(x, x)), lambda: new.My_Live(x=x, b=x))
      gives(5, lambda: slope(lambda: new.my_live(x, x)))
      tf_opkit.register_gradient("My>Live")(lambda op, g: [6 * g, None])
      gives(6, lambda: slope(lambda: new.my_live(x, x)))
      test.assertIn("holds My>Live_v2, whose", save(traced(lambda x: new.my_live(x, x))))
      test.assertIn("traced before a reload changed the signature", save(concrete))
      test.assertEqual(save(traced(tf.abs)), "")
      gives(3, lambda: load(3).my_live(x), lambda: old.my_live(x))
      assert "Restart" not in said and not save(traced(old.my_live))
      gives(5, lambda: slope(lambda: old.my_live(x)))
    """)

  def test_what_cannot_take_the_new_code_says_so(self):
    self.run_code("""
      ops = load(2)
      items = iter(tf.data.Dataset.from_tensors(x).repeat().map(ops.my_live))
      others = iter(tf.data.Dataset.range(9))
      strategy = tf.distribute.OneDeviceStrategy("CPU:0")
      shared = iter(strategy.experimental_distribute_dataset(
        tf.data.Dataset.from_tensors(x).repeat().map(ops.my_live)))
      make = lambda: tf.data.Dataset.from_tensors(x).repeat().map(ops.my_live).prefetch(2)
      returned = [function(lambda: iter(make()))(), iter(function(make)())]
      gives(2, lambda: next(items), lambda: next(shared), *(each.get_next for each in returned))
      load(3)
      for iterator in items, shared, *returned:
        with test.assertRaisesRegex(tf.errors.FailedPreconditionError, "My>Live was reloaded. Make the iterator again"):
          next(iterator)
      gives(0, lambda: next(others))
      with tf.Graph().as_default() as graph:
        fed = tf.compat.v1.placeholder(tf.float32, [1])
        session, y = tf.compat.v1.Session(), ops.my_live(fed)
      with test.assertRaisesRegex(tf_opkit.OpLibraryError, "(?s)an open Session.*Close"):
        load(2)
      gives(3, lambda: session.run(y, {fed: [1]}))
      session.close()
      load(2)
      with tf.compat.v1.Session(graph=graph) as session:
        assert session.run(y, {fed: [1]}) == 2
      traced = function(ops.my_live)
      traced(x)
      load(op="Renamed")
      for call in ops.my_live, traced, lambda x: tf.compat.v1.Session(graph=graph):
        with test.assertRaisesRegex(tf.errors.OpError, "a reload removed My>Live"):
          call(x)
      load(2)
      gives(2, lambda: ops.my_live(x), lambda: traced(x))
    """)

  def test_a_returned_cache_and_one_that_python_filled_say_so(self):
    self.run_code("""
      ops = load(2)
      one = tf.data.Dataset.from_tensors(x)
      returned = function(lambda: one.map(ops.my_live).cache())()
      caches = [
        returned, returned.map(tf.abs),
        one.map(lambda x: tf.py_function(ops.my_live, [x], x.dtype)).cache(),
        tf.data.Dataset.from_generator(lambda: [ops.my_live(x)], x.dtype).cache(),
      ]
      other = one.map(tf.abs).cache()
      gives(2, *(lambda data=data: list(data) for data in caches))
      load(3)
      for data in caches:
        with test.assertRaisesRegex(tf.errors.FailedPreconditionError, "Make the dataset again"):
          list(data)
      gives(1, lambda: list(other))
    """)

  def test_a_batched_trace_ends_with_its_rule(self):
    self.run_code(r"""
      def load(rule, index):
        return tf_opkit.load_inline('''
          #include "opkit/op.h"
          void Pick(opkit::Input<float> x, opkit::Output<float> y) {
            for (int64_t i = 0; i < x.size(); ++i) y[i] = x[INDEX];
          }
          OPKIT_OP("Pick").Input("x: float").Output("y: float").Shape(opkit::RULE).Kernels(Pick);
        ''', defines={"RULE": rule, "INDEX": index})
      ops, rows = load("Elementwise", "i"), tf.constant([[1., 2.], [3., 4.]])
      model = tf.Module()
      model.f = batched = function(lambda rows: tf.vectorized_map(ops.pick, rows))
      gives(4, lambda: batched(rows))
      plain = function(ops.pick).get_concrete_function(rows)
      with tempfile.TemporaryDirectory() as path:
        tf.saved_model.save(model, path)
        saved = tf.saved_model.load(path)
      load("SameAsInput", "0")
      gives(3, lambda: batched(rows))
      gives(1, lambda: plain(rows))
      with test.assertRaisesRegex(tf.errors.FailedPreconditionError, "Pick lost its vectorizing rule"):
        saved.f(rows)
      looping = batched.get_concrete_function(rows)
      load("Elementwise", "i"), load("SameAsInput", "0")
      gives(3, lambda: looping(rows))
    """)

  def test_what_is_frozen_stays_so_and_follows_a_reload(self):
    self.run_code("""
      import gc
      graph = tf.Graph()
      session = tf.compat.v1.Session(graph=graph)
      ops = load(2)
      folded = function(lambda: ops.my_live(tf.ones([1])) + 0)
      with graph.as_default():
        y = ops.my_live(tf.ones([1]))
      gives(2, folded, lambda: session.run(y))
      gc.freeze()
      with test.assertRaisesRegex(tf_opkit.OpLibraryError, "an open Session"):
        load(3)
      session.close()
      load(3)
      gives(3, folded)
      assert gc.get_freeze_count()
    """)

  def test_other_ops_keep_their_state(self):
    self.run_code("""
      ops = load(2)
      traced = function(lambda: ops.my_live(x))
      draws = [lambda: tf.random.uniform([], seed=1), function(lambda: tf.random.uniform([], seed=2))]
      seen = []
      for factor in 2, 3, 2:
        load(factor)
        gives(factor, traced, lambda: ops.my_live(x))
        seen += [float(draw()) for draw in draws]
      test.assertEqual(len(set(seen)), 6)
    """)

  def test_a_pickled_op_follows_the_reloads_of_its_process(self):
    self.run_code("""
      import pickle
      first = load(2)
      for number, factor in enumerate([2, 3, 2]):
        new = load(factor)
        pathlib.Path(f"{number}.pickle").write_bytes(pickle.dumps(first.my_live))
        # cloudpickle sends a module by its name.
        assert first.__name__ == new.__name__ == first.My_Live.__module__
      load(3)
      gives(3, lambda: pickle.loads(pathlib.Path("0.pickle").read_bytes())(x))
    """)
    for numbers, factors in ("012", [2, 3, 2]), ("10", [3, 3]):
      self.run_code(f"""
        import pickle
        for number, factor in zip({numbers!r}, {factors}):
          gives(factor, lambda: pickle.loads(pathlib.Path(number + ".pickle").read_bytes())(x))
      """)

  def test_refuses_while_a_variant_of_its_own_lives(self):
    self.run_code(r"""
      def load(size):
        return tf_opkit.load_inline('''
          #include "tensorflow/core/framework/op_kernel.h"
          #include "tensorflow/core/framework/variant.h"
          #include "tensorflow/core/framework/variant_encode_decode.h"
          using namespace tensorflow;
          struct Bag { char bytes[BAG_BYTES]; };
          struct Make : OpKernel {
            using OpKernel::OpKernel;
            void Compute(OpKernelContext* c) override {
              Tensor y(DT_VARIANT, {});
              y.scalar<Variant>()() = Bag{};
              c->set_output(0, y);
            }
          };
          REGISTER_OP("Make").Output("y: variant").SetIsStateful();
          REGISTER_KERNEL_BUILDER(Name("Make").Device("CPU"), Make);
        ''', defines={"BAG_BYTES": size})
      bag = function(load(1).make)()
      with test.assertRaisesRegex(tf_opkit.OpLibraryError, "(?s)variant of its type Bag is alive.*Destroy"):
        load(2)
      del bag
      load(2)
    """)

  def test_reloads_while_other_threads_call(self):
    self.run_code("""
      import threading
      from concurrent import futures
      ops, done = load(2), threading.Event()
      def call(f):
        seen = set()
        while not done.is_set():
          seen.add(float(f(x)[0]))
        return seen
      with futures.ThreadPoolExecutor() as pool:
        jobs = [pool.submit(call, f) for f in (ops.my_live, function(ops.my_live))]
        try:
          for factor in [3, 2] * 4 + [3]:
            load(factor)
        finally:
          done.set()
      test.assertEqual([job.result() for job in jobs], [{2, 3}] * 2)
      gives(3, lambda: ops.my_live(x))
    """)

  def test_a_call_that_outlasts_a_reload_leaves_nothing_behind(self):
    self.run_code(r"""
      import threading, time
      def load(value):
        return tf_opkit.load_inline('''
          #include "opkit/op.h"
          #include <unistd.h>
          void Slow(opkit::Output<float> y) {
            if (!std::rename("wait", "waiting")) while (!access("waiting", F_OK)) usleep(1000);
            y[0] = VALUE;
          }
          void Scalar(opkit::Shapes& shapes) { shapes.SetOutput(0, {}); }
          OPKIT_OP("My>Constant").Output("y: float").Shape(Scalar).Kernels(Slow);
          OPKIT_OP("Fed").Input("x: float").Output("y: float").Shape(Scalar)
              .Kernels([](opkit::Input<float>, opkit::Output<float> y) { Slow(y); });
        ''', defines={"VALUE": value})
      ops = load(2)
      for call in [ops.my_constant, lambda: ops.fed(x), function(ops.my_constant), function(lambda: ops.fed(x))]:
        load(2)
        pathlib.Path("wait").touch()
        (thread := threading.Thread(target=call)).start()
        while not os.path.exists("waiting"):
          time.sleep(0.001)
        load(3)
        gives(3, call)
        os.remove("waiting")
        thread.join()
        gives(3, call, call)
        gives(2, lambda: load(2) and call())
    """)

  def test_refuses_while_a_resource_of_its_own_lives(self):
    self.run_code(r"""
      def load(size):
        return tf_opkit.load_inline('''
          #include "tensorflow/core/framework/op_kernel.h"
          #include "tensorflow/core/framework/resource_mgr.h"
          using namespace tensorflow;
          namespace { struct Table : ResourceBase {
            std::string DebugString() const override { return ""; }
            char bytes[TABLE_BYTES];
          }; }
          struct Make : OpKernel {
            using OpKernel::OpKernel;
            void Compute(OpKernelContext* c) override {
              Tensor y(DT_RESOURCE, {});
              auto& handle = y.scalar<ResourceHandle>()();
              if (c->input(0).scalar<bool>()()) {
                handle = MakeResourceHandle<Table>(c, "", "t");
                OP_REQUIRES_OK(c, CreateResource(c, handle, new Table));
              } else {
                handle = ResourceHandle::MakeRefCountingHandle(new Table, c->device()->name(), {}, {});
              }
              c->set_output(0, y);
            }
          };
          REGISTER_OP("Make").Input("named: bool").Output("y: resource").SetIsStateful();
          REGISTER_KERNEL_BUILDER(Name("Make").Device("CPU"), Make);
        ''', defines={"TABLE_BYTES": 64 * size})
      refused = lambda: test.assertRaisesRegex(
        tf_opkit.OpLibraryError, "(?s)a resource.* of its type .*Table is alive.*Destroy")
      handle = load(1).make(False)
      with refused():
        load(2)
      del handle
      handle = load(2).make(True)
      with refused():
        load(1)
      tf.raw_ops.DestroyResourceOp(resource=handle)
      load(1)
    """)

  def test_refuses_what_tensorflow_takes_only_once(self):
    self.run_code(r"""
      ops = load(2)
      with test.assertRaisesRegex(tf_opkit.OpLibraryError, r"(?s)registers a gradient in C\+\+.*Restart"):
        load(3, kernels='KERNEL(float);\n#include "tensorflow/core/framework/function.h"\n'
                        'REGISTER_OP_NO_GRADIENT("My>Live");')
      gives(2, lambda: ops.my_live(x))
    """)

  def test_other_sources_cannot_take_an_op(self):
    self.run_code("""
      ops = load(2)
      with test.assertRaisesRegex(tf_opkit.OpLibraryError, "My>Live, which is taken"):
        tf_opkit.load_inline(source(3))
      gives(2, lambda: ops.my_live(x))
    """)

  def test_a_string_reloads_and_has_its_own_line_numbers(self):
    self.run_code("""
      ops = tf_opkit.load_inline(source(2))
      tf_opkit.load_inline(source(3))
      gives(3, lambda: ops.my_live(x))
      with test.assertRaisesRegex(tf_opkit.BuildError, r"(?m)^mine.cc:2:\\d+: error"):
        tf_opkit.load_inline("// é\\nint x = y;", name="mine")
      for text, name, cause in ("live.cc", None, "use load_sources"), ("int x;", "../x", "cannot be"):
        with test.assertRaisesRegex(tf_opkit.BuildError, cause):
          tf_opkit.load_inline(text, name=name)
    """)

  def test_a_gradient_can_be_registered_again(self):
    self.run_code("""
      ops = load(2)
      def slope():
        with tf.GradientTape() as tape:
          tape.watch(x)
          y = ops.my_live(x)
        return tape.gradient(y, x)
      register = lambda k: telling(tf_opkit.register_gradient("My>Live"), lambda op, g: k * g)
      tf.RegisterGradient("My>Live")(lambda op, g: g)
      register(2)
      gives(2, slope)
      register(3)
      traced, inner = function(slope), function(ops.my_live)
      def through():
        with tf.GradientTape() as tape:
          tape.watch(x)
          y = inner(x)
        return tape.gradient(y, x)
      callers = [slope, traced, through, function(through), function(lambda: traced())]
      gives(3, *callers)
      concrete = traced.get_concrete_function()
      register(4)
      gives(4, *callers)
      with test.assertRaisesRegex(tf.errors.FailedPreconditionError, "gradient of My>Live was replaced"):
        concrete()
      with test.assertRaisesRegex(LookupError, "no op 'my_live'"):
        tf_opkit.register_gradient("my_live")
    """)

  def test_a_new_gradient_reaches_what_was_traced_before_any_load(self):
    self.run_code("""
      import gc
      slope = function(lambda x: tf.gradients(-x, x))
      gives(-1, lambda: slope(x))
      inner = function(lambda x: tf.gradients(-x, x))
      outer = function(lambda: inner(x))
      gives(-1, outer)
      concrete, model = function(lambda: tf.gradients(-(y := x + 0), y)).get_concrete_function(), tf.Module()
      model.f = function(lambda: tf.gradients(-(y := x + 0), y)).get_concrete_function()
      other = function(lambda: x + 1).get_concrete_function()
      gc.freeze()
      tf_opkit.register_gradient("Neg")(lambda op, g: 5 * g)
      assert gc.get_freeze_count() > 100_000
      gives(5, lambda: slope(x), outer, function(lambda: tf.gradients(-(y := x + 0), y)))
      gives(2, other)
      with tempfile.TemporaryDirectory() as path:
        for use in concrete, lambda: tf.saved_model.save(model, path):
          with test.assertRaisesRegex(tf.errors.FailedPreconditionError, "gradient of Neg was replaced"):
            use()
        model.f = slope
        tf.saved_model.save(model, path)
        gives(5, lambda: tf.saved_model.load(path).f(x))
    """)

  def test_a_gradient_can_be_replaced_in_the_middle_of_a_trace(self):
    self.run_code("""
      @function
      def slope(x):
        tf_opkit.register_gradient("Neg")(lambda op, g: 5 * g)
        return tf.gradients(-x, x)
      gives(5, lambda: slope(x))
    """)

  def test_a_new_kernel_reaches_what_was_made_before_any_load(self):
    self.run_code(
      r"""
      import gc
      def load(value):
        telling(tf_opkit.load_inline, '''
          #include "tensorflow/core/framework/op_kernel.h"
          struct Fixed : tensorflow::OpKernel {
            using OpKernel::OpKernel;
            void Compute(tensorflow::OpKernelContext* c) override {
              c->set_output(0, tensorflow::Tensor(float{FIXED_RESULT}));
            }
          };
          REGISTER_KERNEL_BUILDER(Name("Cos").Device("CPU").TypeConstraint<float>("T").Priority(1), Fixed);
        ''', defines={"FIXED_RESULT": value})
      cos = lambda *_: tf.cos(tf.zeros([])) + 0
      traced, concrete, inner = function(cos), function(cos).get_concrete_function(), function(cos)
      traced.get_concrete_function(), inner.get_concrete_function()
      compiled = function(cos, jit_compile=True).get_concrete_function()
      make = lambda: tf.data.Dataset.range(1).map(cos)
      data, cache, items = make(), make().cache(), iter(make().repeat().prefetch(2))
      optional, others = iter(make()), iter(tf.data.Dataset.range(9))
      with tf.Graph().as_default():
        session, y = tf.compat.v1.Session(), cos()
      session.run(y)
      gc.freeze()
      load(2)
      callers = [traced, concrete, function(lambda: inner()), lambda: list(data)]
      gives(2, *callers, lambda: list(cache))
      for value in 3, 2:
        load(value)
        gives(value, *callers, function(cos), lambda: list(make().cache()))
        for use in compiled, lambda: list(cache), items.get_next, optional.get_next_as_optional, lambda: session.run(y):
          with test.assertRaisesRegex(tf.errors.FailedPreconditionError, "Cos was reloaded.* again"):
            use()
      gives(0, lambda: next(others))
      assert gc.get_freeze_count() > 100_000
      test.assertCountEqual(patched(), [x for row, names in table.items() if "load" in row for x in names])
      """,
      FIND_PATCHES,
      table=documented_patches(),
    )

  def test_the_docs_list_every_patch(self):
    self.assertEqual(
      {name for names in documented_patches().values() for name in names},
      {target.value[1] for target in _patches.Target},
    )

  def test_tensorflow_is_patched_only_as_far_as_needed_and_only_once(self):
    self.run_code(
      """
      from tf_opkit._simulator import private_api
      pathlib.Path("live.cc").write_text(source())
      tf_opkit.build_library("live.cc", "live.so")
      function(tf_opkit.load_library("live.so").my_live)(x)
      tf_opkit.register_gradient("My>Live")(lambda op, g: g)
      test.assertEqual(patched(), [])
      tf_opkit.register_gradient("Neg")(lambda op, g: g)
      private_api.run_xla_on_cpu()
      test.assertCountEqual(patched(), table["replaced gradient"])
      """,
      FIND_PATCHES,
      table=documented_patches(),
    )
    self.run_code(
      """
      expected = table["load from sources"]
      ops = load(2)
      gives(2, lambda: load(2).my_live(x))
      test.assertCountEqual(patched(), expected)
      load(3)
      test.assertCountEqual(patched(), expected := expected + table["reload"])
      traced = function(ops.my_live)
      traced(x), load(2)
      test.assertCountEqual(patched(), expected + table["reload of an op that is in a graph"])
      """,
      FIND_PATCHES,
      table=documented_patches(),
    )

  def test_what_is_built_to_ship_cannot_reload(self):
    self.run_code("""
      pathlib.Path("live.cc").write_text(source())
      data = tf_opkit.build_library("live.cc", "live.so").read_bytes()
      assert b"opkit_reload_config" not in data and b"__wrap_" not in data
    """)


class KeywordsTest(absltest.TestCase):
  def test_the_typed_keywords_are_the_options_of_a_build(self):
    names = list(keywords.BuildKeywords.__annotations__)
    self.assertEqual(["srcs", *names], list(options.DEFAULTS))
    self.assertEqual(
      re.findall(r"(\w+): ", tf_opkit.load_sources.__doc__)[2:-2], names
    )

  def test_each_function_that_builds_takes_them(self):
    for name in "load_sources", "load_inline", "build_library":
      annotation = getattr(tf_opkit, name).__annotations__["options"]
      self.assertEqual(annotation, "Unpack[BuildKeywords]", name)


if __name__ == "__main__":
  absltest.main()
